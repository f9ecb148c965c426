//! A block between two stages.

use bytemuck::{Pod, Zeroable};

use super::BLOCK;
use crate::tile::Word;
use crate::{Error, Result};

/// No reducer writes more, and no stage works further past a block's end.
const ROOM: usize = 2 * BLOCK + 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Room([u8; ROOM]);

/// Some bytes, aligned for any word, with room after them. So stages work in whole vectors.
pub(super) struct Buffer {
    room: Box<Room>,
    pub(super) len: usize,
}

impl Default for Buffer {
    fn default() -> Self {
        Self { room: bytemuck::zeroed_box(), len: 0 }
    }
}

impl Buffer {
    #[inline(always)]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.room.0[..self.len]
    }

    /// The whole words among the bytes.
    #[inline(always)]
    pub(super) fn words<T: Word>(&self) -> &[T] {
        &self.room()[..self.len / size_of::<T>()]
    }

    /// The bytes, and whatever earlier blocks left after them.
    #[inline(always)]
    pub(super) fn room<T: Word>(&self) -> &[T] {
        bytemuck::cast_slice(&self.room.0)
    }

    #[inline(always)]
    pub(super) fn room_mut<T: Word>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.room.0)
    }

    /// The room after the bytes.
    #[inline(always)]
    pub(super) fn rest(&mut self) -> &mut [u8] {
        &mut self.room.0[self.len..]
    }

    pub(super) fn set(&mut self, bytes: &[u8]) {
        self.len = 0;
        self.push(bytes);
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.rest()[..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Appends a length or a count, which is at most [`BLOCK`].
    pub(super) fn push_count(&mut self, count: usize) {
        self.push(&(count as u16).to_le_bytes());
    }
}

/// Reads a reducer's output from its end.
pub(super) struct Backwards<'a>(pub(super) &'a [u8]);

impl<'a> Backwards<'a> {
    pub(super) fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        let start = self.0.len().checked_sub(len).ok_or_else(misfit)?;
        let last;
        (self.0, last) = self.0.split_at(start);
        Ok(last)
    }

    pub(super) fn count(&mut self) -> Result<usize> {
        Ok(bytemuck::pod_read_unaligned::<u16>(self.bytes(2)?).into())
    }

    /// All that is left, which must be `count` words at the start of a [`Buffer`].
    pub(super) fn into_words<T: Word>(self, count: usize) -> Result<&'a [T]> {
        match self.0.len() == count * size_of::<T>() {
            true => Ok(bytemuck::cast_slice(self.0)),
            false => Err(misfit()),
        }
    }
}

pub(super) fn misfit() -> Error {
    Error::corrupt("the parts of an LC block do not add up to its length")
}
