//! The matrix product and pairwise distances, on both devices, against f64.

use ndarray::{Array2, ArrayView1, array, s};
use rand::RngExt;

use super::{Combine, TILES, product, tuning};
use crate::base::random::stream;
use crate::device::{Device, for_tests, for_tests_within};
use crate::ops::{Metric, matmul, pairwise_distances};

fn noise(rows: usize, columns: usize, seed: u64) -> Array2<f32> {
    let mut random = stream(seed, "noise", 0);
    Array2::from_shape_simple_fn((rows, columns), || random.random_range(-1.0..1.0))
}

fn devices() -> impl Iterator<Item = Device> {
    [Some(Device::cpu()), for_tests(), for_tests_within(512 << 10)].into_iter().flatten()
}

#[track_caller]
fn assert_is_product(found: &Array2<f32>, a: &Array2<f32>, b: &Array2<f32>) {
    let expected = a.mapv(f64::from).dot(&b.mapv(f64::from));
    assert_eq!(found.dim(), expected.dim());
    for (&found, expected) in found.iter().zip(expected) {
        assert!(
            (f64::from(found) - expected).abs() <= 1e-7 * (a.ncols() + 2) as f64,
            "{found}, not {expected}"
        );
    }
}

#[test]
fn products_match_f64_either_side_of_block_and_chunk_edges() {
    for device in devices() {
        for (m, k, n) in [
            (1, 1, 1),
            (0, 3, 2),
            (2, 0, 3),
            (127, 9, 129),
            (128, 8, 256),
            (513, 31, 257),
            (3, 4097, 5),
            (2, 70_000, 2),
        ] {
            let (a, b) = (noise(m, k, 1), noise(n, k, 2).reversed_axes());
            assert_is_product(&matmul(&device, a.view(), b.view()).unwrap(), &a, &b);
        }
    }
}

#[test]
fn every_tile_gives_the_same_bits() {
    let Some(device) = for_tests() else { return };
    for (m, k, n) in [(31, 7, 65), (64, 16, 33), (129, 17, 127), (257, 40, 128)] {
        let (a, b) = (noise(m, k, 3), noise(k, n, 4));
        let each_tile = |gpu: &_| {
            let fitting = TILES.into_iter().filter(|tile| tile.fits(gpu));
            fitting
                .map(|tile| product(gpu, tile, Combine::Multiply, a.view(), b.t()))
                .collect::<Result<Vec<_>, _>>()
                .map(Some)
        };
        let products = device.offload(0.0, each_tile).unwrap().unwrap();
        assert_is_product(&products[0], &a, &b);
        assert!(products.iter().all(|other| other == products[0]));
    }
}

#[test]
fn tuning_picks_a_tile_that_fits() {
    let Some(device) = for_tests() else { return };
    let tuned = |gpu: &_| {
        tuning::fastest(gpu, Combine::Multiply, 128)
            .map(|timing| Some((timing, timing.tile.fits(gpu))))
    };
    let (timing, fits) = device.offload(0.0, tuned).unwrap().unwrap();
    assert!(fits && timing.operations_per_second > 0.0);
}

fn reference(metric: Metric, a: ArrayView1<'_, f32>, b: ArrayView1<'_, f32>) -> f64 {
    let (a, b) = (a.mapv(f64::from), b.mapv(f64::from));
    let gaps = (&a - &b).abs();
    let norm = |p: f64| gaps.powf(p).sum().powf(1.0 / p);
    match metric {
        Metric::Euclidean => norm(2.0),
        Metric::Manhattan => norm(1.0),
        Metric::Minkowski(p) => norm(p),
        Metric::Chebyshev => gaps.fold(0.0, |largest, &gap| gap.max(largest)),
        Metric::Cosine if a.dot(&a) * b.dot(&b) == 0.0 => 1.0,
        Metric::Cosine => 1.0 - a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt(),
    }
}

#[test]
fn distances_match_f64_under_every_metric() {
    let powers = [1.5, 3.0, 7.3, 20.0].map(Metric::Minkowski);
    for device in devices() {
        for (m, n, columns, offset) in
            [(5, 63, 1, 0.0), (67, 129, 17, 0.0), (130, 64, 8, 5e4), (2, 3, 4100, 0.0)]
        {
            let (mut a, mut b) = (noise(m, columns, 5) + offset, noise(n, columns, 6) + offset);
            b.row_mut(1).assign(&a.row(1));
            a.slice_mut(s![0, ..]).fill(0.0);
            b.slice_mut(s![2, ..]).fill(0.0);
            for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev, Metric::Cosine]
                .into_iter()
                .chain(powers)
            {
                let found = pairwise_distances(&device, a.view(), b.view(), metric).unwrap();
                assert_eq!((found.dim(), found[(1, 1)]), ((m, n), 0.0));
                for ((i, j), &found) in found.indexed_iter() {
                    let expected = reference(metric, a.row(i), b.row(j));
                    let slack = 3e-5 * expected + if metric == Metric::Cosine { 1e-9 } else { 0.0 };
                    assert!(
                        (f64::from(found) - expected).abs() <= slack,
                        "{metric:?} [{i}, {j}]: {found}, not {expected}"
                    );
                }
            }
        }
    }
}

#[test]
fn huge_and_tiny_distances_survive_side_by_side() {
    let (a, b) = (array![[0.0f32], [1e30]], array![[1e-30f32], [-1e30]]);
    for device in devices() {
        let found = pairwise_distances(&device, a.view(), b.view(), Metric::Euclidean).unwrap();
        let errors = found / array![[1e-30, 1e30], [1e30, 2e30]] - 1.0;
        assert!(errors.iter().all(|error| error.abs() < 1e-6), "{errors}");
    }
}

#[test]
fn bad_input_is_named() {
    let (cpu, a) = (Device::cpu(), array![[1.0, f32::NAN]]);
    let message = |result: crate::Result<Array2<f32>>| result.unwrap_err().to_string();
    assert!(
        message(pairwise_distances(&cpu, a.view(), a.view(), Metric::Cosine))
            .contains("`a[0, 1]` is NaN")
    );
    assert!(
        message(pairwise_distances(&cpu, a.view(), a.t(), Metric::Cosine)).contains("2 columns")
    );
    assert!(
        message(pairwise_distances(&cpu, a.view(), a.view(), Metric::Minkowski(0.5)))
            .contains("at least 1")
    );
    assert!(message(matmul(&cpu, a.view(), a.view())).contains("2 columns"));
}
