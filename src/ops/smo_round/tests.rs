//! Rounds on each device against residuals worked out in f64.

use std::sync::Arc;

use rand::RngExt;

use super::*;
use crate::base::random::stream;
use crate::base::{Encoding, Table, View};
use crate::device::for_tests;
use crate::ops::kernel::Placement;

const GAMMA: f32 = 0.7;
const FUNCTION: Function = Function::Gaussian { gamma: GAMMA };

fn points(count: usize) -> Points {
    let mut random = stream(1, "points", 0);
    let cells = (0..count * 3).map(|_| random.random_range(-1.0..1.0)).collect();
    let view = View::whole(Arc::new(Table::dense(count, 3, cells)), Encoding::identity(3).into());
    Placement::new(&view, true).points(&view)
}

/// Makes three rounds of moves, and checks each one's leaders.
fn check(device: &Device, points: &Points) {
    let (count, classes) = (points.len(), [0..700, 700..points.len()]);
    let kernel = |a: usize, b: u32| {
        let [a, b] = [a, b as usize].map(|point| points.table.row(point).values());
        let square: f64 = a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum();
        (-f64::from(GAMMA) * square).exp()
    };
    let values = Values::shared_by([FUNCTION].into_iter(), points);
    let rounds = |rounds: &mut dyn Rounds| {
        let mut random = stream(1, "moves", 0);
        let mut residuals = vec![0.5; count];
        rounds.start(&[Job {
            classes: &classes,
            targets: &residuals,
            function: FUNCTION,
            buckets: 32,
        }]);
        for _ in 0..3 {
            let term = |_| Term {
                point: random.random_range(0..count as u32),
                coefficient: random.random_range(-1.0..1.0),
            };
            let terms: Vec<Term> = (0..21).map(term).collect();
            for (point, residual) in residuals.iter_mut().enumerate() {
                terms.iter().for_each(|it| *residual -= it.coefficient * kernel(point, it.point));
            }
            let freedoms: Vec<(u32, u8)> =
                (0..count as u32).map(|place| (place, random.random_range(0..16))).collect();
            let leaders = rounds.round(&[Some(Moves { terms, freedoms: freedoms.clone() })])?;
            for (way, leaders) in leaders[0].iter().enumerate() {
                let is_free = |place: usize| freedoms[place].1 >> way & 1 == 1;
                let sign = [1.0, -1.0][way % 2];
                for &Leader { place, residual } in leaders {
                    assert!(is_free(place as usize));
                    assert!((residual - residuals[place as usize]).abs() < 1e-4);
                }
                let free = (0..count).filter(|&place| is_free(place));
                let best = free.map(|place| sign * residuals[place]).fold(f64::MIN, f64::max);
                assert!(leaders.iter().any(|leader| sign * leader.residual > best - 1e-4));
            }
        }
        Ok(())
    };
    with_rounds(device, points, &classes, Some(values), rounds).unwrap();
}

#[test]
fn leaders_include_the_extremes() {
    check(&Device::cpu(), &points(3001));
}

#[test]
fn a_round_on_the_gpu_takes_one_small_read() {
    let Some(device) = for_tests() else { return };
    let points = points(3001);
    check(&device, &points);
    // The first run may also have timed tiles.
    let before = device.counters();
    check(&device, &points);
    assert_eq!(device.counters().readbacks - before.readbacks, 3);
    assert!(device.counters().bytes_read - before.bytes_read <= 3 * 2 * 32 * 32);
}
