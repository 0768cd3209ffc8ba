// pool: max or average pooling, or its gradient. CPU twin: src/ops/network/cpu/pool.rs.
// Tiling    One thread per window and channel, so that neighbours read neighbouring values.
//           Follows each.wgsl.

fn visit(index: u32) {
    let pooled = (vec2u(p.height, p.width) + p.size - 1u) / p.size;
    let pixel = index / p.channels;
    let image = pixel / (pooled.x * pooled.y);
    if image >= now.rows { return; }
    let corner = vec2u(pixel / pooled.y % pooled.x, pixel % pooled.y) * p.size;
    let size = min(vec2u(p.size), vec2u(p.height, p.width) - corner);
    let first = ((image * p.height + corner.x) * p.width + corner.y) * p.channels + index % p.channels;

    var sum = 0.0;
    var largest = LOWEST;
    var winner = first;
    for (var down = 0u; down < size.x; down++) {
        for (var across = 0u; across < size.y; across++) {
            let place = first + (down * p.width + across) * p.channels;
            let value = cell(p.x + place);
            sum += value;
            if value > largest {
                largest = value;
                winner = place;
            }
        }
    }
    let share = 1.0 / f32(size.x * size.y);
    if BACKWARD == 0u {
        set_cell(p.y + index, select(sum * share, largest, MAX == 1u));
        return;
    }
    let gradient = cell(p.y + index);
    for (var down = 0u; down < size.x; down++) {
        for (var across = 0u; across < size.y; across++) {
            let place = first + (down * p.width + across) * p.channels;
            let own = gradient * select(share, f32(place == winner), MAX == 1u);
            set_cell(p.dx + place, sloped(p.activation, cell(p.x + place), own));
        }
    }
}
