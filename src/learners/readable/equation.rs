//! A number as a sum of terms, each a product of simple functions of single cells.

use std::collections::BTreeSet;

use crate::base::{Archive, Error, Result, Row, six_digits};
use crate::data::{ColumnKind, Schema};
use crate::learners::explanation::{DAY, level};
use crate::learners::{Cell, Loading, Section};

/// An origin is far if moving it into the intercept would add more than this many times that. It
/// then stays in its term, as six digits would not survive the cancellation.
const FAR: f64 = 100.0;

/// A function of one column's stored cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Factor {
    pub column: u32,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// The cell less this.
    From(f32),
    /// How far the cell is above this, if it is.
    Above(f32),
    /// How far it is below this, if it is.
    Below(f32),
    /// One for these ascending levels, and otherwise zero.
    Among(Vec<u32>),
    /// One for a missing number, and otherwise zero.
    Missing,
}

impl Factor {
    /// A missing number counts as its column's `fill`.
    #[inline]
    pub fn value(&self, row: Row<'_>, fill: &[f32]) -> f64 {
        let cell = row.get(self.column as usize);
        let number = f64::from(if cell.is_nan() { fill[self.column as usize] } else { cell });
        match &self.shape {
            Shape::From(origin) => number - f64::from(*origin),
            Shape::Above(knot) => (number - f64::from(*knot)).max(0.0),
            Shape::Below(knot) => (f64::from(*knot) - number).max(0.0),
            Shape::Among(levels) => {
                f64::from(!cell.is_nan() && levels.binary_search(&(cell as u32)).is_ok())
            }
            Shape::Missing => f64::from(cell.is_nan()),
        }
    }

    /// Its words, and how many stored units make one of the user's. Dates count in days.
    fn words(&self, schema: &Schema) -> (String, f64) {
        let column = &schema.columns[self.column as usize];
        let (name, at) = (&column.name, |cell: f32| column.words(cell));
        let less = |cell: f32| match at(cell).strip_prefix('-') {
            _ if at(cell) == "0" => name.clone(),
            Some(size) => format!("{name} + {size}"),
            None => format!("{name} - {}", at(cell)),
        };
        let words = match &self.shape {
            Shape::Missing => return (format!("[{name} is missing]"), 1.0),
            Shape::From(origin) if at(*origin) == "0" => name.clone(),
            Shape::From(origin) => format!("({})", less(*origin)),
            Shape::Above(knot) => format!("max(0, {})", less(*knot)),
            Shape::Below(knot) => format!("max(0, {} - {name})", at(*knot)),
            Shape::Among(levels) => {
                match &levels.iter().map(|&it| at(it as f32)).collect::<Vec<_>>()[..] {
                    [only] => format!("[{name} = {only}]"),
                    all => format!("[{name} in {{{}}}]", all.join(", ")),
                }
            }
        };
        match column.kind {
            ColumnKind::Numeric(units) => (words, units.unit.recip()),
            ColumnKind::Date(units) => (words + " days", DAY / units.unit),
            ColumnKind::Nominal(_) => (words, 1.0),
        }
    }
}

/// An intercept, and terms with their coefficients.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Equation {
    pub intercept: f64,
    pub terms: Vec<(f64, Vec<Factor>)>,
}

impl Equation {
    #[inline]
    pub fn value(&self, row: Row<'_>, fill: &[f32]) -> f64 {
        let term = |(coefficient, factors): &(f64, Vec<Factor>)| {
            factors.iter().fold(*coefficient, |product, factor| product * factor.value(row, fill))
        };
        self.intercept + self.terms.iter().map(term).sum::<f64>()
    }

    /// The intercept, and each term's words with its coefficient, all in the user's units.
    fn in_words(&self, schema: &Schema) -> (f64, Vec<(String, f64)>) {
        let mut intercept = self.intercept;
        let term = |(coefficient, factors): &(f64, Vec<Factor>)| {
            if let [Factor { column, shape: Shape::From(origin) }] = factors[..]
                && let ColumnKind::Numeric(units) = schema.columns[column as usize].kind
                && units.origin == 0.0
                && (coefficient * f64::from(origin)).abs()
                    <= FAR * self.intercept.abs().max(coefficient.abs())
            {
                intercept -= coefficient / units.unit * units.restore(origin);
                return (schema.columns[column as usize].name.clone(), coefficient / units.unit);
            }
            let (words, units): (Vec<String>, Vec<f64>) =
                factors.iter().map(|it| it.words(schema)).unzip();
            (words.join(" * "), coefficient * units.iter().product::<f64>())
        };
        let terms = self.terms.iter().map(term).collect();
        let is_rounding = intercept.abs() <= 1e-9 * self.intercept.abs();
        (if is_rounding { 0.0 } else { intercept }, terms)
    }

