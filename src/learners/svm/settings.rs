//! The settings of support vector machines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::learners::BadSetting;
use crate::learners::values::{OrUnset, first_idle, require, require_amount, require_share};

/// Support vector machine: the widest margin between classes, or a tube around a numeric target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Svm {
    /// How alike two rows `u` and `v` are taken to be.
    pub kernel: Kernel,
    /// What a margin error costs. Higher fits the training rows more closely.
    pub c: f64,
    /// If given, from 0 to 1: at most this share of rows are margin errors, and at least this share
    /// are support vectors. It replaces `c` for classes, and `epsilon` for numbers.
    #[serde(with = "OrUnset::<f64>", skip_serializing_if = "Option::is_none")]
    pub nu: Option<f64>,
    /// The kernel's sharpness. It is 1 / (columns x the variance of all cells) unless given.
    #[serde(with = "OrUnset::<f64>", skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// The power of the `polynomial` kernel.
    pub degree: u32,
    /// The constant in the `polynomial` and `sigmoid` kernels.
    pub coef0: f64,
    /// In regression, errors up to this size are free. It counts standard deviations of the target,
    /// or the target's own units under `scale = "none"`.
    pub epsilon: f64,
    /// The solver stops when the optimality conditions hold to within this.
    pub tol: f64,
}

/// How alike two rows are taken to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kernel {
    /// exp(-gamma x the squared distance).
    #[default]
    Rbf,
    /// The product u.v. Its cost grows only linearly with the rows.
    Linear,
    /// (gamma u.v + coef0) to the power `degree`.
    Polynomial,
    /// tanh(gamma u.v + coef0).
    Sigmoid,
}

impl Default for Svm {
    fn default() -> Self {
        Self {
            kernel: Kernel::Rbf,
            c: 1.0,
            nu: None,
            gamma: None,
            degree: 3,
            coef0: 0.0,
            epsilon: 0.1,
            tol: 0.001,
        }
    }
}

impl Svm {
    pub(super) fn check(&self) -> Result<(), BadSetting> {
        let require_positive = |key, value: f64| {
            require(key, value, "above 0 and finite", value > 0.0 && value.is_finite())
        };
        require_positive("c", self.c)?;
        require_share("nu", self.nu.unwrap_or(1.0))?;
        require_positive("gamma", self.gamma.unwrap_or(1.0))?;
        require("degree", self.degree, "from 1 to 32", (1..=32).contains(&self.degree))?;
        require("coef0", self.coef0, "finite", (self.coef0 as f32).is_finite())?;
        require_amount("epsilon", self.epsilon)?;
        require_positive("tol", self.tol)
    }

    pub(super) fn idle(&self) -> Option<BadSetting> {
        let default = Self::default();
        let has_offset = matches!(self.kernel, Kernel::Polynomial | Kernel::Sigmoid);
        first_idle(&[
            (
                "gamma",
                self.gamma.is_some() && self.kernel == Kernel::Linear,
                "with the linear kernel",
            ),
            (
                "degree",
                self.degree != default.degree && self.kernel != Kernel::Polynomial,
                "unless kernel = \"polynomial\"",
            ),
            (
                "coef0",
                self.coef0 != default.coef0 && !has_offset,
                "unless the kernel is \"polynomial\" or \"sigmoid\"",
            ),
            (
                "epsilon",
                self.epsilon != default.epsilon && self.nu.is_some(),
                "beside `nu`, which replaces it",
            ),
        ])
    }

    /// Whether the model is unchanged by moving the origin.
    pub(super) fn is_movable(&self) -> bool {
        matches!(self.kernel, Kernel::Rbf | Kernel::Linear)
    }
}
