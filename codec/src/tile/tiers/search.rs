//! Finds the tiers that suit some numbers.

use super::{Ladder, MAX_TIERS, MAX_WIDTH, TILE};
use crate::simd::vectorized;

/// What a tier must save to be worth its time, in bits for each value of the stream.
const TIER_PRICE: f64 = 0.025;

/// Stands for a value that is too far away to have a number.
pub(super) const NO_NUMBER: u32 = u32::MAX;

/// Some tiers, and about the bits that the numbers take in them.
#[derive(Debug, Clone)]
pub(super) struct Fit {
    pub(super) ladder: Ladder,
    /// The commonest first. It may be shorter than the listed tiers.
    pub(super) list: Vec<u16>,
    pub(super) bits: f64,
}

/// The numbers that are to be stored.
#[derive(Clone, Copy)]
pub(super) struct Census<'a> {
    pub(super) numbers: &'a [u32],
    /// Their share of the stream, if they are a sample.
    pub(super) share: f64,
    pub(super) patch_bits: usize,
}

/// Exact below 256. Above, the bucket is the exponent and the seven bits after the leading one.
#[inline(always)]
fn bucket(number: u32) -> usize {
    let dropped = 24 - (number | 255).leading_zeros();
    ((dropped << 7) + (number >> dropped)) as usize
}

/// How many numbers fall in each of `slots`.
fn count(numbers: &[u32], slots: usize, slot: impl Fn(u32) -> usize) -> Vec<u32> {
    // Neighbours are often alike. Counting them apart avoids a chain of stores.
    let mut counts = vec![[0u32; 2]; slots];
    let places = &mut [0u32; TILE];
    for numbers in numbers.chunks(TILE) {
        let places = &mut places[..numbers.len()];
        vectorized(
            #[inline(always)]
            || places.iter_mut().zip(numbers).for_each(|(to, &number)| *to = slot(number) as u32),
        );
        let (pairs, rest) = places.as_chunks();
        for &[even, odd] in pairs {
            counts[even as usize][0] += 1;
            counts[odd as usize][1] += 1;
        }
        rest.iter().for_each(|&place| counts[place as usize][0] += 1);
    }
    counts.iter().map(|[even, odd]| even + odd).collect()
}

/// Each count with those before it, from 0.
fn running(counts: impl Iterator<Item = u32>) -> Vec<u32> {
    let totals = counts.scan(0, |total, count| {
        *total += count;
        Some(*total)
    });
    std::iter::once(0).chain(totals).collect()
}

impl Census<'_> {
    /// The greatest that is a number, and a little more.
    fn limit(self) -> u32 {
        vectorized(
            #[inline(always)]
            || self.numbers.iter().fold(0, |limit, number| number.wrapping_add(1).max(limit)),
        )
    }

    /// Tiers that take the numbers as they rise.
    pub(super) fn rising(self) -> Fit {
        let limit = self.limit();
        let beyond = bucket(limit) + 1;
        let counts = count(self.numbers, beyond + 1, |number| bucket(number).min(beyond));
        let totals = running(counts.into_iter());
        let below = |end: u64| match u32::try_from(end) {
            Ok(end) if end < limit => totals[bucket(end)],
            _ => totals[beyond],
        };
        let search = Search { census: self, below, limit: limit.into(), listing: None };
        let found = search.from(0, 0);
        let ladder = Ladder { widths: found.widths(), listed: 0, shift: 0 };
        Fit { ladder, list: Vec::new(), bits: found.bits }
    }

    /// Tiers that take the commonest first, going by their bits above `shift`.
    pub(super) fn listed(self, shift: u8) -> Fit {
        let limit = self.limit();
        let slots = (limit as usize).div_ceil(1 << shift).min(1 << 16);
        let counts = count(self.numbers, slots + 1, |number| match number {
            NO_NUMBER => slots,
            _ => ((number >> shift) as usize).min(slots),
        });
        let mut common = Vec::from_iter(
            (0u64..)
                .zip(&counts[..slots])
                .filter(|&(_, &count)| count > 1)
                .map(|(high, &count)| u64::from(!count) << 16 | high),
        );
        common.sort_unstable();
        let totals = running(common.iter().map(|key| !((key >> 16) as u32)));
        let widest = u32::BITS - limit.saturating_sub(1).leading_zeros();
        let far = self.numbers.iter().filter(|&&number| number == NO_NUMBER).count();
        let listing = Listing { shift, last_width: widest as u8, far };
        let below = |end: u64| totals[(end as usize).min(common.len())];
        let search =
            Search { census: self, below, limit: common.len() as u64, listing: Some(listing) };
        let found = search.from(0, 0);
        let widths = found.widths();
        let ladder =
            Ladder { listed: widths.len() - usize::from(found.ends_unlisted), widths, shift };
        let list = common.iter().take(ladder.list_len()).map(|&key| key as u16).collect();
        // A sample looks more skewed than its stream: by about this much, say Miller and Madow.
        let luck = 0.72 * common.len() as f64 * (1.0 - self.share);
        Fit { ladder, list, bits: found.bits + luck }
    }
}

