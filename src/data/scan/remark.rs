//! What a decoder passed over, which the user should hear of.

/// Something in a file that gave no cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::data) enum Remark {
    BlankLine,
    EmptyEnd,
    RepeatedHeader,
    Totals,
    QuotedRows,
    IndexZero,
    IndexTooHigh,
}

impl Remark {
    /// `place` is where it first occurs.
    pub fn notice(self, place: &str) -> String {
        match self {
            Self::BlankLine => format!("Blank lines, such as {place}, get no prediction."),
            Self::EmptyEnd => format!("Empty rows at the end, from {place}, get no prediction."),
            Self::RepeatedHeader => {
                format!("Rows that repeat the header, such as {place}, are left out.")
            }
            Self::Totals => format!("The last row, {place}, is taken for totals and left out."),
            Self::QuotedRows => format!(
                "Warning: a quoted cell on {place} spans lines that look like rows. If its quotes are \
                 stray ones, those rows are lost."
            ),
            Self::IndexZero => format!(
                "Warning: {place} has index 0, which is ignored because the training file counted \
                 from 1. If this file counts from 0, all its columns are read one place off."
            ),
            Self::IndexTooHigh => {
                format!("Indices past the training file's highest, as on {place}, are ignored.")
            }
        }
    }
}
