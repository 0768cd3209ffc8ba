//! `bakeoff show`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::console;
use crate::base::{Error, Result};
use crate::learners::{Body, Section, Subject};
use crate::pipeline::TrainedModel;
use crate::report::{explanation, tree};

#[derive(Args)]
pub struct Show {
    /// The model file
    model: PathBuf,
    /// How a tree is written
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Show only this many levels of a tree's tests
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Indented, with all else that the model has learned
    Text,
    /// One IF-THEN rule for each leaf
    Rules,
    /// A picture
    Svg,
    /// A graph for Graphviz
    Dot,
}

impl Show {
    pub fn run(self) -> Result<ExitCode> {
        let model = TrainedModel::load(&self.model)?;
        let mut sections = model.explain();
        let own = sections.iter_mut().filter(|section| section.subject == Subject::Whole);
        let mut diagram = own.map(|section| &mut section.body).find_map(|body| match body {
            Body::Tree(diagram) => Some(diagram),
            _ => None,
        });
        let refusal = |need: &str| {
            let learner = model.recipe().learner.name();
            Error::input(format!("{need}, but the learner is {learner}")).at(self.model.display())
        };
        if let Some(depth) = self.depth {
            diagram.as_mut().ok_or_else(|| refusal("--depth needs a single tree"))?.cut(depth);
        }
        console::print(&match (self.format, diagram) {
            (Format::Text, _) => explanation::model(&model, &sections),
            (Format::Rules, Some(diagram)) => {
                let rules = tree::rules(diagram);
                let of_leaves = sections.iter().filter(|it| it.subject == Subject::Leaf);
                of_leaves.fold(rules, |text, part| text + "\n" + &explanation::section(part))
            }
            (Format::Rules, None) => {
                let is_own_rules = |it: &&Section| {
                    it.subject == Subject::Whole && matches!(it.body, Body::Rules(_))
                };
                let rules = sections.iter().find(is_own_rules);
                let need = "--format rules needs a single tree or list of rules";
                explanation::section(rules.ok_or_else(|| refusal(need))?)
            }
            (Format::Svg, Some(diagram)) => tree::svg(diagram),
            (Format::Dot, Some(diagram)) => tree::dot(diagram),
            (_, None) => return Err(refusal("--format svg and dot need a single tree")),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
