//! The conditions of optimality, checked from what a model shows, on each route through the solver.

use bakeoff::base::random::stream;
use bakeoff::data::Dataset;
use bakeoff::learners::Cell;
use bakeoff::{Device, Trainer};
use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use rand_distr::{Gumbel, StandardNormal};

use crate::shown::{number, tables};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Columns {
    Plain,
    /// From 1e-4 to 1e4 in size, and far from zero.
    Unscaled,
    /// Nearly the same, and the last is the sum of two others.
    Collinear,
    Sparse,
}

struct Problem {
    x: Array2<f64>,
    /// One column of values, or an indicator for each class.
    truth: Array2<f64>,
    weights: Array1<f64>,
    data: Dataset,
}

impl Problem {
    /// One class means values.
    fn new(kind: Columns, (rows, columns, classes): (usize, usize, usize)) -> Self {
        let mut random = stream(rows as u64, "optimum", classes as u64);
        let mut normal = |shape| Array2::from_shape_fn(shape, |_| random.sample(StandardNormal));
        let (mut x, effects): (Array2<f64>, _) =
            (normal((rows, columns)), normal((columns, classes)));
        if kind == Columns::Sparse {
            x.mapv_inplace(|it| if it > 2.0 { 8.0 * (it - 1.5) } else { 0.0 });
        }
        let mut truth = x.dot(&effects) * 2.0 / (columns as f64).sqrt();
        truth.mapv_inplace(|it| it + random.sample(Gumbel::new(0.0, 1.0).unwrap()));
        if kind == Columns::Unscaled {
            x = (x + 20.0) * Array1::from_shape_fn(columns, |it| 10_f64.powi(it as i32 % 9 - 4));
        } else if kind == Columns::Collinear {
            x = (&x * 8.0 + &x.slice(s![.., ..1]) * 1000.0).round();
            let sum = &x.column(1) + &x.column(2);
            x.column_mut(columns - 1).assign(&sum);
        }
        x.mapv_inplace(|it| f64::from(it as f32));

        let mut data = if classes == 1 {
            Dataset::from_values(x.view(), truth.iter().copied()).unwrap()
        } else {
            let mut labels = Vec::new();
            for mut scores in truth.rows_mut() {
                let best = (0..classes).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap();
                scores.indexed_iter_mut().for_each(|(it, score)| *score = f64::from(it == best));
                labels.push(best);
            }
            Dataset::from_classes(x.view(), labels).unwrap()
        };
        let weights = Array1::from_shape_fn(rows, |row| (1 + row % 3) as f64 / 2.0);
        data.rows.weights = Some(weights.iter().copied().collect());
        if kind == Columns::Sparse {
            data = crate::every_learner::sparse(data);
        }
        Self { x, truth, weights, data }
    }

    /// The largest slope that the objective has left, per unit of weight and of a column's spread.
    fn steepest(&self, trainer: &Trainer, l1: f64, l2: f64) -> f64 {
        let model = trainer.clone().set("scale", "none").fit_dataset(&self.data).unwrap();
        assert_eq!(model.unconverged(), None);
        let (sections, classes) = (model.explain(), self.truth.ncols());
        let mut intercepts = Array1::zeros(classes);
        let mut slopes = Array2::zeros((self.x.ncols(), classes));
        let mut shown = Vec::new();
        for (section, rows) in sections.iter().zip(tables(&model)) {
            let words = section.title.split([' ', ',']);
            let named = words.filter_map(|word| word.parse().ok()).next();
            let class: usize = named.filter(|_| classes > 1).unwrap_or(0);
            intercepts[class] = number(&rows[0][1]).unwrap();
            for row in &rows[1..] {
                let is_named = |name: &str| row[0] == Cell::from(name);
                let column = model.schema().columns.iter().position(|it| is_named(&it.name));
                slopes[[column.unwrap(), class]] = number(&row[1]).unwrap_or(0.0);
            }
            shown.push(class);
        }

        let mut fitted = self.x.dot(&slopes) + intercepts;
        for mut margins in fitted.rows_mut().into_iter().filter(|_| classes > 1) {
            let top = margins.fold(f64::MIN, |top, &it| top.max(it));
            margins.mapv_inplace(|it| (it - top).exp());
            margins /= margins.sum();
        }
        let total = self.weights.sum();
        let pulls = (fitted - &self.truth) * self.weights.view().insert_axis(Axis(1));
        let gradient =
            (&self.x - self.x.mean_axis(Axis(0)).unwrap()).t().dot(&pulls) + l2 * &slopes;
        let spreads = self.x.std_axis(Axis(0), 0.0);
        let mut steepest = pulls.sum_axis(Axis(0)).fold(0.0, |most: f64, it| most.max(it.abs()));
        for ((column, class), &slope) in
            gradient.indexed_iter().filter(|it| shown.contains(&it.0.1))
        {
            let excess = match slopes[[column, class]] {
                0.0 => slope.abs() - l1,
                value => (slope + l1.copysign(value)).abs(),
            };
            steepest = steepest.max(excess / spreads[column].hypot((l2 / total).sqrt()).max(1e-9));
        }
        steepest / total
    }

