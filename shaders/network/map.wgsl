// map: y = a function of x, value by value. Follows each.wgsl.
//           CPU twin: src/ops/network/cpu/elementwise.rs, whose random bits are the same.

fn bits(seed: u32, place: u32) -> u32 {
    var bits = place * 0x9e3779b9u + seed;
    bits = (bits ^ (bits >> 16u)) * 0x7feb352du;
    bits = (bits ^ (bits >> 15u)) * 0x846ca68bu;
    return bits ^ (bits >> 16u);
}

fn uniform_of(bits: u32) -> f32 {
    return f32(bits >> 8u) / 16777216.0;
}

fn sampled(activation: u32, sum: f32, bits: u32) -> f32 {
    let bytes = (vec4u(bits) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u);
    let normal = (f32(bytes.x + bytes.y + bytes.z + bytes.w) - 510.0) / 147.8;
    switch activation {
        case SIGMOID: { return f32(uniform_of(bits) < sigmoid(sum)); }
        case TANH: { return 2.0 * f32(uniform_of(bits) < sigmoid(2.0 * sum)) - 1.0; }
        case RELU: { return max(sum + normal * sqrt(sigmoid(sum)), 0.0); }
        default: { return sum + normal; }
    }
}

fn mapped(index: u32, x: f32) -> f32 {
    if MAP == ACTIVATE { return activate(p.variant, x); }
    if MAP == SAMPLE { return sampled(p.variant, x, bits(now.seed, index)); }
    if MAP == SLOPE { return sloped(p.variant, x, cell(p.y + index)); }
    if MAP == DROPOUT {
        let dropped = uniform_of(bits(bits(now.seed, p.variant), index)) < now.dropout;
        return select(x / (1.0 - now.dropout), 0.0, dropped);
    }
    return select(x, -x, p.variant == 1u) * example(index / p.width).weight / f32(now.rows);
}

fn visit(index: u32) {
    if index < now.rows * p.width {
        set_cell(p.y + index, mapped(index, cell(p.x + index)));
    }
}
