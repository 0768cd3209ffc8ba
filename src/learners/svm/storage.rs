//! A fitted SVM as arrays.

use super::Svm;
use super::model::{Ensemble, Learned, Machine};
use crate::base::{Archive, Result};
use crate::learners::Loading;
use crate::learners::scores::are_classes;
use crate::learners::stored_rows::{load_rows, save_rows};
use crate::ops::kernel::Term;

pub fn save(ensemble: &Ensemble, archive: &mut Archive) {
    let Learned { gamma, labels, target_units, machines, slopes, unconverged } =
        &ensemble.members[0].1;
    let terms = || machines.iter().flat_map(|machine| &machine.terms);
    save_rows(&ensemble.support, archive);
    archive.put("gamma", vec![*gamma]);
    archive.put("classes", labels.clone());
    archive.put("target_units", vec![target_units.0, target_units.1]);
    archive.put("intercepts", machines.iter().map(|machine| machine.intercept).collect());
    archive.put("term_counts", machines.iter().map(|machine| machine.terms.len() as u32).collect());
    archive.put("term_rows", terms().map(|term| term.point).collect());
    archive.put("term_coefficients", terms().map(|term| term.coefficient).collect());
    archive.put("slopes", slopes.concat());
    if let Some(reason) = unconverged {
        archive.put("unconverged", reason.chars().map(u32::from).collect());
    }
}

pub fn load(svm: &Svm, archive: &mut Archive, loading: &Loading) -> Result<Ensemble> {
    let classes = loading.schema.classes();
    let labels = archive.take("classes", |labels| are_classes(labels, classes))?;
    let pairs = labels.len() * labels.len().saturating_sub(1) / 2;
    let count = if classes == 0 { 1 } else { pairs };
    let term_counts = archive.take("term_counts", |counts: &[u32]| counts.len() == count)?;
    let total: usize = term_counts.iter().map(|&count| count as usize).sum();
    // Every stored row is in some term, so none can be numbered past their count.
    let rows = archive.take("term_rows", |rows: &[u32]| {
        rows.len() == total && rows.iter().all(|&row| (row as usize) < total)
    })?;
    let support =
        load_rows(archive, loading, rows.iter().max().map_or(0, |&last| last as usize + 1))?;

    let mut numbers = |name, count: usize| {
        archive.take(name, |values: &[f64]| {
            values.len() == count && values.iter().all(|value| value.is_finite())
        })
    };
    let mut terms = rows
        .into_iter()
        .zip(numbers("term_coefficients", total)?)
        .map(|(point, coefficient)| Term { point, coefficient });
    let machines = (term_counts.into_iter().zip(numbers("intercepts", count)?))
        .map(|(count, intercept)| Machine {
            terms: terms.by_ref().take(count as usize).collect(),
            intercept,
        })
        .collect();
    let (gamma, units) = (numbers("gamma", 1)?[0], numbers("target_units", 2)?);
    let slopes = numbers("slopes", 2 * pairs)?.as_chunks().0.to_vec();
    let is_text = |codes: &[u32]| codes.iter().all(|&code| char::from_u32(code).is_some());
    let reason = archive.has("unconverged").then(|| archive.take("unconverged", is_text));
    let learned = Learned {
        gamma,
        labels,
        target_units: (units[0], units[1]),
        machines,
        slopes,
        unconverged: reason
            .transpose()?
            .map(|it| it.into_iter().filter_map(char::from_u32).collect()),
    };
    Ok(Ensemble::new(&support, vec![(svm.clone(), learned)], classes))
}
