//! Gives values their numbers, and writes those in tiers.

use super::search::{Census, Fit, NO_NUMBER};
use super::vectors::{self, Numbers};
use super::{Mask, TIERS};
use crate::feature::Feature;
use crate::segment::Builder;
use crate::simd::extend;
use crate::tile::horizontal::BitWriter;
use crate::tile::patch::SLOT_BITS;
use crate::tile::plan::{Keys, Survey};
use crate::tile::{PatchList, TILE, Word, tile_count};

/// Which values get the small numbers, and so the first tiers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbering {
    /// The lowest, as suits counts and amounts.
    Rising,
    /// Those nearest to the median, as suits differences.
    Folded,
    /// The commonest, as suits codes.
    Listed,
    /// Those whose high bits are the commonest, as suits floats.
    ListedRanges,
}

/// The high bits that [`Numbering::ListedRanges`] goes by. They hold a float's sign and exponent.
const RANGE_BITS: usize = 9;

/// All that is needed to write a stream in tiers, and to know about its size beforehand.
#[derive(Debug)]
pub(crate) struct TiersPlan<T> {
    pub(crate) numbering: Numbering,
    pub(crate) survey: Survey<T>,
    /// The key whose number is 0.
    origin: T,
    folded: bool,
    /// One for each value. That of a delta tile's first is not used.
    numbers: Vec<u32>,
    fit: Fit,
}

impl<T: Word> TiersPlan<T> {
    /// `share` is what part of the stream the values are, if they are a sample of it.
    pub(crate) fn new(values: &[T], survey: Survey<T>, numbering: Numbering, share: f64) -> Self {
        let (origin, folded) = match numbering {
            Numbering::Rising => (survey.floor, false),
            Numbering::Listed if survey.width <= 16 => (survey.least, false),
            // A range must not straddle two exponents.
            Numbering::ListedRanges if survey.width <= 32 && survey.stride.value == T::ONE => {
                let low_bits = T::BITS.min(32).saturating_sub(RANGE_BITS as u32);
                (survey.least >> low_bits << low_bits, false)
            }
            Numbering::ListedRanges if survey.width <= 32 => (survey.least, false),
            _ => (survey.median, true),
        };
        let numbers = number(values, &survey, origin, folded);
        let census = Census { numbers: &numbers, share, patch_bits: SLOT_BITS + survey.width };
        let fit = match numbering {
            Numbering::Rising | Numbering::Folded => census.rising(),
            Numbering::Listed => census.listed(0),
            Numbering::ListedRanges => {
                census.listed(survey.width.min(32).saturating_sub(RANGE_BITS) as u8)
            }
        };
        Self { numbering, survey, origin, folded, numbers, fit }
    }

    /// The stored bytes, to within a few percent.
    pub(crate) fn size(&self) -> usize {
        let tiles = tile_count(self.numbers.len());
        let by_tile = 6 + usize::from(self.survey.delta) * size_of::<T>();
        32 + 2 * size_of::<T>() + tiles * by_tile + (self.fit.bits / 8.0) as usize
    }

    /// `values` must be those that the plan was made for.
    pub(crate) fn write(&self, values: &[T], out: &mut Builder) {
        let Survey { delta, flip, stride, .. } = self.survey;
        let ladder = &self.fit.ladder;
        out.uses(Feature::Tiers);
        out.put(TIERS);
        out.put([self.folded, delta].map(u8::from));
        out.put([ladder.widths.len() as u8, ladder.listed as u8, ladder.shift]);
        ladder.widths.iter().for_each(|&width| out.put(width));
        out.put(self.origin ^ flip);
        out.put(stride.value);
        let (sizes, patches) = self.write_tiles(values, out.bulk());
        out.put_count(sizes.iter().sum());
        if delta {
            out.index(values.iter().step_by(TILE).copied());
        }
        out.starts(sizes);
        let unused = std::iter::repeat(0);
        out.index(self.fit.list.iter().copied().chain(unused).take(ladder.list_len()));
        patches.write(values.len(), out);
    }

    /// Appends the tiles. Returns the bytes of each, and the values that no tier holds.
    fn write_tiles(&self, values: &[T], out: &mut Vec<u8>) -> (Vec<usize>, PatchList<T>) {
        let Survey { delta, flip, least, stride, width, .. } = self.survey;
        let mut patches = PatchList { reference: least ^ flip, width, entries: Vec::new() };
        let indexer = Indexer::new(&self.fit);
        let mut keys = Keys::new(values, delta, flip);
        let indices = &mut Numbers::new();
        let own = &mut Numbers::new();
        let mut sizes = Vec::new();
        out.reserve(self.size());
        for (tile, numbers) in self.numbers.chunks(TILE).enumerate() {
            let first = usize::from(delta);
            indices.0[0] = 0;
            let slots = &mut indices.0[first..numbers.len()];
            if !indexer.index(&numbers[first..], slots) {
                let keys = keys.of_tile(tile);
                for (slot, (index, key)) in (first..).zip(slots.iter_mut().zip(keys)) {
                    if *index >= indexer.capacity {
                        *index = indexer.cheapest;
                        let number = stride.divide(key.wrapping_sub(least));
                        patches.entries.push((tile * TILE + slot, number));
                    }
                }
            }
            let start = out.len();
            write_tile(&self.fit.ladder.widths, indices, numbers.len(), own, out);
            sizes.push(out.len() - start);
        }
        (sizes, patches)
    }
}

