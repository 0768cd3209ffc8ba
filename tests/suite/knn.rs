//! Worked examples of k-NN and of scaling, on each device.

use bakeoff::base::{Features, View};
use bakeoff::data::{Dataset, Scale, fit_encoding};
use bakeoff::{Device, Trainer};
use ndarray::{Array2, array};

use crate::support::Sandbox;

/// A k-NN on each device that there is.
fn trainers(k: i64) -> Vec<Trainer> {
    let devices = [Some(Device::cpu()), bakeoff::device::for_tests()];
    devices.iter().flatten().map(|device| Trainer::new("knn").set("k", k).on(device)).collect()
}

#[test]
fn large_offsets_do_not_cancel() {
    for (trainer, scale) in trainers(1).iter().flat_map(|it| [(it, "auto"), (it, "none")]) {
        for offset in [0.0, 1_700_000_000.0] {
            let x = array![[50_000.0], [50_003.0]] + offset;
            let model = trainer.clone().set("scale", scale).fit(&x, ["a", "b"]).unwrap();
            let queries = array![[50_002.0], [50_001.0]] + offset;
            assert_eq!(model.predict::<String>(&queries).unwrap(), ["b", "a"]);
        }
    }
}

#[test]
fn rows_at_no_distance_share_the_whole_vote() {
    for trainer in trainers(3) {
        let model = trainer
            .set("weights", "distance")
            .fit(&array![[4.0], [4.0], [5.0]], [10.0, 20.0, 90.0]);
        assert_eq!(model.unwrap().predict::<f64>(&array![[4.0]]).unwrap(), [15.0]);
    }
}

#[test]
fn three_manhattan_neighbours_vote() {
    let x = array![[2.0, 2.0], [3.0, 4.0], [4.0, 2.0], [5.0, 5.0], [6.0, 3.0]];
    for trainer in trainers(3) {
        let (trainer, query) =
            (trainer.set("metric", "manhattan").set("scale", "none"), array![[3.0, 2.0]]);
        let model = trainer.fit(&x, ["Y", "N", "Y", "Y", "N"]).unwrap();
        assert_eq!(model.predict::<String>(&query).unwrap(), ["Y"]);
        // Each row's target is its own digit, so the mean tells which rows were found.
        let model = trainer.fit(&x, [3.0, 30.0, 300.0, 3e3, 3e4]).unwrap();
        assert_eq!(model.predict::<f64>(&query).unwrap(), [111.0]);
    }
}

#[test]
fn ties_go_to_the_lower_row_and_the_earlier_class() {
    let (x, query) = (array![[1.0], [-1.0], [9.0]], array![[0.0]]);
    for (k, expected) in [(1, "b"), (2, "a")] {
        for trainer in trainers(k) {
            let model = trainer.set("scale", "none").fit(&x, ["b", "a", "b"]).unwrap();
            assert_eq!(model.predict::<String>(&query).unwrap(), [expected]);
        }
    }
}

#[test]
fn all_rows_can_vote_but_no_more() {
    let (x, y) = (array![[1.0], [2.0], [4.0]], [1.0, 2.0, 6.0]);
    for trainer in trainers(4) {
        let error = trainer.fit(&x, y).unwrap_err().to_string();
        assert!(error.contains('4') && error.contains('3'), "{error}");
        let model = trainer.set("k", "all").fit(&x, y).unwrap();
        assert_eq!(model.predict::<f64>(&array![[0.0]]).unwrap(), [3.0]);
    }
}

/// The features of every row of `x`, under a scaling fitted on the first three.
fn scaled(x: &Array2<f64>, scale: Scale) -> Array2<f32> {
    let data =
        Dataset::from_values(x.view(), (0..x.nrows()).map(|row| row as f64).collect::<Vec<_>>());
    let Dataset { schema, rows, .. } = data.unwrap();
    let encoding = fit_encoding(&schema, &rows.x, &[0, 1, 2], None, scale);
    let (view, mut out) = (View::whole(rows.x, encoding.into()), Array2::zeros(x.dim()));
    for (row, mut out) in out.rows_mut().into_iter().enumerate() {
        Features::new(&view.encoding).write(view.row(row), None, out.as_slice_mut().unwrap());
    }
    out
}

#[test]
fn scaling_sees_the_training_rows_alone() {
    // A constant column, a 0/1 column, and one with a hole.
    let x = array![[0.1, 0.0, 2.0], [0.1, 1.0, f64::NAN], [0.1, 1.0, 6.0], [5.0, 0.0, 10.0]];
    let auto = array![[0.0, 0.0, -1.0], [0.0, 1.0, 0.0], [0.0, 1.0, 1.0], [0.0, 0.0, 3.0]];
    assert_eq!(scaled(&x, Scale::Auto), auto);
    assert_eq!(scaled(&x, Scale::Standard).column(0), auto.column(0));
    assert_eq!(scaled(&x, Scale::Minmax).column(2), array![0.0, 0.5, 1.0, 2.0]);
    assert_eq!(scaled(&x, Scale::None).column(2), array![2.0, 4.0, 6.0, 10.0]);
}

#[test]
fn devices_lists_the_cpu_and_every_adapter() {
    let listed = Sandbox::new().bakeoff(&["devices"]).succeeded().stdout;
    assert!(listed.contains(std::env::consts::ARCH), "{listed}");
    for adapter in bakeoff::device::adapters() {
        assert!(listed.contains(&adapter.name), "{listed}");
    }
}
