//! The bagged models, and the mean of their answers.

use rayon::prelude::*;

use super::Bagging;
use crate::base::{Archive, Prediction, Result, View};
use crate::device::Device;
use crate::learners::ensembles::average::Average;
use crate::learners::ensembles::panel::measure_of;
use crate::learners::trees::forest::Trees;
use crate::learners::trees::importances::Importances;
use crate::learners::{Cell, Loading, Model, Outputs, Projection, Section};
use crate::ops::trees::Request;

/// The bagged models.
#[derive(Debug)]
pub struct BaggingModel {
    pub(super) members: Members,
    pub(super) base: String,
    pub(super) classes: usize,
    /// Between members, on rows that neither was fitted on, if there are any.
    pub(super) disagreement: Option<f64>,
}

#[derive(Debug)]
pub(super) enum Members {
    Trees(Trees, Importances),
    Models(Vec<(Option<Projection>, Box<dyn Model>)>),
}

/// The answers of one member, from the columns that it sees.
pub(super) fn ask(
    (projection, model): &(Option<Projection>, Box<dyn Model>),
    device: &Device,
    x: &View,
    outputs: Outputs,
) -> Result<Prediction> {
    model.predict(device, &projection.as_ref().map_or_else(|| x.clone(), |it| it.rows(x)), outputs)
}

impl BaggingModel {
    pub(super) fn load(
        settings: &Bagging,
        archive: &mut Archive,
        loading: &Loading,
    ) -> Result<Self> {
        let (schema, count) = (&loading.schema, settings.models.get() as usize);
        let members = if settings.plain_tree()?.is_some() {
            let importances = Importances::load(archive, "importances", schema)?;
            Members::Trees(Trees::load(archive, schema, count)?, importances)
        } else {
            let load = |member: usize| {
                let part = &mut archive.take_part(&member.to_string());
                let projection = Projection::load(part, schema)?;
                let schema = projection.as_ref().map_or(schema, |it| &it.schema).clone();
                let under = Loading { schema, ..loading.clone() };
                Ok((
                    projection,
                    settings.base.blueprint()?.load(&mut part.take_part("base"), &under)?,
                ))
            };
            Members::Models((0..count).map(load).collect::<Result<_>>()?)
        };
        let disagreement = archive.take("disagreement", |it: &[f64]| it.len() <= 1)?.pop();
        Ok(Self {
            members,
            base: settings.base.name().into(),
            classes: schema.classes(),
            disagreement,
        })
    }

    pub(super) fn importances(&self) -> Option<&Importances> {
        if let Members::Trees(_, importances) = &self.members { Some(importances) } else { None }
    }

    fn count(&self) -> usize {
        match &self.members {
            Members::Trees(trees, _) => trees.count(),
            Members::Models(models) => models.len(),
        }
    }

    /// The answers of the first `stages` members.
    pub(super) fn predict_stages(
        &self,
        stages: &[usize],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let models = match &self.members {
            Members::Trees(trees, _) => {
                return trees.predict(Request { stages, depth: u32::MAX }, device, x, outputs);
            }
            Members::Models(models) => models,
        };
        let (mut average, mut asked) = (Average::new(x.len(), self.classes), 0);
        let soft = Outputs::with_probabilities(self.classes > 0);
        let stage = |&end: &usize| {
            for wave in
                models[std::mem::replace(&mut asked, end)..end].chunks(rayon::current_num_threads())
            {
                let said: Result<Vec<_>> =
                    wave.par_iter().map(|it| ask(it, device, x, soft)).collect();
                said?.iter().for_each(|said| average.add(said, 1.0));
            }
            Ok(average.prediction(outputs))
        };
        stages.iter().map(stage).collect()
    }
}

impl Model for BaggingModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(self.predict_stages(&[self.count()], device, x, outputs)?.remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        archive.put("disagreement", Vec::from_iter(self.disagreement));
        match &self.members {
            Members::Trees(trees, importances) => {
                trees.save(archive);
                importances.save(archive, "importances");
            }
            Members::Models(models) => {
                for (member, (projection, model)) in models.iter().enumerate() {
                    archive.put_part(&member.to_string(), |part| {
                        projection.iter().for_each(|projection| projection.save(part));
                        part.put_part("base", |own| model.save(own));
                    });
                }
            }
        }
    }

    fn explain(&self, under @ Loading { schema, .. }: &Loading) -> Vec<Section> {
        let facts: [(_, Cell); _] = [
            ("base", self.base.as_str().into()),
            ("models", self.count().into()),
            ("weight of each", (1.0 / self.count() as f64).into()),
        ];
        let title = "Disagreement on rows that neither was fitted on";
        let disagreement = self
            .disagreement
            .map(|it| Section::facts(title, [(measure_of(schema.task()), it.into())]));
        let learned = match &self.members {
            Members::Trees(_, importances) => Vec::from_iter(importances.section(schema)),
            Members::Models(models) => {
                models[0].1.explain(under).into_iter().map(|it| it.of("First model")).collect()
            }
        };
        let overview = Section::facts("Bagged models, whose answers are averaged", facts);
        [overview].into_iter().chain(disagreement).chain(learned).collect()
    }

    fn unconverged(&self) -> Option<String> {
        let Members::Models(models) = &self.members else { return None };
        models.iter().find_map(|(_, model)| Some(format!("`base`: {}", model.unconverged()?)))
    }
}
