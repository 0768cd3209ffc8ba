//! One learner with its settings and its preparation.

use std::sync::Arc;

use super::keys::{self, Fault};
use super::{ClassWeight, Cutoff, Preparation, Resample, registry};
use crate::base::{Error, Result, Task, unknown};
use crate::data::{Outcome, Scale, Schema};
use crate::learners::{AnyLearner, BadSetting, Blueprint, Updating};

/// Everything that decides how a model is fitted, checked but not yet tied to any data.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The learner, with its own settings.
    pub learner: Arc<dyn AnyLearner>,
    /// The settings that every learner takes.
    pub preparation: Preparation,
}

impl Recipe {
    /// The learner called `name` with `settings`, and defaults for the rest. A dotted key reaches
    /// inside a table or a list, as in `base.max_depth` or `members.1.k`.
    pub fn new(name: &str, mut settings: toml::Table) -> Result<Self, Fault> {
        let entry = registry::find(name).map_err(|fault| fault.under("learner"))?;
        let reached: Vec<String> =
            settings.keys().filter_map(|key| Some(key.split_once('.')?.0.into())).collect();
        for key in reached {
            if let Some(list) = entry.default_list(&key) {
                settings.entry(key).or_insert(list);
            }
        }
        keys::with_dots_expanded(settings, |settings| Self::read(entry, settings))
    }

    fn read(entry: &registry::Entry, mut settings: toml::Table) -> Result<Self, Fault> {
        let shared = Preparation::KEYS.iter().filter_map(|&key| settings.remove_entry(key));
        let preparation: Preparation = keys::read(shared.collect())?;
        preparation.validate()?;
        let learner =
            entry.with(settings, preparation.scale).map_err(|fault| match &fault.path[..] {
                [key] => Self::check_key(entry.name, key, &[]).err().unwrap_or(fault),
                _ => fault,
            })?;
        Ok(Self { learner, preparation })
    }

    /// Refuses a `key` that is no setting of the learner called `name`, nor among `others`.
    pub(crate) fn check_key(name: &str, key: &str, others: &[&str]) -> Result<(), Fault> {
        let schema = registry::find(name).map_err(|fault| fault.under("learner"))?.schema();
        let own = registry::properties(&schema).map(|(key, _)| key);
        let known: Vec<&str> = own.chain(Preparation::KEYS).chain(others.iter().copied()).collect();
        let outer = key.split_once('.').map_or(key, |(outer, _)| outer);
        match known.contains(&outer) {
            true => Ok(()),
            false => Err(Fault::new(unknown("key", outer, known)).under(key)),
        }
    }

    /// Every setting, defaults included.
    pub fn settings(&self) -> toml::Table {
        let mut settings = self.learner.settings();
        settings.extend(toml::Table::try_from(&self.preparation).expect("settings are a table"));
        settings
    }

    /// The preparation as it is carried out: `auto` scales only for a learner that minds units.
    pub fn effective_preparation(&self) -> Preparation {
        let scale = match self.preparation.scale {
            Scale::Auto if !self.learner.depends_on_units() => Scale::None,
            Scale::Auto => self.learner.usual_scale(),
            scale => scale,
        };
        Preparation { scale, ..self.preparation.clone() }
    }

    /// The task, if the learner fits only one or the settings suit only one.
    pub fn only_task(&self) -> Option<Task> {
        if let [task] = Blueprint::tasks(self) { Some(*task) } else { None }
    }

    /// Whether a file can be fitted a batch at a time, as nothing in it depends on all the rows.
    pub(crate) fn streams(&self) -> bool {
        let Preparation { class_weight, resample, select, threshold, .. } = &self.preparation;
        self.learner.updating() == Some(Updating::Streaming)
            && (*resample, select.0) == (Resample::None, None)
            && *class_weight == ClassWeight::None
            && !matches!(threshold, Cutoff::BestFor(_))
    }

    /// A setting that was given but that the others leave without effect.
    pub fn idle_setting(&self) -> Option<BadSetting> {
        self.learner.idle_setting().or_else(|| self.preparation.idle_setting())
    }

    /// Whether it, or a model inside it, has a `threshold`.
    pub(crate) fn has_any_threshold(&self) -> bool {
        self.preparation.threshold != Cutoff::None || nests_threshold(&self.learner.settings())
    }

    /// Refuses data whose target the learner cannot fit.
    pub(crate) fn check_task(&self, schema: &Schema) -> Result<()> {
        let task = schema.task();
        let (name, target) = (self.learner.name(), &schema.target);
        if let (Task::Regression, Some(key)) = (task, self.preparation.key_for_classes()) {
            return Err(Error::input(format!(
                "`{key}` needs classes, but `{target}` holds numbers"
            )));
        }
        if self.learner.tasks().contains(&task) {
            return Ok(());
        }
        let could = registry::find(name).is_ok_and(|entry| entry.tasks.contains(&task));
        let how = if could { " with these settings" } else { "" };
        Err(Error::input(format!("{name}{how} does not do {task}, which `{target}` calls for")))
    }
}

/// Whether a nested model among `settings`, at any depth, has a `threshold`.
fn nests_threshold(settings: &toml::Table) -> bool {
    let values = settings
        .values()
        .flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    values.filter_map(toml::Value::as_table).filter(|it| it.contains_key("learner")).any(|model| {
        model.get("threshold").is_some_and(|it| it.as_str() != Some("none"))
            || nests_threshold(model)
    })
}

/// Says which class a `threshold` is for, if there are more than two. Of two, reading the data has
/// named the positive one.
pub(crate) fn threshold_notice(schema: &Schema) -> Option<String> {
    let Outcome::Classes { names, positive } = &schema.outcome else { return None };
    (names.len() > 2).then(|| {
        format!(
            "`threshold` applies to the class {:?} against the other {}; `positive` chooses that \
             class, and by default it is the rarest",
            names[*positive as usize],
            names.len() - 1
        )
    })
}
