// select: lowers each query's limit to its kth smallest upper bound, and drops the candidates whose
//           lower bound is above that. CPU twin: `Shortlist::tighten`.
// Shapes    lists [queries, capacity], of which `counts` are in use.
// Tiling    One workgroup per query. The kth bound is found bit by bit from the top: floats that are
//           not negative sort as their bits do.
// Cost      24 passes over a list, which stays in the first cache, and one to compact it.
// Numerics  The lowest 8 bits are rounded up, which only loosens the limit.

struct Parameters {
    k: u32,
    capacity: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read_write> limits: array<f32>;
@group(0) @binding(1) var<storage, read_write> counts: array<u32>;
@group(0) @binding(2) var<storage, read_write> lists: array<Candidate>;

var<workgroup> listed: u32;
var<workgroup> old_limit: f32;
// One tally per bit, so that none has to be cleared between barriers. Bit 0's counts the rows kept.
var<workgroup> tallies: array<atomic<u32>, WORKGROUP>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let query = group.x;
    let first = query * parameters.capacity;
    atomicStore(&tallies[thread], 0u);
    if thread == 0u {
        listed = counts[query];
        old_limit = limits[query];
        if listed > parameters.capacity {
            limits[query] = -1.0;
        }
    }
    let count = workgroupUniformLoad(&listed);
    if count < parameters.k || count > parameters.capacity {
        return;
    }

    var kth = 0u;
    for (var bit = 30u; bit >= 8u; bit--) {
        let trial = kth | (1u << bit);
        var below = 0u;
        for (var place = thread; place < count; place += WORKGROUP) {
            below += u32(bitcast<u32>(lists[first + place].high) < trial);
        }
        atomicAdd(&tallies[bit], below);
        workgroupBarrier();
        kth = select(kth, trial, atomicLoad(&tallies[bit]) < parameters.k);
    }
    let limit = min(old_limit, bitcast<f32>(kth | 0xffu));

    for (var start = 0u; start < count; start += WORKGROUP) {
        let candidate = lists[first + min(start + thread, count - 1u)];
        // Every thread has read its candidate before any is moved over it.
        storageBarrier();
        if start + thread < count && candidate.low <= limit {
            lists[first + atomicAdd(&tallies[0], 1u)] = candidate;
        }
    }
    workgroupBarrier();
    if thread == 0u {
        counts[query] = atomicLoad(&tallies[0]);
        limits[query] = limit;
    }
}
