//! Tiny chunks: those that are nearly all index and padding, stored as one Zstandard frame.
//!
//! ```text
//! u32 0xFFFFFFFF | u32 length of the segment | u32 length of the frame | frame
//! ```
//!
//! The frame holds the differences between the segment's 32-bit words, since an index is running
//! totals. Whoever opens the chunk expands it, so decoders see an ordinary one.

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

use super::{ALIGNMENT, PAGE, Put, Segment, assemble};
use crate::error::ensure;
use crate::{Error, Result};

/// It stands where the number of rows would.
const MARK: u32 = u32::MAX;

/// The longest segment that a frame may hold.
const MAX_EXPANDED: usize = 64 << 10;

thread_local! {
    // Making a context takes longer than using it.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}

/// A segment of at most one page that stands for `segment`, if it is smaller by a third.
pub(crate) fn shrink(segment: &[u8]) -> Option<Vec<u8>> {
    if segment.len() <= ALIGNMENT || segment.len() > MAX_EXPANDED {
        return None;
    }
    let differences = words(segment).zip([0].into_iter().chain(words(segment)));
    let differences = Vec::from_iter(differences.map(|(word, before)| word.wrapping_sub(before)));
    // Only a chunk that repeats its differences has a chance.
    let fresh = differences.windows(2).filter(|pair| pair[0] != pair[1]).count();
    if 4 * fresh > PAGE.min(segment.len() * 2 / 3) {
        return None;
    }
    let frame =
        COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(bytemuck::cast_slice(&differences)));
    let frame = frame.expect("zstd writes to memory");
    let mut payload = Vec::new();
    payload.put([MARK, segment.len() as u32, frame.len() as u32]);
    payload.extend(frame);
    Some(assemble(&payload, &[])).filter(|tiny| tiny.len() <= PAGE.min(segment.len() * 2 / 3))
}

/// The segment that a tiny chunk stands for, or `None` if this is no such chunk.
pub(crate) fn expand(segment: &Segment) -> Result<Option<Segment>> {
    let start = segment.payload_start() + 12;
    let [mark, len, frame_len]: [u32; 3] =
        bytemuck::pod_read_unaligned(&segment.read(start - 12..start)?);
    if mark != MARK {
        return Ok(None);
    }
    let len = len as usize;
    ensure!(len <= MAX_EXPANDED && segment.len() <= PAGE, "a tiny chunk is too long");
    let frame = segment.read(start..start + frame_len as usize)?;
    let mut bytes = vec![0; len];
    let given =
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(&frame, &mut bytes[..]));
    let given = given.map_err(|cause| Error::corrupt(format_args!("zstd: {cause}")))?;
    ensure!(given == len, "a tiny chunk has {given} bytes in place of {len}");
    let mut sum = 0u32;
    for word in bytes.as_chunks_mut().0 {
        sum = sum.wrapping_add(u32::from_le_bytes(*word));
        *word = sum.to_le_bytes();
    }
    Segment::resident(bytes.into()).map(Some)
}
