//! Every search against a plain f64 one over spelled-out features.

use std::sync::Arc;

use fearless_simd::Level;
use proptest::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::base::random::{Generator, stream};
use crate::base::{Encoding, Indicators, Table};
use crate::device::{for_tests, for_tests_within};
use crate::ops::tile::TILES;

const METRICS: [Metric; 8] = [
    Metric::Euclidean,
    Metric::Cosine,
    Metric::Manhattan,
    Metric::Chebyshev,
    Metric::Minkowski(3.0),
    Metric::Minkowski(1.5),
    Metric::Minkowski(9.5),
    Metric::Minkowski(40.0),
];

/// Kinds of data that strain the bounds in different ways.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Noise,
    /// Tight clusters far apart, where products cancel.
    Clusters,
    /// A few whole numbers, so that most distances tie.
    Ties,
    /// Columns of very different sizes, with heavy tails, and queries far outside the rows.
    Wild,
    /// Missing cells, nominal columns, and a scaling.
    Mixed,
    /// A nominal column with more levels than slots.
    ManyLevels,
    /// Mostly zeros, with rows that are all zeros.
    Sparse,
    Sorted,
}

const KINDS: [Kind; 8] = [
    Kind::Noise,
    Kind::Clusters,
    Kind::Ties,
    Kind::Wild,
    Kind::Mixed,
    Kind::ManyLevels,
    Kind::Sparse,
    Kind::Sorted,
];

struct Case {
    rows: View,
    queries: View,
    exact_ties: bool,
}

impl Case {
    fn new(kind: Kind, rows: usize, queries: usize, columns: usize, seed: u64) -> Self {
        let mut random = stream(seed, "case", 0);
        let levels = |column: usize| match kind {
            Kind::Mixed if column % 3 == 1 => 2 + column % 5,
            Kind::Sparse if column % 7 == 3 => 3,
            Kind::ManyLevels if column == 0 => 150,
            _ => 0,
        };
        let mut cells = Vec::new();
        for row in 0..rows + queries {
            let cluster = random.random_range(0..3) as f32;
            for column in 0..columns {
                let position = if row < rows { row as f32 / rows as f32 } else { cluster / 2.0 };
                let far = row >= rows && row % 5 == 0;
                cells.push(cell(kind, &mut random, column, levels(column), cluster, position, far));
            }
        }
        let mut encoding = Encoding::identity(columns);
        for column in 0..columns {
            let seen =
                || (0..rows).map(|row| cells[row * columns + column]).filter(|cell| !cell.is_nan());
            if levels(column) > 0 {
                // The last level stands for one that no training row has.
                let count = levels(column) - 1;
                let of_level = (0..count as u32).chain([Indicators::NONE]).collect();
                encoding.nominal.push(Indicators { column, of_level, count });
                encoding.scale[column] = 0.0;
                continue;
            }
            let fill = seen().sum::<f32>() / seen().count().max(1) as f32;
            encoding.fill[column] = fill;
            encoding.reach[column] =
                seen().map(|cell| f64::from((cell - fill).abs())).fold(0.0, f64::max);
            if kind == Kind::Mixed {
                (encoding.shift[column], encoding.scale[column]) =
                    (f64::from(fill) + 0.1, random.random_range(0.2..3.0));
            }
        }
        let all =
            View::whole(Arc::new(Table::dense(rows + queries, columns, cells)), Arc::new(encoding));
        let all = all.copied(kind == Kind::Sparse);
        Self {
            rows: all.select(0..rows),
            queries: all.select(rows..rows + queries),
            exact_ties: kind == Kind::Ties,
        }
    }

    fn index(&self, metric: Metric, k: usize) -> NeighbourIndex {
        NeighbourIndex::new(&self.rows, metric, k)
    }

