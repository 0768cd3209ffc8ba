// tiles: product.wgsl's operands and results, for tile.wgsl.
// Tiling    A product with few outputs and many terms, as a convolution's weight gradient is, would
//           leave a card idle. Its terms are cut into pieces, which pieces.wgsl then adds up.
// Numerics  The pieces depend on the shape alone.

var<private> piece: u32;

fn locate(group: vec3u) -> Work {
    let number = enter(group);
    let across = (p.columns + 4u * LINE_B - 1u) / (4u * LINE_B);
    let corner_a = number / across / p.pieces * LINE_A;
    piece = number / across % p.pieces;
    let terms = min(p.piece_terms, live_terms() - min(live_terms(), piece * p.piece_terms));
    let steps = select(0u, (terms + DEPTH - 1u) / DEPTH, 4u * corner_a < live_rows());
    return Work(corner_a, number % across * LINE_B, steps);
}

fn load_a(word: u32, four_rows: u32) -> vec4f {
    let term = piece * p.piece_terms + word;
    let row = 4u * four_rows;
    return vec4f(left(row, term), left(row + 1u, term), left(row + 2u, term), left(row + 3u, term));
}

fn load_b(word: u32, four_columns: u32) -> vec4f {
    let term = piece * p.piece_terms + word;
    let column = 4u * four_columns;
    return vec4f(right(term, column), right(term, column + 1u), right(term, column + 2u), right(term, column + 3u));
}

fn side_a(row: u32) -> u32 {
    return row;
}

fn side_b(four_columns: u32) -> u32 {
    return 4u * four_columns;
}

fn emit(row: u32, column: u32, sums: vec4f) {
    if now.rows == 0u || row >= live_rows() { return; }
    for (var lane = 0u; lane < 4u && column + lane < p.columns; lane++) {
        if IN_PIECES == 0u {
            finish(row, column + lane, sums[lane]);
        } else {
            set_cell(p.scratch + (piece * live_rows() + row) * p.columns + column + lane, sums[lane]);
        }
    }
}
