// gather: y[row, feature] from the resident table, under each network's own encoding.
//           CPU twin: src/ops/network/cpu/inputs.rs. Follows each.wgsl.
// Shapes    `table` is a chunk of dense rows, or if SPARSE the rows' starts, then columns, then values.
// Numerics  The shift comes in two parts, so that it keeps the digits that f64 gave it.

struct Feature {
    column: u32,
    // The level that sets an indicator. Negative for a number.
    level: f32,
    fill: f32,
    shift: f32,
    rest_of_shift: f32,
    scale: f32,
}

@group(0) @binding(3) var<storage, read> table: array<u32>;
@group(0) @binding(4) var<storage, read> features: array<Feature>;

fn stored(row: u32, column: u32) -> u32 {
    if SPARSE == 0u {
        return table[row * p.columns + column];
    }
    let columns = p.table_rows + 1u;
    var low = table[row];
    var high = table[row + 1u];
    while low < high {
        let middle = (low + high) / 2u;
        let found = table[columns + middle];
        if found == column {
            return table[columns + table[p.table_rows] + middle];
        }
        if found < column { low = middle + 1u; } else { high = middle; }
    }
    return 0u;
}

fn visit(index: u32) {
    if index >= now.rows * p.width { return; }
    // A row before this chunk wraps round to a large number.
    let row = example(index / p.width).table_row - p.first_row;
    if row >= p.table_rows { return; }
    let feature = features[network * p.width + index % p.width];
    let bits = stored(row, feature.column);
    // Compilers may assume that no float is NaN, so the bits are asked.
    let is_missing = (bits & 0x7fffffffu) > 0x7f800000u;
    let value = bitcast<f32>(select(bits, bitcast<u32>(feature.fill), is_missing));
    let number = (value - feature.shift) * feature.scale - feature.rest_of_shift;
    let indicator = f32(!is_missing && value == feature.level);
    set_cell(p.y + index, select(number, indicator, feature.level >= 0.0));
}
