// blend: moves some parameters part of the way to others. Follows each.wgsl.
//           CPU twin: src/ops/network/cpu/elementwise.rs.

fn visit(index: u32) {
    if index >= p.len || now.blend == 0.0 { return; }
    let old = weight(p.moved + index);
    let goal = weight(p.goal + index);
    set_weight(p.moved + index, select(old + now.blend * (goal - old), goal, now.blend == 1.0));
}
