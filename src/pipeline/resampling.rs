//! Gives every class equally many training rows. A copy shares a group with its row, and where the
//! learner holds rows out a blend shares one with both of its rows, so that no inner split parts them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::Resample;
use crate::base::random::{self, Generator};
use crate::base::{Error, Result, Row, Table, View, picked};
use crate::data::{ColumnKind, Scale};
use crate::learners::{Context, Examples};
use crate::ops::{Metric, NeighbourIndex};

/// The number of Chawla, Bowyer, Hall and Kegelmeyer (2002), whose method SMOTE is.
const NEIGHBOURS: usize = 5;

impl Resample {
    pub(super) fn apply(
        self,
        context: &Context,
        train: Examples,
        will_be_split: bool,
    ) -> Result<Examples> {
        if self == Self::None {
            return Ok(train);
        }
        let random = &mut random::stream(context.seed, "resampling", 0);
        let mut classes = train.population().rows_by_class();
        classes.retain(|rows| !rows.is_empty());
        classes.iter_mut().for_each(|rows| rows.shuffle(random));
        let sizes = classes.iter().map(Vec::len);
        let size = if self == Self::Under { sizes.min() } else { sizes.max() }.unwrap_or(0);
        self.check_size(context, &train, size * classes.len())?;
        if self == Self::Smote {
            let blocks = will_be_split.then(|| blocks(&train, &classes, random)).flatten();
            let pools =
                classes.iter().flat_map(|rows| pools(rows, size - rows.len(), blocks.as_deref()));
            let pools: Vec<Pool> = pools.filter(|pool| pool.wanted > 0).collect();
            let train = Examples { groups: blocks.or(train.groups), ..train };
            return smote(context, &train, &pools, random);
        }
        // Taking the rows in turn repeats each about equally often.
        let filled = classes.iter().flat_map(|rows| rows.iter().copied().cycle().take(size));
        let mut rows: Vec<u32> = filled.collect();
        rows.sort_unstable();
        Ok(train.select(&rows))
    }

    fn check_size(self, context: &Context, train: &Examples, rows: usize) -> Result<()> {
        let table = &train.x.table;
        let cells = if self == Self::Smote { table.stored_cells() / table.rows() } else { 0 };
        let bytes = rows as u64 * (32 + 4 * cells as u64);
        if rows < u32::MAX as usize && bytes <= context.device.memory() {
            return Ok(());
        }
        Err(Error::input(format!(
            "`resample` would make {rows} training rows, which need {}; raise --memory, or use \
             class_weight = \"balanced\"",
            bytesize::ByteSize(bytes)
        )))
    }
}

/// Deals the rows into five to ten stratified blocks, which keep groups whole.
fn blocks(train: &Examples, classes: &[Vec<u32>], random: &mut Generator) -> Option<Arc<[u32]>> {
    let rarest = classes.iter().map(Vec::len).min()?;
    let count = (rarest / (NEIGHBOURS + 1)).clamp(5, 10).min(train.population().most_folds());
    let (folds, mut blocks) =
        (train.population().k_fold(count.max(2), random).ok()?, vec![0; train.x.len()]);
    for block in 0..folds.count() {
        folds.test(block).iter().for_each(|&row| blocks[row as usize] = block as u32);
    }
    Some(blocks.into())
}

/// Rows of one class that are blended with each other.
struct Pool {
    rows: Vec<u32>,
    /// How many blends they give.
    wanted: usize,
}

/// One class's pool in each block. Its rows give the `wanted` blends in turn.
fn pools(
    rows: &[u32],
    wanted: usize,
    blocks: Option<&[u32]>,
) -> impl Iterator<Item = Pool> + use<> {
    let mut pools = BTreeMap::new();
    for (place, &row) in rows.iter().enumerate() {
        let block = blocks.map_or(0, |all| all[row as usize]);
        let pool = pools.entry(block).or_insert(Pool { rows: Vec::new(), wanted: 0 });
        pool.rows.push(row);
        pool.wanted += wanted.saturating_sub(place).div_ceil(rows.len());
    }
    pools.into_values()
}

