//! Splits of rows into training and test parts.
//!
//! Classes keep their shares in every part as nearly as whole rows allow, and no split parts the
//! rows of a group. Training rows are listed on demand, so leave-one-out stores each row once.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::random::Generator;
use super::{Error, Result, Target, picked};

/// The rows to split.
#[derive(Clone, Copy, Debug)]
pub struct Population<'a> {
    /// Each row's outcome.
    pub y: &'a Target,
    /// Each row's group, under any numbering.
    pub groups: Option<&'a [u32]>,
}

/// One or more folds, each with test rows of its own.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Folds {
    rows: usize,
    tests: Vec<Arc<[u32]>>,
    training: Training,
}

#[derive(Clone, Debug, PartialEq, Hash)]
enum Training {
    /// The rows that the fold does not test.
    Others,
    /// The rows before those that it tests.
    Earlier,
    Listed(Vec<u32>),
}

impl Folds {
    /// Folds from each row's fold number. Numbers that no row has are skipped.
    pub fn numbered(fold_of_row: &[u32]) -> Self {
        Self::against_others(fold_of_row.len(), rows_by_key(fold_of_row))
    }

    /// One fold that trains on all of `rows` and tests all `test_rows` of another table.
    pub fn separate(rows: usize, test_rows: usize) -> Self {
        let tests = vec![(0..test_rows as u32).collect()];
        Self { rows, tests, training: Training::Listed((0..rows as u32).collect()) }
    }

    fn against_others(rows: usize, tests: Vec<Vec<u32>>) -> Self {
        let ascending = |mut rows: Vec<u32>| {
            rows.sort_unstable();
            rows.into()
        };
        Self { rows, tests: tests.into_iter().map(ascending).collect(), training: Training::Others }
    }

    /// The number of folds.
    pub fn count(&self) -> usize {
        self.tests.len()
    }

    /// A fold's test rows, ascending and never empty.
    pub fn test(&self, fold: usize) -> &Arc<[u32]> {
        &self.tests[fold]
    }

    /// A fold's training rows, ascending. Only a bootstrap sample repeats a row.
    pub fn train(&self, fold: usize) -> Vec<u32> {
        let test = &self.tests[fold];
        match &self.training {
            Training::Others => {
                let mut rows = Vec::with_capacity(self.rows - test.len());
                let mut start = 0;
                for &end in test.iter().chain([&(self.rows as u32)]) {
                    rows.extend(start..end);
                    start = end.saturating_add(1);
                }
                rows
            }
            Training::Earlier => (0..test[0]).collect(),
            Training::Listed(rows) => rows.clone(),
        }
    }

    /// How many rows a fold trains on, with a bootstrap sample's copies counted once.
    pub(crate) fn different_training_rows(&self, fold: usize) -> usize {
        match &self.training {
            Training::Others => self.rows - self.tests[fold].len(),
            Training::Earlier => self.tests[fold][0] as usize,
            Training::Listed(rows) => rows.chunk_by(|a, b| a == b).count(),
        }
    }
}