    /// `penalties` are (l1, l2) on the summed loss.
    fn check(kind: Columns, shape: (usize, usize, usize), penalties: &[(f64, f64)], on: &Device) {
        let problem = Self::new(kind, shape);
        for &(l1, l2) in penalties {
            let trainer = if shape.2 == 1 {
                Trainer::new("linear").set("l1", l1 / problem.weights.sum()).set("l2", l2)
            } else {
                let ratio = if l1 > 0.0 { l1 / (l1 + l2) } else { 0.0 };
                Trainer::new("logistic").set("c", 1.0 / (l1 + l2)).set("l1_ratio", ratio)
            };
            println!("{kind:?} {shape:?} l1 {l1} l2 {l2}");
            let steepest = problem.steepest(&trainer.on(on), l1, l2);
            assert!(steepest < 1e-4, "{steepest}");
        }
    }
}

const PENALTIES: [(f64, f64); 5] = [(0.0, 1.0), (0.0, 1e-3), (2.0, 0.0), (0.3, 0.7), (0.0, 0.0)];

#[test]
fn tall_problems_reach_their_optimum() {
    for kind in [Columns::Plain, Columns::Unscaled, Columns::Collinear] {
        for (rows, columns) in [(200, 5), (12_000, 24)] {
            for classes in [1, 2, 4] {
                Problem::check(kind, (rows, columns, classes), &PENALTIES, &Device::cpu());
            }
        }
    }
}

#[test]
fn wide_and_sparse_problems_reach_their_optimum() {
    for classes in [1, 2, 3] {
        for (kind, rows, columns) in [
            (Columns::Plain, 60, 300),
            (Columns::Unscaled, 60, 100),
            (Columns::Plain, 100, 2200),
            (Columns::Sparse, 2000, 100),
            (Columns::Sparse, 600, 2200),
        ] {
            Problem::check(kind, (rows, columns, classes), &PENALTIES[..4], &Device::cpu());
        }
    }
}

#[test]
fn the_gpu_reaches_it_too() {
    let Some(gpu) = bakeoff::device::for_tests() else { return };
    for (kind, shape) in [
        (Columns::Unscaled, (9000, 30, 2)),
        (Columns::Collinear, (3000, 12, 9)),
        (Columns::Plain, (50, 2100, 1)),
        (Columns::Sparse, (3000, 100, 3)),
    ] {
        let before = gpu.counters().dispatches;
        Problem::check(kind, shape, &[(0.0, 1.0), (2.0, 1.0)], &gpu);
        assert!(gpu.counters().dispatches > before, "{shape:?}");
    }
}

#[test]
fn a_grid_takes_the_passes_of_its_slowest_penalty() {
    let (Some(_), sandbox) = (bakeoff::device::for_tests(), crate::support::Sandbox::new()) else {
        return;
    };
    let dispatches = |out: &str, grid: &str| {
        let data = "[[data]]\ngenerate = { rows = 4000, columns = 20, classes = 2 }\n";
        let model = format!("[[model]]\nlearner = 'logistic'\ngrid = {{ c = [{grid}] }}\n");
        sandbox.write("e.toml", format!("{data}[evaluation]\nfolds = 2\n{model}"));
        sandbox.bakeoff(&["run", "e.toml", "--out", out, "--device", "gpu"]).succeeded();
        let summary: serde_json::Value =
            sandbox.read(&format!("{out}/summary.json")).parse().unwrap();
        summary["gpu"]["dispatches"].as_u64().unwrap()
    };
    let (one, eight) =
        (dispatches("one", "100"), dispatches("eight", "0.001, 0.01, 0.1, 0.3, 1, 3, 10, 100"));
    assert!(one > 0 && eight < 2 * one, "{one} {eight}");
}
