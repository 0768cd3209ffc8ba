use std::collections::BTreeMap;

use rand::RngExt;
use serde::Deserialize;

use super::*;
use crate::base::random::stream;
use crate::base::{Encoding, Table};
use crate::device::{for_tests, for_tests_within};
use crate::ops::network::Activation::{Linear, Relu, Sigmoid, Tanh};
use crate::ops::network::Pooling::{Average, Max};
use crate::ops::network::{Image, Pool, Step};

fn devices() -> impl Iterator<Item = Device> {
    [Device::cpu()].into_iter().chain(for_tests())
}

fn image(height: usize, width: usize, channels: usize) -> Network {
    Network::new(Image { height, width, channels })
}

fn flat(features: usize) -> Network {
    Network::new(Image::flat(features))
}

fn noise(len: usize, purpose: &str) -> Vec<f32> {
    let mut random = stream(1, purpose, 0);
    (0..len).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn rows_of(cells: Vec<f32>, targets: Vec<f32>, weights: Vec<f32>) -> Rows {
    let (rows, columns) = (targets.len(), cells.len() / targets.len());
    let x =
        View::whole(Table::dense(rows, columns, cells).into(), Encoding::identity(columns).into());
    let (train, validation) = ((0..rows as u32).collect(), Vec::new());
    Rows { x, targets, weights, train, validation, units: Units::PLAIN, plain_loss: 1.0 }
}

/// Weighted rows of noise for `network`.
fn random_rows(network: &Network, rows: usize) -> Rows {
    let classes = network.output().values().max(2);
    let targets = (0..rows).map(|row| (row % classes) as f32).collect();
    let weights = noise(rows, "weights").iter().map(|it| 1.0 + it / 2.0).collect();
    rows_of(noise(rows * network.input.values(), "cells"), targets, weights)
}

fn course(network: Network, loss: Loss, batch: usize) -> Course {
    Course { network, loss: Some(loss), optimizer: Optimizer::Sgd, batch, pretrain: Pretrain::None }
}

fn job(rows: &Rows, seed: u64, schedule: Schedule) -> Job {
    Job { rows: rows.clone().into(), seed, schedule }
}

fn train(course: &Course, device: &Device, jobs: &[Job]) -> Vec<Trained> {
    let outcomes = course.train(device, jobs, &Watcher::default()).unwrap();
    outcomes.into_iter().flatten().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32], tolerance: f32) {
    assert_eq!(found.len(), wanted.len());
    for (place, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!((found - wanted).abs() <= tolerance, "{found} is not {wanted} at {place}");
    }
}

/// The loss and its gradient at each of `points`, from one step over all the rows.
fn slopes(
    course: &Course,
    device: &Device,
    rows: &Rows,
    points: &[Vec<f32>],
) -> Vec<(f64, Vec<f32>)> {
    let starts: Vec<_> = points.iter().map(|point| point.repeat(3)).collect();
    let loads: Vec<_> = starts.iter().map(|start| rows.load(start)).collect();
    let step =
        Step { rows: rows.train.len() as u32, seed: 5, rate: 1.0, dropout: 0.3, ..Step::default() };
    let tour = Tour { order: rows.train.clone(), steps: vec![step] };
    let stepped = with_machines(device, &course.exercise().program, &loads, 1, |machine, own| {
        let losses = machine.run(&[(0, &vec![tour.clone(); own.len()])])?;
        Ok(losses.into_iter().zip(machine.parameters()?).collect())
    });
    let slope = |((losses, after), before): ((Vec<f32>, Vec<f32>), &Vec<f32>)| {
        let loss = losses.iter().map(|&loss| f64::from(loss)).sum::<f64>() / losses.len() as f64;
        (loss, before.iter().zip(after).map(|(before, after)| before - after).collect())
    };
    stepped.unwrap().into_iter().zip(points).map(slope).collect()
}

/// The places of the parameters that have gradients. Running moments have none.
fn learned_places(network: &Network) -> Vec<usize> {
    let places = |layer: &Layer| match *layer {
        Layer::Affine(layer, _) => layer.first..layer.first + layer.parameters(),
        Layer::Norm(norm, _) => norm.first..norm.first + norm.parameters() / 2,
        _ => 0..0,
    };
    network.layers.iter().flat_map(places).collect()
}

