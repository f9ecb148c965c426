//! Little-endian scalars and strings, read and written.

use bytemuck::Pod;

use crate::{Error, Result};

/// Reads from the front of some bytes.
#[derive(Debug)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| Error::corrupt("a header ends too early"))
    }

    #[inline]
    pub(crate) fn get<T: Pod>(&mut self) -> Result<T> {
        self.bytes(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// A `u32` that counts something.
    #[inline]
    pub(crate) fn count(&mut self) -> Result<usize> {
        self.get::<u32>().map(|count| count as usize)
    }

    /// A `u32` count and that many items. Memory grows with the items read, not with the count.
    pub(crate) fn list<T, C: FromIterator<T>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<C> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    pub(crate) fn string(&mut self) -> Result<&'a str> {
        let len = self.count()?;
        str::from_utf8(self.bytes(len)?).map_err(Error::corrupt)
    }
}

/// Appends what a [`Cursor`] reads.
pub(crate) trait Put {
    fn put<T: Pod>(&mut self, value: T);

    /// The limits keep every count within a `u32`.
    fn put_count(&mut self, count: usize) {
        self.put(count as u32);
    }

    fn put_string(&mut self, text: &str);

    fn pad_to(&mut self, alignment: usize);
}

impl Put for Vec<u8> {
    fn put<T: Pod>(&mut self, value: T) {
        self.extend_from_slice(bytemuck::bytes_of(&value));
    }

    fn put_string(&mut self, text: &str) {
        self.put_count(text.len());
        self.extend_from_slice(text.as_bytes());
    }

    fn pad_to(&mut self, alignment: usize) {
        self.resize(self.len().next_multiple_of(alignment), 0);
    }
}
