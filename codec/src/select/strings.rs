//! Chooses the form of strings: plain, a dictionary, OnPair, a template or shared prefixes.

use super::blocks::{self, Unit};
use super::distinct::{self, TABLE_OVERHEAD, serves};
use super::ints::{self, Habit, Setting};
use super::stream::{self, Content};
use super::template::Pattern;
use super::tokens::Trained;
use super::{Contest, Wish, not_constant};

use crate::column::mask::MaskDraft;
use crate::column::strings::{StringsDraft, total_len};
use crate::column::table::Tables;
use crate::column::template::MAX_FIELDS;
use crate::segment::{Builder, TableId};
use crate::tile::{Options, Sign, TILE};
use crate::{Encoding, Result};

/// With less text than this, a token table cannot pay for itself.
const MIN_TOKEN_BYTES: usize = 4 << 10;

/// Nor can the header and the index of a template, or of prefixes.
const MIN_HEAD_BYTES: usize = 512;

/// Tokens are forgotten after a chunk with less text than this. Training on it is quick, and a table
/// of thousands of columns would otherwise keep more tokenizers than rows in memory.
const MIN_BYTES_TO_KEEP_TOKENS: usize = 128 << 10;

/// Beside more bytes of token codes in a row, tiers for the rows' lengths would save about 2%, and
/// take a fifth of a GPU's speed.
const LONG_ROW_BYTES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    Dictionary,
    OnPair,
    Prefixes,
    Template,
}

/// The forms that some strings may take. Each also allows those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Allowed {
    /// Plain too. These are for what is left after a head.
    Tokens,
    /// These are for a dictionary's entries.
    Heads,
    Dictionary,
}

/// What earlier chunks of the same strings chose.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    kind: Option<Kind>,
    /// By `Kind`, but for templates.
    habits: [Habit; 4],
    fields: Option<Box<[Habit; MAX_FIELDS]>>,
    token_codes: Option<Options>,
    /// For plain bytes, and for token codes.
    blocks: [blocks::Habit; 2],
    tokens: Option<Trained>,
    /// The last dictionary's entries, sorted.
    dictionary: Option<(TableId, Vec<Vec<u8>>)>,
    /// The memory of the dictionaries' own encoding.
    entries: Option<Box<Memory>>,
    /// That of what is left after prefixes, and after a template.
    rests: [Option<Box<Memory>>; 2],
}

impl Memory {
    /// The memory of what is left after this kind of head.
    fn after(&mut self, head: &StringsDraft) -> &mut Self {
        self.rests[usize::from(matches!(head, StringsDraft::Template(_)))].get_or_insert_default()
    }

    /// The entries of the latest chunk's dictionary, if it won the contest with one.
    pub(crate) fn latest_dictionary(&self) -> Option<&[Vec<u8>]> {
        let (_, entries) = self.dictionary.as_ref()?;
        (self.kind == Some(Kind::Dictionary)).then_some(entries)
    }
}

/// Strings to encode. Those under nulls are all the same.
#[derive(Clone, Copy)]
pub(crate) struct Column<'a, 's> {
    pub(crate) rows: &'a [&'s [u8]],
    pub(crate) validity: Option<&'a MaskDraft>,
    pub(crate) wish: Wish,
}

struct Candidate<'v, 's> {
    draft: StringsDraft<'v>,
    /// With the table, if it is new.
    size: usize,
    /// Those of a new dictionary.
    entries: Option<Box<Drafted<'static, 's>>>,
    /// What is left of each row after its head.
    rest: Option<Box<Drafted<'v, 's>>>,
}

/// Some strings, and their encoding.
type Drafted<'v, 's> = (Vec<&'s [u8]>, Candidate<'v, 's>);

/// The parts of a [`Column`], with separate lifetimes, since a candidate outlives its rows.
struct Input<'r, 'v, 's> {
    rows: &'r [&'s [u8]],
    validity: Option<&'v MaskDraft>,
    wish: Wish,
}