impl Population<'_> {
    /// `count` folds that together test each row once.
    pub fn k_fold(&self, count: usize, random: &mut Generator) -> Result<Folds> {
        self.require(count, &format!("{count} folds need"))?;
        let tests = match self.groups {
            Some(_) => self.deal_groups(&vec![1.0; count], random),
            None => {
                let order = self.shuffled_by_class(random);
                let hand = |fold| order.iter().skip(fold).step_by(count).copied().collect();
                (0..count).map(hand).collect()
            }
        };
        Ok(Folds::against_others(self.y.rows(), tests))
    }

    /// One fold that tests about `fraction` of the rows: at least one, and never all.
    pub fn holdout(&self, fraction: f64, random: &mut Generator) -> Result<Folds> {
        self.require(2, "a holdout needs")?;
        let rows = self.y.rows();
        let test = match self.groups {
            Some(_) => self.deal_groups(&[fraction, 1.0 - fraction], random).swap_remove(0),
            None => {
                let order = self.shuffled_by_class(random);
                let count = ((fraction * rows as f64).round() as usize).clamp(1, rows - 1);
                // Evenly spaced picks give each class its share, to within one row.
                (0..count).map(|pick| order[(2 * pick + 1) * rows / (2 * count)]).collect()
            }
        };
        Ok(Folds::against_others(rows, vec![test]))
    }

    /// One fold for each row, or for each group.
    pub fn leave_one_out(&self) -> Result<Folds> {
        self.require(2, "leave-one-out needs")?;
        Ok(Folds::against_others(self.y.rows(), self.units()))
    }

    /// One fold that trains on rows, or groups, drawn with replacement, and tests those not drawn.
    pub fn bootstrap(&self, random: &mut Generator) -> Result<Folds> {
        self.require(2, "the bootstrap needs")?;
        let (rows, units) = (self.y.rows(), self.units());
        loop {
            let mut copies = vec![0; rows];
            for _ in 0..units.len() {
                for &row in &units[random.random_range(0..units.len() as u32) as usize] {
                    copies[row as usize] += 1;
                }
            }
            let test: Arc<[u32]> =
                (0..rows as u32).filter(|&row| copies[row as usize] == 0).collect();
            if !test.is_empty() {
                let drawn = (0..).zip(copies).flat_map(|(row, n)| std::iter::repeat_n(row, n));
                let training = Training::Listed(drawn.collect());
                return Ok(Folds { rows, tests: vec![test], training });
            }
        }
    }

    /// `count` equal, consecutive test blocks that end at the last row. Each trains on all the rows
    /// before it.
    pub fn time_series(&self, count: usize) -> Result<Folds> {
        self.require(count + 1, &format!("{count} folds in time need"))?;
        let mut units = self.units();
        units.sort_by_key(|rows| rows[0]);
        if let Some(pair) = units.windows(2).find(|pair| pair[0].last() > pair[1].first()) {
            return Err(Error::input(format!(
                "folds in time need each `group`'s rows together, but row {} lies among those of \
                 another group",
                pair[1][0] + 1
            )));
        }
        let block = units.len() / (count + 1);
        let tested = &units[units.len() - block * count..];
        let tests = tested.chunks(block).map(|units| units.concat().into()).collect();
        Ok(Folds { rows: self.y.rows(), tests, training: Training::Earlier })
    }

    /// The most folds that there can be: one for each row, or for each group.
    pub fn most_folds(&self) -> usize {
        self.groups.map_or(self.y.rows(), |groups| rows_by_key(groups).len())
    }

    fn require(&self, least: usize, who_needs: &str) -> Result<()> {
        let (found, noun) = (self.most_folds(), self.groups.map_or("rows", |_| "groups"));
        if found < least {
            let message = format!("{who_needs} at least {least} {noun}, but the data has {found}");
            return Err(Error::input(message));
        }
        Ok(())
    }

    /// The sets of rows that stay together.
    fn units(&self) -> Vec<Vec<u32>> {
        match self.groups {
            Some(groups) => rows_by_key(groups),
            None => (0..self.y.rows() as u32).map(|row| vec![row]).collect(),
        }
    }

    fn class(&self, row: u32) -> usize {
        match self.y {
            Target::Classes { labels, .. } => labels[row as usize] as usize,
            Target::Values(_) => 0,
        }
    }

    /// The ascending rows of each class. Numbers count as one.
    pub fn rows_by_class(&self) -> Vec<Vec<u32>> {
        let mut classes = vec![Vec::new(); self.y.classes().max(1)];
        for row in 0..self.y.rows() as u32 {
            classes[self.class(row)].push(row);
        }
        classes
    }

    fn shuffled_by_class(&self, random: &mut Generator) -> Vec<u32> {
        let mut classes = self.rows_by_class();
        classes.shuffle(random);
        for rows in &mut classes {
            rows.shuffle(random);
        }
        classes.concat()
    }

    /// Deals whole groups into parts, none empty, whose sizes follow `shares` within each class.
    ///
    /// Each group goes where it adds least to the sum of count² / (share × class size), which is
    /// lowest when all counts are in proportion.
    fn deal_groups(&self, shares: &[f64], random: &mut Generator) -> Vec<Vec<u32>> {
        let class_sizes: Vec<usize> = self.rows_by_class().iter().map(Vec::len).collect();
        // Large groups go first so that small ones can even things out. The jitter makes repeats differ.
        let jittered = |rows: Vec<u32>| (rows.len() as f64 * random.random_range(1.0..3.0), rows);
        let mut groups: Vec<_> = self.units().into_iter().map(jittered).collect();
        groups.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut parts = vec![Vec::new(); shares.len()];
        let mut counts = vec![vec![0; class_sizes.len()]; shares.len()];
        let mut groups_left = groups.len();
        for (_, mut rows) in groups {
            rows.sort_by_key(|&row| self.class(row));
            let runs = rows.chunk_by(|&a, &b| self.class(a) == self.class(b));
            let mix: Vec<_> = runs.map(|run| (self.class(run[0]), run.len())).collect();
            let cost = |part: usize| {
                let growth = |&(class, added): &(usize, usize)| {
                    (added * (2 * counts[part][class] + added)) as f64 / class_sizes[class] as f64
                };
                mix.iter().map(growth).sum::<f64>() / shares[part]
            };
            let must_fill = parts.iter().filter(|part| part.is_empty()).count() == groups_left;
            let (_, _, best) = (0..parts.len())
                .filter(|&part| !must_fill || parts[part].is_empty())
                .map(|part| (cost(part), parts[part].len(), part))
                .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))
                .expect("there is a part");
            for (class, added) in mix {
                counts[best][class] += added;
            }
            parts[best].extend(rows);
            groups_left -= 1;
        }
        parts
    }
}

/// The groups of the ascending `rows`. Copies of a row, which a bootstrap sample has, must stay
/// together too, so where there are no `groups` they form one.
pub(crate) fn groups_among(groups: Option<&[u32]>, rows: &[u32]) -> Option<Arc<[u32]>> {
    let has_copies = || rows.windows(2).any(|pair| pair[0] == pair[1]);
    groups.map(|all| picked(all, rows)).or_else(|| has_copies().then(|| rows.into()))
}

/// The ascending rows of each key that occurs, in the order of the keys.
fn rows_by_key(keys: &[u32]) -> Vec<Vec<u32>> {
    let mut rows: Vec<u32> = (0..keys.len() as u32).collect();
    rows.sort_by_key(|&row| keys[row as usize]);
    rows.chunk_by(|&a, &b| keys[a as usize] == keys[b as usize]).map(<[u32]>::to_vec).collect()
}
