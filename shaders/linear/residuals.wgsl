// residuals: turns sparse rows' margins into residuals in place, and sums each block's losses.
//            loss.wgsl is supplied.
// Shapes    outcomes [rows] of (truth, weight). The losses go to sums[first_loss..] as [groups, blocks].
// Tiling    One workgroup per block and group, and one thread per row.
// Cost      One or two exponentials and 8 bytes per row and column.

struct Parameters {
    rows: u32,
    outputs: u32,
    // In each group.
    points: u32,
    tiles: u32,
    first_loss: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> outcomes: array<vec2f>;
@group(0) @binding(1) var<storage, read_write> residuals: array<Tile>;
@group(0) @binding(2) var<storage, read_write> sums: array<Tile>;

@compute @workgroup_size(BLOCK)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) counts: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let row = id.x * BLOCK + thread;
    rows = parameters.rows;
    own_tiles = id.y * parameters.tiles * rows + row;
    var losses = Tile();
    if row < rows {
        losses = weighted_losses(outcomes[row].x, outcomes[row].y);
    }
    let total = block_total(losses, thread);
    if thread == 0u {
        sums[parameters.first_loss + id.y * counts.x + id.x] = total;
    }
}
