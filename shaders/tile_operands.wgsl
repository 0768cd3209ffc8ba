// tile_operands: packed operands for tile.wgsl. The including kernel supplies `Parameters`, with a `span`.
// Shapes    a [words, rows of a] and b [words, rows of b]: word-major, with words padded to DEPTH and
//           rows to the tile, so that there are no edge tests and every load is a coalesced vec4.

struct Span {
    // Distances between words, and the first rows of this launch, all counted in vec4s.
    a_stride: u32,
    b_stride: u32,
    a_first: u32,
    b_first: u32,
    steps: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> a: array<vec4<Word>>;
@group(0) @binding(1) var<storage, read> b: array<vec4<Word>>;

fn locate(group: vec3u) -> Work {
    let span = parameters.span;
    return Work(span.a_first + group.y * LINE_A, span.b_first + group.x * LINE_B, span.steps);
}

fn load_a(word: u32, four_rows: u32) -> vec4<Word> {
    return a[word * parameters.span.a_stride + four_rows];
}

fn load_b(word: u32, four_rows: u32) -> vec4<Word> {
    return b[word * parameters.span.b_stride + four_rows];
}
