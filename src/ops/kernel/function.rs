//! Kernel functions, and what they are functions of.

use std::f32::consts::LOG2_E;

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use super::Points;
use crate::ops::simd_math::{exp2_in_range, tanh};

/// A kernel as a function of a product or of a squared distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    /// The value itself. Of a product, it is the linear kernel.
    Identity,
    /// Of a squared distance: `exp(-gamma x)`.
    Gaussian { gamma: f32 },
    /// Of a product: `(gamma x + offset)^degree`.
    Polynomial { gamma: f32, offset: f32, degree: u32 },
    /// Of a product: `tanh(gamma x + offset)`.
    Sigmoid { gamma: f32, offset: f32 },
}

/// `Function` in function.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ShaderFunction {
    kind: u32,
    gamma: f32,
    offset: f32,
    degree: u32,
}

/// Smaller Gaussian values are raised to two to this power, so that their products stay normal:
/// subnormal arithmetic is very slow on some processors.
const LEAST_EXPONENT: f32 = -60.0;

impl Function {
    /// A caller that fixes the variant loses the branch.
    #[inline(always)]
    pub(super) fn apply<S: Simd>(self, simd: S, x: S::f32s) -> S::f32s {
        match self {
            Self::Identity => x,
            Self::Gaussian { gamma } => {
                exp2_in_range(simd, (x * (-gamma * LOG2_E)).max(LEAST_EXPONENT))
            }
            Self::Polynomial { gamma, offset, degree } => {
                let (base, mut power) = (x.mul_add(gamma, offset), S::f32s::splat(simd, 1.0));
                for _ in 0..degree {
                    power *= base;
                }
                power
            }
            Self::Sigmoid { gamma, offset } => tanh(simd, x.mul_add(gamma, offset)),
        }
    }

    /// A bound on the size of a point's kernel values with others no longer than itself.
    pub fn size_at(self, square: f64) -> f64 {
        match self {
            Self::Identity => square,
            Self::Polynomial { gamma, offset, degree } => {
                (f64::from(gamma) * square + f64::from(offset.abs())).powi(degree as i32)
            }
            Self::Gaussian { .. } | Self::Sigmoid { .. } => 1.0,
        }
    }

    pub(super) fn for_shader(self) -> ShaderFunction {
        let (kind, gamma, offset, degree) = match self {
            Self::Identity => (0, 0.0, 0.0, 0),
            Self::Gaussian { gamma } => (1, gamma, 0.0, 0),
            Self::Polynomial { gamma, offset, degree } => (2, gamma, offset, degree),
            Self::Sigmoid { gamma, offset } => (3, gamma, offset, 0),
        };
        ShaderFunction { kind, gamma, offset, degree }
    }
}

/// What is computed of two points before the function is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Product,
    /// The squared distance, from the product and the two lengths.
    ExpandedSquare,
    /// The squared distance, from differences. It takes twice the arithmetic and never cancels.
    Square,
}

/// How the values that several functions share are made and kept.
#[derive(Clone, Copy, Debug)]
pub struct Values {
    pub measure: Measure,
    /// What is applied before a value is cached: the function if there is just one, and otherwise
    /// nothing, so that one distance serves every gamma.
    pub stored: Function,
}

impl Values {
    /// For `functions` that are all Gaussian or all of products, with `sources` on one side.
    pub fn shared_by(functions: impl Iterator<Item = Function> + Clone, sources: &Points) -> Self {
        // Expanding a square loses about a rounding of the lengths, which gamma then magnifies.
        const MOST_MAGNIFICATION: f64 = 100.0;
        let gamma =
            |function| if let Function::Gaussian { gamma } = function { Some(gamma) } else { None };
        let measure = match functions.clone().filter_map(gamma).reduce(f32::max) {
            None => Measure::Product,
            Some(gamma) if f64::from(gamma) * sources.largest_square() > MOST_MAGNIFICATION => {
                Measure::Square
            }
            Some(_) => Measure::ExpandedSquare,
        };
        let only =
            functions.clone().next().filter(|&first| functions.clone().all(|other| other == first));
        Self { measure, stored: only.unwrap_or(Function::Identity) }
    }

    /// What turns a cached value into `function`'s.
    pub(super) fn remaining(self, function: Function) -> Function {
        if function == self.stored { Function::Identity } else { function }
    }
}
