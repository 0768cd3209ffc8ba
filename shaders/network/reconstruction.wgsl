// reconstruction: each row's weighted mean squared distance from x, and the gradient of their mean.
//           CPU twin: src/ops/network/cpu/loss.rs. Follows reduce.wgsl.
// Tiling    A workgroup per row, because rows are as wide as images.

@group(0) @binding(3) var<storage, read_write> results: array<f32>;

@compute @workgroup_size(ROW_THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = enter(group);
    var sum = 0.0;
    if row < now.rows {
        let share = example(row).weight / f32(max(p.width, 1u));
        for (var place = row * p.width + thread; place < (row + 1u) * p.width; place += ROW_THREADS) {
            let error = cell(p.y + place) - cell(p.x + place);
            set_cell(p.dy + place, 2.0 * share / f32(now.rows) * error);
            sum += share * error * error;
        }
    }
    sum = reduce(thread, sum);
    if row < now.rows && thread == 0u {
        results[now.results + row] = sum;
    }
}
