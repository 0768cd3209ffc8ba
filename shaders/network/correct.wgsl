// correct: the perceptron's rule for some rows of a batch, one after another. Follows reduce.wgsl.
//           CPU twin: src/ops/network/cpu/perceptron.rs.
// Tiling    A workgroup per network. A thread reads and writes only its own features' weights, so
//           rows need no barrier between them beyond those of the sums.

@group(0) @binding(3) var<storage, read_write> results: array<f32>;

// The bias is the weight of a last feature that is always one.
fn feature(row: u32, index: u32) -> f32 {
    if index == p.width { return 1.0; }
    return cell(p.x + row * p.width + index);
}

fn add(place: u32, change: f32, seen: f32) {
    let timed = place + p.classes * (p.width + 1u);
    set_weight(place, weight(place) + change);
    set_weight(timed, weight(timed) + change * seen);
}

@compute @workgroup_size(ROW_THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    enter(group);
    let line = p.width + 1u;
    for (var row = p.first_row; row < min(p.end_row, now.rows); row++) {
        let truth = u32(example(row).outcome);
        var own = 0.0;
        var rival = truth;
        var rival_score = LOWEST;
        for (var unit = 0u; unit < p.classes; unit++) {
            var score = 0.0;
            for (var index = thread; index < line; index += ROW_THREADS) {
                score += feature(row, index) * weight(unit * line + index);
            }
            score = reduce(thread, score);
            if unit == truth {
                own = score;
            } else if score > rival_score {
                rival = unit;
                rival_score = score;
            }
        }
        let mistake = select(example(row).weight, 0.0, own > rival_score);
        if thread == 0u {
            results[now.results + row] = mistake;
        }
        if mistake > 0.0 {
            for (var index = thread; index < line; index += ROW_THREADS) {
                let change = now.rate * mistake * feature(row, index);
                add(truth * line + index, change, now.seen + f32(row));
                add(rival * line + index, -change, now.seen + f32(row));
            }
        }
    }
}