impl Column<'_, '_> {
    pub(crate) fn write(
        self,
        memory: &mut Memory,
        tables: &mut Tables,
        out: &mut Builder,
    ) -> Result<()> {
        let input = Input { rows: self.rows, validity: self.validity, wish: self.wish };
        let winner = match self.wish.forced {
            None => input.choose(memory, Allowed::Dictionary),
            Some(Encoding::Prefixes) => input.prefixes(memory),
            Some(Encoding::Template) => {
                input.template(Pattern::find(self.rows).unwrap_or_default(), memory)
            }
            Some(Encoding::Plain | Encoding::Lc(_) | Encoding::Zstd) => input.plain(memory),
            Some(Encoding::OnPair) => {
                input.onpair(f64::INFINITY, memory).expect("there is no limit")
            }
            Some(Encoding::Constant) if !self.is_constant() => return Err(not_constant()),
            mut forced => {
                if forced == Some(Encoding::Constant) && self.validity.is_some() {
                    forced = Some(Encoding::Sparse);
                }
                input.dictionary(usize::MAX, forced, memory).expect("there is no limit").0
            }
        };
        winner.write(self.rows, memory, tables, out);
        if total_len(self.rows) < MIN_BYTES_TO_KEEP_TOKENS {
            memory.tokens = None;
            memory.entries = None;
            memory.rests = Default::default();
        }
        Ok(())
    }

    fn is_constant(self) -> bool {
        let is_valid = |&row: &usize| self.validity.is_none_or(|validity| validity.bits.value(row));
        let mut rows = (0..self.rows.len()).filter(is_valid).map(|row| self.rows[row]);
        rows.next().is_none_or(|first| rows.all(|row| row == first))
    }
}

