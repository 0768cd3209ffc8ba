use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rand::RngExt;

use super::*;
use crate::base::random::stream;
use crate::base::{Encoding, Stop, Table, View};
use crate::device::{self, Device};

struct Case {
    x: View,
    weights: Vec<f64>,
    response: Response,
    points: Vec<Vec<f64>>,
}

/// (rows, columns, classes, points), either side of strips, blocks, parts and both devices' tiles.
/// No classes means values.
const SHAPES: [(usize, usize, usize, usize); 9] = [
    (2, 1, 2, 1),
    (63, 3, 0, 2),
    (65, 4, 3, 1),
    (256, 7, 2, 13),
    (257, 16, 4, 4),
    (700, 300, 12, 2),
    (1025, 33, 13, 5),
    (2100, 70, 2, 3),
    (300, 5, 26, 1),
];

impl Case {
    fn new((rows, columns, classes, points): (usize, usize, usize, usize), density: f64) -> Self {
        let mut random = stream(1, "linear", rows as u64);
        let mut cell = |_| match random.random_range(0.0..1.0) {
            chance if chance < 0.02 * density => f32::NAN,
            chance if chance < density => random.random_range(-2.0..3.0),
            _ => 0.0,
        };
        let table = Table::dense(rows, columns, (0..rows * columns).map(&mut cell).collect());
        let (fill, reach) = (vec![0.5; columns], vec![2.5; columns]);
        let x = View::whole(
            Arc::new(table),
            Arc::new(Encoding { fill, reach, ..Encoding::identity(columns) }),
        );
        let response = match classes {
            0 => Response::Values((0..rows).map(|_| random.random_range(-1.0..1.0)).collect()),
            count => Response::Classes {
                labels: (0..rows).map(|row| (row % count) as u32).collect(),
                count,
            },
        };
        let variables = (columns + 1) * response.outputs();
        let size = 4.0 / (columns as f64).sqrt();
        let mut point = |_| (0..variables).map(|_| random.random_range(-size..size)).collect();
        let points = (0..points).map(&mut point).collect();
        let weights = (0..rows).map(|row| 1e-3 * (1 + row % 3) as f64).collect();
        Self { x: x.copied(density < 1.0), weights, response, points }
    }

    fn design(&self) -> Design<'_> {
        Design::new(&self.x, Some(&self.weights), self.response.clone(), &Stop::default())
    }

    fn queries(&self) -> Vec<Query<'_>> {
        self.points
            .iter()
            .zip(0..)
            .map(|(point, it)| Query { point, wants_residuals: it % 2 == 0 })
            .collect()
    }

    fn terms(&self, design: &Design<'_>) -> Array2<f64> {
        let row = |row: usize| {
            let cells = (0..self.x.table.columns()).map(|column| self.x.row(row).get(column));
            design.terms_at(
                &cells.map(|it| if it.is_nan() { 0.5 } else { it.into() }).collect::<Vec<_>>(),
            )
        };
        Array2::from_shape_vec(
            (self.x.len(), design.terms()),
            (0..self.x.len()).flat_map(row).collect(),
        )
        .unwrap()
    }

    /// The textbook formulas.
    fn expected(&self, design: &Design<'_>, query: Query<'_>) -> Evaluation {
        let terms = self.terms(design);
        let point = ArrayView2::from_shape((self.response.outputs(), design.terms()), query.point);
        let (mut residuals, mut loss) = (terms.dot(&point.unwrap().t()), 0.0);
        for (row, mut margins) in residuals.rows_mut().into_iter().enumerate() {
            loss += self.weights[row]
                * match &self.response {
                    Response::Values(values) => {
                        margins[0] -= values[row];
                        margins[0].powi(2) / 2.0
                    }
                    Response::Classes { labels, count } => {
                        let implied = count - margins.len();
                        let odds = Array1::from_iter(
                            [1.0].repeat(implied).into_iter().chain(margins.exp()),
                        );
                        let (mut shares, label) = (&odds / odds.sum(), labels[row] as usize);
                        let loss = -shares[label].ln();
                        shares[label] -= 1.0;
                        margins.assign(&shares.slice(ndarray::s![implied..]));
                        loss
                    }
                };
        }
        let weighted = &residuals * &ndarray::aview1(&self.weights).insert_axis(Axis(1));
        let residuals =
            residuals.iter().filter(|_| query.wants_residuals).map(|&it| it as f32).collect();
        Evaluation { loss, gradient: weighted.t().dot(&terms).iter().copied().collect(), residuals }
    }

    #[track_caller]
    fn check(&self, design: &Design<'_>, found: &[Evaluation], tolerance: f64) {
        assert_eq!(found.len(), self.points.len());
        for (query, found) in self.queries().into_iter().zip(found) {
            let expected = self.expected(design, query);
            let shape = (design.rows(), design.terms());
            assert!((found.loss / expected.loss - 1.0).abs() < tolerance, "{shape:?}");
            assert_eq!(found.gradient.len(), expected.gradient.len());
            for (a, b) in found.gradient.iter().zip(&expected.gradient) {
                assert!((a - b).abs() < tolerance * design.total_weight(), "{shape:?}: {a} {b}");
            }
            assert_eq!(found.residuals.len(), expected.residuals.len());
            assert!(
                found.residuals.iter().zip(&expected.residuals).all(|(a, b)| (a - b).abs() < 2e-5)
            );
        }
    }

    fn fast(&self, device: &Device) -> Vec<Evaluation> {
        let design = self.design();
        let found =
            FastPasses::new(device, &design, self.points.len()).evaluate(&self.queries()).unwrap();
        self.check(&design, &found, 5e-6);
        found
    }
}

