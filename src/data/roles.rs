//! Finds the columns that the user names, and gives each its part.

use std::collections::{BTreeSet, HashMap};

use super::Source;
use super::scan::{Declared, Layout};
use super::spelling::{canonical, listed, quoted};
use crate::base::{Error, Result};

/// Finds fields by name: exactly, or else in any letter case and spacing if only one matches.
pub(super) struct Names<'l> {
    layout: &'l Layout,
    exact: HashMap<&'l str, usize>,
    loose: HashMap<String, Option<usize>>,
}

/// A name without its letter case, and without the spaces and underscores between its words.
pub(super) fn loose_name(name: &str) -> String {
    let name = canonical(name);
    let letters = name.chars().filter(|&letter| !letter.is_whitespace() && letter != '_');
    letters.flat_map(char::to_lowercase).collect()
}

impl<'l> Names<'l> {
    pub fn new(layout: &'l Layout) -> Self {
        let mut names = Self { layout, exact: HashMap::new(), loose: HashMap::new() };
        for (field, named) in (layout.matrix..).zip(&layout.named) {
            names.exact.insert(&named.name, field);
            let loose = names.loose.entry(loose_name(&named.name));
            loose.and_modify(|only| *only = None).or_insert(Some(field));
        }
        names
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let in_matrix = || {
            let number: usize = name.strip_prefix(['x', 'X'])?.parse().ok()?;
            let field = number.checked_sub(usize::from(!self.layout.zero_based))?;
            (field < self.layout.matrix).then_some(field)
        };
        let loose = || self.loose.get(&loose_name(name)).copied().flatten();
        self.exact.get(name).copied().or_else(loose).or_else(in_matrix)
    }

    /// The field that a key's value names or numbers.
    fn require(&self, key: &str, name: &str) -> Result<usize> {
        let numbered =
            name.parse().ok().filter(|number| (1..=self.layout.columns()).contains(number));
        (self.find(name).or(numbered.map(|number: usize| number - 1)))
            .ok_or_else(|| Error::input(format!("`{key}`: {}", self.absence(name))))
    }

    /// The same for a key that need not be set.
    pub fn asked(&self, key: &str, name: &Option<String>) -> Result<Option<usize>> {
        name.as_ref().map(|name| self.require(key, name)).transpose()
    }

    /// Says that there is no such column, and what there is.
    pub fn absence(&self, name: &str) -> String {
        let likeness = |known: &str| strsim::jaro_winkler(&loose_name(known), &loose_name(name));
        let known = self.layout.named.iter().map(|field| field.name.as_str());
        let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let hint = match nearest.filter(|nearest| likeness(nearest) > 0.8) {
            Some(nearest) => format!("the nearest is {}", quoted(nearest)),
            None => {
                let all = (0..self.layout.fields()).map(|field| self.layout.name(field));
                format!("there are {}", listed(all))
            }
        };
        format!("there is no column {}; {hint}", quoted(name))
    }
}

/// The part that each field plays.
#[derive(Debug)]
pub(super) struct Roles {
    pub inputs: Vec<usize>,
    pub target: Option<usize>,
    pub weight: Option<usize>,
    pub group: Option<usize>,
    pub fold: Option<usize>,
    pub ignored: BTreeSet<usize>,
    pub nominal: BTreeSet<usize>,
}

impl Roles {
    pub fn new(source: &Source, layout: &Layout) -> Result<Self> {
        let names = Names::new(layout);
        let many = |key, all: &[String]| -> Result<BTreeSet<usize>> {
            all.iter().map(|name| names.require(key, name)).collect()
        };
        let mut roles = Self {
            inputs: Vec::new(),
            target: names.asked("target", &source.target)?.or(layout.target),
            weight: names.asked("weight", &source.weight)?.or(layout.weight),
            group: names.asked("group", &source.group)?,
            fold: names.asked("fold", &source.fold)?,
            ignored: many("ignore", &source.ignore)?,
            nominal: many("nominal", &source.nominal)?,
        };
        if let Some(target) = roles.target {
            let ignored = roles.ignored.get(&target).copied();
            let others = [("weight", roles.weight), ("group", roles.group), ("fold", roles.fold)];
            for (key, field) in others.into_iter().chain([("ignore", ignored)]) {
                if field == Some(target) {
                    let name = quoted(&layout.name(target));
                    return Err(Error::input(format!("`{key}`: column {name} is the target")));
                }
            }
        }

        let beside = roles.beside();
        let is_free = |field: &usize| !beside.contains(field) && !roles.ignored.contains(field);
        roles.inputs = (0..layout.columns()).filter(is_free).collect();
        if roles.target.is_none() && layout.image.is_none() && !layout.needs_named_target {
            let is_index = |&field: &usize| layout.field(field).is_some_and(|field| field.is_index);
            let last = roles.inputs.iter().rposition(|field| !is_index(field));
            roles.target = last.map(|place| roles.inputs.remove(place));
        }
        for &field in roles.inputs.iter().chain(&roles.beside()) {
            check_usable(layout, field)?;
        }
        Ok(roles)
    }

    /// The fields that are read but are not inputs.
    pub fn beside(&self) -> BTreeSet<usize> {
        [self.target, self.weight, self.group, self.fold].into_iter().flatten().collect()
    }
}

pub(super) fn check_usable(layout: &Layout, field: usize) -> Result<()> {
    let Declared::Unusable(what) = layout.declared(field) else {
        return Ok(());
    };
    let name = quoted(&layout.name(field));
    let advice = if layout.matrix == 0 { "; list it in `ignore`" } else { "" };
    Err(Error::input(format!("column {name} holds {what}, which a table cannot{advice}")))
}
