// pack: chosen rows of a resident table, as the points that the filter compares.
//           CPU twins: src/ops/nearest/embedding.rs and cpu/bytes.rs. BYTES and COSINE are supplied.
// Shapes    table [rows, columns] f32 bits, row-major; points [words, padded rows], word-major.
// Tiling    One thread per row, so stores are coalesced and each row's loads reuse their cache lines.
// Cost      Two passes over a row, or three under COSINE; 4 or 1 bytes stored per coordinate.
// Numerics  Missing cells are told by their bits, and sizes are tested before they could overflow,
//           because a shader may assume that NaN and infinity never occur.

struct Feature {
    column: u32,
    // For a slot of a nominal column: where its levels' slots start, how many levels it has (zero
    // for a numeric column), and which slot this is.
    first_level: u32,
    levels: u32,
    slot: u32,
    fill: f32,
    centre: f32,
    scale: f32,
    offset: f32,
    most_gap: f32,
    mean_direction: f32,
}

struct Parameters {
    rows: u32,
    padded_rows: u32,
    columns: u32,
    width: u32,
    gain: f32,
    rounding: f32,
    least_error: f32,
    offset_length: f32,
    // Stands for the infinite error of a row that cannot be placed.
    unbounded: f32,
    // Whether lengths are straight lines. Otherwise the sum of sizes bounds them.
    straight: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> table: array<u32>;
@group(0) @binding(1) var<storage, read> chosen: array<u32>;
@group(0) @binding(2) var<storage, read> features: array<Feature>;
@group(0) @binding(3) var<storage, read> slots: array<u32>;
@group(0) @binding(4) var<storage, read_write> points: array<u32>;
// Per point: what a code of one stands for, its squared length, and its error.
@group(0) @binding(5) var<storage, read_write> facts: array<vec4f>;

var<private> first_cell: u32;
var<private> shrink: f32;
var<private> wild: bool;

fn feature(index: u32) -> f32 {
    let feature = features[index];
    let bits = table[first_cell + feature.column];
    let missing = (bits & 0x7fffffffu) > 0x7f800000u;
    let cell = bitcast<f32>(select(bits, bitcast<u32>(feature.fill), missing));
    if feature.levels > 0u {
        let level = min(u32(cell), feature.levels - 1u);
        let known = !missing && cell < f32(feature.levels);
        return select(0.0, feature.scale, known && slots[feature.first_level + level] == feature.slot);
    }
    let gap = clamp(cell, -1e38, 1e38) - feature.centre;
    wild = wild || abs(gap) > feature.most_gap;
    return clamp(gap, -feature.most_gap, feature.most_gap) * feature.scale + feature.offset;
}

fn coordinate(index: u32) -> f32 {
    if index >= parameters.width {
        return 0.0;
    }
    if COSINE {
        return (feature(index) * shrink - features[index].mean_direction) * parameters.gain;
    }
    return feature(index);
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x;
    if row >= parameters.rows {
        return;
    }
    first_cell = chosen[row] * parameters.columns;
    let width = parameters.width;
    let rounding = parameters.rounding;
    var error = parameters.least_error;

    if COSINE {
        var square = 0.0;
        for (var index = 0u; index < width; index++) {
            let value = feature(index);
            square += value * value;
        }
        shrink = select(0.0, inverseSqrt(max(square, 1e-18)), square > 1e-18);
        let turned = rounding * (f32(width) + 24.0 + 16.0 * parameters.offset_length * shrink);
        // A row with no direction could be anywhere on the sphere.
        error += parameters.gain * select(2.0, min(turned, 2.0), shrink > 0.0);
    }

    var largest = 0.0;
    var size = 0.0;
    var square = 0.0;
    for (var index = 0u; index < width; index++) {
        let value = coordinate(index);
        largest = max(largest, abs(value));
        size += abs(value);
        square += value * value;
    }
    error += 4.0 * rounding * select(size, sqrt(square), parameters.straight != 0u);

    var step = 1.0;
    if BYTES {
        step = max(largest / 127.0, 1e-18);
        let inverse = 1.0 / step;
        var moved = 0.0;
        var code_squares = 0;
        for (var word = 0u; 4u * word < width; word++) {
            let first = 4u * word;
            let values = vec4f(coordinate(first), coordinate(first + 1u), coordinate(first + 2u), coordinate(first + 3u)) * inverse;
            let codes = vec4i(round(values));
            let gaps = values - vec4f(codes);
            moved += dot(gaps, gaps);
            code_squares += dot(codes, codes);
            let bytes = (bitcast<vec4u>(codes) & vec4u(0xffu)) << vec4u(0u, 8u, 16u, 24u);
            points[word * parameters.padded_rows + row] = bytes.x | bytes.y | bytes.z | bytes.w;
        }
        error += step * sqrt(moved) * (1.0 + f32(width + 8u) * rounding) + 8.0 * rounding * sqrt(square);
        square = step * (step * f32(code_squares));
    } else {
        for (var index = 0u; index < width; index++) {
            points[index * parameters.padded_rows + row] = bitcast<u32>(coordinate(index));
        }
    }
    facts[row] = vec4f(step, square, select(error, parameters.unbounded, wild), 0.0);
}