impl<'v, 's> Input<'_, 'v, 's> {
    fn choose(&self, memory: &mut Memory, allowed: Allowed) -> Candidate<'v, 's> {
        let plain = self.plain(memory);
        let mut contest = Contest::new(memory.kind, Kind::Plain, plain.size, plain);
        let valid = self.validity.map_or(self.rows.len(), |validity| validity.count);
        let total = total_len(self.rows);
        let mut try_others = true;
        if allowed == Allowed::Dictionary
            && let Some((rival, entries)) = self.dictionary(valid - valid / 4, None, memory)
        {
            // When entries repeat this often, nothing that spells out every row can compete.
            try_others = entries > valid / 8;
            contest.offer(Kind::Dictionary, rival.size, 1.0, rival);
        }
        if try_others && self.wish.features && allowed >= Allowed::Heads && total >= MIN_HEAD_BYTES
        {
            // Tokens are slow to find, and rarely do better than either of these where it applies.
            if let Some(pattern) = Pattern::find(self.rows) {
                let rival = self.template(pattern, memory);
                contest.offer(Kind::Template, rival.size, 1.05, rival);
                try_others = false;
            } else if share_much(self.rows) {
                let rival = self.prefixes(memory);
                contest.offer(Kind::Prefixes, rival.size, 1.05, rival);
                try_others = false;
            }
        }
        if try_others
            && total >= MIN_TOKEN_BYTES
            && let Some(rival) = self.onpair(contest.to_beat(), memory)
        {
            contest.offer(Kind::OnPair, rival.size, 1.05, rival);
        }
        memory.kind = Some(contest.kind);
        contest.draft
    }

    fn candidate(&self, draft: StringsDraft<'v>) -> Candidate<'v, 's> {
        Candidate { size: draft.size(self.rows), draft, entries: None, rest: None }
    }

    fn template(&self, pattern: Pattern, memory: &mut Memory) -> Candidate<'v, 's> {
        let habits = memory.fields.get_or_insert_default();
        let (template, rest) =
            pattern.draft(self.rows, self.validity, self.wish.forcing(None), habits);
        self.joined(StringsDraft::Template(template), rest, memory)
    }

    fn prefixes(&self, memory: &mut Memory) -> Candidate<'v, 's> {
        let shared = Vec::from_iter((0..self.rows.len()).map(|row| shared_len(self.rows, row)));
        let rest = self.rows.iter().zip(&shared).map(|(row, &len)| &row[len.into()..]).collect();
        let setting = Setting::unsigned(None, self.wish.forcing(None));
        let shared =
            ints::choose(shared.into(), setting, &mut memory.habits[Kind::Prefixes as usize]);
        self.joined(StringsDraft::Prefixes(shared), rest, memory)
    }

    fn joined(
        &self,
        head: StringsDraft<'v>,
        rest: Vec<&'s [u8]>,
        memory: &mut Memory,
    ) -> Candidate<'v, 's> {
        // A null of a fixed size may share some of its zeros, so the rests under nulls can differ.
        let validity = self.validity.filter(|validity| {
            let nulls = !&validity.bits;
            nulls.set_indices().all(|row| rest[row].is_empty())
        });
        let input = Input { rows: &rest, validity, wish: self.wish.forcing(None) };
        let drafted = input.choose(memory.after(&head), Allowed::Tokens);
        let mut candidate = self.candidate(head);
        candidate.size += drafted.size;
        candidate.rest = Some(Box::new((rest, drafted)));
        candidate
    }

    fn plain(&self, memory: &mut Memory) -> Candidate<'v, 's> {
        let lengths = self.rows.iter().map(|row| row.len() as u32).collect();
        let habit = &mut memory.habits[Kind::Plain as usize];
        let lengths = ints::lengths(lengths, self.validity, self.wish, habit);
        let blocks = match self.wish.forced {
            Some(Encoding::Plain) => None,
            Some(_) => blocks::forced(&self.rows.concat(), Unit::Byte, self.wish.forced),
            None if self.wish.is_small() => {
                let bytes = self.rows.concat();
                blocks::smaller(&bytes, Unit::Byte, bytes.len(), &mut memory.blocks[0])
            }
            None => None,
        };
        self.candidate(StringsDraft::Plain(lengths, blocks))
    }

    /// `None` if a sample shows that the codes alone take more than `size`.
    fn onpair(&self, size: f64, memory: &mut Memory) -> Option<Candidate<'v, 's>> {
        let (trained, estimate) =
            Trained::refresh(&mut memory.tokens, self.rows, total_len(self.rows));
        if estimate > size {
            return None;
        }
        let (codes, counts) = trained.tokenizer.encode(self.rows);
        let mut codes = stream::choose(
            codes.into(),
            Content::Items(Sign::Unsigned),
            self.wish,
            memory.token_codes,
        );
        memory.token_codes = codes.options();
        if self.wish.is_small() {
            blocks::shrink(&mut codes, Sign::Unsigned, &mut memory.blocks[1]);
        }
        let are_long = !self.wish.is_small() && codes.size() > LONG_ROW_BYTES * self.rows.len();
        let wish = Wish { features: self.wish.features && !are_long, ..self.wish };
        let habit = &mut memory.habits[Kind::OnPair as usize];
        let counts = ints::lengths(counts, self.validity, wish, habit);
        let mut candidate = self.candidate(StringsDraft::OnPair(counts, codes));
        if trained.id.is_none() {
            let tokens = trained.tokenizer.tokens();
            candidate.size += TABLE_OVERHEAD + tokens.len() / 2 + total_len(&tokens);
        }
        Some(candidate)
    }

    /// Also gives the number of distinct strings. `None` if that is above `limit`.
    fn dictionary(
        &self,
        limit: usize,
        forced: Option<Encoding>,
        memory: &mut Memory,
    ) -> Option<(Candidate<'v, 's>, usize)> {
        let distinct = distinct::find(self.rows, limit)?;
        let needed = distinct.values.len();
        let reused = memory.dictionary.as_ref().filter(|(_, entries)| {
            // A reader counts the whole table against the limits of each chunk that uses it.
            let bytes: usize = entries.iter().map(Vec::len).sum();
            serves(entries.len(), needed) && bytes <= 2 * total_len(&distinct.values)
        });
        let reused = reused.and_then(|(_, entries)| {
            distinct.codes(|value| entries.binary_search_by(|entry| entry[..].cmp(value)).ok())
        });
        let (entries, codes) = match reused {
            Some(codes) => (None, codes),
            None => {
                let (entries, codes) = distinct.sorted(|value| value);
                (Some(entries), codes)
            }
        };
        let setting = Setting::unsigned(self.validity, self.wish.forcing(forced));
        let codes =
            ints::choose(codes.into(), setting, &mut memory.habits[Kind::Dictionary as usize]);
        let mut candidate = self.candidate(StringsDraft::Dictionary(codes));
        if let Some(entries) = entries {
            let table = Input { rows: &entries, validity: None, wish: self.wish.forcing(None) }
                .choose(memory.entries.get_or_insert_default(), Allowed::Heads);
            candidate.size += TABLE_OVERHEAD + table.size;
            candidate.entries = Some(Box::new((entries, table)));
        }
        Some((candidate, needed))
    }
}

