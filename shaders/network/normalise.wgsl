// normalise: batch normalisation or its gradients, in three stages. Follows each.wgsl.
//           CPU twin: src/ops/network/cpu/normalise.rs.
// Tiling    PARTS: a thread per part and channel takes every `parts`th pixel, so reads coalesce.
//           TOTALS: a thread per channel adds the parts in order. APPLY: a thread per value.
// Numerics  The variance is measured from the first pixel, so that a large mean cannot cancel it.

fn live_pixels() -> u32 {
    return now.rows * p.pixels;
}

// The batch's moments, or the running ones: means and then variances.
fn moment(place: u32) -> f32 {
    if p.running == 1u { return weight(p.first + 2u * p.channels + place); }
    return cell(p.moments + place);
}

fn inverse_deviation(channel: u32) -> f32 {
    return inverseSqrt(moment(p.channels + channel) + bitcast<f32>(EPSILON));
}

fn sum_part(index: u32) {
    let channel = index % p.channels;
    var centre = cell(p.x + channel);
    if BACKWARD == 1u { centre = moment(channel); }
    var sums = vec2f();
    for (var place = index; place < live_pixels() * p.channels; place += p.parts * p.channels) {
        let offset = cell(p.x + place) - centre;
        var factor = offset;
        if BACKWARD == 1u { factor = cell(p.dy + place); }
        sums += factor * vec2f(1.0, offset);
    }
    set_cell(p.scratch + 2u * index, sums.x);
    set_cell(p.scratch + 2u * index + 1u, sums.y);
}

fn keep_moment(place: u32, of_batch: f32, to_run: f32) {
    set_cell(p.moments + place, of_batch);
    let running = p.first + 2u * p.channels + place;
    set_weight(running, weight(running) + bitcast<f32>(MOMENTUM) * (to_run - weight(running)));
}

fn total(channel: u32) {
    var sums = vec2f();
    for (var part = 0u; part < p.parts; part++) {
        let at = p.scratch + 2u * (part * p.channels + channel);
        sums += vec2f(cell(at), cell(at + 1u));
    }
    if BACKWARD == 1u {
        set_cell(p.gradient + channel, sums.y * inverse_deviation(channel));
        set_cell(p.gradient + p.channels + channel, sums.x);
        return;
    }
    let count = f32(live_pixels());
    let offset = sums.x / count;
    let mean = cell(p.x + channel) + offset;
    let variance = max(sums.y / count - offset * offset, 0.0);
    keep_moment(channel, mean, mean);
    keep_moment(p.channels + channel, variance, variance * count / max(count - 1.0, 1.0));
}

fn apply(place: u32) {
    let channel = place % p.channels;
    let inverse = inverse_deviation(channel);
    let gain = weight(p.first + channel);
    let normal = (cell(p.x + place) - moment(channel)) * inverse;
    if BACKWARD == 0u {
        set_cell(p.out + place, activate(p.activation, normal * gain + weight(p.first + p.channels + channel)));
        return;
    }
    let explained = normal * cell(p.gradient + channel) + cell(p.gradient + p.channels + channel);
    set_cell(p.out + place, gain * inverse * (cell(p.dy + place) - explained / f32(live_pixels())));
}

fn visit(index: u32) {
    if STAGE == PARTS && index < p.parts * p.channels { sum_part(index); }
    if STAGE == TOTALS && index < p.channels { total(index); }
    if STAGE == APPLY && index < live_pixels() * p.channels { apply(index); }
}