#[test]
fn every_layers_gradient_matches_finite_differences() {
    const NUDGE: f32 = 2e-3;
    let pool = Pool { input: Image { height: 3, width: 3, channels: 2 }, size: 2, pooling: Max };
    let convolved = || image(3, 3, 2).convolution(2, 3, Tanh);
    let cases = [
        (
            flat(3).dense(4, Relu).dense(3, Sigmoid).dense(3, Tanh).dense(3, Linear),
            Loss::CrossEntropy,
        ),
        (flat(3).dense(5, Tanh).dropout().dense(3, Linear).dense(3, Linear), Loss::Brier),
        (
            convolved().pooled(2, Max).convolution(2, 2, Relu).dropout().dense(1, Linear),
            Loss::Squared,
        ),
        (convolved().pooled(2, Average).unpooled(pool).dense(2, Linear), Loss::CrossEntropy),
        (
            convolved().convolution(3, 1, Linear).normalised(Sigmoid).dense(2, Linear),
            Loss::CrossEntropy,
        ),
    ];
    for device in devices() {
        for (network, loss) in cases.clone() {
            let (rows, places) = (random_rows(&network, 5), learned_places(&network));
            let mut points = vec![noise(network.parameters(), "parameters")];
            for (&place, sign) in places.iter().flat_map(|place| [(place, -1.0), (place, 1.0)]) {
                points.push_mut(points[0].clone())[place] += sign * NUDGE;
            }
            let slopes = slopes(&course(network.clone(), loss, 7), &device, &rows, &points);
            let (here, gradient) = &slopes[0];
            assert!(
                places.iter().filter(|&&it| gradient[it].abs() > 0.01).count() > places.len() / 4
            );
            for (&place, nudged) in places.iter().zip(slopes[1..].chunks(2)) {
                // At a kink the two sides differ, and the gradient may lie anywhere between them.
                let [a, b] = [here - nudged[0].0, nudged[1].0 - here].map(|it| it as f32 / NUDGE);
                let (found, allowed) = (gradient[place], a.min(b) - 5e-4..a.max(b) + 5e-4);
                assert!(
                    allowed.contains(&found),
                    "{found} is not in {allowed:?} at {place}: {network:?}"
                );
            }
        }
    }
}

#[test]
fn optimiser_steps_match_pytorch() {
    #[derive(Deserialize)]
    struct Recorded {
        x: Vec<f32>,
        y: Vec<f32>,
        weights: Vec<f32>,
        start: Vec<f32>,
        losses: Vec<f32>,
        end: Vec<f32>,
        outputs: Vec<f32>,
    }
    let recorded: BTreeMap<&str, Recorded> =
        serde_json::from_str(include_str!("../../../tests/fixtures/networks.json")).unwrap();
    let normalised = image(5, 4, 2).convolution(3, 3, Linear).normalised(Relu).pooled(2, Max);
    let averaged = image(5, 4, 2).convolution(3, 2, Tanh).pooled(3, Average);
    let cases = [
        ("dense", flat(4).dense(5, Relu).dense(4, Tanh).dense(3, Linear), Optimizer::Adam),
        ("regression", flat(4).dense(5, Sigmoid).dense(1, Linear), Optimizer::Sgd),
        ("normalised", normalised.convolution(2, 3, Relu).dense(3, Linear), Optimizer::Sgd),
        ("averaged", averaged.dense(2, Linear), Optimizer::Adam),
    ];
    for device in devices() {
        for (name, network, optimizer) in cases.clone() {
            let (torch, is_regression) = (&recorded[name], network.output().values() == 1);
            let loss = if is_regression { Loss::Squared } else { Loss::CrossEntropy };
            let course = Course { optimizer, ..course(network, loss, 6) };
            let rows = rows_of(torch.x.clone(), torch.y.clone(), torch.weights.clone());
            let jobs = [job(
                &rows,
                1,
                Schedule { momentum: 0.8, l2: 0.01, ..Schedule::plain(0.05, vec![4]) },
            )];
            let outcomes =
                course.exercise().run(&device, &jobs, |_| torch.start.clone(), &Watcher::default());
            let Trained { parameters, curves } = outcomes.unwrap().remove(0).remove(0).unwrap();
            let losses: Vec<f32> = curves[0].training.iter().map(|&loss| loss as f32).collect();
            assert_close(&losses, &torch.losses, 1e-5);
            assert_close(&parameters, &torch.end, 2e-5);
            let outputs = course.network.outputs(&device, &parameters, &rows.x).unwrap();
            assert_close(&outputs, &torch.outputs, 5e-5);
        }
    }
}