    /// The search with no filter, once it has been checked against the reference.
    fn expected(&self, metric: Metric, k: usize) -> Neighbours {
        let goal = Goal { rows: self.rows.clone(), metric, k, level: Level::new() };
        let found = exhaustive::search(&goal, &self.queries);
        let rows: Vec<_> = (0..self.rows.len()).map(|row| features(&self.rows, row)).collect();
        for (query, near) in found.iter().enumerate().take(6) {
            let query = features(&self.queries, query);
            let distances: Vec<f64> =
                rows.iter().map(|row| reference(metric, &query, row)).collect();
            let mut order: Vec<usize> = (0..rows.len()).collect();
            order.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            assert_eq!(near.len(), k);
            for (found, &row) in near.iter().zip(&order) {
                let slack = 1e-12 * if metric == Metric::Cosine { 1.0 } else { distances[row] };
                assert!(
                    (found.distance - distances[row]).abs() <= slack,
                    "{metric:?}: {found:?}, not {}",
                    distances[row]
                );
                assert!((distances[found.row as usize] - distances[row]).abs() <= slack);
                if self.exact_ties
                    && matches!(metric, Metric::Euclidean | Metric::Manhattan | Metric::Chebyshev)
                {
                    assert_eq!(found.row as usize, row, "{metric:?}: a tie goes to the lower row");
                }
            }
        }
        Neighbours(found)
    }
}

fn cell(
    kind: Kind,
    random: &mut Generator,
    column: usize,
    levels: usize,
    cluster: f32,
    position: f32,
    far: bool,
) -> f32 {
    let noise: f32 = random.sample(StandardNormal);
    match kind {
        Kind::Sparse if random.random_bool(0.97) => 0.0,
        Kind::Mixed | Kind::Sparse if random.random_bool(0.1) => f32::NAN,
        _ if levels > 0 => random.random_range(0..levels) as f32,
        Kind::Clusters => 5e4 * cluster + 0.05 * noise,
        Kind::Ties => random.random_range(0..3) as f32,
        Kind::Wild if far => noise * 1e30,
        Kind::Wild => noise.powi(5) * 10f32.powi(column as i32 % 9 * 2 - 12),
        Kind::Sorted => 100.0 * position + noise,
        _ => noise,
    }
}

fn features(view: &View, index: usize) -> Vec<f64> {
    let (row, encoding) = (view.row(index), &view.encoding);
    let numeric = (0..view.table.columns()).map(|column| {
        let cell = if row.get(column).is_nan() { encoding.fill[column] } else { row.get(column) };
        (f64::from(cell) - encoding.shift[column]) * encoding.scale[column]
    });
    let indicators = encoding.nominal.iter().flat_map(|nominal| {
        (0..nominal.count).map(move |level| f64::from(row.get(nominal.column) == level as f32))
    });
    numeric.chain(indicators).collect()
}

fn reference(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let gaps = || a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let largest = gaps().fold(0.0, f64::max);
    match metric {
        Metric::Euclidean => gaps().map(|gap| gap * gap).sum::<f64>().sqrt(),
        Metric::Manhattan => gaps().sum(),
        Metric::Minkowski(p) if largest > 0.0 => {
            largest * gaps().map(|gap| (gap / largest).powf(p)).sum::<f64>().powf(1.0 / p)
        }
        Metric::Minkowski(_) | Metric::Chebyshev => largest,
        Metric::Cosine if dot(a, a) * dot(b, b) == 0.0 => 1.0,
        Metric::Cosine => 1.0 - dot(a, b) / dot(a, a).sqrt() / dot(b, b).sqrt(),
    }
}

/// Every instruction set that this processor can run.
fn levels() -> Vec<Level> {
    let mut levels = vec![Level::baseline(), Level::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx512().and(Level::new().as_avx2()).map(Level::Avx2));
    levels.dedup_by_key(|level| std::mem::discriminant(level));
    levels
}

fn precisions(metric: Metric) -> &'static [Precision] {
    if matches!(metric, Metric::Euclidean | Metric::Cosine) {
        &[Precision::Bytes, Precision::Floats]
    } else {
        &[Precision::Floats]
    }
}

#[track_caller]
fn assert_same(found: &Neighbours, expected: &Neighbours, context: std::fmt::Arguments<'_>) {
    assert_eq!(found.queries(), expected.queries());
    for query in 0..found.queries() {
        assert_eq!(found.of(query), expected.of(query), "query {query} of {context}");
    }
}

