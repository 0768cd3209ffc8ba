//! Model tables inside other models: each is a recipe of its own, with its own preparation.

use std::sync::Arc;

use toml::{Table, Value};

use super::keys::Fault;
use super::stored_encoding::{load_encoding, save_encoding};
use super::{Preparation, Recipe};
use crate::base::{Archive, Encoding, Prediction, Result, View};
use crate::data::Scale;
use crate::device::Device;
use crate::learners::{
    AnyLearner, Blueprint, Context, Examples, Learner, Loading, Member, Model, Outputs, Section,
};

/// Resolves each of the learner's members. Those whose `scale` is `auto` take the learner's.
pub(super) fn resolve_all<L: Learner>(learner: &mut L, scale: Scale) -> Result<(), Fault> {
    let mut defaults = L::default();
    let defaults = defaults.members();
    for (key, position, member) in learner.members() {
        let default = defaults.iter().find(|it| (it.0, it.1) == (key, None)).map(|it| it.2.table());
        resolve(member, default, scale).map_err(|fault| {
            let Fault { path, message } = position.into_iter().fold(fault, Fault::under);
            Fault { path, message: format!("`{key}`: {message}") }.under(key)
        })?;
    }
    Ok(())
}

/// A table that names no learner changes the `default` one.
fn resolve(member: &mut Member, default: Option<&Table>, scale: Scale) -> Result<(), Fault> {
    let mut table =
        default.filter(|_| !member.table().contains_key("learner")).cloned().unwrap_or_default();
    table.extend(member.table().clone());
    if let Some(key) = ["grid", "tune"].into_iter().find(|&key| table.contains_key(key)) {
        let message = "it belongs to the outer model, where a dotted key such as \"base.max_depth\" reaches inside";
        return Err(Fault::of(key, message));
    }
    let mut resolved: Table =
        ["name", "learner"].into_iter().filter_map(|key| table.remove_entry(key)).collect();
    let Some(Value::String(learner)) = resolved.get("learner") else {
        return Err(Fault::new("a nested model needs the name of its `learner`").under("learner"));
    };
    if table.get("scale").is_none_or(|own| own.as_str() == Some("auto")) {
        table.insert("scale".into(), Value::try_from(scale).expect("a scale is a word"));
    }
    let recipe = Recipe::new(learner, table)?;
    resolved.extend(recipe.settings());
    member.resolve(resolved, Arc::new(recipe));
    Ok(())
}

impl Blueprint for Recipe {
    fn learner(&self) -> &dyn AnyLearner {
        &*self.learner
    }

    fn only_scales(&self) -> bool {
        self.preparation == Preparation { scale: self.preparation.scale, ..Preparation::default() }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<Box<dyn Model>> {
        self.check_task(&train.schema)?;
        let train = self.effective_preparation().prepare(train.clone())?;
        let model = self.learner.fit(context, &train)?;
        Ok(Box::new(Encoded { encoding: train.x.encoding, model }))
    }

    fn load(
        &self,
        archive: &mut Archive,
        Loading { schema, .. }: &Loading,
    ) -> Result<Box<dyn Model>> {
        self.check_task(schema)?;
        let own =
            Loading { schema: schema.clone(), encoding: Arc::new(load_encoding(archive, schema)?) };
        let model = self.learner.load(&mut archive.take_part("model"), &own)?;
        Ok(Box::new(Encoded { encoding: own.encoding, model }))
    }
}

/// A member's model, which sees rows under the encoding that it was fitted with.
#[derive(Debug)]
struct Encoded {
    encoding: Arc<Encoding>,
    model: Box<dyn Model>,
}

impl Model for Encoded {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        self.model.predict(device, &View { encoding: self.encoding.clone(), ..x.clone() }, outputs)
    }

    fn save(&self, archive: &mut Archive) {
        save_encoding(&self.encoding, archive);
        archive.put_part("model", |part| self.model.save(part));
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        self.model.explain(&Loading { encoding: self.encoding.clone(), ..under.clone() })
    }

    fn unconverged(&self) -> Option<String> {
        self.model.unconverged()
    }
}
