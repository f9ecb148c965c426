//! Strings and binary: plain, by dictionary, by OnPair, or as a head and the rest.

use std::collections::BTreeSet;
use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow_data::{ArrayData, MAX_INLINE_VIEW_LEN};
use arrow_schema::DataType;

use super::dictionary::look_up;
use super::ints::{Ints, IntsDraft, grow};
use super::lengths::{Lengths, LengthsDraft};
use super::mask::Mask;
use super::node::Parser;
use super::onpair::TOKEN;
use super::prefixes;
use super::table::{Role, Table};
use super::template::{Template, TemplateDraft};
use super::types::string_table_type;
use crate::error::ensure;
use crate::feature::Feature;
use crate::rows::Rows;
use crate::segment::{Builder, Segment, Starts, TableId};
use crate::tile::{Stream, StreamDraft, StreamForm, TILE, tile_count};
use crate::{Error, Result};

const PLAIN: u8 = 0;
const DICTIONARY: u8 = 1;
const ONPAIR: u8 = 2;
const TEMPLATE: u8 = 3;
const PREFIXES: u8 = 4;

/// Some bytes for each row.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Strings {
    /// Where each tile starts in the decoded bytes, and how many of those there are.
    pub starts: Starts,
    /// How they are stored.
    pub form: StringsForm,
}

/// How [`Strings`] are stored.
#[derive(Debug, Clone)]
pub enum StringsForm {
    /// End to end.
    Plain {
        /// In bytes.
        lengths: Lengths,
        /// As `u8`, plain or in blocks.
        bytes: Box<Stream>,
    },
    /// As rows of a table.
    Dictionary {
        /// The distinct strings, sorted.
        table: Arc<Table>,
        /// As `u32`.
        codes: Ints,
    },
    /// As sequences of tokens.
    OnPair {
        /// The tokens, each of 1 to 16 bytes.
        table: Arc<Table>,
        /// In codes.
        lengths: Lengths,
        /// As `u16`, and without delta.
        codes: Box<Stream>,
    },
    /// As a head that follows from integers, and then the rest.
    Joined {
        /// How each row begins.
        head: Head,
        /// Plain or by OnPair, and never text.
        rest: Box<Strings>,
    },
}

/// How [joined](StringsForm::Joined) strings begin.
#[derive(Debug, Clone)]
pub enum Head {
    /// With numbers in a fixed text.
    Template(Box<Template>),
    /// With so many bytes, as `u8`, of the row before in the same tile.
    Prefixes(Box<Ints>),
}

impl Strings {
    pub(crate) fn parse(
        parser: &mut Parser,
        validity: &Mask,
        data_type: &DataType,
    ) -> Result<Self> {
        let total = parser.header.count()?;
        parser.charge(total as u64)?;
        let form = parser.header.get()?;
        Self::parse_form(parser, validity, data_type, total, form)
    }

    fn parse_form(
        parser: &mut Parser,
        validity: &Mask,
        data_type: &DataType,
        total: usize,
        form: u8,
    ) -> Result<Self> {
        let (starts, form) = match form {
            PLAIN => {
                let lengths = Lengths::parse(parser.header, validity)?;
                ensure!(lengths.starts.total == total, "strings and their lengths disagree");
                let bytes = Box::new(Stream::parse(parser.header, total, 1)?);
                ensure!(
                    matches!(bytes.form, StreamForm::Plain(_) | StreamForm::Blocks(_)),
                    "the bytes of strings cannot be packed"
                );
                (lengths.starts, StringsForm::Plain { lengths, bytes })
            }
            DICTIONARY => {
                let table = parser.table(&string_table_type(data_type), Role::Entries)?;
                let starts = parser.header.starts(validity.len, total)?;
                let codes = parser.ints(validity, 4)?;
                (starts, StringsForm::Dictionary { table, codes })
            }
            ONPAIR => {
                let table = parser.table(&DataType::Binary, Role::Tokens)?;
                let starts = parser.header.starts(validity.len, total)?;
                let lengths = Lengths::parse(parser.header, validity)?;
                ensure!(lengths.starts.total <= total, "strings have more codes than bytes");
                let codes = Box::new(Stream::parse(parser.header, lengths.starts.total, 2)?);
                ensure!(!codes.has_delta(), "token codes cannot use delta");
                (starts, StringsForm::OnPair { table, lengths, codes })
            }
            TEMPLATE | PREFIXES => {
                let starts = parser.header.starts(validity.len, total)?;
                let head = match form {
                    TEMPLATE => Head::Template(Template::parse(parser.header, validity)?.into()),
                    _ => Head::Prefixes(Ints::parse(parser.header, validity, 1)?.into()),
                };
                let left = parser.header.count()?;
                let form = parser.header.get()?;
                ensure!(
                    left <= total && [PLAIN, ONPAIR].contains(&form),
                    "strings have no such rest"
                );
                let rest = Box::new(Self::parse_form(parser, validity, data_type, left, form)?);
                (starts, StringsForm::Joined { head, rest })
            }
            form => return Err(Error::corrupt(format_args!("no strings have form {form}"))),
        };
        Ok(Self { starts, form })
    }

