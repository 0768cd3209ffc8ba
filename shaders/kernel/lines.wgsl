// lines: cache[slot of source i, j] = function(measure(source i, target j)), straight from the
//           tile's registers. CPU twin: src/ops/kernel/packed.rs. Follows tile.wgsl and function.wgsl.
// Shapes    a is the missing sources and b a block of targets; cache [slots, padded targets].
// Cost      The tile's, one function and 4 bytes stored per pair.
// Numerics  A square is expanded only where the host has found that its cancellation is harmless.

struct Parameters {
    span: Span,
    sources: u32,
    expanded: u32,
    // `Function`, spelled out because a nested struct would be padded.
    kind: u32,
    gamma: f32,
    offset: f32,
    degree: u32,
}

struct Source {
    slot: u32,
    square: f32,
}

struct Targets {
    place: u32,
    squares: vec4f,
}

@group(0) @binding(2) var<storage, read> sources: array<Source>;
@group(0) @binding(3) var<storage, read> target_squares: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> cache: array<vec4f>;

const PADDING = 0xffffffffu;

fn side_a(index: u32) -> Source {
    if index >= parameters.sources {
        return Source(PADDING, 0.0);
    }
    return sources[index];
}

fn side_b(four_rows: u32) -> Targets {
    return Targets(four_rows, target_squares[four_rows]);
}

fn emit(source: Source, targets: Targets, sums: vec4f) {
    if source.slot == PADDING {
        return;
    }
    let squares = max(targets.squares + source.square - 2.0 * sums, vec4f());
    let kernel = Function(parameters.kind, parameters.gamma, parameters.offset, parameters.degree);
    cache[source.slot * parameters.span.b_stride + targets.place] = apply(kernel, select(sums, squares, parameters.expanded != 0u));
}
