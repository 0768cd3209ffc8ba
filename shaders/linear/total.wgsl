// total: adds up the blocks of each part, so that little is read back. THREADS is supplied.
// Shapes    sums [blocks, width] and totals [parts, width], counted in vec4s.
// Tiling    One thread per part and vec4, so loads are coalesced.
// Cost      One addition per value loaded.
// Numerics  f32, block after block. The CPU adds the parts in f64.

struct Parameters {
    width: u32,
    blocks: u32,
    part_blocks: u32,
    first_part: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> sums: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> totals: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= parameters.width {
        return;
    }
    let first = id.y * parameters.part_blocks;
    var total = vec4f();
    for (var block = first; block < min(first + parameters.part_blocks, parameters.blocks); block++) {
        total += sums[block * parameters.width + id.x];
    }
    totals[(parameters.first_part + id.y) * parameters.width + id.x] = total;
}
