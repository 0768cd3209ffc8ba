// trees: adds to each row's sums what the nodes that it reaches in some trees hold.
//           CPU twin: src/ops/trees/cpu.rs. The layout and its constants are those of flat.rs.
// Shapes    codes [tiles, slots, TILE] bytes; sums [tiles, outputs, TILE] f32.
// Tiling    One workgroup per tile and one thread per row. A narrow tile is staged in workgroup
//           memory, where neighbouring rows' codes lie in different banks. All threads are in the
//           same tree at about the same time, so its upper nodes are broadcast and the rest cached.
// Cost      One 8-byte load and about 12 operations per step; one update of a sum per tree.
// Numerics  Only additions, in the order of the trees, as on the CPU.

struct Head {
    // Where the tree starts in `nodes`, and its parts in `words`.
    nodes: u32,
    answers: u32,
    sets: u32,
    shares: u32,
    output: u32,
    weight: f32,
}

struct Parameters {
    first_tree: u32,
    end_tree: u32,
    depth: u32,
    slots: u32,
    outputs: u32,
}

const VOTES = 0xffffffffu;
// A slot, and then 256 bits.
const SET_WORDS = 9u;
const LINE_WORDS = TILE / 4u;
const STAGED = STAGED_WORDS > 1u;

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> heads: array<Head>;
@group(0) @binding(1) var<storage, read> nodes: array<vec2u>;
@group(0) @binding(2) var<storage, read> words: array<u32>;
@group(0) @binding(3) var<storage, read> codes: array<u32>;
@group(0) @binding(4) var<storage, read_write> sums: array<f32>;

var<workgroup> staged: array<u32, STAGED_WORDS>;
var<private> tile_start: u32;
var<private> row: u32;

fn code_in(slot: u32) -> u32 {
    let place = slot * LINE_WORDS + row / 4u;
    var word: u32;
    if STAGED {
        word = staged[place];
    } else {
        word = codes[tile_start + place];
    }
    return (word >> (8u * (row % 4u))) & 0xffu;
}

fn reached(head: Head) -> u32 {
    var at = 0u;
    for (var step = 0u; step < parameters.depth; step++) {
        let node = nodes[head.nodes + at];
        let child = node.y >> FLAG_BITS;
        if child == at {
            break;
        }
        if (node.y & IS_SET) == 0u {
            let turn = node.y & MISSING_LEFT;
            at = child + u32(((code_in(node.x >> 8u) + turn) & 0xffu) > (node.x & 0xffu) + turn);
        } else {
            let start = head.sets + SET_WORDS * (node.x >> 8u);
            let code = code_in(words[start]);
            at = child + 1u - ((words[start + 1u + code / 32u] >> (code % 32u)) & 1u);
        }
    }
    return at;
}

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    row = thread;
    tile_start = group.x * parameters.slots * LINE_WORDS;
    if STAGED {
        for (var place = thread; place < parameters.slots * LINE_WORDS; place += TILE) {
            staged[place] = codes[tile_start + place];
        }
        workgroupBarrier();
    }
    let own = group.x * parameters.outputs * TILE + thread;
    for (var tree = parameters.first_tree; tree < parameters.end_tree; tree++) {
        let head = heads[tree];
        let answer = words[head.answers + reached(head)];
        if head.output != VOTES {
            sums[own + head.output * TILE] += bitcast<f32>(answer);
        } else if (answer & SHARED) == 0u {
            sums[own + answer * TILE] += head.weight;
        } else {
            let start = head.shares + (answer & ~SHARED);
            let end = start + 2u * words[start];
            for (var pair = start + 1u; pair < end; pair += 2u) {
                sums[own + words[pair] * TILE] += bitcast<f32>(words[pair + 1u]);
            }
        }
    }
}