    pub(crate) fn list_encodings(&self, names: &mut BTreeSet<String>) {
        match &self.form {
            StringsForm::Plain { lengths, bytes } => {
                names.insert(bytes.name());
                lengths.ints.list_encodings(names);
            }
            StringsForm::Dictionary { table, codes } => {
                table.list_encodings(names);
                codes.list_encodings(names);
            }
            StringsForm::OnPair { lengths, codes, .. } => {
                names.extend(["onpair".into(), codes.name()]);
                lengths.ints.list_encodings(names);
            }
            StringsForm::Joined { head, rest } => {
                match head {
                    Head::Template(template) => template.list_encodings(names),
                    Head::Prefixes(shared) => {
                        names.insert("prefixes".into());
                        shared.list_encodings(names);
                    }
                }
                if rest.starts.total > 0 {
                    rest.list_encodings(names);
                }
            }
        }
    }

    /// Enough room for decoding a span of rows without moving the buffer. Picks just grow it.
    pub(crate) fn room(&self, segment: &Segment, rows: Rows) -> Result<usize> {
        match rows {
            Rows::Span { start, end } if end - start >= TILE / 2 => {
                let first = self.starts.of_tile(segment, start / TILE)?;
                let last = self.starts.of_tile(segment, (end - 1) / TILE)?;
                Ok(last.end.saturating_sub(first.start) + TOKEN * TILE)
            }
            _ => Ok(0),
        }
    }

    /// Appends the bytes of `rows`, and returns their offsets from where the first one starts.
    pub(crate) fn read(
        &self,
        segment: &Segment,
        rows: Rows,
        out: &mut Vec<u8>,
    ) -> Result<Vec<u32>> {
        match &self.form {
            StringsForm::Plain { lengths, bytes } => {
                let items = lengths.read(segment, rows)?;
                for range in items.ranges {
                    bytes.append(segment, range, out)?;
                }
                Ok(items.offsets)
            }
            StringsForm::Dictionary { table, codes: ints } => {
                let mut codes = Vec::new();
                ints.read(segment, rows, &mut codes)?;
                let entries = table.entries(&mut codes)?;
                copy_entries(&entries, &codes, self.starts.total, out)
            }
            StringsForm::OnPair { table, lengths, codes } => {
                let items = lengths.read(segment, rows)?;
                table.tokens()?.decode(segment, codes, items, self.starts.total, out)
            }
            StringsForm::Joined { head: Head::Template(template), rest } => {
                template.read(rest, segment, rows, self.starts.total, out)
            }
            StringsForm::Joined { head: Head::Prefixes(shared), rest } => {
                prefixes::read(shared, rest, segment, rows, self.starts.total, out)
            }
        }
    }
}

/// An entry of up to so many bytes is copied as so many, which takes no call. The next overwrites the excess.
const COPIED: usize = 32;

