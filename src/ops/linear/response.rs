//! What a linear model is fitted to, and the loss that goes with it.

/// Each row's outcome.
#[derive(Clone, Debug)]
pub enum Response {
    /// Classes under the log loss. Two have one output, the log odds of the second.
    Classes {
        /// Each row's class.
        labels: Vec<u32>,
        /// How many there are: at least two, each of which some row has.
        count: usize,
    },
    /// Numbers of about unit size, under half the squared error.
    Values(Vec<f64>),
}

impl Response {
    /// How many margins a row has.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Classes { count: 2, .. } | Self::Values(_) => 1,
            Self::Classes { count, .. } => *count,
        }
    }

    pub(super) fn truth(&self, row: usize) -> f32 {
        match self {
            Self::Classes { labels, .. } => labels[row] as f32,
            Self::Values(values) => values[row] as f32,
        }
    }

    /// Turns a row's margins into its residuals, and returns its loss.
    #[inline]
    pub(super) fn residuals(&self, row: usize, margins: &mut [f64]) -> f64 {
        match self {
            Self::Values(values) => {
                margins[0] -= values[row];
                0.5 * margins[0] * margins[0]
            }
            Self::Classes { labels, count: 2 } => {
                let sign = 1.0 - 2.0 * f64::from(labels[row]);
                let wrongness = sign * margins[0];
                let odds = (-wrongness.abs()).exp();
                margins[0] = sign * if wrongness > 0.0 { 1.0 } else { odds } / (1.0 + odds);
                wrongness.max(0.0) + odds.ln_1p()
            }
            Self::Classes { labels, .. } => {
                let label = labels[row] as usize;
                let top = margins.iter().copied().fold(f64::MIN, f64::max);
                let shortfall = top - margins[label];
                margins.iter_mut().for_each(|margin| *margin = (*margin - top).exp());
                // Summing the others apart keeps the digits of a small loss.
                let own = std::mem::take(&mut margins[label]);
                let others: f64 = margins.iter().sum();
                margins[label] = -others;
                let share = (own + others).recip();
                margins.iter_mut().for_each(|margin| *margin *= share);
                shortfall + (others + (own - 1.0)).ln_1p()
            }
        }
    }

    /// The second derivative of a row's loss along one margin, given that margin's residual.
    #[inline(always)]
    pub fn curvature(&self, residual: f32) -> f32 {
        match self {
            Self::Values(_) => 1.0,
            Self::Classes { .. } => (residual.abs() * (1.0 - residual.abs())).max(0.0),
        }
    }
}
