//! Dense layers and convolutions, with both gradients. A convolution is a product whose left operand
//! walks over the windows of a padded image. GPU twin: shaders/network/product.wgsl.

use std::cell::RefCell;

use fearless_simd::{dispatch, prelude::*};

use super::inputs::Entries;
use super::lanes::{Lanes, add_rows};
use super::product::{Finish, Product, Start, Walk};
use super::{TERMS_PER_VALUE, pieces, pool, spread, sum_in_parts, thinned};
use crate::base::memory::Aligned;
use crate::ops::network::{Activation, Affine, Image, Pool};
use crate::ops::simd_level;

const UNCHANGED: Finish<'_> = Finish::Activate(Activation::Linear);

thread_local! {
    static PADDED: RefCell<Aligned<f32>> = RefCell::default();
    static UNPOOLED: RefCell<Aligned<f32>> = RefCell::default();
}

/// The windows of images of one shape.
#[derive(Clone, Copy)]
pub struct Windows {
    image: Image,
    filter: [usize; 2],
    padding: [usize; 2],
}

impl Windows {
    pub fn of_input(layer: Affine) -> Self {
        Self { image: layer.input, filter: layer.filter, padding: layer.padding() }
    }

    /// The values in one line of a padded image.
    pub fn pitch(self) -> usize {
        (self.image.width + self.filter[1] - 1) * self.image.channels
    }

    pub fn padded_values(self) -> usize {
        (self.image.height + self.filter[0] - 1) * self.pitch()
    }

    /// Where the image starts within its padding.
    pub fn first_inside(self) -> usize {
        self.padding[0] * self.pitch() + self.padding[1] * self.image.channels
    }

    fn pixels(self) -> Walk {
        Walk { run: self.image.width, step: self.image.channels, jump: self.pitch() }
    }

    fn taps(self) -> Walk {
        Walk { run: self.filter[1] * self.image.channels, step: 1, jump: self.pitch() }
    }

    /// Calls `visit(index, padded image)` for some of `images`.
    pub fn each(
        self,
        images: &[f32],
        chosen: std::ops::Range<usize>,
        mut visit: impl FnMut(usize, &[f32]),
    ) {
        let Image { width, channels, .. } = self.image;
        PADDED.with_borrow_mut(|padded| {
            let padded = padded.grown(self.padded_values());
            padded.fill(0.0);
            for index in chosen {
                let inside = &mut padded[self.first_inside()..];
                let image = &images[index * self.image.values()..][..self.image.values()];
                for (to, from) in
                    inside.chunks_mut(self.pitch()).zip(image.chunks(width * channels))
                {
                    to[..from.len()].copy_from_slice(from);
                }
                visit(index, padded);
            }
        });
    }
}

fn weights_and_bias(layer: Affine, parameters: &[f32]) -> (&[f32], &[f32]) {
    parameters[layer.first..][..layer.parameters()].split_at(layer.taps() * layer.outputs)
}

/// A convolution's images may be `pooled` too, while they are in the cache.
pub fn forward(
    layer: Affine,
    activation: Activation,
    parameters: &[f32],
    x: &[f32],
    y: &mut [f32],
    pooled: Option<(Pool, &mut [f32])>,
) {
    let (weights, bias) = weights_and_bias(layer, parameters);
    let (unit, windows) = (layer.output().values(), Windows::of_input(layer));
    let terms = y.len() / unit * layer.terms();
    let dense = Product {
        a: x,
        rows: Walk::strided(layer.taps()),
        terms: Walk::strided(1),
        depth: layer.taps(),
        columns: layer.outputs,
        b: weights,
        transposed: false,
        start: Start::Bias(bias),
        finish: Finish::Activate(activation),
    };
    if layer.is_dense() {
        return dense.write(y, pieces(terms));
    }
    let (pool, pooled) = pooled.unzip();
    let mut pooled =
        pooled.into_iter().zip(pool).flat_map(|(all, it)| all.chunks_mut(it.output().values()));
    let mut images: Vec<_> = y.chunks_mut(unit).map(|y| (y, pool.zip(pooled.next()))).collect();
    spread(&mut images, 1, terms, |first, images| {
        windows.each(x, first..first + images.len(), |index, a| {
            let (y, pooled) = &mut images[index - first];
            Product { a, rows: windows.pixels(), terms: windows.taps(), ..dense }.write(y, 1);
            if let Some((pool, pooled)) = pooled {
                pool::forward_on_one_core(*pool, y, pooled);
            }
        });
    });
}

