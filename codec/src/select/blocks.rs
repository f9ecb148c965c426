//! Chooses an LC pipeline or zstd for a stream.

use super::stream::sample;
use crate::Encoding;
use crate::lc::{Pipeline, short_search};
use crate::tile::{BlocksDraft, Sign, StreamDraft, Word, ZstdSettings};

/// Blocks must come to this much of the size of tiles, which decode much faster.
const WORTHWHILE: f64 = 0.98;

/// zstd counts as this much of its size beside a pipeline, which is faster and runs on a GPU.
const ZSTD_HANDICAP: f64 = 1.02;

/// Streams of fewer bytes are left alone.
const MIN_BYTES: usize = 256;

/// A search holds for this many chunks.
const PATIENCE: u8 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Codec {
    Lc(Pipeline),
    Zstd(ZstdSettings),
}

/// What the last search found for the same stream.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Habit {
    /// `None` if nothing came near the tiles.
    codec: Option<Codec>,
    word_size: usize,
    chunks_left: u8,
}

/// What a stream's values are, which says how many belong in a block of zstd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Number(Sign),
    /// Of strings, whose repeats lie far apart.
    Byte,
}

impl Codec {
    fn compress<T: Word>(self, values: &[T]) -> BlocksDraft<T> {
        match self {
            Self::Lc(pipeline) => BlocksDraft::lc(values, pipeline),
            Self::Zstd(settings) => BlocksDraft::zstd(values, settings),
        }
    }
}

/// The stream in the encoding, if that is `lc` or `zstd`.
pub(crate) fn forced<T: Word>(
    values: &[T],
    unit: Unit,
    encoding: Option<Encoding>,
) -> Option<StreamDraft<'static, T>> {
    let codec = match encoding? {
        Encoding::Lc(pipeline) => Codec::Lc(pipeline),
        Encoding::Zstd => best_zstd(values, unit).0,
        _ => return None,
    };
    Some(StreamDraft::Blocks(codec.compress(values)))
}

/// The stream in blocks, if those take clearly less than `size` bytes.
pub(crate) fn smaller<T: Word>(
    values: &[T],
    unit: Unit,
    size: usize,
    habit: &mut Habit,
) -> Option<StreamDraft<'static, T>> {
    if size < MIN_BYTES {
        return None;
    }
    if habit.chunks_left == 0 || habit.word_size != size_of::<T>() {
        let lc = short_search(bytemuck::cast_slice(values), size_of::<T>());
        let (codec, expected) = match best_zstd(values, unit) {
            zstd if zstd.1 as f64 * ZSTD_HANDICAP < lc.bytes as f64 => zstd,
            _ => (Codec::Lc(lc.pipeline), lc.bytes),
        };
        let codec = (expected < size + size / 16).then_some(codec);
        *habit = Habit { codec, word_size: size_of::<T>(), chunks_left: PATIENCE };
    }
    habit.chunks_left -= 1;
    let blocks = habit.codec?.compress(values);
    ((blocks.size() as f64) < WORTHWHILE * size as f64).then_some(StreamDraft::Blocks(blocks))
}

/// Puts a stream that has been drafted as tiles into blocks, if that pays.
pub(crate) fn shrink<T: Word>(stream: &mut StreamDraft<T>, sign: Sign, habit: &mut Habit) {
    if let StreamDraft::Plain(values)
    | StreamDraft::Packed(values, _)
    | StreamDraft::Tiers(values, _) = &*stream
        && let Some(blocks) = smaller(values, Unit::Number(sign), stream.size(), habit)
    {
        *stream = blocks;
    }
}

/// Also gives the bytes that it is expected to take.
fn best_zstd<T: Word>(values: &[T], unit: Unit) -> (Codec, usize) {
    let (sign, block_len, sample, deltas) = match unit {
        Unit::Number(sign) => (sign, 8 << 10, sample(values), &[false, true][..]),
        Unit::Byte => {
            let middle = values.chunks(64 << 10).nth(values.len() >> 17).unwrap_or_default();
            (Sign::Unsigned, 64 << 10, middle.into(), &[false][..])
        }
    };
    let settings = deltas.iter().flat_map(|&delta| {
        [false, true].map(|matches| Codec::Zstd(ZstdSettings { sign, delta, matches, block_len }))
    });
    let sized = settings.map(|codec| (codec, codec.compress(&sample).size()));
    let (codec, size) = sized.min_by_key(|&(_, size)| size).expect("there are settings");
    (codec, size * values.len() / sample.len().max(1))
}
