// output: yields a slot's rows. Follows each.wgsl.

@group(0) @binding(3) var<storage, read_write> results: array<f32>;

fn visit(index: u32) {
    if index < now.rows * p.width {
        results[now.results + index] = cell(p.y + index);
    }
}
