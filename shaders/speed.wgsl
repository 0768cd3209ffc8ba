// speed: each thread does 16 independent multiply-adds, `rounds` times.    Used by src/device/speeds.rs
// Grid: workgroups of 256 threads along x. Each thread writes one word, so that nothing is optimised away.

var<immediate> rounds: u32;
@group(0) @binding(0) var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let step = vec4f(sums[id.x], 0.25, 0.5, 0.75);
    var a = step;
    var b = step + 1.0;
    var c = step + 2.0;
    var d = step + 3.0;
    for (var round = 0u; round < rounds; round++) {
        a = fma(a, step, step);
        b = fma(b, step, step);
        c = fma(c, step, step);
        d = fma(d, step, step);
    }
    sums[id.x] = 1e-3 * dot(a + b, c + d);
}