impl Candidate<'_, '_> {
    /// Writes the strings, after any table that they are the first to use.
    fn write(self, rows: &[&[u8]], memory: &mut Memory, tables: &mut Tables, out: &mut Builder) {
        if let Some((entries, table)) = self.entries.map(|boxed| *boxed) {
            let id = table.write_table(&entries, memory.entries.get_or_insert_default(), tables);
            memory.dictionary = Some((id, entries.into_iter().map(<[u8]>::to_vec).collect()));
        }
        let table = match self.draft {
            StringsDraft::Plain(..) | StringsDraft::Template(_) | StringsDraft::Prefixes(_) => None,
            StringsDraft::Dictionary(_) => memory.dictionary.as_ref().map(|(id, _)| id),
            StringsDraft::OnPair(..) => {
                memory.tokens.as_mut().map(|Trained { id, tokenizer, .. }| {
                    &*id.get_or_insert_with(|| {
                        let tokens = tokenizer.tokens();
                        let memory = &mut Memory::default();
                        Input { rows: &tokens, validity: None, wish: Wish::default() }
                            .plain(memory)
                            .write_table(&tokens, memory, tables)
                    })
                })
            }
        };
        self.draft.write(rows, table, out);
        if let Some((rows, rest)) = self.rest.map(|boxed| *boxed) {
            rest.write(&rows, memory.after(&self.draft), tables, out);
        }
    }

    fn write_table(self, rows: &[&[u8]], memory: &mut Memory, tables: &mut Tables) -> TableId {
        let mut table = Builder::default();
        MaskDraft::write_all(&mut table);
        self.write(rows, memory, tables, &mut table);
        tables.add(table, rows.len())
    }
}

/// How many bytes a row can take from the one before it.
fn shared_len(rows: &[&[u8]], row: usize) -> u8 {
    if row.is_multiple_of(TILE) {
        return 0;
    }
    let pairs = rows[row].iter().zip(rows[row - 1]).take(u8::MAX.into());
    pairs.take_while(|(a, b)| a == b).count() as u8
}

/// Whether a sample of the rows shares a byte and a half each, and an eighth of its bytes. With less,
/// the lengths of the prefixes cost about what they save.
fn share_much(rows: &[&[u8]]) -> bool {
    let sample =
        (1..rows.len()).step_by((rows.len() / 256) | 1).filter(|&row| !rows[row].is_empty());
    let shared: usize = sample.clone().map(|row| usize::from(shared_len(rows, row))).sum();
    2 * shared > 3 * sample.clone().count() && 8 * shared > sample.map(|row| rows[row].len()).sum()
}