#[derive(Clone, Copy)]
struct Listing {
    shift: u8,
    /// That of a last tier which holds any number as it is.
    last_width: u8,
    /// The values that have no number.
    far: usize,
}

/// The tiers from some tier on.
#[derive(Clone, Copy)]
struct Found {
    bits: f64,
    widths: [Option<u8>; MAX_TIERS],
    ends_unlisted: bool,
}

impl Found {
    fn last(tier: usize, width: u8, bits: f64) -> Self {
        let mut widths = [None; MAX_TIERS];
        widths[tier] = Some(width);
        Self { bits, widths, ends_unlisted: false }
    }

    fn widths(self) -> Vec<u8> {
        self.widths.into_iter().flatten().collect()
    }

    fn keep_if_smaller(&mut self, other: Self) {
        if other.bits < self.bits {
            *self = other;
        }
    }
}

/// Tiers take *places* in turn: the numbers themselves, or the entries of a list.
struct Search<'a, F> {
    census: Census<'a>,
    /// How many values have a place before this one.
    below: F,
    /// No value has this place or a later one.
    limit: u64,
    listing: Option<Listing>,
}

impl<F: Fn(u64) -> u32> Search<'_, F> {
    /// The best tiers from `tier` on, for the places from `start`.
    ///
    /// A mask's bit tells the most if half of the values go on, so each tier tries only the two widths
    /// nearest to that.
    fn from(&self, tier: usize, start: u64) -> Found {
        let Census { numbers, share, patch_bits } = self.census;
        let passed = (self.below)(start);
        let reaching = numbers.len() as f64 - f64::from(passed);
        let shift = self.listing.map_or(0, |listing| listing.shift);
        // Indices of the tiers must fit 31 bits, so that a last unlisted one fits as well.
        let room = match self.listing {
            Some(_) => (1 << 16).min(1 << (MAX_WIDTH - shift)),
            None => u64::from(NO_NUMBER),
        };
        let list_bits = |bits: u8| self.listing.map_or(0.0, |_| share * (16u64 << bits) as f64);
        let held = |bits: u8| f64::from((self.below)(start + (1 << bits)) - passed);

        let mut best = Found::last(tier, 0, f64::INFINITY);
        let mut half = None;
        for bits in (0..=MAX_WIDTH - shift).take_while(|bits| start + (1 << bits) <= room) {
            let held = held(bits);
            let patches = (reaching - held) * patch_bits as f64;
            let width = bits + shift;
            let total = reaching * f64::from(width) + patches + list_bits(bits);
            best.keep_if_smaller(Found::last(tier, width, total));
            let is_enough = start + (1 << bits) >= self.limit;
            if 2.0 * held >= reaching || is_enough {
                half.get_or_insert(bits);
            }
            if is_enough {
                break;
            }
        }
        if let Some(Listing { last_width: width @ ..MAX_WIDTH, far, .. }) = self.listing {
            let last =
                Found::last(tier, width, reaching * f64::from(width) + (far * patch_bits) as f64);
            best.keep_if_smaller(Found { ends_unlisted: true, ..last });
        }
        let Some(half) = half.filter(|_| tier + 1 < MAX_TIERS && start < self.limit) else {
            return best;
        };
        let price = TIER_PRICE * numbers.len() as f64;
        for bits in half.saturating_sub(1)..=half {
            let own = reaching + held(bits) * f64::from(bits + shift) + list_bits(bits) + price;
            if own < best.bits {
                let mut rest = self.from(tier + 1, start + (1 << bits));
                rest.widths[tier] = Some(bits + shift);
                best.keep_if_smaller(Found { bits: own + rest.bits, ..rest });
            }
        }
        best
    }
}
