// combine: out[plane, list] = the sum over the list's entries of value * lines[plane, index].
//          CPU twin: src/ops/linear/sparse.rs. THREADS is supplied.
// Shapes    List i owns entries[starts[i]..starts[i + 1]]. lines and out hold tiles of 12 columns.
// Tiling    One thread per list and plane. The caller cuts long lists up, so threads finish together.
// Cost      24 operations and 56 bytes per entry and plane: it is bound by the gathered loads.
// Numerics  f32, over short lists.

struct Entry {
    index: u32,
    value: f32,
}

struct Parameters {
    lines: u32,
    lists: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> starts: array<u32>;
@group(0) @binding(1) var<storage, read> entries: array<Entry>;
@group(0) @binding(2) var<storage, read> lines: array<mat3x4f>;
@group(0) @binding(3) var<storage, read_write> out: array<mat3x4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= parameters.lists {
        return;
    }
    var sum = mat3x4f();
    let end = starts[id.x + 1u];
    for (var place = starts[id.x]; place < end; place++) {
        let entry = entries[place];
        sum += lines[id.y * parameters.lines + entry.index] * entry.value;
    }
    out[id.y * parameters.lists + id.x] = sum;
}
