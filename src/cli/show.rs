//! `bakeoff show`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::console;
use crate::base::{Error, Result};
use crate::learners::Body;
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
        let mut diagram = sections.iter_mut().find_map(|section| match &mut section.body {
            Body::Tree(diagram) if section.title == "Tree" => Some(diagram),
            _ => None,
        });
        if let (Some(diagram), Some(depth)) = (&mut diagram, self.depth) {
            diagram.cut(depth);
        }
        console::print(&match (self.format, diagram) {
            (Format::Rules, Some(diagram)) => {
                let rules = tree::rules(diagram);
                let of_leaves = sections.iter().filter(|it| it.title.starts_with("Model "));
                of_leaves.fold(rules, |text, part| text + "\n" + &explanation::section(part))
            }
            (Format::Rules, None)
                if matches!(model.recipe().learner.name(), "rule_set" | "xcs") =>
            {
                let lists = sections.iter().filter(|it| matches!(it.body, Body::Lines(_)));
                lists.map(explanation::section).collect()
            }
            (Format::Svg, Some(diagram)) => tree::svg(diagram),
            (Format::Dot, Some(diagram)) => tree::dot(diagram),
            (format, None) if format != Format::Text || self.depth.is_some() => {
                let learner = model.recipe().learner.name();
                let message = format!(
                    "--format and --depth need a single tree, but the learner is {learner}"
                );
                return Err(Error::input(message).at(self.model.display()));
            }
            _ => explanation::model(&model, &sections),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
