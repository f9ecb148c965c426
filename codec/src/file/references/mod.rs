//! Stores chunks of a row group as differences from, or functions of, other chunks of it.
//!
//! It works on chunks that have been encoded alone. So it knows what each takes, and sees the very
//! integers that a reader will: a dictionary's codes, or a decimal's digits.

mod search;

use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::DataType;
use rayon::prelude::*;

use crate::Result;
use crate::column::ints::IntsDraft;
use crate::column::leaf::Leaf;
use crate::encode::Encoded;
use crate::segment::{Builder, Segment};
use crate::select::Wish;
use crate::select::guess::{Guessed, extremes};
use crate::tile::{Word, with_word};

/// A search holds for this many row groups.
const PATIENCE: usize = 16;

/// A smaller chunk has too little to save.
const MIN_BYTES: usize = 1024;

/// Reading a chunk then reads its base too. To pay for that, it must save this much of its own size,
/// and this much of the base's.
const SAVED_OF_OWN: f64 = 0.2;
const SAVED_OF_BASE: f64 = 0.25;

/// A function has an entry for each integer in its base's range, and at most one for this many rows.
const ROWS_PER_ENTRY: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Difference,
    Function,
}

/// That a column is worth trying as following from another.
#[derive(Debug, Clone, Copy)]
struct Tie {
    column: usize,
    base: usize,
    kind: Kind,
}

/// What has been found between the columns of earlier row groups.
#[derive(Debug, Default)]
pub(super) struct References {
    ties: Vec<Tie>,
    groups_left: usize,
}

/// A chunk that may refer to another, or be referred to.
pub(super) struct Candidate<'a> {
    pub(super) encoded: &'a mut Encoded,
    pub(super) data_type: &'a DataType,
    /// Whether it may be stored in another way than it is.
    pub(super) is_free: bool,
}

fn pays(saved: f64, own: &Leaf, base: &Leaf) -> bool {
    saved >= SAVED_OF_OWN * own.ints_bytes() as f64
        && saved >= SAVED_OF_BASE * base.segment.len() as f64
}

impl References {
    /// Replaces those of a row group's chunks that are clearly smaller with a reference.
    pub(super) fn apply(&mut self, chunks: &mut [Candidate], wish: Wish) -> Result<()> {
        let searches = self.groups_left == 0;
        if chunks.len() < 2 || (!searches && self.ties.is_empty()) {
            self.groups_left = self.groups_left.saturating_sub(1);
            return Ok(());
        }
        let open = |chunk: &Candidate| match chunk.is_free && chunk.encoded.chunk.len() >= MIN_BYTES
        {
            true => Leaf::open(Segment::Resident(chunk.encoded.chunk.clone()), chunk.data_type),
            false => Ok(None),
        };
        let leaves = chunks.iter().map(open).collect::<Result<Vec<_>>>()?;
        if searches {
            self.ties = search::find(&leaves)?;
            self.groups_left = PATIENCE;
        }
        self.groups_left -= 1;
        let attempt = |tie: &Tie| match (&leaves[tie.column], &leaves[tie.base]) {
            (Some(own), Some(base)) => refer(own, base, tie.kind, wish),
            _ => Ok(None),
        };
        let attempts = self.ties.par_iter().map(attempt).collect::<Result<Vec<_>>>()?;
        for (tie, attempt) in std::mem::take(&mut self.ties).into_iter().zip(attempts) {
            let (Some(chunk), Some(leaf)) = (attempt, &leaves[tie.column]) else { continue };
            let of_base = chunks[tie.base].encoded.features.clone();
            let encoded = &mut *chunks[tie.column].encoded;
            encoded.features.extend(chunk.features.union(&of_base));
            encoded.chunk = chunk.finish(leaf.validity.len).0.into();
            encoded.base = Some(tie.base);
            self.ties.push(tie);
        }
        Ok(())
    }
}

/// `None` if that does not pay.
fn refer(own: &Leaf, base: &Leaf, kind: Kind, wish: Wish) -> Result<Option<Builder>> {
    let rows = (0..own.validity.len).into();
    let mut valid = BooleanBufferBuilder::new(own.validity.len);
    own.validity.read(&own.segment, rows, &mut valid)?;
    let valid = Some(valid.finish())
        .filter(|valid| own.has_free_nulls && valid.count_set_bits() < valid.len());
    with_word!(own.ints.stream.size, T => {
        let guessed = Guessed { values: &read::<T>(own)?, sign: own.sign, valid: valid.as_ref(), wish };
        let draft = match kind {
            Kind::Difference if base.ints.stream.size == size_of::<T>() => Some(guessed.difference(read(base)?)),
            Kind::Difference => None,
            Kind::Function => function(guessed, base)?,
        };
        let draft = draft.filter(|draft| pays(own.ints_bytes() as f64 - draft.size() as f64, own, base));
        draft.map(|draft| own.with_ints(|out| draft.write(out))).transpose()
    })
}

fn read<T: Word>(leaf: &Leaf) -> Result<Vec<T>> {
    let mut values = Vec::new();
    leaf.ints.read(&leaf.segment, (0..leaf.validity.len).into(), &mut values)?;
    Ok(values)
}

/// `None` if the base's integers lie too far apart.
fn function<T: Word>(guessed: Guessed<T>, base: &Leaf) -> Result<Option<IntsDraft<'static, T>>> {
    let (codes, first, count) = with_word!(base.ints.stream.size, K => {
        let keys = read::<K>(base)?;
        let (least, greatest) = extremes(&keys, base.sign);
        let count = greatest.wrapping_sub(least).widen() + 1;
        if count > (keys.len() / ROWS_PER_ENTRY) as u128 {
            return Ok(None);
        }
        let first = least ^ base.sign.flip::<K>();
        let codes = Vec::from_iter(keys.iter().map(|key| key.wrapping_sub(first).widen() as u32));
        (codes, first.widen() as u64, count as usize)
    });
    Ok(Some(guessed.function(&codes, first, count)))
}
