// gather: copies the lists end to end, so that only the candidates themselves are read back.
// Shapes    lists [queries, capacity]; directory [1 + queries]: the total, then each query's start
//           and count. An overflowed list keeps its count and copies nothing.
// Tiling    One workgroup per query. The lists land in any order.

struct Parameters {
    capacity: u32,
}

struct Entry {
    start: atomic<u32>,
    count: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> counts: array<u32>;
@group(0) @binding(1) var<storage, read> lists: array<Candidate>;
@group(0) @binding(2) var<storage, read_write> directory: array<Entry>;
@group(0) @binding(3) var<storage, read_write> gathered: array<Candidate>;

var<workgroup> claimed: u32;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let query = group.x;
    let count = select(counts[query], 0u, counts[query] > parameters.capacity);
    if thread == 0u {
        claimed = atomicAdd(&directory[0].start, count);
        atomicStore(&directory[1u + query].start, claimed);
        directory[1u + query].count = counts[query];
    }
    let start = workgroupUniformLoad(&claimed);
    for (var place = thread; place < count; place += WORKGROUP) {
        gathered[start + place] = lists[query * parameters.capacity + place];
    }
}
