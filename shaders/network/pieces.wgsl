// pieces: adds up the pieces that tiles.wgsl left, in order. Follows product.wgsl and each.wgsl.

fn visit(index: u32) {
    let outputs = live_rows() * p.columns;
    if index >= outputs { return; }
    var sum = 0.0;
    for (var piece = 0u; piece < p.pieces; piece++) {
        sum += cell(p.scratch + piece * outputs + index);
    }
    finish(index / p.columns, index % p.columns, sum);
}
