// product: a dense layer or convolution, or one of its gradients, as an implicit matrix product.
//           CPU twin: src/ops/network/cpu/affine.rs. Followed by tiles.wgsl or pieces.wgsl.
// Shapes    MODE      rows        terms               columns    left operand     right operand
//           FORWARD   pixels      taps                outputs    windows of x     weights
//           INPUT     pixels      taps of dy          inputs     windows of dy    mirrored weights
//           WEIGHTS   taps + 1    pixels              outputs    windows of x, 1  dy
//           "Pixels" are those of the whole batch. No window is ever stored. A convolution's shape
//           is in constants, so that its divisions become multiplications.
// Cost      2 operations per row, term and column.

fn live_pixels() -> u32 {
    return now.rows * HEIGHT * WIDTH;
}

fn live_rows() -> u32 {
    return select(live_pixels(), p.taps + 1u, MODE == WEIGHTS);
}

fn live_terms() -> u32 {
    return select(p.taps, live_pixels(), MODE == WEIGHTS);
}

fn window(image: u32, pixel: u32, tap: u32) -> f32 {
    if DENSE == 1u {
        return cell(image + pixel * p.taps + tap);
    }
    // Offsets above and left of the pixel wrap round, and so does a place outside the image.
    let down = tap / (FILTER_WIDTH * CHANNELS) - PAD_TOP;
    let across = tap / CHANNELS % FILTER_WIDTH - PAD_LEFT;
    if pixel / WIDTH % HEIGHT + down >= HEIGHT || pixel % WIDTH + across >= WIDTH {
        return 0.0;
    }
    return cell(image + (pixel + down * WIDTH + across) * CHANNELS + tap % CHANNELS);
}

fn left(row: u32, term: u32) -> f32 {
    if row >= live_rows() || term >= live_terms() { return 0.0; }
    if MODE == FORWARD { return window(p.x, row, term); }
    if MODE == INPUT { return window(p.dy, row, term); }
    if row == p.taps { return 1.0; }
    return window(p.x, term, row);
}

fn right(term: u32, column: u32) -> f32 {
    if column >= p.columns || term >= live_terms() { return 0.0; }
    if MODE == FORWARD { return weight(p.first + term * p.columns + column); }
    if MODE == WEIGHTS { return cell(p.dy + term * p.columns + column); }
    if DENSE == 1u { return weight(p.first + column * p.taps + term); }
    let place = (p.taps - 1u - term) / CHANNELS;
    return weight(p.first + (place * p.columns + column) * CHANNELS + term % CHANNELS);
}

fn finish(row: u32, column: u32, sum: f32) {
    let place = row * p.columns + column;
    var value = sum;
    if MODE == FORWARD {
        value = activate(p.activation, sum + weight(p.first + p.taps * p.columns + column));
    } else if MODE == INPUT {
        value = sloped(p.activation, cell(p.x + place), sum);
    } else if p.add == 1u {
        value += cell(p.out + place);
    } else if row < p.taps {
        value += now.l2 * weight(p.first + place);
    }
    set_cell(p.out + place, value);
}
