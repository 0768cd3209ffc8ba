//! Cascade generalisation (Gama and Brazdil, 2000), with out-of-fold predictions between the stages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handover::Handover;
use super::panel::{self, Panel};
use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use crate::learners::scores::from_shares;
use crate::learners::{
    BadSetting, Context, Cost, Examples, HeldOut, Learner, Limit, Loading, Member, Model, Outputs,
    Section, Size,
};

/// A cascade: each model sees the columns and the out-of-fold predictions of the one before it. The
/// last one answers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cascade {
    /// The models in order: each a model table, or a learner's name.
    pub members: Vec<Member>,
    /// A model chooses among this many of the classes that the one before finds likeliest, or with
    /// `none` among all.
    pub keep: Limit,
    /// How many folds the training rows are split into for those predictions.
    pub folds: u32,
}

impl Default for Cascade {
    fn default() -> Self {
        let tables =
            [toml::toml! { learner = "knn" }, toml::toml! { learner = "forest" trees = 100 }];
        Self { members: tables.map(Member::new).into(), keep: Limit(None), folds: 5 }
    }
}

/// The stages.
#[derive(Debug)]
pub struct CascadeModel {
    panel: Panel,
    handover: Handover,
    keep: usize,
    classes: usize,
}

impl Learner for Cascade {
    const NAME: &'static str = "cascade";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = CascadeModel;

    fn tasks(&self) -> &'static [Task] {
        Member::common_tasks(&self.members)
    }

    fn members(&mut self) -> Vec<(&'static str, Option<usize>, &mut Member)> {
        panel::listed(&mut self.members)
    }

    fn holds_rows_out(&self) -> bool {
        true
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        panel::check_members(&self.members).and(panel::check_folds(self.folds))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.members.iter().find_map(|member| member.idle_setting("members"))
    }

    fn cost(&self, size: Size) -> Cost {
        let wider = Size {
            cells: size.cells + size.outputs,
            features: size.features + size.outputs,
            ..size
        };
        let stages = Member::cost(&self.members, wider).with_folds(self.folds.into());
        Cost { working: stages.working + 4.0 * wider.all_cells(), ..stages }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<CascadeModel> {
        let folds = HeldOut::new(context, train, self.folds as usize)?;
        let (handover, keep) = (Handover::new(&train.y), self.keep.get() as usize);
        let labels = panel::labels(&self.members);
        let (mut models, mut held_out) = (Vec::new(), Vec::<Prediction>::new());
        for (place, member) in self.members.iter().enumerate() {
            let lesson = match place.checked_sub(1) {
                Some(last) => {
                    handover.examples(train, true, &labels[last..place], &held_out[last..])
                }
                None => train.clone(),
            };
            // Nothing learns from the last stage.
            let folds = (place + 1 < self.members.len()).then_some(&folds);
            let (model, said) = panel::fit_member(place, member, context, &lesson, folds)?;
            models.push(model);
            held_out.extend(said.map(|said| narrowed(said, held_out.last(), keep)));
        }
        let mut model = CascadeModel {
            panel: Panel::new(&self.members, models),
            handover,
            keep,
            classes: train.y.classes(),
        };
        let said = model.stages(&context.device, &panel::probe(&train.x))?;
        model.panel.compare(&said, train.y.task());
        Ok(model)
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<CascadeModel> {
        let (whole, labels) = (&loading.schema, panel::labels(&self.members));
        let handover = Handover::load(archive, whole)?;
        let panel = Panel::load(&self.members, archive, |place| {
            let Some(last) = place.checked_sub(1) else { return loading.clone() };
            let schema = handover.schema(whole, &whole.columns, &labels[last..place]);
            Loading { schema, ..loading.clone() }
        })?;
        Ok(CascadeModel {
            panel,
            handover,
            keep: self.keep.get() as usize,
            classes: whole.classes(),
        })
    }

    fn solver_tolerance(&self) -> f64 {
        Member::tolerance(&self.members)
    }
}

/// What a stage `said`, among the `keep` likeliest classes of the stage `before`. If it rules all
/// of those out, the earlier probabilities stand.
fn narrowed(said: Prediction, before: Option<&Prediction>, keep: usize) -> Prediction {
    let own = said.soft();
    let Some(before) = before.filter(|_| keep < own.ncols()).map(Prediction::soft) else {
        return said;
    };
    from_shares(own.nrows(), own.ncols(), Outputs::with_probabilities(true), |row, shares| {
        let mut classes: Vec<usize> = (0..shares.len()).collect();
        classes.sort_by(|&a, &b| before[(row, b)].total_cmp(&before[(row, a)]));
        let has_choice = classes[..keep].iter().any(|&class| own[(row, class)] > 0.0);
        let source = if has_choice { own.row(row) } else { before.row(row) };
        classes[..keep].iter().for_each(|&class| shares[class] = source[class]);
    })
}

impl CascadeModel {
    fn stages(&self, device: &Device, x: &View) -> Result<Vec<Prediction>> {
        let (mut all, outputs) = (Vec::new(), Outputs::with_probabilities(self.classes > 0));
        for model in &self.panel.models {
            let rows = match all.last() {
                Some(before) => self.handover.rows(Some(x), std::slice::from_ref(before)),
                None => x.clone(),
            };
            all.push(narrowed(model.predict(device, &rows, outputs)?, all.last(), self.keep));
        }
        Ok(all)
    }
}

impl Model for CascadeModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(outputs.only(self.stages(device, x)?.pop().expect("a cascade has members")))
    }

    fn save(&self, archive: &mut Archive) {
        self.panel.save(archive);
        self.handover.save(archive);
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        let title = "Members, each of which passes its answers to the next";
        let overview = self.panel.overview(title, None, under.schema.task());
        overview.into_iter().chain(self.panel.details(under)).collect()
    }

    fn unconverged(&self) -> Option<String> {
        self.panel.unconverged()
    }
}
