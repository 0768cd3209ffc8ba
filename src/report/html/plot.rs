//! Lines and dots on two axes, as inline SVG that takes its colours from the page.

use std::fmt::Write;

use super::{figure, label};
use crate::base::six_digits;

const SIZE: [f64; 2] = [340.0, 250.0];
/// Where each axis starts and ends, in the picture's units.
const EXTENT: [[f64; 2]; 2] = [[62.0, 332.0], [212.0, 8.0]];

/// A range of values, with labelled places on it.
pub struct Axis {
    title: String,
    range: [f64; 2],
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// One that spans `values`, with round ticks.
    pub fn spanning(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let widened = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
        let [low, high] = match finite.fold([f64::MAX, f64::MIN], widened) {
            [low, high] if low > high => [0.0, 1.0],
            [low, high] if high - low <= 1e-9 * high.abs() => {
                [low - 0.1 * low.abs().max(0.1), high + 0.1 * high.abs().max(0.1)]
            }
            range => range,
        };
        let power = 10_f64.powf(((high - low) / 5.0).log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|it| (high - low) / it <= 5.5);
        let step = step.unwrap_or(10.0 * power);
        let (first, last) = ((low / step + 1e-9).floor(), (high / step - 1e-9).ceil());
        let tick = |index: u8| (first + f64::from(index)) * step;
        let ticks = (0..=(last - first) as u8).map(tick).map(|it| (it, six_digits(it))).collect();
        Self { title: title.into(), range: [first * step, last * step], ticks }
    }

    /// From zero to one.
    pub fn of_shares(title: &str) -> Self {
        Self::spanning(title, [0.0, 1.0])
    }

    /// One with a place for each of `names`, from zero, of which as many are labelled as fit.
    pub fn of_names(title: &str, names: &[String]) -> Self {
        let longest = names.iter().map(|name| name.chars().count().min(12)).max().unwrap_or(1);
        let step = names.len().div_ceil(44 / (longest + 2));
        let ticks =
            names.iter().enumerate().step_by(step).map(|(place, it)| (place as f64, it.clone()));
        Self {
            title: title.into(),
            range: [-0.5, names.len() as f64 - 0.5],
            ticks: ticks.collect(),
        }
    }
}

/// How a series is drawn. A number picks one of the page's colours.
#[derive(Clone, Copy)]
pub enum Mark {
    Line(usize),
    Dots(usize),
    /// A dashed line to compare with.
    Guide,
}

pub struct Plot {
    axes: [Axis; 2],
    series: String,
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { axes: [x, y], series: String::new() }
    }

    /// A level line across the whole plot.
    pub fn add_level(&mut self, y: f64) {
        self.add(Mark::Guide, self.axes[0].range.map(|x| [x, y]));
    }

    pub fn add(&mut self, mark: Mark, points: impl IntoIterator<Item = [f64; 2]>) {
        let mut path = String::new();
        for [x, y] in points.into_iter().filter(|point| point.iter().all(|it| it.is_finite())) {
            let (x, y) = (self.place(0, x), self.place(1, y));
            let _ = match mark {
                Mark::Line(_) | Mark::Guide if !path.is_empty() => write!(path, "L{x:.1} {y:.1}"),
                _ => write!(path, "M{x:.1} {y:.1}h0"),
            };
        }
        let class = match mark {
            Mark::Line(colour) => format!("line c{colour}"),
            Mark::Dots(colour) => format!("dots c{colour}"),
            Mark::Guide => "guide".into(),
        };
        let _ = write!(self.series, r#"<path class="{class}" d="{path}"/>"#);
    }

    pub fn figure(&self, caption: &str) -> String {
        let ([[left, right], [bottom, top]], [width, height]) = (EXTENT, SIZE);
        let mut svg = format!(r#"<svg viewBox="0 0 {width} {height}" role="img">"#);
        for (value, text) in &self.axes[0].ticks {
            let x = self.place(0, *value);
            let _ = write!(svg, r#"<path class="grid" d="M{x:.1} {top}V{bottom}"/>"#);
            svg += &label([x, bottom + 15.0], "middle", "", text, 12);
        }
        for (value, text) in &self.axes[1].ticks {
            let y = self.place(1, *value);
            let _ = write!(svg, r#"<path class="grid" d="M{left} {y:.1}H{right}"/>"#);
            svg += &label([left - 5.0, y + 4.0], "end", "", text, 12);
        }
        svg += &label([left.midpoint(right), height - 6.0], "middle", "", &self.axes[0].title, 45);
        let upright = label([-top.midpoint(bottom), 8.0], "middle", "", &self.axes[1].title, 34);
        figure(
            caption,
            &format!(r#"{svg}<g transform="rotate(-90)">{upright}</g>{}</svg>"#, self.series),
        )
    }

    fn place(&self, axis: usize, value: f64) -> f64 {
        let ([low, high], [start, end]) = (self.axes[axis].range, EXTENT[axis]);
        start + (value - low) / (high - low) * (end - start)
    }
}
