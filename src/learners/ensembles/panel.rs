//! Unlike members side by side: their settings, their models, and how they compare.

use ndarray::Array2;

use crate::base::{Archive, Error, Prediction, Result, Task, View};
use crate::device::Device;
use crate::learners::values::require;
use crate::learners::{
    BadSetting, Cell, Context, Examples, HeldOut, Loading, Member, Model, Outputs, Section,
};
use crate::metrics::Metric;

const MOST_MEMBERS: usize = 100;

/// Learners that suit any task and size, and that go wrong in different ways.
pub fn usual_members() -> Vec<Member> {
    let tables = [
        toml::toml! { learner = "forest" trees = 100 },
        toml::toml! { learner = "gradient_boosting" },
        toml::toml! { learner = "knn" },
    ];
    tables.map(Member::new).into()
}

/// See [`Learner::members`](crate::learners::Learner::members).
pub fn listed(members: &mut [Member]) -> Vec<(&'static str, Option<usize>, &mut Member)> {
    members.iter_mut().enumerate().map(|(place, member)| ("members", Some(place), member)).collect()
}

pub fn check_members(members: &[Member]) -> Result<(), BadSetting> {
    let must = format!("a list of 1 to {MOST_MEMBERS} models");
    require(
        "members",
        format!("{} long", members.len()),
        &must,
        (1..=MOST_MEMBERS).contains(&members.len()),
    )?;
    let message = "some of them fit only classes, and others only numbers".into();
    let has_task = !Member::common_tasks(members).is_empty();
    has_task.then_some(()).ok_or(BadSetting { key: "members", message })
}

pub fn check_folds(folds: u32) -> Result<(), BadSetting> {
    require("folds", folds, "from 2 to 1000", (2..=1000).contains(&folds))
}

/// How messages and `show` call the member at `place`.
pub fn label(place: usize, member: &Member) -> String {
    format!("{} {}", place + 1, member.name())
}

/// Fits one member on all of `train`, and predicts the rows of any `folds` too.
pub fn fit_member(
    place: usize,
    member: &Member,
    context: &Context,
    train: &Examples,
    folds: Option<&HeldOut>,
) -> Result<(Box<dyn Model>, Option<Prediction>)> {
    let blueprint = member.blueprint()?;
    let (model, held_out) = rayon::join(
        || blueprint.fit(&context.within("member", place), train),
        || folds.map(|folds| folds.of(blueprint, train)).transpose(),
    );
    let blame = |error: Error| error.at(format!("member {}", label(place, member)));
    Ok((model.map_err(blame)?, held_out.map_err(blame)?))
}

/// The places, among so many training `rows`, of the few on which members are compared.
pub fn probed(rows: usize) -> impl Iterator<Item = usize> + Clone {
    (0..rows).step_by(rows.div_ceil(256))
}

/// Those rows of `x`.
pub fn probe(x: &View) -> View {
    x.select(probed(x.len()))
}

/// Fitted members.
#[derive(Debug)]
pub struct Panel {
    labels: Vec<String>,
    pub models: Vec<Box<dyn Model>>,
    /// For each pair: the share of rows whose classes differ, or the numbers' root mean squared gap.
    disagreement: Array2<f64>,
    /// Each member's held-out accuracy or rmse. Empty if they were compared on training rows.
    scores: Vec<f64>,
}

impl Panel {
    /// Fits `members`, and with a number of `folds` also gives their out-of-fold predictions.
    pub fn fit(
        members: &[Member],
        context: &Context,
        train: &Examples,
        folds: Option<u32>,
    ) -> Result<(Self, Vec<Prediction>)> {
        let folds = folds.map(|count| HeldOut::new(context, train, count as usize)).transpose()?;
        let fit = |(place, member)| fit_member(place, member, context, train, folds.as_ref());
        let (models, held_out): (Vec<_>, Vec<_>) =
            members.iter().enumerate().map(fit).collect::<Result<_>>()?;
        let held_out: Vec<Prediction> = held_out.into_iter().flatten().collect();
        let (mut panel, task, truth) = (Self::new(members, models), train.y.task(), train.truth());
        let score = |it| truth.score(&[score_of(task)], it, 0..train.x.len())[0].unwrap_or(0.0);
        panel.scores = held_out.iter().map(score).collect();
        match folds {
            Some(_) => panel.compare(&held_out, task),
            None => panel.compare(&panel.ask(&context.device, &probe(&train.x), 0)?, task),
        }
        Ok((panel, held_out))
    }

    /// Members that have not been compared yet.
    pub fn new(members: &[Member], models: Vec<Box<dyn Model>>) -> Self {
        let disagreement = Array2::zeros([models.len(); 2]);
        Self { labels: labels(members), models, disagreement, scores: Vec::new() }
    }

