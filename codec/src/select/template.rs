//! Finds the template that strings follow, and reads their numbers.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;

use super::ints::{self, Habit, Setting};
use super::{Wish, mask};
use crate::column::mask::MaskDraft;
use crate::column::template::{Digits, MAX_DIGITS, MAX_FIELDS, Spelling, TemplateDraft};
use crate::tile::Word;

const SAMPLED_ROWS: usize = 64;

/// Any number of so many digits fits the bits of a decimal field.
const MAX_DECIMALS: usize = 15;

/// The longest text between two fields.
const MAX_TEXT: usize = u8::MAX as usize;

/// A template without its numbers.
#[derive(Debug, Default)]
pub(super) struct Pattern {
    fields: Vec<Spelling>,
    ending: Vec<u8>,
}

/// A row, cut where it turns to or from digits of any base. Texts and *runs* of digits take turns,
/// and it starts and ends with a text.
fn cut(row: &[u8]) -> Vec<&[u8]> {
    let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_hexdigit);
    let mut parts = Vec::from_iter(is_digit(row.first()).then_some(&[][..]));
    parts.extend(row.chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit()));
    parts.extend(is_digit(row.last()).then_some(&[][..]));
    parts
}

fn texts<'a>(parts: &[&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
    parts.iter().copied().step_by(2)
}

/// What lies between the letters with which all the runs start, and those with which all end. Those
/// belong to the text, like the `de` of `node17`.
fn without_letters(runs: &[&[u8]]) -> (usize, usize) {
    let shortest = runs.iter().map(|run| run.len()).min().unwrap_or(0);
    let is_text = |byte: &dyn Fn(&[u8]) -> u8| {
        !byte(runs[0]).is_ascii_digit() && runs.iter().all(|run| byte(run) == byte(runs[0]))
    };
    let front = (0..shortest).take_while(|&at| is_text(&|run| run[at])).count();
    let back = (1..=shortest - front).take_while(|&at| is_text(&|run| run[run.len() - at])).count();
    (front, back)
}

impl Pattern {
    /// The one that three quarters of a sample fit, if there is one. Empty rows do not count.
    pub(super) fn find(rows: &[&[u8]]) -> Option<Self> {
        let step = (rows.len() / SAMPLED_ROWS).max(1);
        let sample = rows.chunks(step).filter_map(|rows| rows.iter().find(|row| !row.is_empty()));
        let sample = Vec::from_iter(sample.copied());
        let is_most = |count: usize| 4 * count >= 3 * sample.len();
        let may_fit =
            |row: &&&[u8]| row.len() <= 2 * MAX_TEXT && row.iter().any(u8::is_ascii_digit);
        if !is_most(sample.iter().filter(may_fit).count()) {
            return None;
        }
        let mut rows = Vec::from_iter(sample.iter().filter(may_fit).map(|row| cut(row)));
        rows.sort_by(|a, b| texts(a).cmp(texts(b)));
        let alike = rows.chunk_by(|a, b| texts(a).eq(texts(b))).max_by_key(|alike| alike.len())?;
        let mut pattern = Self::default();
        for (part, first) in alike[0].iter().enumerate() {
            match part % 2 {
                0 => pattern.ending.extend(*first),
                _ => pattern.add_run(&Vec::from_iter(alike.iter().map(|row| row[part])))?,
            }
        }
        let is_storable = pattern.fields.len() <= MAX_FIELDS
            && pattern.texts().all(|text| text.len() <= MAX_TEXT);
        let fits = |row: &&&[u8]| pattern.read(row, &mut [0; MAX_FIELDS]).is_some();
        (is_storable && is_most(sample.iter().filter(fits).count())).then_some(pattern)
    }

    fn texts(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.fields.iter().map(|field| &field.before).chain([&self.ending])
    }

    /// Adds the fields for what several rows have in one place.
    fn add_run(&mut self, runs: &[&[u8]]) -> Option<()> {
        let (front, back) = without_letters(runs);
        let inner = |run: &[u8]| -> Range<usize> { front..run.len() - back };
        let all =
            |is_digit: fn(&u8) -> bool| runs.iter().all(|run| run[inner(run)].iter().all(is_digit));
        let digits = match () {
            () if all(u8::is_ascii_digit) => Digits::Decimal,
            () if all(|byte| !byte.is_ascii_uppercase()) => Digits::LowerHex,
            () if all(|byte| !byte.is_ascii_lowercase()) => Digits::UpperHex,
            () => return None,
        };
        let mut lens = Vec::from_iter(runs.iter().map(|run| inner(run).len()));
        lens.sort_unstable();
        let is_padded = |run: &&[u8]| matches!(run[inner(run)], [b'0', _, ..]);
        let mut width = match runs.iter().find(|run| is_padded(run)) {
            _ if digits != Digits::Decimal || lens[0] > MAX_DECIMALS => lens[lens.len() / 2],
            Some(padded) => inner(padded).len(),
            // Times are padded too, though a sample may have no zero in front.
            None if lens[0] == lens[lens.len() - 1] && lens[0] <= 2 => lens[0],
            None => lens[0].min(1),
        };
        self.ending.extend(&runs[0][..front]);
        let most = if digits == Digits::Decimal { MAX_DECIMALS } else { MAX_DIGITS };
        while width > 0 {
            let before = std::mem::take(&mut self.ending);
            self.fields.push(Spelling { before, digits, width: width.min(most) });
            width = width.saturating_sub(most);
        }
        self.ending.extend(&runs[0][runs[0].len() - back..]);
        Some(())
    }

