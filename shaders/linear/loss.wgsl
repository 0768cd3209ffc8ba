// The loss of a thread's row, for kernels that declare `residuals`, `parameters.outputs` and
// `parameters.points`. CPU twin: src/ops/linear/panels.rs. BLOCK and RESPONSE are supplied.
// Shapes    A column is one output of one point, and a tile is 12 columns. residuals [groups, tiles, rows].
// Numerics  f32. A small loss keeps its relative precision.

alias Tile = mat3x4f;
const COLUMNS = 12u;

var<workgroup> staged: array<Tile, BLOCK>;

// Where this thread's row has its first tile, and how far apart its tiles are.
var<private> own_tiles: u32;
var<private> rows: u32;

fn value(column: u32) -> f32 {
    return residuals[own_tiles + column / COLUMNS * rows][column % COLUMNS / 4u][column % 4u];
}

fn set_value(column: u32, to: f32) {
    residuals[own_tiles + column / COLUMNS * rows][column % COLUMNS / 4u][column % 4u] = to;
}

fn decay(x: f32) -> f32 {
    return exp(-min(x, 50.0));
}

fn ln_1p(x: f32) -> f32 {
    let t = x / (2.0 + x);
    let series = 2.0 * t * (1.0 + t * t * (1.0 / 3.0 + t * t * (1.0 / 5.0 + t * t / 7.0)));
    return select(log(1.0 + x), series, x < 0.4);
}

// Turns the margins from column `first` on into residuals, and returns the loss.
fn loss(first: u32, truth: f32) -> f32 {
    if RESPONSE == VALUES {
        let error = value(first) - truth;
        set_value(first, error);
        return 0.5 * error * error;
    }
    if RESPONSE == TWO_CLASSES {
        let sign = 1.0 - 2.0 * truth;
        let wrongness = sign * value(first);
        let odds = decay(abs(wrongness));
        set_value(first, sign * select(odds, 1.0, wrongness > 0.0) / (1.0 + odds));
        return max(wrongness, 0.0) + ln_1p(odds);
    }
    let end = first + parameters.outputs;
    let label = first + u32(truth);
    var top = value(first);
    for (var column = first + 1u; column < end; column++) {
        top = max(top, value(column));
    }
    let shortfall = top - value(label);
    var others = 0.0;
    for (var column = first; column < end; column++) {
        others += select(decay(top - value(column)), 0.0, column == label);
    }
    let total = others + decay(shortfall);
    for (var column = first; column < end; column++) {
        set_value(column, select(decay(top - value(column)), -others, column == label) / total);
    }
    return shortfall + ln_1p(select(total - 1.0, others, shortfall == 0.0));
}

// Does that for each point of the group.
fn weighted_losses(truth: f32, weight: f32) -> Tile {
    var losses = Tile();
    for (var point = 0u; point < parameters.points; point++) {
        losses[point / 4u][point % 4u] = weight * loss(point * parameters.outputs, truth);
    }
    return losses;
}

// Thread 0 gets the sum over the workgroup.
fn block_total(own: Tile, thread: u32) -> Tile {
    staged[thread] = own;
    for (var half = BLOCK / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            staged[thread] += staged[thread + half];
        }
    }
    return staged[thread];
}