/// Each key's distance from `origin`, in strides.
fn number<T: Word>(values: &[T], survey: &Survey<T>, origin: T, folded: bool) -> Vec<u32> {
    let stride = survey.stride;
    let mut keys = Keys::new(values, survey.delta, survey.flip);
    let mut numbers = Vec::with_capacity(values.len());
    let narrow = |steps: T, most: u32| match T::BITS {
        ..=32 => (steps.widen() as u32).min(most),
        _ => steps.min(T::truncate(most.into())).widen() as u32,
    };
    for tile in 0..tile_count(values.len()) {
        numbers.extend(survey.delta.then_some(0));
        let keys = crate::simd::vectorized(
            #[inline(always)]
            || keys.of_tile(tile),
        );
        if folded {
            extend(&mut numbers, keys, |key| {
                let is_below = key < origin;
                let steps = stride.divide(key.max(origin).wrapping_sub(key.min(origin)));
                match narrow(steps, 1 << 31) {
                    steps @ ..0x8000_0000 => 2 * steps - u32::from(is_below),
                    _ => NO_NUMBER,
                }
            });
        } else {
            extend(&mut numbers, keys, |key| match key < origin {
                true => NO_NUMBER,
                false => narrow(stride.divide(key.wrapping_sub(origin)), NO_NUMBER),
            });
        }
    }
    numbers
}

/// Gives a number its *index*: its payload, plus all the payloads that earlier tiers can hold.
struct Indexer {
    shift: u8,
    /// By a number's high bits, those of its index. It ends with one for all that are not listed.
    listed: Vec<u32>,
    /// The first index of the unlisted tiers.
    unlisted: u32,
    /// No tier holds this index, or a greater one.
    capacity: u32,
    /// An index that takes the fewest bits, for the slots that are patched.
    cheapest: u32,
}

impl Indexer {
    fn new(Fit { ladder, list, .. }: &Fit) -> Self {
        let held = |widths: &[u8]| widths.iter().map(|width| 1 << width).sum();
        let mut listed = Vec::new();
        if let Some(&greatest) = list.iter().max() {
            listed.resize(usize::from(greatest) + 2, NO_NUMBER);
            for (index, &high) in (0..).zip(list) {
                listed[usize::from(high)] = index << ladder.shift;
            }
        }
        // A value has a bit in the mask of each tier that it reaches, but for the last.
        let last = ladder.widths.len() - 1;
        let bits = |&tier: &usize| (tier + 1).min(last) + usize::from(ladder.widths[tier]);
        let cheapest = (0..=last).min_by_key(bits).unwrap_or(0);
        Self {
            cheapest: held(&ladder.widths[..cheapest]),
            shift: ladder.shift,
            listed,
            unlisted: held(&ladder.widths[..ladder.listed]),
            capacity: held(&ladder.widths),
        }
    }

    /// Returns whether the tiers hold them all.
    fn index(&self, numbers: &[u32], indices: &mut [u32]) -> bool {
        let Self { shift, unlisted, .. } = *self;
        let listed = &self.listed[..];
        crate::simd::vectorized(
            #[inline(always)]
            || {
                let pairs = indices.iter_mut().zip(numbers);
                match listed.len().checked_sub(1) {
                    None => {
                        pairs.for_each(|(index, &number)| *index = number.saturating_add(unlisted))
                    }
                    Some(last) => pairs.for_each(|(index, &number)| {
                        let high = listed[((number >> shift) as usize).min(last)];
                        let as_listed = high | number & ((1 << shift) - 1);
                        let as_unlisted = number.saturating_add(unlisted);
                        *index =
                            if number == NO_NUMBER { number } else { as_listed.min(as_unlisted) };
                    }),
                }
                indices.iter().fold(0, |greatest, &index| index.max(greatest)) < self.capacity
            },
        )
    }
}

fn write_tile(
    widths: &[u8],
    indices: &mut Numbers,
    mut count: usize,
    own: &mut Numbers,
    out: &mut Vec<u8>,
) {
    let mask = &mut Mask::default();
    let (&last, others) = widths.split_last().expect("there is a tier");
    for &width in others {
        let deeper = vectors::split(indices, count, 1 << width, own, mask);
        out.extend_from_slice(&bytemuck::bytes_of(mask)[..count.div_ceil(8)]);
        pack(own, count - deeper, width.into(), out);
        count = deeper;
    }
    pack(indices, count, last.into(), out);
}

/// Appends `count` payloads, end to end.
fn pack(payloads: &mut Numbers, count: usize, width: usize, out: &mut Vec<u8>) {
    /// Several payloads are joined first, since each push waits for the one before it.
    #[inline(always)]
    fn in_groups<const N: usize>(payloads: &[u32], width: usize, bits: &mut BitWriter) {
        for group in payloads.as_chunks::<N>().0 {
            let joined = (0..N).fold(0, |joined, at| joined | u64::from(group[at]) << (at * width));
            bits.push(joined, N * width);
        }
    }
    let end = out.len() + (count * width).div_ceil(8);
    let padded = &mut payloads.0[..count.next_multiple_of(8)];
    padded[count..].fill(0);
    let mut bits = BitWriter::new(out);
    crate::simd::vectorized(
        #[inline(always)]
        || match width {
            0 => {}
            1..=8 => in_groups::<8>(padded, width, &mut bits),
            9..=16 => in_groups::<4>(padded, width, &mut bits),
            _ => in_groups::<2>(padded, width, &mut bits),
        },
    );
    bits.finish();
    out.truncate(end);
}
