//! Numbers, with either decimal mark, grouped digits, currency signs and percentages.

use std::fmt::Write;

/// What a point and a comma mean inside a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::data) enum Mark {
    /// A decimal point. Nothing has yet shown what a comma would mean, so none is accepted.
    #[default]
    Plain,
    /// A decimal point, and commas between thousands.
    Point,
    /// A decimal comma, and points between thousands.
    Comma,
}

impl Mark {
    pub fn of(decimal: char) -> Self {
        if decimal == ',' { Self::Comma } else { Self::Point }
    }
}

/// How one column writes its numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::data) struct Notation {
    pub mark: Mark,
    /// Whether they end in `%`. A column that mixes `5` with `5%` could mean anything.
    pub percent: bool,
}

impl Notation {
    pub const PLAIN: Self = Self { mark: Mark::Plain, percent: false };

    /// The number that `text` spells. It may be infinite, but is never NaN.
    pub fn parse(self, text: &str) -> Option<f64> {
        let (text, is_percent) = text.strip_suffix('%').map_or((text, false), |rest| (rest, true));
        let bare = fast_float2::parse::<f64, _>(text).ok();
        let value = match bare.filter(|_| self.mark != Mark::Comma || !text.contains('.')) {
            Some(value) => value,
            None => self.parse_dressed(text)?,
        };
        let fits = !value.is_nan() && (is_percent == self.percent || value == 0.0);
        fits.then_some(if is_percent { value / 100.0 } else { value })
    }

    fn parse_dressed(self, text: &str) -> Option<f64> {
        fn undressed(text: &str) -> &str {
            text.trim_matches(|letter: char| letter.is_whitespace() || "$€£¥₹".contains(letter))
        }
        let text = undressed(text);
        let bracketed = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
        // Ledgers put the sign last, but "2-" is as likely to be a grade.
        let trailing = text.strip_suffix('-').filter(|rest| rest.contains(['.', ',']));
        let (sign, text) = match bracketed.or(trailing).or_else(|| text.strip_prefix(['-', '−']))
        {
            Some(rest) => (-1.0, undressed(rest)),
            None => (1.0, undressed(text.strip_prefix('+').unwrap_or(text))),
        };
        let (decimal, grouping) = match self.mark {
            Mark::Plain => ('.', ' '),
            Mark::Point => ('.', ','),
            Mark::Comma => (',', '.'),
        };
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        if !whole.chars().chain(fraction.chars()).next()?.is_ascii_digit() {
            return None;
        }
        let is_gap = |letter| letter == grouping || " \u{a0}\u{202f}\u{2009}'’".contains(letter);
        let groups: Vec<&str> = whole.split(is_gap).collect();
        if let [first, middle @ .., last] = groups.as_slice() {
            // India groups by twos above the thousands.
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && [2, 3].iter().any(|&size| middle.iter().all(|group| group.len() == size))
                && last.len() == 3;
            if !is_grouped {
                return None;
            }
        }
        let mut digits = groups.concat();
        if whole.len() < text.len() {
            digits = digits + "." + fraction;
        }
        fast_float2::parse::<f64, _>(digits).ok().map(|size| sign * size)
    }
}

const TENS: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// Up to 15 digits, of which the last `places` are decimals. Both operands are exact, so the one
/// division rounds correctly.
#[inline(always)]
pub(in crate::data) fn scaled_down(digits: i64, places: usize) -> f64 {
    digits as f64 / TENS[places]
}

/// The plain number that starts at `start`, and where it ends. Short ones need no rounding step.
#[inline(always)]
pub(in crate::data) fn leading_number(bytes: &[u8], start: usize) -> Option<(f64, usize)> {
    let read_digits = |mut at: usize, mut value: i64| {
        while let Some(digit) = bytes.get(at).map(|byte| byte.wrapping_sub(b'0'))
            && digit < 10
        {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            at += 1;
        }
        (at, value)
    };
    let is_negative = *bytes.get(start)? == b'-';
    let first = start + usize::from(is_negative);
    let (whole_end, whole) = read_digits(first, 0);
    let (end, digits, places) = match bytes.get(whole_end) == Some(&b'.') {
        true => {
            let (end, digits) = read_digits(whole_end + 1, whole);
            (end, digits, end - whole_end - 1)
        }
        false => (whole_end, whole, 0),
    };
    if whole_end == first {
        return None;
    }
    if end - first >= TENS.len() || matches!(bytes.get(end), Some(b'e' | b'E')) {
        let (value, length) = fast_float2::parse_partial(&bytes[start..]).ok()?;
        return Some((value, start + length));
    }
    let size = scaled_down(digits, places);
    Some((if is_negative { -size } else { size }, end))
}

/// Appends a number as a person would write it. One that came from an f32 keeps its short form.
pub(in crate::data) fn spell_number(value: f64, text: &mut String) {
    let narrow = value as f32;
    let written = match f64::from(narrow) == value && value.fract() != 0.0 {
        true => write!(text, "{narrow}"),
        false => write!(text, "{}", value + 0.0),
    };
    written.expect("a string takes any text");
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_dressed_numbers() {
        let read = |mark, text: &str| Notation { mark, percent: text.ends_with('%') }.parse(text);
        assert_eq!(read(Mark::Point, "-$1,234.50"), Some(-1234.5));
        assert_eq!(read(Mark::Point, "(12,34,567)"), Some(-1_234_567.0));
        assert_eq!(read(Mark::Comma, "1.234,5 €"), Some(1234.5));
        assert_eq!(read(Mark::Comma, "1\u{a0}234"), Some(1234.0));
        assert_eq!(read(Mark::Comma, "−1,5E-3"), Some(-0.0015));
        assert_eq!(read(Mark::Comma, "12,5 %"), Some(0.125));
        for (mark, text) in [(Mark::Point, "1,5"), (Mark::Point, "0,123"), (Mark::Comma, "1.5")] {
            assert_eq!(read(mark, text), None, "{text}");
        }
        for text in ["1,234", "--1", "1 2", "5%", "nan", "$", "-", "1-2"] {
            assert_eq!(Notation::PLAIN.parse(text), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn quick_parsing_rounds_as_the_standard_library(
            text in r"-?[0-9]{1,20}(\.[0-9]{0,20})?(e-?[0-9]{1,2})?"
        ) {
            let expected = Some((text.parse::<f64>().unwrap(), text.len()));
            prop_assert_eq!(leading_number(text.as_bytes(), 0), expected);
        }
    }
}
