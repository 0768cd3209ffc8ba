//! Seeded synthetic data, hard enough that scores tell learners apart.
//!
//! A table's columns are noisy mixtures of a few hidden factors, as real columns are. Each class is
//! several overlapping clusters of the factors, so no line parts them; a number is a smooth but not
//! linear function of them. An image is a few blobs that shift together, among stray blobs and noise.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::base::random::{self, stream};
use crate::base::{Error, Result, Task};
use crate::data::scan::{Chunk, Declared, Field, Layout, Reader};
use crate::data::{Generate, ImageShape, limits};

const MOST_FACTORS: usize = 16;
const CLUSTERS_PER_CLASS: usize = 3;
const BLOBS_PER_CLASS: usize = 4;
const STRAY_BLOBS: usize = 2;
const WRONG_LABELS: f64 = 0.02;

#[derive(Clone)]
pub(super) struct Generator(Arc<World>);

struct World {
    seed: u64,
    rows: usize,
    columns: usize,
    classes: Option<usize>,
    form: Form,
}

enum Form {
    Table {
        factors: usize,
        /// A row of `factors` for each cluster.
        centres: Vec<f32>,
        /// A row of columns for each factor.
        mixing: Vec<f32>,
    },
    Image(ImageShape, Vec<Blob>),
}

/// A spot of light, with its place and size as fractions of the image's.
#[derive(Clone, Copy)]
struct Blob {
    down: f32,
    across: f32,
    size: f32,
    colour: [f32; 3],
}

fn normal(random: &mut random::Generator) -> f32 {
    random.sample(StandardNormal)
}

impl Generator {
    pub fn new(size: &Generate, task: Option<Task>, hint: Option<Task>, seed: u64) -> Result<Self> {
        World::new(size, task, hint, seed)
            .map(Arc::new)
            .map(Self)
            .map_err(|error| error.at("`generate`"))
    }

    pub fn open(&self) -> Reader<'static> {
        let world = self.0.clone();
        let layout = Layout {
            matrix: world.columns,
            named: vec![Field::aside("y", Declared::Numbers)],
            image: if let Form::Image(shape, _) = world.form { Some(shape) } else { None },
            target: Some(world.columns),
            has_classes: world.classes.is_some(),
            expected_rows: world.rows,
            ..Layout::default()
        };
        Reader::of_ranges(layout, Chunk::rows_of(world.columns), move |rows, block| {
            let mut random = stream(world.seed, "generated rows", rows.start as u64);
            let mut cells = vec![0.0; world.columns];
            for row in rows {
                let y = world.draw(row, &mut random, &mut cells);
                block.begin_row(row as u64 + 1);
                block.narrow_matrix(cells.iter().copied());
                block.number(world.columns, y);
                block.end_row()?;
            }
            Ok(())
        })
    }
}

impl World {
    fn new(size: &Generate, task: Option<Task>, hint: Option<Task>, seed: u64) -> Result<Self> {
        let image = |height: usize, width: usize, channels| {
            (
                height.saturating_mul(width).saturating_mul(channels),
                Some(ImageShape { height, width, channels }),
            )
        };
        let (columns, image) = match (size.columns, size.shape.as_deref()) {
            (Some(columns), None) | (None, Some(&[columns])) => (columns, None),
            (None, Some(&[height, width])) => image(height, width, 1),
            (None, Some(&[height, width, channels])) => image(height, width, channels),
            _ => {
                return Err(Error::input(
                    "give either `columns`, or `shape` as [height, width] or [height, width, channels]",
                ));
            }
        };
        let classes = size.classes.or((task.or(hint) == Some(Task::Classification)).then_some(2));
        if size.rows == 0 || columns == 0 {
            return Err(Error::input("there must be at least one row and one column"));
        }
        if classes.is_some_and(|classes| !(2..=size.rows).contains(&classes)) {
            return Err(Error::input("`classes` must be at least 2, and at most `rows`"));
        }
        if classes.is_some() && task == Some(Task::Regression) {
            return Err(Error::input("a regression task has no `classes`"));
        }
        limits::at_most(size.rows, limits::ROWS, "rows")?;
        limits::at_most(columns, limits::COLUMNS, "columns")?;
        let kinds = classes.unwrap_or(1);
        limits::at_most(kinds, limits::CLASSES, "classes")?;

        let random = &mut stream(seed, "generated world", 0);
        let form = match image {
            Some(shape) => Form::Image(
                shape,
                (0..kinds * BLOBS_PER_CLASS).map(|_| Blob::draw(random)).collect(),
            ),
            None => {
                let factors = columns.min(MOST_FACTORS);
                // Clusters lie about this far apart however many factors there are.
                let spread = 3.5 / (factors as f32).sqrt();
                let mut draw = |count, scale: f32| {
                    (0..count).map(|_| scale * normal(random)).collect::<Vec<_>>()
                };
                let centres = draw(kinds * CLUSTERS_PER_CLASS * factors, spread);
                let mut mixing = draw(factors * columns, 0.5 / (factors as f32).sqrt());
                (0..columns).for_each(|column| mixing[column % factors * columns + column] += 1.0);
                Form::Table { factors, centres, mixing }
            }
        };
        Ok(Self { seed, rows: size.rows, columns, classes, form })
    }

