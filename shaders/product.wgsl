// product: out[i, j] = the tile's sum. It is the matrix product or a distance matrix, by `combine`.
//           CPU twins: src/ops/matmul.rs, src/ops/distance/panel.rs. Follows tile.wgsl.
// Shapes    out [padded rows of a, padded rows of b], f32, row-major.

struct Parameters {
    span: Span,
}

@group(0) @binding(2) var<storage, read_write> out: array<vec4f>;

fn side_a(row: u32) -> u32 {
    return row * parameters.span.b_stride;
}

fn side_b(four_rows: u32) -> u32 {
    return four_rows;
}

fn emit(line: u32, place: u32, sums: vec4<Sum>) {
    out[line + place] = vec4f(sums);
}
