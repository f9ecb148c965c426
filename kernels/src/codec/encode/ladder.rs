//! Chooses tiers for weights and the like, from a sample of their bits.
//!
//! Three tiers list the commonest signs and exponents. The later ones hold any value as it is, so none
//! needs a patch. Coding only the exponents follows DFloat11 (Zhang et al., 2025) and ZipNN
//! (Hershcovitch et al., 2024).

/// The high bits that are listed. They hold a float's sign and exponent.
const RANGE_BITS: u32 = 9;

const LISTED_TIERS: usize = 3;

/// A listed tier has at most so many bits of its own.
const MAX_LIST_BITS: u32 = 11;

/// Tiers for values of 16 or 32 bits.
#[derive(Debug, Clone)]
pub(super) struct Ladder {
    pub(super) widths: Vec<u8>,
    pub(super) shift: u32,
    pub(super) list: Vec<u16>,
    /// As `Pieces` of `cuda/codec/encode/pieces.cuh` has them.
    pub(super) rungs: Vec<u32>,
    /// What a value of the sample takes.
    pub(super) bits: f64,
}

impl Ladder {
    pub(super) const LISTED: usize = LISTED_TIERS;

    /// For values of `value_bits` as they are.
    pub(super) fn lossless(sample: &[u32], value_bits: u32) -> Self {
        Self::fit(sample, value_bits, value_bits - RANGE_BITS)
    }

    /// For values of 16 bits, each stored as what `round` makes of it. That leaves few, so they are
    /// listed whole.
    pub(super) fn rounding(sample: &[u32], round: impl Fn(u16) -> u16) -> Self {
        let rounded = Vec::from_iter(sample.iter().map(|&bits| round(bits as u16).into()));
        let ladder = Self::fit(&rounded, 16, 0);
        let rungs = (0..=u16::MAX).map(|bits| ladder.rungs[usize::from(round(bits))]).collect();
        Self { rungs, ..ladder }
    }

    fn fit(sample: &[u32], value_bits: u32, shift: u32) -> Self {
        let mut counts = vec![0usize; 1 << (value_bits - shift)];
        sample.iter().for_each(|&bits| counts[(bits >> shift) as usize] += 1);
        let mut list = Vec::from_iter(
            (0..=u16::MAX).zip(&counts).filter(|pair| *pair.1 > 0).map(|pair| pair.0),
        );
        list.sort_by_key(|&high| std::cmp::Reverse(counts[usize::from(high)]));
        let mut totals = vec![0];
        list.iter()
            .for_each(|&high| totals.push(totals[totals.len() - 1] + counts[usize::from(high)]));

        // A tier has at most 31 bits, so two share the values of 32.
        let unlisted: &[u8] = if value_bits == 32 { &[31, 31] } else { &[16] };
        let total_bits = |own_bits: [u32; LISTED_TIERS]| {
            let (mut start, mut bits) = (0, 0);
            for (tier, own) in (1..).zip(own_bits) {
                let end = list.len().min(start + (1 << own));
                // The sample has not seen all that the tier will meet, so a long list must pay.
                bits += (totals[end] - totals[start]) * (tier + own + shift) as usize + (4 << own);
                start = end;
            }
            bits + (sample.len() - totals[start]) * (LISTED_TIERS + value_bits as usize)
        };
        let choices = || 0..=MAX_LIST_BITS.min(value_bits - shift - 2);
        let all =
            choices().flat_map(|a| choices().flat_map(move |b| choices().map(move |c| [a, b, c])));
        let own_bits = all.min_by_key(|&own_bits| total_bits(own_bits)).expect("there are choices");
        let bits = total_bits(own_bits) as f64 / sample.len().max(1) as f64;

        let last_bits = u32::from(unlisted[0]) - shift;
        let as_unlisted = |high: u32| {
            ((LISTED_TIERS as u32 + (high >> last_bits)) << 16) | (high % (1 << last_bits))
        };
        let mut rungs = Vec::from_iter((0..counts.len() as u32).map(as_unlisted));
        let listed = (0..)
            .zip(own_bits)
            .flat_map(|(tier, own)| (0..1u32 << own).map(move |at| tier << 16 | at));
        list.iter().zip(listed.clone()).for_each(|(&high, rung)| rungs[usize::from(high)] = rung);
        list.resize(listed.count(), 0);
        let widths = own_bits.iter().map(|own| (own + shift) as u8).chain(unlisted.iter().copied());
        Self { widths: widths.collect(), shift, list, rungs, bits }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `docs/format.md` says that the payload of `bits` stands for.
    fn decode(ladder: &Ladder, bits: u32) -> u32 {
        let Ladder { widths, shift, list, rungs, .. } = ladder;
        let low = (1 << shift) - 1;
        let tier = (rungs[(bits >> shift) as usize] >> 16) as usize;
        let payload = (rungs[(bits >> shift) as usize] & 0xffff) << shift | bits & low;
        assert!(payload >> widths[tier] == 0);
        let earlier = &widths[if tier < LISTED_TIERS { 0 } else { LISTED_TIERS }..tier];
        let rung = payload + earlier.iter().map(|width| 1 << width).sum::<u32>();
        match tier < LISTED_TIERS {
            true => u32::from(list[(rung >> shift) as usize]) << shift | rung & low,
            false => rung,
        }
    }

    #[test]
    fn every_value_has_a_rung_and_the_sample_short_ones() {
        let floats = (0..4000).map(|row| ((row as f32).sin() / 50.0).to_bits());
        let singles = Ladder::lossless(&Vec::from_iter(floats.clone()), 32);
        (0..=u32::MAX).step_by(99_991).for_each(|bits| assert_eq!(decode(&singles, bits), bits));
        let sample = Vec::from_iter(floats.map(|bits| bits >> 16));
        let halves = Ladder::lossless(&sample, 16);
        let coarse = Ladder::rounding(&sample, |bits| bits & !63);
        for bits in 0..1 << 16 {
            assert_eq!([decode(&halves, bits), decode(&coarse, bits)], [bits, bits & !63]);
        }
        assert!(singles.bits < 27.0 && halves.bits < 11.0 && coarse.bits < 6.0);
    }
}
