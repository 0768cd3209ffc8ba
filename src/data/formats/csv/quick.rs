//! Reads runs of bare numbers, which fill most large files, 64 bytes at a time.
//!
//! Vector compares give a bit for each byte of a kind. A cell's ends then come from the bits, so no
//! cell waits for the one before it, and no branch depends on how many digits it has.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::cells::{Cells, Separator};
use crate::data::spelling::scaled_down;

const WINDOW: usize = 64;
/// Digits are loaded eight at a time, which may reach past the window.
type Window = [u8; WINDOW + 8];

/// Reads bare numbers for as long as they last. Says how many, and whether the last ended its row.
#[inline]
pub(super) fn numbers(
    level: Level,
    cells: &mut Cells,
    decimal: u8,
    values: &mut [f64],
) -> (usize, bool) {
    dispatch!(level, simd => read_run(simd, cells, decimal, values))
}

/// A bit for each byte of a window that is of one kind.
struct Kinds {
    digits: u64,
    marks: u64,
    minuses: u64,
    separators: u64,
    /// The first line end, if there is one.
    row_end: u64,
}

impl Kinds {
    #[inline(always)]
    fn of<S: Simd>(simd: S, window: &Window, separator: Separator, decimal: u8) -> Self {
        let bytes = u8x64::from_slice(simd, &window[..WINDOW]);
        let digits = (bytes - b'0').simd_lt(10).to_bitmask();
        let minuses = bytes.simd_eq(b'-').to_bitmask();
        let feeds = bytes.simd_eq(b'\n').to_bitmask();
        let line_ends = feeds | (bytes.simd_eq(b'\r').to_bitmask() & (feeds >> 1));
        let mut separators = bytes.simd_eq(separator.0).to_bitmask();
        if separator == Separator::BLANKS {
            // After a run of blanks, only the careful path knows whether the row goes on.
            separators &= (digits | minuses) >> 1;
        }
        let row_end = line_ends.isolate_lowest_one();
        let marks = bytes.simd_eq(decimal).to_bitmask();
        Self { digits, marks, minuses, separators: separators & row_end.wrapping_sub(1), row_end }
    }
}

#[inline(always)]
fn read_run<S: Simd>(simd: S, cells: &mut Cells, decimal: u8, values: &mut [f64]) -> (usize, bool) {
    let (mut count, mut padded) = (0, None);
    loop {
        let rest = &cells.text.as_bytes()[cells.at..];
        let window: &Window = rest.first_chunk().unwrap_or_else(|| {
            let window = padded.insert([0; _]);
            window[..rest.len()].copy_from_slice(rest);
            window
        });
        let kinds = Kinds::of(simd, window, cells.separator, decimal);
        let (read, next, is_refused) = read_window(window, &kinds, decimal, &mut values[count..]);
        count += read;
        cells.at += next;
        if next > kinds.row_end.trailing_zeros() as usize {
            cells.at += usize::from(window[next - 1] == b'\r');
            cells.line += 1;
            return (count, true);
        }
        if is_refused || read == 0 || count == values.len() {
            return (count, false);
        }
    }
}