/// A new row, part of the way from one row to another.
struct Blend {
    near: u32,
    far: u32,
    /// At most one half.
    way: f64,
    /// Where the levels of its nominal columns are kept.
    levels: usize,
}

fn smote(
    context: &Context,
    train: &Examples,
    pools: &[Pool],
    random: &mut Generator,
) -> Result<Examples> {
    let x = train.clone().encoded(Scale::Auto).x;
    let is_nominal = |&it: &usize| matches!(train.schema.columns[it].kind, ColumnKind::Nominal(_));
    let nominal: Vec<usize> = (0..x.table.columns()).filter(is_nominal).collect();
    let (mut blends, mut levels) = (Vec::new(), Vec::new());
    for &Pool { ref rows, wanted } in pools {
        let own = x.select(rows.iter().map(|&row| row as usize));
        let index = NeighbourIndex::new(&own, Metric::Euclidean, rows.len().min(NEIGHBOURS + 1));
        let found = index.search(&context.device, &own.select(0..rows.len().min(wanted)))?;
        for (place, &seed) in rows.iter().enumerate().take(wanted) {
            let others = found.of(place).iter().map(|it| rows[it.row as usize]);
            let near: Vec<u32> = others.filter(|&row| row != seed).take(NEIGHBOURS).collect();
            let first = levels.len();
            levels.extend(nominal.iter().map(|&column| commonest(&x, column, seed, &near)));
            for _ in (place..wanted).step_by(rows.len()) {
                let (other, way) = (*near.choose(random).unwrap_or(&seed), random.random::<f64>());
                let (near, far) = if way <= 0.5 { (seed, other) } else { (other, seed) };
                blends.push(Blend { near, far, way: way.min(1.0 - way), levels: first });
            }
        }
    }
    if blends.is_empty() {
        return Ok(train.clone());
    }
    let list = |row: usize, entries: &mut Vec<(u32, f32)>| match row.checked_sub(x.len()) {
        None => entries.extend(x.row(row).entries()),
        Some(new) => {
            let Blend { near, far, way, levels: first } = blends[new];
            between(x.row(near as usize), x.row(far as usize), way, entries);
            for (&column, &level) in nominal.iter().zip(&levels[first..]) {
                match entries.binary_search_by_key(&(column as u32), |entry| entry.0) {
                    Ok(place) => entries[place].1 = level,
                    Err(place) => entries.insert(place, (column as u32, level)),
                }
            }
        }
    };
    let parents: Vec<u32> = (0..x.len() as u32).chain(blends.iter().map(|it| it.near)).collect();
    let groups = train.groups.as_ref().map_or(parents[..].into(), |all| picked(all, &parents));
    Ok(Examples {
        x: Table::of_entries(parents.len(), x.table.columns(), x.table.is_sparse(), list).into(),
        groups: Some(groups),
        ..train.select(&parents)
    })
}

/// The level that most of `seed` and its neighbours have. Of equals, the nearer row's wins.
fn commonest(x: &View, column: usize, seed: u32, near: &[u32]) -> f32 {
    let cells = || {
        [seed].into_iter().chain(near.iter().copied()).map(|row| x.row(row as usize).get(column))
    };
    let count = |level: &f32| cells().filter(|cell| cell == level).count();
    cells().rev().max_by_key(count).unwrap_or(f32::NAN)
}

/// Where either cell is missing, that of `near` stands.
fn between(near: Row<'_>, far: Row<'_>, way: f64, entries: &mut Vec<(u32, f32)>) {
    entries.extend(near.entries());
    if let Row::Sparse(own, _) = near {
        let only_far = far.entries().filter(|entry| own.binary_search(&entry.0).is_err());
        entries.extend(only_far.map(|(column, _)| (column, 0.0)));
        entries.sort_by_key(|entry| entry.0);
    }
    for (column, cell) in entries {
        let gap = f64::from(far.get(*column as usize)) - f64::from(*cell);
        *cell = if gap.is_nan() { *cell } else { (f64::from(*cell) + way * gap) as f32 };
    }
}