#[test]
fn the_devices_agree_either_side_of_tile_and_panel_edges() {
    let Some(gpu) = for_tests() else { return };
    let stage = |network: Network, channels| network.convolution(channels, 3, Relu).pooled(2, Max);
    let cases = [
        (flat(431).dense(65, Tanh).dense(17, Relu).dense(33, Linear), 131),
        (flat(15).dense(257, Relu).dense(64, Tanh).dense(2, Linear), 450),
        (stage(stage(image(12, 12, 1), 16), 32).dense(5, Linear), 37),
        (stage(stage(image(9, 7, 3), 19), 41).dense(5, Linear), 21),
        (
            image(1, 30, 1)
                .convolution(9, 5, Linear)
                .normalised(Tanh)
                .pooled(4, Max)
                .dense(3, Linear),
            50,
        ),
    ];
    for (network, count) in cases {
        let (rows, start) = (random_rows(&network, count), [network.initial(1)]);
        let course = course(network, Loss::CrossEntropy, count + 3);
        let [on_cpu, on_gpu] =
            [&Device::cpu(), &gpu].map(|it| slopes(&course, it, &rows, &start).remove(0));
        assert!((on_cpu.0 - on_gpu.0).abs() < 1e-5);
        assert_close(&on_cpu.1, &on_gpu.1, 2e-6);
    }
}

/// Three jobs that differ in all that jobs may.
fn varied_jobs(network: &Network) -> [Job; 3] {
    let all = random_rows(network, 90);
    let split = Rows { train: (0..50).collect(), validation: (50..90).collect(), ..all.clone() };
    let dropping = Schedule { dropout: 0.2, averaged: true, ..Schedule::plain(0.01, vec![2, 5]) };
    [
        job(&all, 1, Schedule::plain(0.1, vec![3])),
        job(&split, 2, Schedule { patience: Some(1), l2: 0.1, ..Schedule::plain(0.3, vec![6]) }),
        job(&split, 3, dropping),
    ]
}

#[test]
fn a_stack_gives_the_bits_of_separate_fits() {
    let course = course(flat(6).dense(8, Relu).dropout().dense(3, Linear), Loss::CrossEntropy, 16);
    let jobs = varied_jobs(&course.network);
    for device in devices() {
        let alone = |job: &Job| {
            let for_epochs = |&epochs: &usize| {
                let schedule = Schedule { epochs: vec![epochs], ..job.schedule.clone() };
                train(&course, &device, &[Job { schedule, ..job.clone() }]).remove(0)
            };
            job.schedule.epochs.iter().map(for_epochs).collect::<Vec<_>>()
        };
        assert_eq!(train(&course, &device, &jobs), jobs.iter().flat_map(alone).collect::<Vec<_>>());
    }
}

#[test]
fn a_stack_costs_the_launches_of_one_network_and_a_read_per_epoch() {
    let course = course(flat(500).dense(8, Relu).dense(3, Linear), Loss::CrossEntropy, 16);
    let rows = random_rows(&course.network, 320);
    let counters = |networks: u64| {
        let jobs = (0..networks).map(|seed| job(&rows, seed, Schedule::plain(0.01, vec![4])));
        let gpu = for_tests()?;
        train(&course, &gpu, &jobs.collect::<Vec<_>>());
        Some(gpu.counters())
    };
    let Some((one, five)) = counters(1).zip(counters(5)) else { return };
    assert_eq!((five.dispatches, five.readbacks), (one.dispatches, 4 + 1));
    assert!(five.submits <= 2 * 4 && five.dispatches > 100 * five.submits, "{five:?}");
    let table_bytes = 320 * 500 * 4;
    assert!((table_bytes..2 * table_bytes).contains(&five.bytes_uploaded), "{five:?}");
}