/// Reads the cells that end in a window. Says how many, where the next starts, and whether that
/// one is no bare number.
#[inline(always)]
fn read_window(
    window: &Window,
    kinds: &Kinds,
    decimal: u8,
    values: &mut [f64],
) -> (usize, usize, bool) {
    const EVEN_BITS: u64 = 0x5555_5555_5555_5555;
    let mut ends = kinds.separators | kinds.row_end;
    let starts = (ends << 1) | 1;
    let lone_digits = kinds.digits & starts & (kinds.separators >> 1);
    let odd_bytes = !(kinds.digits | kinds.marks | (kinds.minuses & starts));
    let has_marks = kinds.marks & kinds.row_end.wrapping_sub(1) != 0;
    let (mut count, mut start) = (0, 0);
    while ends != 0 && count < values.len() {
        // Indicators, ratings and counts are often one digit each, column after column.
        let lone = (!(lone_digits >> start) & EVEN_BITS).trailing_zeros() as usize / 2;
        if lone >= 4 && count + 4 <= values.len() {
            let lone = lone.min(values.len() - count);
            for (value, cell) in
                values[count..][..lone].iter_mut().zip(window[start..].as_chunks().0)
            {
                *value = f64::from(u16::from_le_bytes(*cell) & 0xf);
            }
            (count, start) = (count + lone, start + 2 * lone);
            ends &= u64::MAX.unbounded_shl(start as u32);
            continue;
        }
        let end = ends.trailing_zeros() as usize;
        let in_cell = !(u64::MAX << end) >> start << start;
        let is_negative = (kinds.minuses >> start) & 1;
        let first = start + is_negative as usize;
        let marks = kinds.marks & in_cell;
        let is_plain = odd_bytes & in_cell == 0 && kinds.digits & in_cell != 0;
        let size = match (marks | (1 << end)).trailing_zeros() as usize {
            _ if !has_marks && is_plain && end - first <= 8 => {
                Some(digits(window, first, end - first) as i32 as f64)
            }
            mark if is_plain && marks & marks.wrapping_sub(1) == 0 => {
                short_decimal(window, first, mark, end)
            }
            _ => None,
        };
        values[count] = match size {
            Some(size) => f64::from_bits(size.to_bits() | (is_negative << 63)),
            None => match any_number(&window[start..end], decimal) {
                Some(value) => value,
                None => return (count, start, true),
            },
        };
        (count, start, ends) = (count + 1, end + 1, ends & (ends - 1));
    }
    (count, start, false)
}

/// The number that up to eight digits spell, by summing pairs, then pairs of pairs, in one word.
#[inline(always)]
fn digits(window: &Window, start: usize, count: usize) -> u64 {
    let word =
        u64::from_le_bytes(*window[start.min(WINDOW)..].first_chunk().expect("it is padded"));
    let ones = (word & 0x0f0f_0f0f_0f0f_0f0f).unbounded_shl(64 - 8 * count as u32);
    let hundreds = (ones.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let myriads = (hundreds.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    myriads.wrapping_mul(1 + (10_000 << 32)) >> 32
}

/// Digits around a decimal mark, which is at `end` if there is none, when f64 holds them all.
#[inline(always)]
fn short_decimal(window: &Window, first: usize, mark: usize, end: usize) -> Option<f64> {
    const TENS: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let (whole, places) = (mark - first, end.saturating_sub(mark + 1));
    (whole <= 7 && places <= 8).then(|| {
        let all = digits(window, first, whole) * TENS[places] + digits(window, mark + 1, places);
        scaled_down(all as i64, places)
    })
}

/// A number with many digits, an exponent or a plus sign.
#[inline(never)]
fn any_number(cell: &[u8], decimal: u8) -> Option<f64> {
    if decimal == b'.' {
        return fast_float2::parse(cell).ok();
    }
    let mut swapped = [0; WINDOW];
    for (new, &byte) in swapped.iter_mut().zip(cell) {
        *new = match byte {
            b',' => b'.',
            b'.' => return None,
            _ => byte,
        };
    }
    fast_float2::parse(&swapped[..cell.len()]).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_run_is_read_as_the_standard_library_reads_each_cell(
            texts in prop::collection::vec(prop_oneof![
                30 => "[0-9]",
                10 => "-?[0-9]{1,10}",
                10 => r"-?[0-9]{0,9}\.[0-9]{1,10}",
                2 => r"[-+]?[0-9]{1,20}(\.[0-9]{0,20})?(e-?[0-9]{1,2})?",
                1 => r"[-0-9.:/x]{0,4}",
            ], 1..60),
            room in 1..70_usize,
            line_end in "\r?\n(1;2\n){0,30}",
            has_commas: bool,
        ) {
            let decimal = if has_commas { "," } else { "." };
            let text = texts.join(";").replace('.', decimal) + &line_end;
            let expected: Vec<f64> = texts.iter().take(room).map_while(|text| text.parse().ok()).collect();
            let mut cells = Cells { text: &text, separator: Separator(b';'), at: 0, line: 1 };
            let mut values = vec![0.0; room];
            let (read, ends_row) = numbers(Level::new(), &mut cells, decimal.as_bytes()[0], &mut values);
            prop_assert_eq!((&values[..read], ends_row), (&expected[..], expected.len() == texts.len()));
            let skipped = texts[..read].iter().map(|text| text.len() + 1).sum();
            prop_assert_eq!(cells.at, if ends_row { text.find('\n').unwrap() + 1 } else { skipped });
        }
    }
}
