//! Strings that begin as the one before them does: front coding, anew in each tile.

use std::ops::Range;

use super::ints::{Ints, grow};
use super::strings::Strings;
use crate::Result;
use crate::error::ensure;
use crate::rows::{Rows, TileRows};
use crate::segment::Segment;
use crate::simd::vectorized;
use crate::tile::{Scratch, TILE};

/// The bytes of a row that are kept in registers for the next.
const HEAD: usize = 64;

/// Appends `rows`, up to `limit` bytes, and returns their offsets. Each has `shared` bytes of the
/// row before it, and then its own of `rest`.
pub(super) fn read(
    shared: &Ints,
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
    let mut tails = Tails::default();
    let lengths = &mut Scratch::<u8>::new().0;
    for rows in rows.by_tile() {
        let reached = rows.tile * TILE..rows.rows.extent().end;
        let lengths = &mut lengths[..reached.len()];
        shared.read_tile(segment, TileRows { rows: reached.clone().into(), ..rows }, lengths)?;
        ensure!(out.len() - start <= limit, "strings are longer than their chunk says");
        if rows.len() == reached.len() {
            tails.read(rest, segment, rows.rows)?;
            tails.join(lengths, limit, out, &mut offsets)?;
            continue;
        }
        let sources = sources(lengths, rows);
        let lengths = Vec::from_iter(sources.iter().map(|&row| lengths[row as usize % TILE]));
        let mut joined = Vec::new();
        let mut ends = vec![0];
        tails.read(rest, segment, Rows::picks(&sources))?;
        tails.join(&lengths, limit, &mut joined, &mut ends)?;
        let mut wanted = rows.rows.iter().peekable();
        for (&row, ends) in sources.iter().zip(ends.windows(2)) {
            if wanted.next_if_eq(&(row as usize)).is_some() {
                out.extend_from_slice(&joined[ends[0] as usize..ends[1] as usize]);
                offsets.push((out.len() - start) as u32);
            }
        }
    }
    Ok(offsets)
}

/// `rows`, and the earlier ones whose own bytes they share. Each begins as the one before it in this
/// list does, so they can be joined as if there were no others.
fn sources(shared: &[u8], rows: TileRows) -> Vec<u32> {
    let mut is_wanted = [false; TILE];
    rows.slots().for_each(|slot| is_wanted[slot] = true);
    let mut sources = Vec::new();
    let mut missing = 0;
    for (slot, &len) in shared.iter().enumerate().rev() {
        if is_wanted[slot] || len < missing {
            sources.push((rows.tile * TILE + slot) as u32);
            missing = len;
        }
    }
    sources.reverse();
    sources
}

/// What some rows do not share.
#[derive(Default)]
struct Tails {
    /// With [`HEAD`] bytes before and after them, so that whole heads can be loaded.
    padded: Vec<u8>,
    offsets: Vec<u32>,
}

impl Tails {
    fn read(&mut self, rest: &Strings, segment: &Segment, rows: Rows) -> Result<()> {
        self.padded.resize(HEAD, 0);
        self.offsets = rest.read(segment, rows, &mut self.padded)?;
        self.padded.extend([0; HEAD]);
        Ok(())
    }

    /// Appends the whole rows, up to `room` bytes, and where each ends.
    fn join(
        &self,
        shared: &[u8],
        room: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Result<()> {
        /// From `HEAD - n`, the first `n` bytes are set.
        static FIRST_BYTES: [[u8; HEAD]; 2] = [[u8::MAX; HEAD], [0; HEAD]];

        let total = shared.iter().map(|&len| usize::from(len)).sum::<usize>()
            + self.offsets[shared.len()] as usize;
        ensure!(total <= room, "strings are longer than their chunk says");
        let before = ends[ends.len() - 1];
        let start = out.len();
        out.try_reserve(total + HEAD)?;
        let bytes = grow(out, total + HEAD);
        let ends = grow(ends, shared.len());
        let head_at = |bytes: &[u8], at: usize| -> [u8; HEAD] {
            bytes[at..at + HEAD].try_into().expect("it is a head")
        };
        let is_sound = vectorized(
            #[inline(always)]
            || {
                let mut head = [0; HEAD];
                let mut previous: Range<usize> = 0..0;
                for ((&shared, tail), end) in shared.iter().zip(self.offsets.windows(2)).zip(ends) {
                    let shared = usize::from(shared);
                    let tail = HEAD + tail[0] as usize..HEAD + tail[1] as usize;
                    if shared > previous.len() {
                        return false;
                    }
                    let row = previous.end..previous.end + shared + tail.len();
                    if row.len() <= HEAD {
                        let kept = head_at(FIRST_BYTES.as_flattened(), HEAD - shared);
                        let own = head_at(&self.padded, tail.start - shared);
                        for at in 0..HEAD {
                            head[at] = head[at] & kept[at] | own[at] & !kept[at];
                        }
                        bytes[row.start..row.start + HEAD].copy_from_slice(&head);
                    } else {
                        bytes.copy_within(previous.start..previous.start + shared, row.start);
                        bytes[row.start + shared..row.end].copy_from_slice(&self.padded[tail]);
                        head = head_at(bytes, row.start);
                    }
                    *end = before + row.end as u32;
                    previous = row;
                }
                true
            },
        );
        ensure!(is_sound, "a string shares more bytes than the one before it has");
        out.truncate(start + total);
        Ok(())
    }
}