    /// Fills one row's cells, and gives its target.
    fn draw(&self, row: usize, random: &mut random::Generator, cells: &mut [f32]) -> f64 {
        // The first rows make sure that every class occurs.
        let is_example = self.classes.is_some_and(|classes| row < classes);
        let class = if is_example {
            row
        } else {
            random.random_range(0..self.classes.unwrap_or(1) as u32) as usize
        };
        cells.iter_mut().for_each(|cell| *cell = 0.25 * normal(random));
        let value = match &self.form {
            Form::Table { factors, centres, mixing } => {
                let cluster = class * CLUSTERS_PER_CLASS
                    + random.random_range(0..CLUSTERS_PER_CLASS as u32) as usize;
                let mut hidden = [0.0; MOST_FACTORS];
                for (factor, weights) in mixing.chunks_exact(self.columns).enumerate() {
                    hidden[factor] = centres[cluster * factors + factor] + normal(random);
                    cells
                        .iter_mut()
                        .zip(weights)
                        .for_each(|(cell, weight)| *cell += hidden[factor] * weight);
                }
                let [a, b, c, d, e] = std::array::from_fn(|index| hidden[index % factors]);
                2.0 * a + 3.0 * bump(b) + 0.7 * c * d + e.abs()
            }
            Form::Image(shape, blobs) => {
                let (down, across) = (0.06 * normal(random), 0.06 * normal(random));
                for blob in &blobs[class * BLOBS_PER_CLASS..][..BLOBS_PER_CLASS] {
                    let moved =
                        Blob { down: blob.down + down, across: blob.across + across, ..*blob };
                    moved.paint(random.random_range(0.3..1.0), *shape, cells);
                }
                (0..STRAY_BLOBS).for_each(|_| Blob::draw(random).paint(0.8, *shape, cells));
                30.0 * down + 4.0 * bump(across / 0.06)
            }
        };
        match self.classes {
            Some(classes) if random.random_bool(WRONG_LABELS) && !is_example => {
                random.random_range(0..classes as u32).into()
            }
            Some(_) => class as f64,
            None => f64::from(value) + 0.5 * f64::from(normal(random)),
        }
    }
}

/// A bell shape from arithmetic alone, which every platform rounds alike.
fn bump(distance: f32) -> f32 {
    let root = 1.0 / (1.0 + 0.25 * distance * distance);
    root * root * root * root
}

impl Blob {
    fn draw(random: &mut random::Generator) -> Self {
        Self {
            down: random.random_range(0.15..0.85),
            across: random.random_range(0.15..0.85),
            size: random.random_range(0.06..0.14),
            colour: std::array::from_fn(|_| random.random_range(0.6..1.4)),
        }
    }

    fn paint(&self, brightness: f32, shape: ImageShape, cells: &mut [f32]) {
        let light = |pixel: usize, pixels: usize, centre: f32| {
            bump(((pixel as f32 + 0.5) / pixels as f32 - centre) / self.size)
        };
        let profile: Vec<f32> = (0..shape.width * shape.channels)
            .map(|cell| {
                light(cell / shape.channels, shape.width, self.across)
                    * self.colour[cell % shape.channels % 3]
            })
            .collect();
        for (line, cells) in cells.chunks_exact_mut(profile.len()).enumerate() {
            let level = brightness * light(line, shape.height, self.down);
            cells.iter_mut().zip(&profile).for_each(|(cell, across)| *cell += level * across);
        }
    }
}