fn check_cpu(case: &Case, metric: Metric, k: usize, context: std::fmt::Arguments<'_>) {
    let expected = case.expected(metric, k);
    for level in levels() {
        for &precision in precisions(metric) {
            let mut index = case.index(metric, k).with_precision(precision);
            index.goal.level = level;
            let found = index.search(&Device::cpu(), &case.queries).unwrap();
            assert_same(
                &found,
                &expected,
                format_args!("{context} {metric:?} k={k} {precision:?} {level:?}"),
            );
        }
    }
}

#[test]
fn the_cpu_is_exact_on_every_kind_of_data() {
    for kind in KINDS {
        for (columns, k) in [(3, 7), (37, 4)] {
            let case = Case::new(kind, 900, 31, columns, 1);
            METRICS.iter().for_each(|&metric| {
                check_cpu(&case, metric, k, format_args!("{kind:?} x{columns}"))
            });
        }
    }
}

#[test]
fn the_cpu_is_exact_either_side_of_panel_word_and_sketch_edges() {
    for (rows, columns) in
        [(2, 1), (63, 4), (64, 5), (65, 15), (127, 16), (128, 17), (129, 64), (193, 65)]
    {
        let case = Case::new(Kind::Noise, rows, 9 + columns % 7, columns, 2);
        for k in [1, rows / 2, rows] {
            METRICS[..3]
                .iter()
                .for_each(|&metric| check_cpu(&case, metric, k, format_args!("{rows}x{columns}")));
        }
    }
}

#[test]
fn rows_too_few_and_wide_to_sketch_are_searched_exactly() {
    for (rows, columns) in [(65, 65), (150, 700), (70, 9000)] {
        let case = Case::new(Kind::Clusters, rows, 12, columns, 1);
        for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Cosine] {
            check_cpu(&case, metric, 3, format_args!("{rows} by {columns}"));
        }
    }
}

#[test]
fn wide_sparse_rows_are_searched_as_they_are_and_agree_with_dense_ones() {
    let case = Case::new(Kind::Sparse, 400, 20, 600, 3);
    let dense =
        Case { rows: case.rows.copied(false), queries: case.queries.clone(), exact_ties: false };
    for metric in METRICS {
        let index = case.index(metric, 6);
        let found = index.search(&Device::cpu(), &case.queries.copied(false)).unwrap();
        assert_eq!(
            matches!(index.on_cpu.get(), Some(CpuIndex::Sparse(_))),
            metric != Metric::Chebyshev
        );
        assert_same(&found, &case.expected(metric, 6), format_args!("{metric:?}"));
        assert_same(
            &found,
            &dense.index(metric, 6).search(&Device::cpu(), &dense.queries).unwrap(),
            format_args!("{metric:?}"),
        );
    }
}

