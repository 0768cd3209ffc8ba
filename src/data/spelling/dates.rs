//! Dates and times, as seconds since 1970. A time without a zone is taken as UTC.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

use crate::data::DateOrder;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The moment that `text` spells. Without `order`, a date that could be read two ways is refused.
pub(in crate::data) fn parse_date(text: &str, order: Option<DateOrder>) -> Option<f64> {
    let Some(colon) = text.find(':') else {
        return Some(seconds(calendar_date(text, order)?.into()));
    };
    let date = text[..colon].trim_end_matches(|letter: char| letter.is_ascii_digit());
    let (time, offset) = clock_time(&text[date.len()..])?;
    let date = match date.trim_end_matches(['T', ' ', ',']) {
        "" => EPOCH.date(),
        date => calendar_date(date, order)?,
    };
    Some(seconds(date.to_datetime(time)) - offset)
}

/// A moment in ISO 8601, without the time if it is midnight.
pub fn format_date(seconds: f64) -> String {
    match Timestamp::from_second(seconds.round() as i64) {
        Ok(moment) if moment.as_second() % 86_400 == 0 => moment.strftime("%F").to_string(),
        Ok(moment) => moment.strftime("%FT%T").to_string(),
        Err(_) => seconds.to_string(),
    }
}

fn seconds(moment: DateTime) -> f64 {
    moment.duration_since(EPOCH).as_secs_f64()
}

fn digits<T: std::str::FromStr>(text: &str, most: usize) -> Option<T> {
    let fits = text.len() <= most && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| fits)
}

/// Which of `names` the text is, whole or cut to three letters or more.
fn named(text: &str, names: &[&str]) -> Option<usize> {
    let is_start =
        |name: &&str| name.get(..text.len()).is_some_and(|s| s.eq_ignore_ascii_case(text));
    names.iter().position(is_start).filter(|_| text.len() >= 3)
}

fn calendar_date(text: &str, order: Option<DateOrder>) -> Option<Date> {
    let mut parts = (text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty()))
        .skip_while(|part| named(part, &WEEKDAYS).is_some());
    let (first, second, third) = (parts.next()?, parts.next()?, parts.next());
    if parts.next().is_some() || text.starts_with('-') {
        return None;
    }
    let is_month = |part| named(part, &MONTHS).is_some();
    let date = |year: &str, month: &str, day: &str| {
        let year = match (year.len(), digits::<i16>(year, 4)?) {
            (4, year) => year,
            (2, year) => year + if year < 69 { 2000 } else { 1900 },
            _ => return None,
        };
        let month = named(month, &MONTHS).map(|index| index as i8 + 1).or(digits(month, 2))?;
        let day =
            ["st", "nd", "rd", "th"].iter().find_map(|end| day.strip_suffix(end)).unwrap_or(day);
        Date::new(year, month, digits(day, 2)?).ok()
    };
    let Some(third) = third else {
        return match (first.len(), second.len()) {
            (_, 4) if is_month(first) => date(second, first, "1"),
            (4, 2) if text.contains('-') => date(first, second, "1"),
            _ => None,
        };
    };
    let (day_first, month_first) = (|| date(third, second, first), || date(third, first, second));
    match order {
        _ if is_month(first) => month_first(),
        _ if first.len() == 4 => date(first, second, third),
        _ if is_month(second) => day_first(),
        // 1.2.10 is a version and 1 2 10 is a list.
        _ if text.contains([' ', ',']) || (text.contains('.') && text.len() < 8) => None,
        Some(DateOrder::Ymd) => date(first, second, third),
        Some(DateOrder::Dmy) => day_first(),
        Some(DateOrder::Mdy) => month_first(),
        None if text.contains('.') => day_first(),
        None => day_first().filter(|&date| Some(date) == month_first()),
    }
}

/// A time of day, and its zone's seconds east of UTC.
fn clock_time(text: &str) -> Option<(Time, f64)> {
    let end = text.find(|letter| !matches!(letter, '0'..='9' | ':' | '.' | ','));
    let (clock, rest) = text.split_at(end.unwrap_or(text.len()));
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let mut parts = clock.splitn(3, ':');
    let mut hour: i8 = digits(parts.next()?, 2)?;
    let minute = digits(parts.next().filter(|part| part.len() == 2)?, 2)?;
    let second = match parts.next() {
        Some(part) => digits(part, 2)?,
        None => (fraction == "0").then_some(0)?,
    };
    let nanoseconds = digits::<i32>(fraction, 9)? * 10_i32.pow(9 - fraction.len() as u32);
    let mut rest = rest.trim_start();
    for (half, start) in [("am", 0), ("pm", 12)] {
        if rest.get(..2).is_some_and(|word| word.eq_ignore_ascii_case(half)) && hour <= 12 {
            (hour, rest) = (hour % 12 + start, &rest[2..]);
        }
    }
    Some((Time::new(hour, minute, second, nanoseconds).ok()?, zone_offset(rest)?))
}

