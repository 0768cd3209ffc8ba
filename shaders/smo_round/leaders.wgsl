// leaders: in each bucket, the largest residual that is free to rise and the smallest that is free
//           to fall, for the positive and the negative variables. CPU twin: src/ops/smo_round/cpu.rs.
// Shapes    Point p of a part is in bucket p % buckets, so neighbouring threads load neighbouring words.
// Tiling    Workgroup (x, part) takes 32 buckets, one per thread.
// Cost      8 bytes loaded per point, and 32 stored per bucket.
// Numerics  Ties go to the lower place.

struct Part {
    first_value: u32,
    points: u32,
    buckets: u32,
    first_leader: u32,
}

struct Leaders {
    residuals: vec4f,
    places: vec4u,
}

var<immediate> first_part: u32;
@group(0) @binding(0) var<storage, read> parts: array<Part>;
@group(0) @binding(1) var<storage, read> residuals: array<f32>;
@group(0) @binding(2) var<storage, read> freedoms: array<u32>;
@group(0) @binding(3) var<storage, read_write> leaders: array<Leaders>;

const NOBODY = 0xffffffffu;
const SIGNS = vec4f(1.0, -1.0, 1.0, -1.0);

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let part = parts[first_part + id.y];
    if id.x >= part.buckets {
        return;
    }
    var best = vec4f(-3e38);
    var places = vec4u(NOBODY);
    for (var place = id.x; place < part.points; place += part.buckets) {
        let values = residuals[part.first_value + place] * SIGNS;
        let free = (vec4u(freedoms[part.first_value + place]) & vec4u(1u, 2u, 4u, 8u)) != vec4u();
        let leads = free & (values > best);
        best = select(best, values, leads);
        places = select(places, vec4u(place), leads);
    }
    leaders[part.first_leader + id.x] = Leaders(best * SIGNS, places);
}
