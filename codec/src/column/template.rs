//! Strings that are numbers in a fixed text, such as `ORD-000017`, times and UUIDs.

use std::collections::BTreeSet;

use super::ints::{Ints, IntsDraft, grow};
use super::mask::{Mask, MaskDraft};
use super::strings::Strings;
use crate::error::ensure;
use crate::rows::Rows;
use crate::segment::{Builder, Header, Segment};
use crate::simd::vectorized;
use crate::tile::TILE;
use crate::{Error, Result};

pub(crate) const MAX_FIELDS: usize = 8;
pub(crate) const MAX_DIGITS: usize = 16;

/// The bytes of text that are copied at once.
const TEXT: usize = 16;

/// The digits that are worked out at once, in a `u64`.
const WORD: usize = 8;

/// How a number is spelled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Digits {
    /// With zeros in front, up to the field's width.
    Decimal,
    /// The field's width in the number's low hexadecimal digits, with `a` to `f`.
    LowerHex,
    /// The same with `A` to `F`.
    UpperHex,
}

/// A number of a template, without its values.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spelling {
    /// The text before it.
    pub before: Vec<u8>,
    /// How it is spelled.
    pub digits: Digits,
    /// Its least number of digits, from 1 to 16.
    pub width: usize,
}

/// A number of a template.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Field {
    /// How it stands in a row.
    pub spelling: Spelling,
    /// So many low bits of an integer are the number. A decimal one has at most 53, and so 16 digits.
    pub bits: usize,
    /// A `u64` for each row.
    pub ints: Ints,
}

/// What the rows that fit it begin with.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Template {
    /// The rows that fit.
    pub fits: Mask,
    /// Up to eight.
    pub fields: Vec<Field>,
    /// The text after the last.
    pub ending: Vec<u8>,
}

/// Some text, and then up to eight digits for each row of a tile.
struct Piece {
    text: [u8; TEXT],
    text_len: usize,
    words: Vec<u64>,
    word_lens: Vec<u8>,
}

/// The pieces of one tile's rows. Their memory serves the next tile.
#[derive(Default)]
struct Pieces {
    all: Vec<Piece>,
    used: usize,
}

fn get_text(header: &mut Header) -> Result<Vec<u8>> {
    let len = header.get::<u8>()?;
    header.bytes(len.into()).map(Vec::from)
}

fn put_text(text: &[u8], out: &mut Builder) {
    out.put(text.len() as u8);
    text.iter().for_each(|&byte| out.put(byte));
}

impl Template {
    pub(super) fn parse(header: &mut Header, validity: &Mask) -> Result<Self> {
        let fits = Mask::parse(header, validity.len)?;
        let count = usize::from(header.get::<u8>()?);
        ensure!(count <= MAX_FIELDS, "a template has {count} fields");
        let mut fields = Vec::new();
        for _ in 0..count {
            let before = get_text(header)?;
            let [digits, width, bits] = header.get::<[u8; 3]>()?.map(usize::from);
            let digits = *[Digits::Decimal, Digits::LowerHex, Digits::UpperHex]
                .get(digits)
                .filter(|_| (1..=MAX_DIGITS).contains(&width))
                .ok_or_else(|| Error::corrupt("no field has such digits"))?;
            ensure!(bits <= if digits == Digits::Decimal { 53 } else { 64 }, "a field is too wide");
            let spelling = Spelling { before, digits, width };
            fields.push(Field { spelling, bits, ints: Ints::parse(header, validity, 8)? });
        }
        Ok(Self { fits, fields, ending: get_text(header)? })
    }

    pub(super) fn list_encodings(&self, names: &mut BTreeSet<String>) {
        names.insert("template".into());
        self.fields.iter().for_each(|field| field.ints.list_encodings(names));
    }

    /// Appends `rows`, up to `limit` bytes, and returns their offsets. Each ends with its own of `rest`.
    pub(super) fn read(
        &self,
        rest: &Strings,
        segment: &Segment,
        rows: Rows,
        limit: usize,
        out: &mut Vec<u8>,
    ) -> Result<Vec<u32>> {
        let start = out.len();
        let mut offsets = Vec::new();
        offsets.try_reserve_exact(rows.len() + 1)?;
        offsets.push(0);
        let mut numbers = vec![0; rows.len().min(TILE)];
        let mut pieces = Pieces::default();
        let mut tails = Vec::new();
        for rows in rows.by_tile() {
            let numbers = &mut numbers[..rows.len()];
            pieces.used = 0;
            for field in &self.fields {
                field.ints.read_tile(segment, rows, numbers)?;
                pieces.spell(field, numbers);
            }
            if !self.ending.is_empty() {
                pieces.next(&self.ending, rows.len());
            }
            let pieces = &pieces.all[..pieces.used];
            tails.clear();
            let tail_offsets = match rest.starts.of_tile(segment, rows.tile)?.is_empty() {
                true => None,
                false => Some(rest.read(segment, rows.rows, &mut tails)?),
            };
            let fits = self.fits.read_tile(segment, rows.tile)?;
            let longest: usize = pieces.iter().map(|piece| piece.text_len + WORD).sum();
            let room = rows.len() * longest + tails.len() + TEXT;
            let first = out.len();
            out.try_reserve(room)?;
            let bytes = grow(out, room);
            let mut at = 0;
            for ((row, slot), end) in rows.slots().enumerate().zip(grow(&mut offsets, rows.len())) {
                for piece in if fits.contains(slot) { pieces } else { &[] } {
                    // Copies of fixed size are one store each. What follows overwrites the excess.
                    bytes[at..at + TEXT].copy_from_slice(&piece.text);
                    at += piece.text_len;
                    bytes[at..at + WORD].copy_from_slice(&piece.words[row].to_le_bytes());
                    at += usize::from(piece.word_lens[row]);
                }
                if let Some(ends) = tail_offsets.as_ref().filter(|ends| ends[row] < ends[row + 1]) {
                    let tail = &tails[ends[row] as usize..ends[row + 1] as usize];
                    bytes[at..at + tail.len()].copy_from_slice(tail);
                    at += tail.len();
                }
                *end = (first - start + at) as u32;
            }
            out.truncate(first + at);
            ensure!(out.len() - start <= limit, "strings are longer than their chunk says");
        }
        Ok(offsets)
    }
}

