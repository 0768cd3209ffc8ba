// loss: each row's weighted loss, and the gradient of their mean.
//           CPU twin: src/ops/network/cpu/loss.rs.
// Tiling    A thread per row, which suits the few outputs of a class or value. Follows each.wgsl.

@group(0) @binding(3) var<storage, read_write> results: array<f32>;

fn grown(score: f32, best: f32) -> f32 {
    return exp(max(score - best, -40.0));
}

fn visit(row: u32) {
    if row >= now.rows { return; }
    let own = example(row);
    let y = p.y + row * p.width;
    let dy = p.dy + row * p.width;
    let factor = own.weight / f32(now.rows);
    if LOSS == SQUARED {
        let error = cell(y) - own.outcome;
        set_cell(dy, 2.0 * factor * error);
        results[now.results + row] = own.weight * error * error;
        return;
    }
    var best = LOWEST;
    for (var index = 0u; index < p.width; index++) {
        best = max(best, cell(y + index));
    }
    var sums = vec2f();
    for (var index = 0u; index < p.width; index++) {
        let value = grown(cell(y + index), best);
        sums += vec2f(value, value * value);
    }
    let truth = u32(own.outcome);
    let right = grown(cell(y + truth), best) / sums.x;
    let squares = sums.y / (sums.x * sums.x);
    for (var index = 0u; index < p.width; index++) {
        let share = grown(cell(y + index), best) / sums.x;
        let error = share - f32(index == truth);
        set_cell(dy + index, factor * select(error, 2.0 * share * (error - (squares - right)), LOSS == BRIER));
    }
    let loss = select(log(sums.x) + (best - cell(y + truth)), squares - 2.0 * right + 1.0, LOSS == BRIER);
    results[now.results + row] = own.weight * loss;
}
