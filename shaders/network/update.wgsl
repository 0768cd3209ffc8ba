// update: one step of Adam, or of gradient descent with momentum. Follows each.wgsl.
//           CPU twin: src/ops/network/cpu/elementwise.rs.
// Cost      Bound by memory: 28 bytes per parameter for Adam.

fn visit(index: u32) {
    if index >= p.len { return; }
    let place = p.first + index;
    let gradient = cell(p.gradient + place);
    let old = cell(p.mean + place);
    var mean = now.momentum * old + gradient;
    var stride = now.rate;
    if ADAM == 1u {
        mean = old + (1.0 - now.momentum) * (gradient - old);
        var square = cell(p.square + place);
        square += bitcast<f32>(FORGET) * (gradient * gradient - square);
        set_cell(p.square + place, square);
        stride /= sqrt(square) * now.correction + bitcast<f32>(EPSILON);
    }
    set_cell(p.mean + place, mean);
    set_weight(place, weight(place) - stride * mean);
}
