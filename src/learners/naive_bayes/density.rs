//! The densities of one numeric column within one class. Their logarithms leave out `ln √(2π)`.

use crate::data::moments::Moments;

#[derive(Clone, Copy, Debug)]
pub struct Normal {
    pub mean: f64,
    pub deviation: f64,
    /// One over twice the variance.
    pub steepness: f64,
    /// The log density at the mean.
    pub peak: f64,
}

impl Normal {
    pub fn new(mean: f64, deviation: f64) -> Self {
        Self { mean, deviation, steepness: 0.5 / (deviation * deviation), peak: -deviation.ln() }
    }

    #[inline(always)]
    pub fn log_density(&self, value: f64) -> f64 {
        self.peak - self.steepness * (value - self.mean) * (value - self.mean)
    }
}

/// Evenly spaced points that cover a class's values, among which each value's weight is shared out
/// (Wand, 1994). The cost of a prediction then does not grow with the rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grid {
    first: f64,
    step: f64,
    points: usize,
    bandwidth: f64,
}

impl Grid {
    /// The bandwidth is Silverman's (1986), but at least a step.
    pub fn new(seen: &Moments, normal: Normal, most_points: usize) -> Self {
        const STEPS_PER_BANDWIDTH: f64 = 4.0;
        let bandwidth = 0.9 * normal.deviation * seen.weight.max(1.0).powf(-0.2);
        let range = seen.max - seen.min;
        let step = (bandwidth / STEPS_PER_BANDWIDTH).max(range / (most_points - 2) as f64);
        let points = ((range / step) as usize).min(most_points - 2) + 2;
        Self { first: seen.min, step, points, bandwidth: bandwidth.max(step) }
    }

    pub fn points(&self) -> usize {
        self.points
    }

    pub fn value(&self, point: usize) -> f64 {
        self.first + point as f64 * self.step
    }

    pub fn add(&self, value: f64, weight: f64, masses: &mut [f64]) {
        if self.points > 0 {
            let place = (value - self.first) / self.step;
            let below = (place as usize).min(self.points - 2);
            let share = (place - below as f64).clamp(0.0, 1.0);
            masses[below] += weight * (1.0 - share);
            masses[below + 1] += weight * share;
        }
    }
}

/// A Gaussian kernel density estimate, as a table.
///
/// One row's worth of the class's normal density is mixed in. Otherwise a value in a gap or a tail
/// would be so unlikely as to overrule every other column.
#[derive(Clone, Debug)]
pub struct KernelDensity {
    pub normal: Normal,
    pub bandwidth: f64,
    first: f64,
    per_step: f64,
    /// At each point, less the normal's peak.
    logs: Vec<f32>,
    /// The logarithm of the normal's share.
    tail: f64,
}

impl KernelDensity {
    pub fn new(grid: Grid, masses: &[f64], normal: Normal) -> Self {
        const REACH_IN_BANDWIDTHS: f64 = 6.0;
        let Grid { first, step, points, bandwidth } = grid;
        let weight: f64 = masses.iter().sum();
        if weight == 0.0 {
            return Self { normal, bandwidth, first, per_step: 0.0, logs: Vec::new(), tail: 0.0 };
        }
        let reach = (REACH_IN_BANDWIDTHS * (bandwidth / step).min(4.0)) as usize;
        let share = (weight.max(1.0) + 1.0).recip();
        let height = |point: usize| {
            let gap = (point as f64 - reach as f64) * step / bandwidth;
            (1.0 - share) * (-0.5 * gap * gap).exp() * normal.deviation / bandwidth
        };
        let kernel: Vec<f64> = (0..=2 * reach).map(height).collect();
        let mut heights = vec![0.0; points + 2 * reach];
        for (point, mass) in masses.iter().enumerate().filter(|(_, mass)| **mass > 0.0) {
            crate::ops::vector::add_scaled(&mut heights[point..], mass / weight, &kernel);
        }
        let (first, tail) = (first - reach as f64 * step, share.ln());
        let mixed = |(point, height): (usize, &f64)| {
            let of_normal = tail + normal.log_density(first + point as f64 * step) - normal.peak;
            (if *height > 0.0 { (height + of_normal.exp()).ln() } else { of_normal }) as f32
        };
        let logs = heights.iter().enumerate().map(mixed).collect();
        Self { normal, bandwidth, first, per_step: step.recip(), logs, tail }
    }

    #[inline(always)]
    pub fn log_density(&self, value: f64) -> f64 {
        let place = (value - self.first) * self.per_step;
        match self.logs.get(place as usize..) {
            Some(&[below, above, ..]) if place >= 0.0 => {
                self.normal.peak + f64::from(below) + place.fract() * f64::from(above - below)
            }
            _ => self.tail + self.normal.log_density(value),
        }
    }
}
