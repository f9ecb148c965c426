//! Chooses the map of fixed-width values: none, a dictionary, or one of the float encodings.

use std::cmp::min_by_key;

use super::distinct::{self, TABLE_OVERHEAD, serves};
use super::ints::{Habit, Setting};
use super::stream::sample;
use super::{Contest, Wish, bricks, not_constant};
use crate::column::alp::Alp;
use crate::column::alp_rd::AlpRd;
use crate::column::ints::IntsDraft;
use crate::column::mask::MaskDraft;
use crate::column::quantized::Quantizer;
use crate::column::table::Tables;
use crate::column::types::{Number, ordered};
use crate::column::values::ValuesDraft;
use crate::segment::{Builder, TableId};
use crate::tile::{Sign, StreamDraft, Word};
use crate::{Encoding, Result};

const DICTIONARY_HANDICAP: f64 = 1.06;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bits,
    Alp,
    AlpRd,
    Dictionary,
}

/// What earlier chunks of the same values chose.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    kind: Option<Kind>,
    /// By `Kind`.
    habits: [Habit; 4],
    dictionary: Option<Written>,
    quantized: Habit,
    /// Whether the last chunk was quantized.
    pub(crate) rounded: bool,
}

/// A dictionary that later chunks can use again.
#[derive(Debug)]
struct Written {
    id: TableId,
    word_size: usize,
    sort_keys: Vec<u128>,
}

/// Values to encode. Those under nulls are copies of others.
#[derive(Clone, Copy)]
pub(crate) struct Column<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) number: Number,
    pub(crate) validity: Option<&'a MaskDraft>,
    pub(crate) wish: Wish,
    pub(crate) quantizer: Option<Quantizer>,
}

struct Candidate<'a, T: Word> {
    draft: ValuesDraft<'a, T>,
    /// With the table, if it is new.
    size: usize,
    /// A new dictionary's entries, and their chunk.
    table: Option<(Vec<T>, Builder)>,
}

impl<'a, T: Word> Column<'a, T> {
    pub(crate) fn write(
        self,
        memory: &mut Memory,
        tables: &mut Tables,
        out: &mut Builder,
    ) -> Result<()> {
        let quantized = self.quantizer.map(|quantizer| self.quantized(quantizer, memory));
        let winner = match (quantized, self.wish.forced) {
            // Short decimals, for one, can take less room as they are than within a fine bound.
            (Some(quantized), None) if self.lossless_estimate() < quantized.size * 3 / 2 => {
                min_by_key(self.choose(memory, true), quantized, |rival| rival.size)
            }
            (Some(quantized), _) => quantized,
            (None, None) => self.choose(memory, true),
            (None, Some(encoding)) => self.forced(encoding, memory)?,
        };
        memory.rounded = matches!(winner.draft, ValuesDraft::Quantized(..));
        if let Some((entries, table)) = winner.table {
            memory.dictionary = Some(Written {
                id: tables.add(table, entries.len()),
                word_size: size_of::<T>(),
                sort_keys: entries
                    .iter()
                    .map(|&entry| self.number.sort_key(entry).widen())
                    .collect(),
            });
        }
        winner.draft.write(
            self.values.len(),
            memory.dictionary.as_ref().map(|written| &written.id),
            out,
        );
        Ok(())
    }