/// Appends the entries, which are views, that `codes` stand for, and returns their offsets.
fn copy_entries(
    entries: &ArrayData,
    codes: &[u32],
    limit: usize,
    out: &mut Vec<u8>,
) -> Result<Vec<u32>> {
    let views = entries.buffer::<u128>(0);
    let mut offsets = Vec::new();
    offsets.try_reserve_exact(codes.len() + 1)?;
    offsets.push(0);
    let mut total = 0;
    offsets.extend(look_up(views, codes)?.map(|view| {
        total += u64::from(view as u32);
        total as u32
    }));
    ensure!(total <= limit as u64, "strings are longer than their chunk says");
    let start = out.len();
    out.try_reserve(total as usize + COPIED)?;
    let bytes = grow(out, total as usize + COPIED);
    // A table is one part, and so has no more than one buffer.
    let long = entries.buffers().get(1).map_or(&[][..], |buffer| buffer);
    let inlined: &[u8] = bytemuck::cast_slice(views);
    for (&code, ends) in codes.iter().zip(offsets.windows(2)) {
        let at = ends[0] as usize;
        let len = (ends[1] - ends[0]) as usize;
        // Lengths are mixed unpredictably, so the source is chosen without a branch.
        let (source, from) = select_unpredictable(
            len <= MAX_INLINE_VIEW_LEN as usize,
            (inlined, 16 * code as usize + 4),
            (long, (views[code as usize] >> 96) as usize),
        );
        match source.get(from..from + COPIED).filter(|_| len <= COPIED) {
            Some(excess) => bytes[at..at + COPIED].copy_from_slice(excess),
            None => bytes[at..at + len].copy_from_slice(&source[from..from + len]),
        }
    }
    out.truncate(start + total as usize);
    Ok(offsets)
}

/// [`Strings`] that are ready to be written, given their rows again.
#[derive(Debug)]
pub(crate) enum StringsDraft<'a> {
    /// With the bytes, if they are in blocks.
    Plain(LengthsDraft<'a>, Option<StreamDraft<'a, u8>>),
    Dictionary(IntsDraft<'a, u32>),
    OnPair(LengthsDraft<'a>, StreamDraft<'a, u16>),
    /// The rest must be written after this and the next.
    Template(TemplateDraft<'a>),
    Prefixes(IntsDraft<'a, u8>),
}

pub(crate) fn total_len(rows: &[&[u8]]) -> usize {
    rows.iter().map(|row| row.len()).sum()
}

impl StringsDraft<'_> {
    /// The stored bytes, without any table.
    pub(crate) fn size(&self, rows: &[&[u8]]) -> usize {
        let table_and_starts = 8 + 4 * tile_count(rows.len());
        5 + match self {
            Self::Plain(lengths, None) => lengths.size() + 1 + total_len(rows),
            Self::Plain(lengths, Some(bytes)) => lengths.size() + bytes.size(),
            Self::Dictionary(codes) => table_and_starts + codes.size(),
            Self::OnPair(lengths, codes) => table_and_starts + lengths.size() + codes.size(),
            Self::Template(template) => table_and_starts + template.size(),
            Self::Prefixes(shared) => table_and_starts + shared.size(),
        }
    }

    /// `table` must be given for a dictionary and for OnPair.
    pub(crate) fn write(&self, rows: &[&[u8]], table: Option<&TableId>, out: &mut Builder) {
        let by_tile: Vec<usize> = rows.chunks(TILE).map(total_len).collect();
        let total = by_tile.iter().sum();
        out.put_count(total);
        match self {
            Self::Plain(lengths, blocks) => {
                out.put(PLAIN);
                lengths.write(out);
                if let Some(blocks) = blocks {
                    return blocks.write(out);
                }
                let bytes = StreamDraft::<u8>::start_plain(out);
                bytes.reserve(total);
                rows.iter().for_each(|row| bytes.extend_from_slice(row));
            }
            Self::Dictionary(codes) => {
                out.put(DICTIONARY);
                out.put_table(table.expect("codes have a table"));
                out.starts(by_tile);
                codes.write(out);
            }
            Self::OnPair(lengths, codes) => {
                out.put(ONPAIR);
                out.put_table(table.expect("codes have a table"));
                out.starts(by_tile);
                lengths.write(out);
                codes.write(out);
            }
            Self::Template(template) => {
                out.uses(Feature::Templates);
                out.put(TEMPLATE);
                out.starts(by_tile);
                template.write(out);
            }
            Self::Prefixes(shared) => {
                out.uses(Feature::Prefixes);
                out.put(PREFIXES);
                out.starts(by_tile);
                shared.write(out);
            }
        }
    }
}
