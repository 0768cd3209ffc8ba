//! The Newton system `(I + sigma * sum of the free variables' outer products) x = -gradient`.

use fearless_simd::dispatch;

use super::{Design, Variable, dot};
use crate::ops::simd_level;

/// Up to this width, keeping the sum up to date costs less than passes over the free variables.
pub const WIDEST_STORED: usize = 128;
const MOST_CONJUGATE_STEPS: usize = 250;

pub struct Hessian<'a> {
    design: Design<'a>,
    /// The sum of outer products, line after line, if it is stored.
    products: Option<Vec<f64>>,
    scratch: Vec<f64>,
}

impl<'a> Hessian<'a> {
    /// The Hessian while no variable is free.
    pub fn new(design: Design<'a>) -> Self {
        let size = design.width() + 2;
        let products = (design.width() <= WIDEST_STORED).then(|| vec![0.0; size * size]);
        Self { design, products, scratch: vec![0.0; size] }
    }

    /// Records that a variable has become free, or has stopped being so.
    #[inline(always)]
    pub fn toggle(&mut self, variable: &Variable) {
        let Some(products) = &mut self.products else { return };
        let (own, sign) = (&mut self.scratch, if variable.is_free() { 1.0 } else { -1.0 });
        own.fill(0.0);
        self.design.add_to(variable, 1.0, own);
        for (line, value) in products.chunks_exact_mut(own.len()).zip(own.iter()) {
            let factor = sign * value;
            line.iter_mut().zip(own.iter()).for_each(|(sum, other)| *sum += factor * other);
        }
    }

    /// The Newton direction. `free` lists the free variables.
    pub fn direction<'v>(
        &self,
        sigma: f64,
        free: impl Iterator<Item = &'v Variable>,
        gradient: &[f64],
    ) -> Vec<f64> {
        let (width, size) = (self.design.width(), gradient.len());
        // A level has no curvature of its own, and would have none at all without a free variable.
        let own = |index: usize| if index < width { 1.0 } else { 1e-6 * sigma };
        let mut diagonal: Vec<f64> = (0..size).map(own).collect();
        let own_part = |vector: &[f64]| -> Vec<f64> {
            vector.iter().enumerate().map(|(index, value)| own(index) * value).collect()
        };
        if let Some(products) = &self.products {
            (0..size).for_each(|at| diagonal[at] += sigma * products[at * size + at].max(0.0));
            return solve(&diagonal, gradient, 1e-12, |vector| {
                let lines = own_part(vector).into_iter().zip(products.chunks(size));
                lines.map(|(own, line)| own + sigma * dot(line, vector)).collect()
            });
        }
        let free: Vec<&Variable> = free.collect();
        for variable in &free {
            diagonal[width + usize::from(variable.group)] += sigma;
            for (coordinate, value) in self.design.0.table.row(variable.point as usize).entries() {
                diagonal[coordinate as usize] += sigma * f64::from(value).powi(2);
            }
        }
        solve(&diagonal, gradient, 1e-3, |vector| {
            let mut product = own_part(vector);
            dispatch!(simd_level(), _ => for variable in &free {
                self.design.add_to(variable, sigma * self.design.dot(variable, vector), &mut product);
            });
            product
        })
    }
}

/// Conjugate gradients with the diagonal as preconditioner, until the squared residual has shrunk
/// to `accuracy` of what it was.
fn solve(
    diagonal: &[f64],
    gradient: &[f64],
    accuracy: f64,
    times_hessian: impl Fn(&[f64]) -> Vec<f64>,
) -> Vec<f64> {
    let scaled = |vector: &[f64]| -> Vec<f64> {
        vector.iter().zip(diagonal).map(|(value, diagonal)| value / diagonal).collect()
    };
    let mut solution = vec![0.0; gradient.len()];
    let mut residual: Vec<f64> = gradient.iter().map(|value| -value).collect();
    let mut heading = scaled(&residual);
    let mut size = dot(&residual, &heading);
    let enough = accuracy * size;
    for _ in 0..MOST_CONJUGATE_STEPS {
        if size <= enough {
            break;
        }
        let bent = times_hessian(&heading);
        let step = size / dot(&heading, &bent);
        solution.iter_mut().zip(&heading).for_each(|(sum, heading)| *sum += step * heading);
        residual.iter_mut().zip(&bent).for_each(|(residual, bent)| *residual -= step * bent);
        let fresh = scaled(&residual);
        let previous = std::mem::replace(&mut size, dot(&residual, &fresh));
        for (heading, fresh) in heading.iter_mut().zip(fresh) {
            *heading = fresh + size / previous * *heading;
        }
    }
    solution
}
