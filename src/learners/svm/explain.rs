//! What `bakeoff show` says of an SVM.

use super::Kernel;
use super::calibration::pairs;
use super::model::{Ensemble, Machine};
use crate::data::Outcome;
use crate::learners::linear_models::coefficients::{plain_section, terms};
use crate::learners::{Cell, Loading, Section};
use crate::ops::kernel::Placement;

/// Pairs grow with the square of the classes, so their tables stop at about this many lines.
const MOST_COEFFICIENTS: usize = 10_000;

pub fn sections(ensemble: &Ensemble, under: &Loading) -> Vec<Section> {
    let (svm, learned) = &ensemble.members[0];
    let gamma = (svm.kernel != Kernel::Linear).then_some(("gamma", learned.gamma.into()));
    let facts = [("support vectors", ensemble.support.len().into())].into_iter().chain(gamma);
    let mut sections = vec![Section::facts("Support vector machine", facts)];
    if let Outcome::Classes { names, .. } = &under.schema.outcome {
        let name = |class: usize| Cell::from(names[learned.labels[class] as usize].as_str());
        let rows =
            pairs(learned.labels.len()).zip(&learned.machines).map(|((first, second), machine)| {
                let own = machine.terms.iter().filter(|term| term.coefficient > 0.0).count();
                vec![name(first), name(second), own.into(), (machine.terms.len() - own).into()]
            });
        let headings = ["class", "against", "its support vectors", "the other's"];
        sections.push(Section::table("Class pairs", headings, rows));
    }
    if svm.kernel == Kernel::Linear {
        sections.extend(coefficients(ensemble, under));
    }
    sections
}

/// A table for each linear machine. Of two classes, the positive one is that of the high values.
fn coefficients(ensemble: &Ensemble, under: &Loading) -> Vec<Section> {
    let (learned, terms) = (&ensemble.members[0].1, terms(under));
    let section = |title, machine, (origin, unit): (f64, f64)| {
        let mut own: Vec<f64> = in_features(ensemble, machine).map(|it| unit * it).collect();
        own[0] += origin;
        plain_section(title, &terms, &own)
    };
    let Outcome::Classes { names, positive } = &under.schema.outcome else {
        let title = format!("Coefficients of {}", under.schema.target);
        return vec![section(title, &learned.machines[0], learned.target_units)];
    };
    let of_pair = |((first, second), machine): ((usize, usize), _)| {
        let (high, low, sign) = match learned.labels[..] {
            [first, second] if first != *positive => (second, first, -1.0),
            _ => (learned.labels[first], learned.labels[second], 1.0),
        };
        let [high, low] = [high, low].map(|class| &names[class as usize]);
        section(format!("Decision value of {high} against {low}"), machine, (0.0, sign))
    };
    let (all, shown) =
        (learned.machines.len(), (MOST_COEFFICIENTS / ensemble.points.width()).max(1));
    let tables = pairs(learned.labels.len()).zip(&learned.machines).take(shown).map(of_pair);
    let rest =
        || Section::facts("Left out for length", [("pairs of classes", (all - shown).into())]);
    tables.chain((all > shown).then(rest)).collect()
}

/// A linear machine's intercept, and then its coefficient of each feature.
fn in_features(ensemble: &Ensemble, machine: &Machine) -> impl Iterator<Item = f64> {
    let Placement { centre, gain, .. } = &ensemble.placement;
    let weights: Vec<f64> = ensemble.weights(machine).iter().map(|it| it * gain).collect();
    let at_centre: f64 = weights.iter().zip(centre).map(|(weight, centre)| weight * centre).sum();
    [machine.intercept - at_centre].into_iter().chain(weights)
}
