// filter: appends to each query's list the rows that may lie within its limit. The distances stay in
//           registers and are never stored. CPU twin: src/ops/nearest/cpu. Follows tile.wgsl;
//           PRODUCTS, `raise` and `root` are supplied.
// Shapes    a is the queries and b the rows; lists [queries, capacity].
// Cost      The tile's, and about 6 operations per pair. Few pairs pass once the limits are tight.
// Numerics  Under PRODUCTS the sum is |a|^2 + |b|^2 - 2ab, whose cancellation is bounded by
//           `cancellation` times the two squares. A count past `capacity` marks an overflow.

struct Parameters {
    span: Span,
    rows: u32,
    capacity: u32,
    cancellation: f32,
    tolerance: f32,
    stretch: f32,
    // Longer than any distance, yet safe to raise.
    unbounded: f32,
}

@group(0) @binding(2) var<storage, read> query_facts: array<vec4f>;
@group(0) @binding(3) var<storage, read> row_facts: array<vec4f>;
// Negative for padding, and for a query whose list has overflowed.
@group(0) @binding(4) var<storage, read> limits: array<f32>;
@group(0) @binding(5) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> lists: array<Candidate>;

struct Query {
    index: u32,
    step: f32,
    square: f32,
    error: f32,
    limit: f32,
}

struct Rows {
    first: u32,
    steps: vec4f,
    squares: vec4f,
    errors: vec4f,
}

fn side_a(index: u32) -> Query {
    let facts = query_facts[index];
    return Query(index, facts.x, facts.y, facts.z, limits[index]);
}

fn side_b(four_rows: u32) -> Rows {
    let first = 4u * four_rows;
    let facts = transpose(mat4x4f(row_facts[first], row_facts[first + 1u], row_facts[first + 2u], row_facts[first + 3u]));
    return Rows(first, -2.0 * facts[0], facts[1], facts[2]);
}

fn emit(query: Query, rows: Rows, totals: vec4<Sum>) {
    var sums = vec4f(totals);
    var doubts = vec4f();
    if PRODUCTS {
        let squares = rows.squares + query.square;
        sums = sums * rows.steps * query.step + squares;
        doubts = squares * parameters.cancellation;
    }
    let errors = rows.errors + query.error;
    let reach = (errors + query.limit) * (1.0 + 2.0 * parameters.tolerance);
    let passed = sums - doubts <= raise(clamp(reach, vec4f(), vec4f(parameters.unbounded)));
    if !any(passed) || query.limit < 0.0 {
        return;
    }
    let lows = max(root(max(sums - doubts, vec4f())) * (1.0 - parameters.tolerance) - errors, vec4f());
    let highs = (root(max(sums + doubts, vec4f())) * (1.0 + parameters.tolerance) + errors) * parameters.stretch;
    for (var lane = 0u; lane < 4u; lane++) {
        if passed[lane] && rows.first + lane < parameters.rows {
            let place = atomicAdd(&counts[query.index], 1u);
            if place < parameters.capacity {
                lists[query.index * parameters.capacity + place] = Candidate(lows[lane], highs[lane], rows.first + lane);
            }
        }
    }
}