#[test]
fn surplus_copies_are_left_out_without_changing_the_answer() {
    let case = Case::new(Kind::Ties, 5000, 20, 2, 4);
    assert_eq!(case.index(Metric::Euclidean, 3).goal.rows.len(), 9 * 3);
    check_cpu(&case, Metric::Euclidean, 3, format_args!("copies"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_shape_is_searched_exactly(
        kind in 0..KINDS.len(), metric in 0..METRICS.len(),
        rows in 1..700usize, queries in 1..40usize, columns in 1..90usize, share in 0.0..1.0f64, seed: u64,
    ) {
        let k = ((share.powi(4) * rows as f64) as usize).max(1);
        check_cpu(&Case::new(KINDS[kind], rows, queries, columns, seed), METRICS[metric], k, format_args!("{:?}", KINDS[kind]));
    }
}

/// How many queries the GPU answered by itself. Each answer must be right.
fn check_gpu(
    device: &Device,
    case: &Case,
    metric: Metric,
    k: usize,
    tile: usize,
    context: std::fmt::Arguments<'_>,
) -> usize {
    let goal = Goal { rows: case.rows.clone(), metric, k, level: Level::new() };
    let expected = case.expected(metric, k);
    let answered = precisions(metric).iter().map(|&precision| {
        let search = |gpu: &_| {
            gpu::search_with(gpu, &goal, &case.queries, Some(precision), |_| Ok(TILES[tile]))
        };
        let found = device.offload(0.0, search).unwrap().unwrap_or_default();
        let answers = found.iter().enumerate().filter(|(_, near)| !near.is_empty());
        let check = |&(query, near): &(usize, &Vec<_>)| {
            assert_eq!(
                near,
                expected.of(query),
                "query {query} of {context} {metric:?} k={k} {precision:?}"
            );
        };
        answers.inspect(check).count()
    });
    answered.min().unwrap()
}

#[test]
fn the_gpu_is_exact_on_every_kind_of_data() {
    let Some(device) = for_tests() else { return };
    for kind in KINDS {
        let case = Case::new(kind, 1500, 20, 37, 5);
        for metric in METRICS {
            let answered = check_gpu(&device, &case, metric, 4, 0, format_args!("{kind:?}"));
            if matches!(kind, Kind::Noise | Kind::Mixed) && metric != Metric::Chebyshev {
                assert_eq!(answered, 20, "{kind:?} {metric:?} should need no help");
            }
            let found = case.index(metric, 4).search(&device, &case.queries).unwrap();
            assert_same(&found, &case.expected(metric, 4), format_args!("{kind:?} {metric:?}"));
        }
    }
}

#[test]
fn the_gpu_is_exact_either_side_of_every_tile_edge() {
    let Some(device) = for_tests() else { return };
    let shapes = [
        (1, 1, 1),
        (31, 33, 7),
        (63, 64, 8),
        (127, 65, 9),
        (128, 127, 16),
        (129, 128, 17),
        (512, 129, 32),
        (513, 31, 33),
        (1025, 3, 65),
    ];
    for (tile, shape) in TILES.iter().enumerate() {
        if device.offload(0.0, |gpu| Ok(Some(shape.fits(gpu)))).unwrap() == Some(false) {
            continue;
        }
        for (rows, queries, columns) in shapes {
            let case = Case::new(Kind::Sorted, rows, queries, columns, 6);
            let answered = check_gpu(
                &device,
                &case,
                Metric::Euclidean,
                rows.min(3),
                tile,
                format_args!("{rows}x{columns}, tile {tile}"),
            );
            assert_eq!(answered, queries);
        }
    }
}

#[test]
fn the_gpu_finds_any_number_of_neighbours() {
    let Some(device) = for_tests() else { return };
    let case = Case::new(Kind::Noise, 3000, 9, 12, 7);
    for k in [1, 63, 64, 65, 300, 3000] {
        assert_eq!(check_gpu(&device, &case, Metric::Euclidean, k, 0, format_args!("large k")), 9);
    }
}

#[test]
fn the_gpu_is_exact_on_the_widest_rows_that_it_takes() {
    let Some(device) = for_tests() else { return };
    let case = Case::new(Kind::Noise, 20, 2, (1 << 14) - 1, 8);
    assert_eq!(check_gpu(&device, &case, Metric::Cosine, 2, 0, format_args!("wide")), 2);
}

#[test]
fn a_table_larger_than_the_gpu_streams_through_in_chunks() {
    // Buffers of 32 KiB: chunks of 256 rows, of which four stay resident.
    let Some(device) = for_tests_within(256 << 10) else { return };
    for rows in [255, 256, 257, 1500] {
        let case = Case::new(Kind::Noise, rows, 40, 32, 9);
        assert_eq!(
            check_gpu(&device, &case, Metric::Euclidean, 5, 0, format_args!("{rows} rows")),
            40
        );
    }
}

#[test]
fn folds_share_one_upload_and_read_back_only_candidates() {
    let Some(device) = for_tests() else { return };
    let (rows, columns, folds) = (4000, 64, 5);
    let all = Case::new(Kind::Noise, rows, 0, columns, 10).rows;
    for fold in 0..folds {
        let (test, train): (Vec<_>, Vec<_>) = (0..rows).partition(|row| row % folds == fold);
        NeighbourIndex::new(&all.select(train), Metric::Euclidean, 5)
            .search(&device, &all.select(test))
            .unwrap();
    }
    let counters = device.counters();
    assert!(counters.bytes_uploaded < (rows * columns * 4) as u64 * 5 / 4, "{counters:?}");
    assert!(counters.bytes_read < (rows * 40 * 12) as u64, "{counters:?}");
    assert_eq!((counters.readbacks, counters.submits), (2 * folds as u64, 2 * folds as u64));
}