#[test]
fn rows_that_are_sparse_or_do_not_fit_give_the_same_bits() {
    let course = course(flat(400).dense(2, Tanh).dense(3, Linear), Loss::CrossEntropy, 8);
    let mut cells = noise(300 * 400, "cells");
    cells.iter_mut().filter(|cell| cell.abs() < 0.95).for_each(|cell| *cell = 0.0);
    let dense = rows_of(cells, (0..300).map(|row| (row % 3) as f32).collect(), Vec::new());
    let sparse = Rows { x: dense.x.copied(true), ..dense.clone() };
    let fit = |device: &Device, rows| {
        train(&course, device, &[job(rows, 1, Schedule::plain(0.1, vec![2]))])
    };
    assert_eq!(fit(&Device::cpu(), &dense), fit(&Device::cpu(), &sparse));

    let Some(roomy) = for_tests() else { return };
    let expected = fit(&roomy, &dense);
    // The table is in chunks under the second bound, and streams through under the third.
    for (memory, rows) in
        [(1 << 30, &sparse), (1 << 20, &dense), (1 << 19, &dense), (1 << 19, &sparse)]
    {
        let gpu = for_tests_within(memory).unwrap();
        assert_eq!(fit(&gpu, rows), expected);
        assert_eq!(gpu.used().kind, "gpu");
    }
}

#[test]
fn early_stopping_restores_the_best_epoch() {
    let course = course(flat(20).dense(30, Relu).dense(3, Linear), Loss::CrossEntropy, 16);
    let [_, Job { rows, .. }, _] = varied_jobs(&course.network);
    for device in devices() {
        let fit = |schedule| train(&course, &device, &[job(&rows, 1, schedule)]).remove(0);
        let stopped = fit(Schedule { patience: Some(3), ..Schedule::plain(0.05, vec![100]) });
        let LossCurve { validation, kept, .. } = &stopped.curves[0];
        assert!((kept + 1..=kept + 3).contains(&validation.len()), "{:?}", stopped.curves);
        assert!(validation.iter().all(|&loss| loss >= validation[kept - 1]));
        assert_eq!(stopped.parameters, fit(Schedule::plain(0.05, vec![*kept])).parameters);
    }
}

#[test]
fn pre_training_reconstructs_held_out_rows_better_and_better() {
    // Each 6 x 6 image is a mixture of two waves.
    let wave = |pixel: usize, mix: &[f32]| {
        mix[0] * ((pixel / 6) as f32 * 0.6).sin() + mix[1] * ((pixel % 6) as f32 * 0.5).cos()
    };
    let mixes = noise(2 * 300, "mixes");
    let cells = mixes.chunks(2).flat_map(|mix| (0..36).map(move |pixel| 2.0 * wave(pixel, mix)));
    let targets = mixes.chunks(2).map(|mix| f32::from(mix[0] > mix[1])).collect();
    let rows = rows_of(cells.collect(), targets, Vec::new());
    let rows = Rows { train: (0..240).collect(), validation: (240..300).collect(), ..rows };
    let networks = [
        flat(36).dense(24, Sigmoid).dense(12, Sigmoid),
        flat(36).dense(24, Relu).dense(12, Relu),
        image(6, 6, 1).convolution(8, 3, Relu).pooled(2, Max).dense(12, Relu),
    ];
    for device in devices() {
        for pretrain in [Pretrain::Autoencoder, Pretrain::Rbm] {
            for network in networks.clone() {
                let course =
                    Course { pretrain, ..course(network.dense(2, Linear), Loss::CrossEntropy, 24) };
                let schedule = Schedule { pretrain_epochs: 12, ..Schedule::plain(0.01, vec![5]) };
                let curves = train(&course, &device, &[job(&rows, 1, schedule)]).remove(0).curves;
                let phases: Vec<_> = curves.iter().map(|curve| &curve.phase).collect();
                assert_eq!(phases, ["pre-training layer 1", "pre-training layer 2", "training"]);
                for LossCurve { validation: losses, .. } in &curves {
                    assert!(losses[losses.len() - 1] < 0.8 * losses[0], "{course:?}: {curves:?}");
                }
            }
        }
    }
}