    /// One row for each term: its words and its coefficient.
    pub fn rows(&self, schema: &Schema) -> Vec<Vec<Cell>> {
        let (intercept, terms) = self.in_words(schema);
        let terms = terms.into_iter().map(|(words, own)| vec![words.into(), own.into()]);
        [vec!["(intercept)".into(), Cell::level(intercept)]].into_iter().chain(terms).collect()
    }

    /// On one line, as in `3 + 2 * x`.
    pub fn formula(&self, schema: &Schema) -> String {
        let (intercept, terms) = self.in_words(schema);
        terms.into_iter().fold(level(intercept), |text, (words, coefficient)| {
            let sign = if coefficient < 0.0 { '-' } else { '+' };
            format!("{text} {sign} {} * {words}", six_digits(coefficient.abs()))
        })
    }

    /// What a missing number counts as in some `equations`, if they use numbers.
    pub fn fills<'a>(
        equations: impl IntoIterator<Item = &'a Self>,
        under: &Loading,
    ) -> Option<Section> {
        let factors = equations.into_iter().flat_map(|it| &it.terms).flat_map(|term| &term.1);
        let numeric = factors.filter(|it| !matches!(it.shape, Shape::Among(_) | Shape::Missing));
        let columns: BTreeSet<usize> = numeric.map(|it| it.column as usize).collect();
        let row = |&place: &usize| {
            let column = &under.schema.columns[place];
            vec![column.name.as_str().into(), column.words(under.encoding.fill[place]).into()]
        };
        (!columns.is_empty())
            .then(|| Section::table("What a missing cell counts as", [], columns.iter().map(row)))
    }

    pub fn save_all<'a>(equations: impl IntoIterator<Item = &'a Self>, archive: &mut Archive) {
        let (mut shapes, mut numbers) = (Vec::new(), Vec::new());
        for Self { intercept, terms } in equations {
            shapes.push(terms.len() as u32);
            numbers.push(*intercept);
            for (coefficient, factors) in terms {
                shapes.push(factors.len() as u32);
                numbers.push(*coefficient);
                for &Factor { column, ref shape } in factors {
                    match shape {
                        Shape::From(cell) => shapes.extend([column, 0, cell.to_bits()]),
                        Shape::Above(cell) => shapes.extend([column, 1, cell.to_bits()]),
                        Shape::Below(cell) => shapes.extend([column, 2, cell.to_bits()]),
                        Shape::Among(levels) => {
                            shapes.extend([column, 3, levels.len() as u32].iter().chain(levels))
                        }
                        Shape::Missing => shapes.extend([column, 4, 0]),
                    }
                }
            }
        }
        archive.put("term_shapes", shapes);
        archive.put("coefficients", numbers);
    }

    /// The `count` equations that [`Equation::save_all`] stored.
    pub fn load_all(archive: &mut Archive, schema: &Schema, count: usize) -> Result<Vec<Self>> {
        let shapes = archive.take("term_shapes", |_: &[u32]| true)?;
        let numbers =
            archive.take("coefficients", |all: &[f64]| all.iter().all(|it| it.is_finite()))?;
        let (mut shapes, mut numbers) = (&shapes[..], numbers.into_iter());
        let equation = |_| {
            let (intercept, terms) = (numbers.next()?, *shapes.split_off_first()?);
            let term = |_| {
                let factors =
                    (0..*shapes.split_off_first()?).map(|_| read_factor(&mut shapes, schema));
                Some((numbers.next()?, factors.collect::<Option<_>>()?))
            };
            Some(Self { intercept, terms: (0..terms).map(term).collect::<Option<_>>()? })
        };
        (0..count)
            .map(equation)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::input("its equations contradict themselves"))
    }
}

fn read_factor(shapes: &mut &[u32], schema: &Schema) -> Option<Factor> {
    let &[column, kind, detail] = shapes.split_off(..3)? else { return None };
    let cell = Some(f32::from_bits(detail)).filter(|cell| cell.is_finite());
    let shape = match kind {
        0 => Shape::From(cell?),
        1 => Shape::Above(cell?),
        2 => Shape::Below(cell?),
        3 => Shape::Among(shapes.split_off(..detail as usize)?.to_vec()),
        4 => Shape::Missing,
        _ => return None,
    };
    ((column as usize) < schema.columns.len()).then_some(Factor { column, shape })
}
