// `Function` in src/ops/kernel/function.rs. Powers are multiplied out because `pow` fails on
// negative bases, and the argument of `tanh` is clamped because Metal overflows on large ones.

struct Function {
    kind: u32,
    gamma: f32,
    offset: f32,
    degree: u32,
}

fn apply(kernel: Function, x: vec4f) -> vec4f {
    let affine = kernel.gamma * x + kernel.offset;
    switch kernel.kind {
        case 1u: {
            return exp(max(-affine, vec4f(-41.0)));
        }
        case 2u: {
            var power = vec4f(1.0);
            for (var factor = 0u; factor < kernel.degree; factor++) {
                power *= affine;
            }
            return power;
        }
        case 3u: {
            return tanh(clamp(affine, vec4f(-15.0), vec4f(15.0)));
        }
        default: {
            return x;
        }
    }
}