    /// Notes how far apart the members are in what they `said` of the same rows.
    pub fn compare(&mut self, said: &[Prediction], task: Task) {
        for ((a, b), own) in self.disagreement.indexed_iter_mut() {
            let pairs = (0..said[a].rows()).map(|row| (said[a].get(row), said[b].get(row)));
            *own = disagreement(task, pairs).unwrap_or(0.0);
        }
    }

    /// `under` gives what the member at each place was fitted under.
    pub fn load(
        members: &[Member],
        archive: &mut Archive,
        under: impl Fn(usize) -> Loading,
    ) -> Result<Self> {
        let count = members.len();
        let load = |(place, member): (usize, &Member)| {
            member.blueprint()?.load(&mut archive.take_part(&place.to_string()), &under(place))
        };
        let models = members.iter().enumerate().map(load).collect::<Result<_>>()?;
        let pairs = archive.take("disagreement", |all: &[f64]| all.len() == count * count)?;
        Ok(Self {
            labels: labels(members),
            models,
            disagreement: Array2::from_shape_vec([count; 2], pairs).expect("the length is checked"),
            scores: archive.take("scores", |all: &[f64]| [0, count].contains(&all.len()))?,
        })
    }

    pub fn save(&self, archive: &mut Archive) {
        for (place, model) in self.models.iter().enumerate() {
            archive.put_part(&place.to_string(), |part| model.save(part));
        }
        archive.put("disagreement", self.disagreement.iter().copied().collect());
        archive.put("scores", self.scores.clone());
    }

    /// Each member's answers, with its probabilities if it has `classes`.
    pub fn ask(&self, device: &Device, x: &View, classes: usize) -> Result<Vec<Prediction>> {
        let outputs = Outputs::with_probabilities(classes > 0);
        self.models.iter().map(|model| model.predict(device, x, outputs)).collect()
    }

    /// The members with any `weights`, and how much they disagree.
    pub fn overview(&self, title: &str, weights: Option<&[f64]>, task: Task) -> [Section; 2] {
        let score = format!("held-out {}", score_of(task));
        let columns = [("weight", weights.unwrap_or_default()), (score.as_str(), &self.scores[..])];
        let columns = || columns.iter().filter(|column| !column.1.is_empty());
        let line = |label: &String, values: &mut dyn Iterator<Item = f64>| {
            [Cell::from(label.as_str())].into_iter().chain(values.map(Cell::from)).collect()
        };
        let members = (self.labels.iter().enumerate())
            .map(|(place, label)| line(label, &mut columns().map(|column| column.1[place])));
        let pairs = (self.labels.iter().zip(self.disagreement.rows()))
            .map(|(label, row)| line(label, &mut row.iter().copied()));
        let rows = if self.scores.is_empty() { "training rows" } else { "held-out rows" };
        [
            Section::table(title, ["member"].into_iter().chain(columns().map(|it| it.0)), members),
            Section::table(
                format!("Disagreement on {rows}: {}", measure_of(task)),
                [""].into_iter().chain(self.labels.iter().map(String::as_str)),
                pairs,
            ),
        ]
    }

    /// What each member has learned.
    pub fn details(&self, under: &Loading) -> impl Iterator<Item = Section> {
        self.models.iter().zip(&self.labels).flat_map(|(model, label)| {
            let owner = format!("Member {label}");
            model.explain(under).into_iter().map(move |section| section.of(&owner))
        })
    }

    pub fn unconverged(&self) -> Option<String> {
        let mut members = self.models.iter().zip(&self.labels);
        members.find_map(|(model, label)| Some(format!("member {label}: {}", model.unconverged()?)))
    }
}

pub fn labels(members: &[Member]) -> Vec<String> {
    members.iter().enumerate().map(|(place, member)| label(place, member)).collect()
}

fn score_of(task: Task) -> Metric {
    if task == Task::Regression { Metric::Rmse } else { Metric::Accuracy }
}

/// How far apart some `pairs` of answers are, if there are any.
pub fn disagreement(task: Task, pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let gap = |(a, b): (f64, f64)| match task {
        Task::Regression => (a - b) * (a - b),
        Task::Classification => f64::from(a != b),
    };
    let (count, sum) = pairs.map(gap).fold((0.0, 0.0), |(count, sum), it| (count + 1.0, sum + it));
    let mean: f64 = sum / count;
    (count > 0.0).then(|| if task == Task::Regression { mean.sqrt() } else { mean })
}

/// What [`disagreement`] measures.
pub fn measure_of(task: Task) -> &'static str {
    match task {
        Task::Regression => "the root mean squared gap between two members",
        Task::Classification => "the share on which two members differ",
    }
}