fn zone_offset(text: &str) -> Option<f64> {
    let text = text.trim();
    let text = ["Z", "UTC", "GMT"].iter().find_map(|utc| text.strip_prefix(utc)).unwrap_or(text);
    let Some(size) = text.strip_prefix(['+', '-']) else {
        return text.is_empty().then_some(0.0);
    };
    let (hours, minutes) = size.split_once(':').or(size.split_at_checked(2))?;
    let minutes: f64 = if minutes.is_empty() { 0.0 } else { digits(minutes, 2)? };
    let size = digits::<f64>(hours, 2)? * 3600.0 + minutes * 60.0;
    Some(if text.starts_with('-') { -size } else { size })
}

/// A pattern of Java's `SimpleDateFormat`, as ARFF headers give.
#[derive(Clone, Debug)]
pub(in crate::data) struct DatePattern(String);

impl DatePattern {
    /// `None` if the pattern has a field that is not supported.
    pub fn new(java: &str) -> Option<Self> {
        let mut pattern = String::new();
        // A zone may end any date, so the pattern need not hold it.
        let java = java.trim_end_matches(['Z', 'z', 'X']).trim_end();
        for (index, part) in java.split('\'').enumerate() {
            let letters: Vec<char> = part.chars().collect();
            for run in letters.chunk_by(|a, b| a == b) {
                let is_literal = index % 2 == 1 || !run[0].is_ascii_alphabetic();
                let literal = run.iter().collect::<String>().replace('%', "%%");
                pattern += match (run[0], run.len()) {
                    _ if is_literal => &literal,
                    ('y', 2) => "%y",
                    ('y', _) => "%Y",
                    ('M', 1 | 2) => "%m",
                    ('M', 3) => "%b",
                    ('M', _) => "%B",
                    ('d', _) => "%d",
                    ('E', 1..=3) => "%a",
                    ('E', _) => "%A",
                    ('H', _) => "%H",
                    ('h', _) => "%I",
                    ('a', _) => "%p",
                    ('m', _) => "%M",
                    ('s', _) => "%S",
                    ('S', _) => "%f",
                    _ => return None,
                };
            }
        }
        Some(Self(pattern))
    }

    pub fn parse(&self, text: &str) -> Option<f64> {
        let (parts, end) = BrokenDownTime::parse_prefix(&self.0, text).ok()?;
        let (month, day) = (parts.month().unwrap_or(1), parts.day().unwrap_or(1));
        let date = Date::new(parts.year().unwrap_or(1970), month, day).ok()?;
        Some(seconds(date.to_datetime(parts.to_time().ok()?)) - zone_offset(text.get(end..)?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-03-05, from `date -ud 2024-03-05 +%s`.
    const DAY: f64 = 1_709_596_800.0;

    #[test]
    fn reads_the_usual_spellings() {
        let days = ["2024-03-05", "2024/3/5", "05.03.2024", "5 Mar 2024", "05-MAR-24"];
        for text in days.into_iter().chain(["March 5th, 2024", "Tuesday, March 5, 2024"]) {
            assert_eq!(parse_date(text, None), Some(DAY), "{text}");
        }
        let moments =
            ["2024-03-05T13:30:00Z", "2024-03-05 1:30 PM", "2024-03-05 15:30:00.000+02:00"];
        for text in moments.into_iter().chain(["Tue, 05 Mar 2024 08:30:00 -0500"]) {
            assert_eq!(parse_date(text, None), Some(DAY + 13.5 * 3600.0), "{text}");
        }
        assert_eq!(parse_date("3/5/24", Some(DateOrder::Mdy)), Some(DAY));
        assert_eq!(parse_date("5/3/2024", Some(DateOrder::Dmy)), Some(DAY));
    }

    #[test]
    fn refuses_what_is_no_date_or_two() {
        for text in ["3/5/2024", "2024-02-30", "1.2.10", "10-19", "2024", "May", "1:2", "a:b"] {
            assert_eq!(parse_date(text, None), None, "{text}");
        }
    }

    #[test]
    fn follows_java_patterns() {
        let parse = |pattern, text| DatePattern::new(pattern).unwrap().parse(text);
        assert_eq!(parse("yyyyMMdd", "20240305"), Some(DAY));
        assert_eq!(parse("yy-MM-dd'T'HH:mm z", "24-03-05T04:30 +0430"), Some(DAY));
        assert_eq!(parse("yyyy", "1970"), Some(0.0));
    }
}
