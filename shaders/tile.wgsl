// tile: sum[i, j] = combine over w of (a[w, i], b[w, j]), handed to `emit` from registers.
//           The body of every product-shaped kernel. src/ops/tile fills in the `//#` lines and
//           supplies Word, Sum, the tile constants and `combine`; the including kernel supplies
//           `Parameters` (with a `span`), `side_a`, `side_b` and `emit`.
// Shapes    a [words, rows of a] and b [words, rows of b]: word-major, with words padded to DEPTH and
//           rows to the tile, so that there are no edge tests and every load is a coalesced vec4.
// Tiling    One workgroup per TILE_A x TILE_B outputs. A thread keeps 4 VECS_A x 4 VECS_B sums in
//           registers. Its vec4s lie a workgroup's width apart, so shared loads have no bank conflicts.
//           The next DEPTH words are fetched while the current ones are used; two staging halves
//           need one barrier per step.
// Cost      2 operations per word and pair (8 for packed bytes); 1/TILE_A + 1/TILE_B words loaded.
// Numerics  Each sum runs through the words in order, whatever the tile.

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

const THREADS = THREADS_A * THREADS_B;
const LINE_A = THREADS_A * VECS_A;
const LINE_B = THREADS_B * VECS_B;

var<workgroup> staged_a: array<vec4<Word>, 2u * DEPTH * LINE_A>;
var<workgroup> staged_b: array<vec4<Word>, 2u * DEPTH * LINE_B>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let span = parameters.span;
    let corner_a = span.a_first + group.y * LINE_A;
    let corner_b = span.b_first + group.x * LINE_B;
    let own_a = thread / THREADS_B;
    let own_b = thread % THREADS_B;
    var from_a = corner_a + thread / LINE_A * span.a_stride + thread % LINE_A;
    var from_b = corner_b + thread / LINE_B * span.b_stride + thread % LINE_B;
    //#declare
    //#fetch
    for (var step = 0u; step < span.steps; step++) {
        let half_a = (step & 1u) * DEPTH * LINE_A;
        let half_b = (step & 1u) * DEPTH * LINE_B;
        //#stage
        workgroupBarrier();
        if step + 1u < span.steps {
            from_a += DEPTH * span.a_stride;
            from_b += DEPTH * span.b_stride;
            //#fetch
        }
        //#combine
    }
    //#emit
}