    fn forced(self, encoding: Encoding, memory: &mut Memory) -> Result<Candidate<'a, T>> {
        Ok(match encoding {
            Encoding::Alp => self.alp(Alp::fit(self.values).0, memory),
            Encoding::AlpRd => self.alp_rd(AlpRd::fit(self.values).0, memory),
            Encoding::Dictionary => self.dictionary(usize::MAX, memory).expect("there is no limit"),
            Encoding::Constant => self.constant().ok_or_else(not_constant)?,
            _ => self.bits(memory),
        })
    }

    fn choose(self, memory: &mut Memory, allow_dictionary: bool) -> Candidate<'a, T> {
        if let Some(constant) = self.constant() {
            return constant;
        }
        let bits = self.bits(memory);
        let mut contest = Contest::new(memory.kind, Kind::Bits, bits.size, bits);
        if self.number == Number::Float && T::BITS >= 32 {
            let ((alp, alp_bits), (alp_rd, alp_rd_bits)) =
                (Alp::fit(self.values), AlpRd::fit(self.values));
            let (kind, rival) = match alp_bits <= alp_rd_bits {
                true => (Kind::Alp, self.alp(alp, memory)),
                false => (Kind::AlpRd, self.alp_rd(alp_rd, memory)),
            };
            contest.offer(kind, rival.size, 1.02, rival);
        }
        if allow_dictionary
            && let Some(limit) = self.dictionary_limit(contest.to_beat())
            && let Some(rival) = self.dictionary(limit, memory)
        {
            contest.offer(Kind::Dictionary, rival.size, DICTIONARY_HANDICAP, rival);
        }
        memory.kind = Some(contest.kind);
        contest.draft
    }

    fn candidate(self, draft: ValuesDraft<'a, T>) -> Candidate<'a, T> {
        Candidate { size: draft.size(self.values.len()), draft, table: None }
    }

    fn setting(self, sign: Sign) -> Setting<'a> {
        Setting { sign, validity: self.validity, wish: self.wish }
    }

    fn constant(self) -> Option<Candidate<'a, T>> {
        let stream = StreamDraft::constant(self.values)?;
        Some(self.candidate(ValuesDraft::Integers(IntsDraft::direct(stream))))
    }

    fn bits(self, memory: &mut Memory) -> Candidate<'a, T> {
        let habit = &mut memory.habits[Kind::Bits as usize];
        self.candidate(match self.number {
            Number::Integer(sign) => {
                ValuesDraft::Integers(bricks::choose(self.values.into(), self.setting(sign), habit))
            }
            // Pipelines have stages of their own for floats.
            Number::Float if matches!(self.wish.forced, Some(Encoding::Lc(_))) => {
                ValuesDraft::Integers(bricks::choose(
                    self.values.into(),
                    self.setting(Sign::Signed),
                    habit,
                ))
            }
            Number::Float => {
                let ints = self.values.iter().map(|&bits| ordered(bits)).collect();
                ValuesDraft::Ordered(bricks::choose(ints, self.setting(Sign::Signed), habit))
            }
        })
    }

    fn alp(self, alp: Alp, memory: &mut Memory) -> Candidate<'a, T> {
        let (ints, patches) = alp.encode(self.values, self.wish.forced.is_none());
        // Forced ALP has one fixed shape, which a GPU can write too.
        let wish = self.wish.forcing(self.wish.forced.and(Some(Encoding::Afor)));
        let setting = Setting { wish, ..self.setting(Sign::Signed) };
        let ints = bricks::choose(ints.into(), setting, &mut memory.habits[Kind::Alp as usize]);
        self.candidate(ValuesDraft::Alp(alp, ints, patches))
    }

    fn alp_rd(self, alp_rd: AlpRd, memory: &mut Memory) -> Candidate<'a, T> {
        let (ints, patches) = alp_rd.encode(self.values);
        let habit = &mut memory.habits[Kind::AlpRd as usize];
        let ints = bricks::choose(ints.into(), self.setting(Sign::Unsigned), habit);
        self.candidate(ValuesDraft::AlpRd(alp_rd, ints, patches))
    }

    fn lossless_estimate(self) -> usize {
        let values = &*sample(self.values);
        let sampled = Column { values, validity: None, wish: Wish::default(), ..self };
        sampled.choose(&mut Memory::default(), true).size * self.values.len() / values.len().max(1)
    }

    fn quantized(self, quantizer: Quantizer, memory: &mut Memory) -> Candidate<'a, T> {
        let mut draft = |gather| {
            let (map, ints, patches) = quantizer.encode(self.values, gather);
            let ints =
                bricks::choose(ints.into(), self.setting(Sign::Signed), &mut memory.quantized);
            self.candidate(ValuesDraft::Quantized(map, ints, patches))
        };
        let patched = draft(false);
        match &patched.draft {
            ValuesDraft::Quantized(_, _, patches)
                if self.wish.forced.is_none()
                    && patches.size(self.values.len()) > patched.size / 16 =>
            {
                min_by_key(patched, draft(true), |rival| rival.size)
            }
            _ => patched,
        }
    }

    /// The most entries with which a dictionary could take less than `size`.
    fn dictionary_limit(self, size: f64) -> Option<usize> {
        // Codes are needed only where the value changes, if runs or a sparse spread suit the data.
        let codes = 1 + distinct::changes(self.values);
        let code_bits = 8.0 * (size / DICTIONARY_HANDICAP - TABLE_OVERHEAD as f64) / codes as f64;
        (code_bits >= 1.0).then(|| (1 << (code_bits as u32).min(31)).min(codes - codes / 4))
    }

    fn dictionary(self, limit: usize, memory: &mut Memory) -> Option<Candidate<'a, T>> {
        let distinct = distinct::find(self.values, limit)?;
        let sort_key = |value| self.number.sort_key(value);
        let reused = memory.dictionary.as_ref().filter(|written| {
            written.word_size == size_of::<T>()
                && serves(written.sort_keys.len(), distinct.values.len())
        });
        let reused = reused.and_then(|written| {
            distinct.codes(|&value| written.sort_keys.binary_search(&sort_key(value).widen()).ok())
        });
        let (entries, codes) = match reused {
            Some(codes) => (None, codes),
            None => {
                let (entries, codes) = distinct.sorted(sort_key);
                (Some(entries), codes)
            }
        };
        let codes = bricks::choose(
            codes.into(),
            self.setting(Sign::Unsigned),
            &mut memory.habits[Kind::Dictionary as usize],
        );
        let mut candidate = self.candidate(ValuesDraft::Dictionary(codes));
        if let Some(entries) = entries {
            let (size, table) = Column::table(&entries, self.number, self.wish);
            candidate.size += TABLE_OVERHEAD + size;
            candidate.table = Some((entries, table));
        }
        Some(candidate)
    }

    /// A dictionary's entries as a chunk, and its size.
    fn table(entries: &'a [T], number: Number, wish: Wish) -> (usize, Builder) {
        // A table of `Float16` has the type of its bits.
        let number = if number == Number::Float && T::BITS < 32 {
            Number::Integer(Sign::Signed)
        } else {
            number
        };
        let column = Self {
            values: entries,
            number,
            validity: None,
            wish: Wish { features: wish.features, ..Wish::default() },
            quantizer: None,
        };
        let values = column.choose(&mut Memory::default(), false);
        let mut table = Builder::default();
        MaskDraft::write_all(&mut table);
        if T::BITS == 128 {
            // Its type is `Decimal128`, which says how many bytes it stores.
            table.put(16u8);
        }
        values.draft.write(entries.len(), None, &mut table);
        (values.size, table)
    }
}
