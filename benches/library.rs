//! Times each learner through the library: a fit, a batch of predictions, and one row at a time.

use std::time::Instant;

use bakeoff::base::{Task, random};
use bakeoff::ndarray::{Array2, s};
use bakeoff::pipeline::registry::LEARNERS;
use bakeoff::{Device, Result, Trainer};
use rand::RngExt;

const ROWS: usize = 5000;
const COLUMNS: usize = 20;
const SINGLE_ROWS: usize = 500;

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    work().map(|done| (done, start.elapsed().as_secs_f64()))
}

fn main() -> Result<()> {
    let random = &mut random::stream(1, "library", 0);
    let x = Array2::from_shape_fn((ROWS, COLUMNS), |_| random.random_range(-1.0..1.0_f32));
    let values: Vec<f32> = x.rows().into_iter().map(|row| row[0] * row[1] + row[2]).collect();
    println!("{ROWS} rows of {COLUMNS} columns, with the default settings");
    println!("{:18} {:>10} {:>12} {:>12}", "learner", "fit, ms", "all rows, ms", "one row, µs");
    for entry in LEARNERS {
        let trainer = Trainer::new(entry.name).on(&Device::cpu());
        let (model, fit) = timed(|| match entry.tasks[0] {
            Task::Classification => trainer.fit(&x, values.iter().map(|&it| u8::from(it > 0.0))),
            Task::Regression => trainer.fit(&x, &values),
        })?;
        let (_, all) = timed(|| model.predict::<f64>(&x))?;
        let one = |row: usize| model.predict::<f64>(&x.slice(s![row..=row, ..])).map(drop);
        let (_, singly) = timed(|| (0..SINGLE_ROWS).try_for_each(one))?;
        let each = 1e6 * singly / SINGLE_ROWS as f64;
        println!("{:18} {:10.1} {:12.1} {each:12.1}", entry.name, 1e3 * fit, 1e3 * all);
    }
    Ok(())
}
