// tile: sum[i, j] = combine over w of (a[w, i], b[w, j]), handed to `emit` from registers.
//           The body of every product-shaped kernel. src/ops/tile fills in the `//#` lines and
//           supplies Word, Sum, the tile constants and `combine`; the including kernel supplies
//           `side_a`, `side_b` and `emit`. `locate`, `load_a` and `load_b` come from
//           tile_operands.wgsl, or from a kernel whose operands are implicit.
// Tiling    One workgroup per TILE_A x TILE_B outputs. A thread keeps 4 VECS_A x 4 VECS_B sums in
//           registers. Its vec4s lie a workgroup's width apart, so shared loads have no bank conflicts.
//           The next DEPTH words are fetched while the current ones are used; two staging halves
//           need one barrier per step.
// Cost      2 operations per word and pair (8 for packed bytes); 1/TILE_A + 1/TILE_B words loaded.
// Numerics  Each sum runs through the words in order, whatever the tile.

// One workgroup's share: its first rows of each operand, in fours, and its steps of DEPTH words.
struct Work {
    corner_a: u32,
    corner_b: u32,
    steps: u32,
}

const THREADS = THREADS_A * THREADS_B;
const LINE_A = THREADS_A * VECS_A;
const LINE_B = THREADS_B * VECS_B;

var<workgroup> staged_a: array<vec4<Word>, 2u * DEPTH * LINE_A>;
var<workgroup> staged_b: array<vec4<Word>, 2u * DEPTH * LINE_B>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let work = locate(group);
    let corner_a = work.corner_a;
    let corner_b = work.corner_b;
    let own_a = thread / THREADS_B;
    let own_b = thread % THREADS_B;
    let four_a = corner_a + thread % LINE_A;
    let four_b = corner_b + thread % LINE_B;
    var word_a = thread / LINE_A;
    var word_b = thread / LINE_B;
    //#declare
    //#fetch
    for (var step = 0u; step < work.steps; step++) {
        let half_a = (step & 1u) * DEPTH * LINE_A;
        let half_b = (step & 1u) * DEPTH * LINE_B;
        //#stage
        workgroupBarrier();
        if step + 1u < work.steps {
            word_a += DEPTH;
            word_b += DEPTH;
            //#fetch
        }
        //#combine
    }
    //#emit
}
