//! The ops, one at a time: `cargo bench --bench ops`. A hardware GPU is timed beside the CPU.

use std::sync::Arc;

use bakeoff::base::View;
use bakeoff::data::{self, Generate, Scale, Source};
use bakeoff::device::{Choice, Device, adapters};
use bakeoff::ops::{Metric, NeighbourIndex, matmul, pairwise_distances};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use ndarray::Array2;

fn devices() -> Vec<(&'static str, Device)> {
    let has_hardware = adapters().iter().any(|adapter| !adapter.is_software());
    let gpu = has_hardware.then(|| ("gpu", Device::open(Choice::Gpu(None), None).unwrap()));
    [("cpu", Device::cpu())].into_iter().chain(gpu).collect()
}

fn generated(rows: usize, columns: usize) -> View {
    let generate = Generate { rows, columns: Some(columns), shape: None, classes: Some(4) };
    let data =
        data::load(&Source { generate: Some(generate), ..Source::default() }, None, 1).unwrap();
    let all: Vec<u32> = (0..rows as u32).collect();
    let encoding = data::fit_encoding(&data.schema, &data.rows.x, &all, None, Scale::Standard);
    View::whole(data.rows.x, Arc::new(encoding))
}

fn matrix(rows: usize, columns: usize) -> Array2<f32> {
    let view = generated(rows, columns);
    Array2::from_shape_fn((rows, columns), |(row, column)| view.row(row).get(column))
}

fn products(criterion: &mut Criterion) {
    let square = matrix(1024, 1024);
    let mut group = criterion.benchmark_group("matmul 1024 cubed");
    group.throughput(Throughput::Elements(2 << 30));
    for (name, device) in devices() {
        group.bench_function(name, |bencher| {
            bencher.iter(|| matmul(&device, square.view(), square.view()).unwrap())
        });
    }
}

fn distances(criterion: &mut Criterion) {
    let rows = matrix(2048, 128);
    let mut group = criterion.benchmark_group("pairwise 2048 x 2048 x 128");
    for (name, device) in devices() {
        for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Cosine] {
            group.bench_function(format!("{name} {metric:?}"), |bencher| {
                bencher.iter(|| {
                    pairwise_distances(&device, rows.view(), rows.view(), metric).unwrap()
                });
            });
        }
    }
}

fn neighbours(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("nearest 50000 rows, 5000 queries");
    group.sample_size(10);
    for (columns, metric, k) in [
        (4, Metric::Euclidean, 5),
        (128, Metric::Euclidean, 5),
        (128, Metric::Euclidean, 200),
        (128, Metric::Manhattan, 5),
    ] {
        let all = generated(55_000, columns);
        let (rows, queries) = (all.select(0..50_000), all.select(50_000..55_000));
        for (name, device) in devices() {
            group.bench_function(format!("{name} {columns} columns {metric:?} k={k}"), |bencher| {
                bencher.iter(|| {
                    NeighbourIndex::new(&rows, metric, k).search(&device, &queries).unwrap()
                });
            });
        }
    }
}

criterion_group!(ops, products, distances, neighbours);
criterion_main!(ops);
