//! How people write numbers, dates, booleans and missing values.

mod dates;
mod numbers;

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

pub use dates::format_date;
pub(super) use dates::{DatePattern, parse_date};
pub(super) use numbers::{Mark, Notation, leading_number, scaled_down, spell_number};

/// Whether a cell says "missing" wherever it stands.
pub(super) fn is_missing(text: &str) -> bool {
    const SPELLINGS: [&str; 10] =
        ["", "?", "n/a", "#n/a", "<na>", "nan", "null", "(null)", "#null!", "\\n"];
    // With one capital, these two are people's names.
    is_among(text, &SPELLINGS) && !matches!(text, "Null" | "Nan")
}

/// Whether a cell says "missing" among numbers or dates. Among words, `NA` may be North America.
pub(super) fn is_missing_number(text: &str) -> bool {
    const SPELLINGS: [&str; 13] =
        ["na", "n.a.", "#na", "none", "nil", "nat", "-nan", "missing", ".", "-", "--", "–", "—"];
    is_missing(text) || is_among(text, &SPELLINGS) || matches!(text, "Null" | "Nan")
}

/// What a boolean word says. A lone letter may be any other code, so it says nothing.
pub(super) fn truth(text: &str) -> Option<bool> {
    // Excel saves booleans in its own language.
    const TRUE: [&str; 7] = ["true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero"];
    const FALSE: [&str; 5] = ["false", "no", "falsch", "faux", "falso"];
    is_among(text, &TRUE).then_some(true).or_else(|| is_among(text, &FALSE).then_some(false))
}

/// What a cell says in a column that is known to hold booleans.
pub(super) fn short_truth(text: &str) -> Option<bool> {
    (truth(text).or_else(|| is_among(text, &["t", "y", "1", "1.0"]).then_some(true)))
        .or_else(|| is_among(text, &["f", "n", "0", "0.0"]).then_some(false))
}

/// One form for texts that look the same: accents composed, plain spaces, no invisible marks.
pub(super) fn canonical(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii() && !b"\0\r".contains(&byte)) {
        return text.into();
    }
    let visible =
        text.nfc().filter(|letter| !['\0', '\r', '\u{200b}', '\u{feff}'].contains(letter));
    visible
        .map(|letter| if ['\u{a0}', '\u{202f}'].contains(&letter) { ' ' } else { letter })
        .collect()
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// The user's text, made short and harmless for a message.
pub(super) fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let mut shown = String::from('"');
    for letter in text.chars().take(LONGEST) {
        match letter {
            '\'' | '"' | '\\' => shown.push(letter),
            _ if letter.is_alphanumeric() => shown.push(letter),
            _ => shown.extend(letter.escape_debug()),
        }
    }
    shown + if text.chars().nth(LONGEST).is_some() { "…\"" } else { "\"" }
}

/// The first few of some names, for a message.
pub(super) fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
