//! What `bakeoff show` says of an SVM.

use super::Kernel;
use super::calibration::pairs;
use super::model::Ensemble;
use crate::data::Outcome;
use crate::learners::{Cell, Loading, Section};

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
    sections
}