#[test]
fn exact_passes_match_the_formulas_on_dense_and_sparse_rows() {
    for (shape, density) in SHAPES.into_iter().flat_map(|it| [(it, 1.0), (it, 0.05)]) {
        let case = Case::new(shape, density);
        let design = case.design();
        assert!(shape.0 < 100 || design.listed_terms().is_some() == (density < 1.0));
        case.check(&design, &design.evaluate(&case.queries()), 1e-10);

        let (terms, point) = (case.terms(&design), &case.points[0][..design.terms()]);
        let found = margins(&case.x, &design.in_features(point));
        assert!(
            (terms.dot(&ndarray::aview1(point)) - Array1::from(found))
                .iter()
                .all(|it| it.abs() < 1e-10)
        );

        let rows: Vec<u32> = (0..shape.0 as u32).collect();
        let roots: Vec<f64> = case.weights.iter().flat_map(|it| [0.0, it.sqrt()]).collect();
        let columns: Vec<_> = (0..design.terms()).map(|term| Scaled { term, by: 1 }).collect();
        let expected = (&terms.t() * &ndarray::aview1(&case.weights)).dot(&terms);
        assert!(
            (design.gram(&rows, &roots, &columns) - &expected).iter().all(|it| it.abs() < 1e-10)
        );
        for term in design.live_terms() {
            assert!((expected[[term, term]] / design.total_weight() - 1.0).abs() < 1e-10);
        }
    }
}

#[test]
fn the_normal_equations_of_narrow_and_wide_rows_come_from_one_pass() {
    for (rows, columns) in [(5, 1), (257, 3), (4500, 15), (4500, 16), (300, 70)] {
        let case = Case::new((rows, columns, 0, 1), 1.0);
        let (design, Response::Values(y)) = (case.design(), &case.response) else { unreachable!() };
        let mut all = case.terms(&design);
        all.push_column(ndarray::aview1(y)).unwrap();
        let expected = (&all.t() * &ndarray::aview1(&case.weights)).dot(&all);
        assert!((design.products().unwrap() - &expected).iter().all(|it| it.abs() < 1e-10));
        let is_unit = |it: &f64| (it / design.total_weight() - 1.0).abs() < 1e-12;
        assert!(expected.diag().iter().take(design.terms()).all(is_unit));
    }
}

#[test]
fn fast_passes_match_them_whatever_shares_the_pass_or_fits_in_memory() {
    let cramped = Device::open(device::Choice::Cpu, Some(300_000)).unwrap();
    for shape in SHAPES {
        let mut case = Case::new(shape, 1.0);
        let together = case.fast(&Device::cpu());
        assert_eq!(case.fast(&cramped), together);
        case.points.truncate(1);
        assert_eq!(case.fast(&Device::cpu())[0], together[0]);
    }
}

#[test]
fn the_gpu_matches_them_too_in_any_number_of_chunks() {
    let (Some(gpu), Some(cramped)) = (device::for_tests(), device::for_tests_within(2_000_000))
    else {
        return;
    };
    let sparse =
        SHAPES.into_iter().chain([(17_000, 40, 2, 50), (30, 4000, 3, 2)]).map(|it| (it, 0.05));
    for (shape, density) in SHAPES.map(|it| (it, 1.0)).into_iter().chain(sparse) {
        let (case, before) = (Case::new(shape, density), gpu.counters().dispatches);
        case.fast(&gpu);
        assert!(gpu.counters().dispatches > before);
    }
    let case = Case::new((2100, 70, 2, 3), 1.0);
    assert_eq!(case.fast(&cramped), case.fast(&gpu));
    assert!(cramped.counters().dispatches > 2);
}

#[test]
fn a_pass_on_the_gpu_uploads_its_points_and_reads_back_once() {
    let Some(gpu) = device::for_tests() else { return };
    let case = Case::new((2100, 70, 2, 10), 1.0);
    let design = case.design();
    let queries: Vec<_> =
        case.points.iter().map(|point| Query { point, wants_residuals: false }).collect();
    let mut passes = FastPasses::new(&gpu, &design, queries.len());
    let [first, second] =
        [(); 2].map(|()| passes.evaluate(&queries).map(|_| gpu.counters()).unwrap());
    assert_eq!((second.dispatches - first.dispatches, second.readbacks - first.readbacks), (2, 1));
    assert!(second.bytes_uploaded - first.bytes_uploaded < 4000);
}