pub fn input_gradient(
    layer: Affine,
    activation: Activation,
    parameters: &[f32],
    x: &[f32],
    dy: &[f32],
    dx: &mut [f32],
    scratch: &mut Aligned<f32>,
) {
    let (weights, unit) = (weights_and_bias(layer, parameters).0, layer.input.values());
    let terms = dy.len() / layer.output().values() * layer.terms();
    let dense = Product {
        a: dy,
        rows: Walk::strided(layer.outputs),
        terms: Walk::strided(1),
        depth: layer.filter[0] * layer.filter[1] * layer.outputs,
        columns: layer.input.channels,
        b: weights,
        transposed: true,
        start: Start::Zero,
        finish: Finish::Slope(activation, x),
    };
    if layer.is_dense() {
        return dense.write(dx, pieces(terms));
    } else if thinned::suits(layer, dy) {
        return thinned::input_gradient(layer, activation, weights, x, dy, dx, scratch);
    }
    let mirrored = scratch.grown(weights.len());
    layer.mirror(weights, mirrored);
    let windows =
        Windows { image: layer.output(), filter: layer.filter, padding: layer.mirrored_padding() };
    spread(dx, unit, terms, |first, dx| {
        windows.each(dy, first..first + dx.len() / unit, |index, a| {
            let product = Product {
                a,
                rows: windows.pixels(),
                terms: windows.taps(),
                b: mirrored,
                transposed: false,
                finish: Finish::Slope(activation, &x[index * unit..]),
                ..dense
            };
            product.write(&mut dx[(index - first) * unit..][..unit], 1);
        });
    });
}

/// The gradient of a layer's outputs.
#[derive(Clone, Copy)]
pub enum Above<'a> {
    Stored(&'a [f32]),
    /// A convolution's, which is worked out an image at a time and never leaves the cache.
    Pooled(pool::Gradient<'a>),
}

pub fn weight_gradient(
    layer: Affine,
    x: &[f32],
    above: Above<'_>,
    add: bool,
    gradient: &mut [f32],
    scratch: &mut Aligned<f32>,
) {
    let (unit, weights) = (layer.output().values(), layer.taps() * layer.outputs);
    let (rows, dy) =
        (x.len() / layer.input.values(), if let Above::Stored(dy) = above { dy } else { &[] });
    let dense = Product {
        a: x,
        rows: Walk::strided(1),
        terms: Walk::strided(layer.taps()),
        depth: rows,
        columns: layer.outputs,
        b: dy,
        transposed: false,
        start: if add { Start::Output } else { Start::Zero },
        finish: UNCHANGED,
    };
    if !add {
        gradient[if layer.is_dense() { weights } else { 0 }..].fill(0.0);
    }
    if layer.is_dense() {
        dense.write(&mut gradient[..weights], pieces(rows * layer.terms()));
        return add_rows(dy, layer.outputs, &mut gradient[weights..]);
    } else if matches!(above, Above::Stored(_)) && thinned::suits(layer, dy) {
        return thinned::weight_gradient(layer, x, dy, gradient, scratch);
    }
    let windows = Windows::of_input(layer);
    sum_in_parts(rows, rows * layer.terms(), gradient, scratch, |images, sums| {
        UNPOOLED.with_borrow_mut(|unpooled| {
            windows.each(x, images, |index, a| {
                let b = match above {
                    Above::Stored(dy) => &dy[index * unit..][..unit],
                    Above::Pooled(gradient) => {
                        gradient.write_on_one_core(index, unpooled.grown(unit));
                        &unpooled[..unit]
                    }
                };
                let (rows, terms, depth) = (windows.taps(), windows.pixels(), layer.input.pixels());
                Product { a, rows, terms, depth, b, start: Start::Output, ..dense }
                    .write(&mut sums[..weights], 1);
                add_rows(b, layer.outputs, &mut sums[weights..]);
            })
        });
    });
}

/// [`forward`] for a dense layer, to the same bits.
pub fn forward_sparse(
    layer: Affine,
    activation: Activation,
    parameters: &[f32],
    x: Entries<'_>,
    y: &mut [f32],
) {
    let ((weights, bias), outputs) = (weights_and_bias(layer, parameters), layer.outputs);
    spread(y, outputs, x.count() * outputs * TERMS_PER_VALUE, |first, y| {
        dispatch!(simd_level(), simd => for (row, y) in (first..).zip(y.chunks_exact_mut(outputs)) {
            let (features, values) = x.row(row);
            Lanes::each(simd, outputs, #[inline(always)] |lanes| {
                let mut sums = lanes.load(bias);
                for (&feature, &value) in features.iter().zip(values) {
                    sums = lanes.at(feature as usize * outputs).load(weights).mul_add(value, sums);
                }
                lanes.store(lanes.activate(activation, sums), y);
            });
        });
    });
}

/// [`weight_gradient`] for a dense layer, to the same bits.
pub fn weight_gradient_sparse(layer: Affine, x: Entries<'_>, dy: &[f32], gradient: &mut [f32]) {
    let outputs = layer.outputs;
    let (of_weights, of_bias) = gradient.split_at_mut(layer.taps() * outputs);
    of_bias.fill(0.0);
    add_rows(dy, outputs, of_bias);
    let terms = (of_weights.len() + x.count() * outputs) * TERMS_PER_VALUE;
    spread(of_weights, outputs, terms, |first, own| {
        own.fill(0.0);
        dispatch!(simd_level(), simd => for (row, dy) in dy.chunks_exact(outputs).enumerate() {
            let (features, values) = x.row(row);
            for (&feature, &value) in features.iter().zip(values) {
                let place = (feature as usize).checked_sub(first);
                if let Some(line) = place.and_then(|place| own.chunks_exact_mut(outputs).nth(place)) {
                    Lanes::each(simd, outputs, #[inline(always)] |lanes| {
                        lanes.store(lanes.load(dy).mul_add(value, lanes.load(line)), line);
                    });
                }
            }
        });
    });
}