    /// Gives the numbers for which the template spells exactly `row`, if there are any.
    #[inline]
    fn read(&self, mut row: &[u8], numbers: &mut [u64; MAX_FIELDS]) -> Option<()> {
        for (field, number) in self.fields.iter().zip(numbers) {
            row = without(row, &field.before)?;
            let len;
            (*number, len) = match field.digits {
                Digits::Decimal => decimal(row, field.width)?,
                Digits::LowerHex => (hex(row.get(..field.width)?, &LOWER_HEX)?, field.width),
                Digits::UpperHex => (hex(row.get(..field.width)?, &UPPER_HEX)?, field.width),
            };
            row = &row[len..];
        }
        without(row, &self.ending)?.is_empty().then_some(())
    }

    /// The template with the numbers of `rows`, and what is left of each: nothing, or all.
    pub(super) fn draft<'a, 's>(
        self,
        rows: &[&'s [u8]],
        validity: Option<&'a MaskDraft>,
        wish: Wish,
        habits: &mut [Habit; MAX_FIELDS],
    ) -> (TemplateDraft<'a>, Vec<&'s [u8]>) {
        let mut columns =
            Vec::from_iter(self.fields.iter().map(|_| Vec::with_capacity(rows.len())));
        let mut rest = vec![&[][..]; rows.len()];
        // A row that does not fit takes the numbers before it, which widens no range.
        let mut numbers = [0; MAX_FIELDS];
        let mut latest = numbers;
        if rows.iter().any(|row| self.read(row, &mut numbers).is_some()) {
            latest = numbers;
        }
        let fits = BooleanBuffer::collect_bool(rows.len(), |row| {
            // The integers under a null may be replaced.
            let is_valid = validity.is_none_or(|validity| validity.bits.value(row));
            let fits = is_valid && self.read(rows[row], &mut numbers).is_some();
            match fits {
                true => latest = numbers,
                false => rest[row] = rows[row],
            }
            columns.iter_mut().zip(latest).for_each(|(column, number)| column.push(number));
            fits
        });
        let mut fields = Vec::new();
        let mut text = Vec::new();
        let mut after = self.texts().skip(1);
        for ((field, numbers), habit) in self.fields.iter().zip(columns).zip(habits) {
            text.extend(&field.before);
            let room = MAX_TEXT.saturating_sub(text.len() + after.next().map_or(0, Vec::len));
            // A number that never changes, such as a year, decodes faster as text.
            let first = numbers.first().copied().unwrap_or(0);
            if field.digits == Digits::Decimal
                && room >= MAX_DIGITS
                && numbers.iter().all(|&number| number == first)
            {
                text.extend(format!("{first:0width$}", width = field.width).bytes());
                continue;
            }
            let setting = Setting::unsigned(validity, wish);
            let spelling = Spelling { before: std::mem::take(&mut text), ..field.clone() };
            let bits = numbers.iter().fold(0, |all, number| all | number).bit_len() as u8;
            fields.push((spelling, bits, ints::choose(numbers.into(), setting, habit)));
        }
        text.extend(&self.ending);
        (TemplateDraft { fits: mask::choose(fits), fields, ending: text }, rest)
    }
}

/// Like `strip_prefix`, whose call to `memcmp` costs more than a byte or two do.
#[inline(always)]
fn without<'a>(row: &'a [u8], text: &[u8]) -> Option<&'a [u8]> {
    let (front, rest) = row.split_at_checked(text.len())?;
    front.iter().zip(text).all(|(a, b)| a == b).then_some(rest)
}

/// The number that `row` starts with, and its digits, if it is padded to just `width` of them.
#[inline(always)]
fn decimal(row: &[u8], width: usize) -> Option<(u64, usize)> {
    let mut number = 0;
    let mut len = 0;
    for digit in row.iter().take(MAX_DECIMALS).take_while(|byte| byte.is_ascii_digit()) {
        number = 10 * number + u64::from(digit - b'0');
        len += 1;
    }
    (len == width || (len > width && row[0] != b'0')).then_some((number, len))
}

/// Each byte's value as a digit, or 16 if it is none.
const fn hex_digits(letters: &[u8; 16]) -> [u8; 256] {
    let mut values = [16; 256];
    let mut value = 0;
    while value < 16 {
        values[letters[value] as usize] = value as u8;
        value += 1;
    }
    values
}

static LOWER_HEX: [u8; 256] = hex_digits(b"0123456789abcdef");
static UPPER_HEX: [u8; 256] = hex_digits(b"0123456789ABCDEF");

#[inline(always)]
fn hex(digits: &[u8], values: &[u8; 256]) -> Option<u64> {
    let mut number = 0;
    let mut seen = 0;
    for &digit in digits {
        let value = values[usize::from(digit)];
        number = number << 4 | u64::from(value);
        seen |= value;
    }
    (seen < 16).then_some(number)
}
