//! Unpacking in cache, beside the `fastlanes` crate.
//!
//! That crate has no run-time dispatch, so `RUSTFLAGS` must name the processor. A flag for this
//! program alone would leave its functions as the crate compiled them. It gets each width as a constant.

use std::hint::black_box;

use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type, UInt64Type};
use arrow_array::{ArrowPrimitiveType, PrimitiveArray};
use fastlanes::{BitPacking, Delta, Transpose};
use fletch_codec::layout::{TILE, Word, append_rows};
use fletch_codec::{CompressedColumn, Encoding, Result};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::best_time;

/// Few enough that 32-bit tiles, packed and unpacked, stay in a first-level cache of 32 KiB.
const TILES: usize = 4;
const ROUNDS: usize = 500;

#[repr(align(64))]
#[derive(Clone, Copy)]
struct Aligned<T>(T);

/// Billions of values a second, for a job that unpacks all the tiles.
fn speed(mut unpack: impl FnMut()) -> f64 {
    let seconds = best_time(|| (0..ROUNDS).for_each(|_| unpack()));
    (ROUNDS * TILES * TILE) as f64 / seconds / 1e9
}

fn random<T: Word>(width: usize) -> Vec<T> {
    let mut rng = SmallRng::seed_from_u64(1);
    (0..TILES * TILE).map(|_| T::truncate(rng.random::<u128>() >> (128 - width))).collect()
}

/// Each value plus the one `distance` before it.
fn summed<T: Word>(mut values: Vec<T>, distance: usize) -> Vec<T> {
    (distance..values.len())
        .for_each(|row| values[row] = values[row].wrapping_add(values[row - distance]));
    values
}

/// Fletch's speed on `stored`, with `then` run on each tile.
fn fletch<A>(
    stored: &[A::Native],
    scheme: Encoding,
    then: impl Fn(&mut [A::Native; TILE]),
) -> Result<f64>
where
    A: ArrowPrimitiveType<Native: Word>,
{
    let array = PrimitiveArray::<A>::from_iter_values(stored.iter().copied());
    let encoded = CompressedColumn::encode(&array, Some(scheme))?;
    // Lines are aligned within the buffer, so the buffer must be too.
    let mut buffer = Vec::<u8>::with_capacity(encoded.as_bytes().len() + 64);
    let padding = buffer.as_ptr().align_offset(64);
    buffer.resize(padding, 0);
    buffer.extend_from_slice(encoded.as_bytes());
    let column = CompressedColumn::from_bytes(bytes::Bytes::from(buffer).slice(padding..))?;
    let chunk = &column.chunks()[0];
    // So must the output be.
    let mut out = Vec::<A::Native>::with_capacity(TILES * TILE + 64);
    let padding = out.as_ptr().align_offset(64);
    out.resize(padding, A::Native::ZERO);
    append_rows(chunk, 0..stored.len(), &mut out)?;
    assert_eq!(out[padding..], *stored);
    Ok(speed(|| {
        out.truncate(padding);
        append_rows(chunk, 0..stored.len(), &mut out).expect("the tiles are sound");
        black_box(&mut out[padding..]).as_chunks_mut().0.iter_mut().for_each(&then);
    }))
}

macro_rules! plain {
    ($word:ty, $arrow:ty, $($width:literal)*) => {$({
        const WORDS: usize = TILE * $width / <$word>::BITS as usize;
        let values = random::<$word>($width);
        let (mut packed, out) = ([Aligned([0; WORDS]); TILES], &mut Aligned([[0; TILE]; TILES]).0);
        for (tile, packed) in values.as_chunks().0.iter().zip(&mut packed) {
            <$word>::pack::<$width, WORDS>(tile, &mut packed.0);
        }
        let peer = speed(|| {
            for (packed, out) in black_box(&packed).iter().zip(black_box(&mut *out)) {
                <$word>::unpack::<$width, WORDS>(&packed.0, out);
            }
        });
        assert_eq!(out.as_flattened(), values);
        let ours = fletch::<$arrow>(&values, Encoding::Afl, |_| ())?;
        println!("| {} | {} | {ours:.1} | {peer:.1} | {:.2} |", stringify!($word), $width, ours / peer);
    })*};
}

macro_rules! delta {
    ($word:ty, $arrow:ty, $width:literal) => {{
        const WORDS: usize = TILE * $width / <$word>::BITS as usize;
        const LANES: usize = TILE / <$word>::BITS as usize;
        let steps = random::<$word>($width);
        let (mut packed, bases) = ([Aligned([0; WORDS]); TILES], [0; LANES]);
        for (tile, packed) in steps.as_chunks().0.iter().zip(&mut packed) {
            <$word>::pack::<$width, WORDS>(tile, &mut packed.0);
        }
        let (out, ordered) = (&mut Aligned([0; TILE]).0, &mut Aligned([0; TILE]).0);
        let mut undelta = |then: &mut dyn FnMut(&[$word; TILE])| {
            for packed in black_box(&packed) {
                <$word>::undelta_pack::<LANES, $width, WORDS>(&packed.0, &bases, out);
                then(black_box(out));
            }
        };
        let transposed = speed(|| undelta(&mut |_| ()));
        let in_order = speed(|| undelta(&mut |out| <$word>::untranspose(out, black_box(ordered))));
        let ours = fletch::<$arrow>(&summed(steps.clone(), 1), Encoding::DeltaAfl, |_| ())?;
        // The alternative layout: each value is a difference to the one above it in its lane.
        let by_lane = fletch::<$arrow>(&steps, Encoding::Afl, |tile| {
            (32..TILE).for_each(|slot| tile[slot] = tile[slot].wrapping_add(tile[slot - 32]));
        })?;
        println!(
            "| {} | {} | {ours:.1} | {in_order:.1} | {transposed:.1} | {by_lane:.1} |",
            stringify!($word),
            $width
        );
    }};
}

pub(crate) fn run() -> Result<()> {
    println!(
        "Unpacking, in G values/s. `fastlanes` has AVX2: {}, AVX-512: {}.\n",
        cfg!(target_feature = "avx2"),
        cfg!(target_feature = "avx512f")
    );
    println!("| Type | Width | Fletch | `fastlanes` | Ratio |\n| --- | --- | --- | --- | --- |");
    plain!(u32, UInt32Type, 1 4 7 12 16 21 27 31);
    plain!(u8, UInt8Type, 3);
    plain!(u16, UInt16Type, 9);
    plain!(u64, UInt64Type, 12 24 44);
    println!(
        "\n| Type | Width | Fletch delta | `fastlanes`, in row order | `fastlanes`, left transposed | Delta by lane |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    delta!(u8, UInt8Type, 3);
    delta!(u16, UInt16Type, 3);
    delta!(u32, UInt32Type, 3);
    delta!(u64, UInt64Type, 3);
    Ok(())
}
