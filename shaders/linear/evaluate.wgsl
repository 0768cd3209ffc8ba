// evaluate: the loss and gradient of a block of rows at a group of points, in one launch.
//           CPU twin: src/ops/linear/panels.rs. STRIP and loss.wgsl are supplied.
// Shapes    cells [strips, lines, STRIP], as the twin packs them. coefficients [groups, tiles, terms]
//           and residuals [groups, tiles, rows] are tiles. sums [blocks, groups, tiles * terms + 1]
//           holds each block's gradient and then its points' losses.
// Tiling    One workgroup per block and group. A thread takes a row for the margins and the loss, so
//           loads are coalesced, and then a term for the gradient, with the residuals staged in 12 KiB.
//           Where terms are few, neighbouring threads take turns at a term's rows, so that none idles.
// Cost      48 operations per cell and tile. Cells are loaded twice per tile, the second time while
//           the block is likely to be cached.
// Numerics  f32, with sums over one block only.

struct Parameters {
    lines: u32,
    terms: u32,
    outputs: u32,
    // In each group.
    points: u32,
    tiles: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> cells: array<vec4f>;
@group(0) @binding(1) var<storage, read> coefficients: array<Tile>;
@group(0) @binding(2) var<storage, read_write> residuals: array<Tile>;
@group(0) @binding(3) var<storage, read_write> sums: array<Tile>;

@compute @workgroup_size(BLOCK)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) counts: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let terms = parameters.terms;
    let tiles = parameters.tiles;
    let line = STRIP / 4u;
    let strip = parameters.lines * line;
    let block = id.x * (BLOCK / STRIP) * strip;
    let own_row = block + thread / STRIP * strip + thread % STRIP / 4u;
    rows = counts.x * BLOCK;
    own_tiles = id.y * tiles * rows + id.x * BLOCK + thread;

    for (var tile = 0u; tile < tiles; tile++) {
        let first = (id.y * tiles + tile) * terms;
        var margins = Tile();
        for (var term = 0u; term < terms; term++) {
            margins += coefficients[first + term] * cells[own_row + term * line][thread % 4u];
        }
        residuals[own_tiles + tile * rows] = margins;
    }

    let truth = cells[own_row + strip - 2u * line][thread % 4u];
    let weight = cells[own_row + strip - line][thread % 4u];
    let losses = weighted_losses(truth, weight);

    let sharers = 1u << firstLeadingBit(max(BLOCK / terms, 1u));
    let out = (id.x * counts.y + id.y) * (tiles * terms + 1u);
    for (var tile = 0u; tile < tiles; tile++) {
        staged[thread] = residuals[own_tiles + tile * rows] * weight;
        workgroupBarrier();
        if sharers == 1u {
            for (var term = thread; term < terms; term += BLOCK) {
                var sum = Tile();
                for (var row = 0u; row < BLOCK; row += 4u) {
                    let four = cells[block + row / STRIP * strip + term * line + row % STRIP / 4u];
                    sum += staged[row] * four.x + staged[row + 1u] * four.y + staged[row + 2u] * four.z
                        + staged[row + 3u] * four.w;
                }
                sums[out + tile * terms + term] = sum;
            }
        } else {
            let term = thread / sharers;
            let turn = thread % sharers;
            var sum = Tile();
            for (var row = turn; row < BLOCK && term < terms; row += sharers) {
                sum += staged[row] * cells[block + row / STRIP * strip + term * line + row % STRIP / 4u][row % 4u];
            }
            for (var half = sharers / 2u; half > 0u; half /= 2u) {
                workgroupBarrier();
                staged[thread] = sum;
                workgroupBarrier();
                sum += staged[thread ^ half];
            }
            if turn == 0u && term < terms {
                sums[out + tile * terms + term] = sum;
            }
        }
        workgroupBarrier();
    }

    let total = block_total(losses, thread);
    if thread == 0u {
        sums[out + tiles * terms] = total;
    }
}