impl Pieces {
    /// Adds pieces for the text, without digits, and returns the last.
    fn next(&mut self, text: &[u8], rows: usize) -> &mut Piece {
        let (whole, last) = text.split_at(text.len().saturating_sub(1) / TEXT * TEXT);
        for text in whole.chunks(TEXT).chain([last]) {
            if self.used == self.all.len() {
                let empty = Piece { text: [0; _], text_len: 0, words: vec![], word_lens: vec![] };
                self.all.push(empty);
            }
            let piece = &mut self.all[self.used];
            piece.text[..text.len()].copy_from_slice(text);
            piece.text_len = text.len();
            piece.words.resize(rows, 0);
            piece.word_lens.clear();
            piece.word_lens.resize(rows, 0);
            self.used += 1;
        }
        &mut self.all[self.used - 1]
    }

    fn spell(&mut self, field: &Field, numbers: &mut [u64]) {
        const HALF: u64 = 10u64.pow(WORD as u32);
        let Spelling { before, digits, width } = &field.spelling;
        let kept = u64::MAX.unbounded_shr(64 - field.bits as u32);
        vectorized(
            #[inline(always)]
            || numbers.iter_mut().for_each(|number| *number &= kept),
        );
        let rows = numbers.len();
        let high_width = width.saturating_sub(WORD);
        let low_width = WORD.min(*width);
        if *digits != Digits::Decimal {
            let ten = if *digits == Digits::LowerHex { b'a' } else { b'A' };
            let mut before = &before[..];
            for (shift, width) in [(32, high_width), (0, low_width)] {
                if width > 0 {
                    let piece = self.next(std::mem::take(&mut before), rows);
                    piece.fill(
                        numbers,
                        #[inline(always)]
                        |number| (hex((number >> shift) as u32, ten), width),
                    );
                }
            }
            return;
        }
        let piece = self.next(before, rows);
        if kept < HALF && high_width == 0 {
            piece.fill(
                numbers,
                #[inline(always)]
                |number| decimal(number as u32, low_width),
            );
            return;
        }
        piece.fill(
            numbers,
            #[inline(always)]
            |number| decimal((number / HALF) as u32, high_width),
        );
        self.next(&[], rows).fill(
            numbers,
            #[inline(always)]
            |number| decimal((number % HALF) as u32, if number < HALF { low_width } else { WORD }),
        );
    }
}

impl Piece {
    /// `spell` gives eight digits, the first in the low byte, and how many of the last to keep.
    #[inline(always)]
    fn fill(&mut self, numbers: &[u64], spell: impl Fn(u64) -> (u64, usize)) {
        vectorized(
            #[inline(always)]
            || {
                let outputs = self.words.iter_mut().zip(&mut self.word_lens);
                for ((word, word_len), &number) in outputs.zip(numbers) {
                    let (digits, len) = spell(number);
                    *word = digits >> (8 * (WORD - len) % 64);
                    *word_len = len as u8;
                }
            },
        );
    }
}

const EACH_BYTE: u64 = u64::MAX / 255;

/// Each step halves every group of digits, in all lanes of the word at once. The multiplications
/// divide by 100 and by 10.
#[inline(always)]
fn decimal(number: u32, width: usize) -> (u64, usize) {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (twos * 103) >> 10 & 0xf_000f_000f_000f;
    let digits = tens | (twos - 10 * tens) << 8;
    let mut needed = 0;
    for power in [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000] {
        needed += usize::from(number >= power);
    }
    (digits + u64::from(b'0') * EACH_BYTE, width.max(needed))
}

/// `ten` is the letter for that digit.
#[inline(always)]
fn hex(number: u32, ten: u8) -> u64 {
    let number = u64::from(number);
    let fours = (number >> 16 | number << 32) & 0xffff_0000_ffff;
    let twos = (fours >> 8 | fours << 16) & 0xff_00ff_00ff_00ff;
    let digits = (twos >> 4 | twos << 8) & (15 * EACH_BYTE);
    let letters = (digits + 6 * EACH_BYTE) >> 4 & EACH_BYTE;
    digits + u64::from(b'0') * EACH_BYTE + letters * u64::from(ten - b'0' - 10)
}

/// A [`Template`] that is ready to be written.
#[derive(Debug)]
pub(crate) struct TemplateDraft<'a> {
    pub(crate) fits: MaskDraft,
    /// Each with its bits.
    pub(crate) fields: Vec<(Spelling, u8, IntsDraft<'a, u64>)>,
    pub(crate) ending: Vec<u8>,
}

impl TemplateDraft<'_> {
    pub(super) fn size(&self) -> usize {
        let fields =
            self.fields.iter().map(|(field, _, ints)| 4 + field.before.len() + ints.size());
        self.fits.size() + fields.sum::<usize>() + 2 + self.ending.len()
    }

    pub(super) fn write(&self, out: &mut Builder) {
        self.fits.write(out);
        out.put(self.fields.len() as u8);
        for (Spelling { before, digits, width }, bits, ints) in &self.fields {
            put_text(before, out);
            out.put([*digits as u8, *width as u8, *bits]);
            ints.write(out);
        }
        put_text(&self.ending, out);
    }
}
