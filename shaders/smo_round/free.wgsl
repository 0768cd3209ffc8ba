// free: records the points whose freedom to move has changed.
// Shapes    changes [count] of (index into `freedoms`, new freedom), with no index twice.
// Tiling    One thread per change.

struct Parameters {
    first: u32,
    end: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> changes: array<vec2u>;
@group(0) @binding(1) var<storage, read_write> freedoms: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let index = parameters.first + id.x;
    if index < parameters.end {
        freedoms[changes[index].x] = changes[index].y;
    }
}
