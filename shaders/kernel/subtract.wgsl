// subtract: values[list, j] -= sum over the list's entries of coefficient * function(cache[slot, j]).
//           CPU twin: src/ops/kernel/cpu.rs. Follows function.wgsl.
// Shapes    cache [slots, stride]; each list has its own run of `values`. All are counted in vec4s.
// Tiling    Workgroup (x, list) takes COLUMNS vec4s of targets. Its SHARES rows of threads split the
//           entries between them, so that even one list on a short block has many threads.
// Cost      4 bytes loaded and 2 operations per entry and target, besides the function.
// Numerics  f32, in an order fixed by the entries. The host orders them so that partial sums stay small.

struct List {
    kernel: Function,
    first_entry: u32,
    end_entry: u32,
    first_value: u32,
}

struct Entry {
    slot: u32,
    coefficient: f32,
}

var<immediate> stride: u32;
@group(0) @binding(0) var<storage, read> cache: array<vec4f>;
@group(0) @binding(1) var<storage, read> lists: array<List>;
@group(0) @binding(2) var<storage, read> entries: array<Entry>;
@group(0) @binding(3) var<storage, read_write> values: array<vec4f>;

const COLUMNS = TARGETS / 4u;
const SHARES = 4u;
// Runs of entries go to the shares in turn. Single entries would put all of one sign in one share.
const RUN = 4u;

var<workgroup> partial: array<vec4f, COLUMNS * SHARES>;

@compute @workgroup_size(COLUMNS, SHARES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let list = lists[group.y];
    let place = group.x * COLUMNS + thread.x;
    var sum = vec4f();
    for (var first = list.first_entry + thread.y * RUN; first < list.end_entry; first += SHARES * RUN) {
        for (var index = first; index < min(first + RUN, list.end_entry); index++) {
            let entry = entries[index];
            sum += entry.coefficient * apply(list.kernel, cache[entry.slot * stride + place]);
        }
    }
    partial[thread.y * COLUMNS + thread.x] = sum;
    workgroupBarrier();
    if thread.y == 0u {
        let total = (sum + partial[COLUMNS + thread.x]) + (partial[2u * COLUMNS + thread.x] + partial[3u * COLUMNS + thread.x]);
        values[list.first_value + place] -= total;
    }
}
