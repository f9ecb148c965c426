//! Every numbering, at every level of instructions, against a bit-by-bit reader.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::rows::Rows;
use crate::simd::testing::at_every_level;
use crate::tile::tests::{random, write};
use crate::tile::{Sign, StreamDraft, StreamForm, Survey, with_word};

/// The numbers of a tile of `len` values, as `docs/format.md` gives them.
fn reference(bytes: &[u8], tiers: &Tiers, tile: usize, len: usize) -> Vec<u32> {
    let bits = |area: Area, at: usize, width: usize| -> u32 {
        (0..width)
            .map(|k| u32::from(bytes[area.offset + (at + k) / 8] >> ((at + k) % 8) & 1) << k)
            .sum()
    };
    let Ladder { widths, listed, shift } = &tiers.ladder;
    let mut numbers = vec![0; len];
    let mut slots = Vec::from_iter(0..len);
    let mut at = 8 * bits(tiers.starts.area, 32 * tile, 32) as usize;
    for (tier, &width) in widths.iter().enumerate() {
        let mut deeper = Vec::new();
        if tier + 1 < widths.len() {
            let goes_on = |index| bits(tiers.tiles, at + index, 1) == 1;
            deeper = Vec::from_iter((0..slots.len()).filter(|&i| goes_on(i)).map(|i| slots[i]));
            at += slots.len().next_multiple_of(8);
        }
        let earlier = &widths[if tier < *listed { 0 } else { *listed }..tier];
        for slot in slots.iter().filter(|slot| deeper.binary_search(slot).is_err()) {
            let index = earlier.iter().map(|width| 1 << width).sum::<u32>()
                + bits(tiers.tiles, at, width.into());
            numbers[*slot] = match tier < *listed {
                true => {
                    bits(tiers.list, 16 * (index >> shift) as usize, 16) << shift
                        | (index % (1 << shift))
                }
                false => index,
            };
            at += usize::from(width);
        }
        at = at.next_multiple_of(8);
        slots = deeper;
    }
    assert_eq!(at, 8 * bits(tiers.starts.area, 32 * tile + 32, 32) as usize);
    numbers
}

fn check<T: Word>(values: &[T], sign: Sign, delta: bool, numbering: Numbering, rng: &mut SmallRng) {
    let len = values.len();
    let draft = || {
        let plan = TiersPlan::new(values, Survey::new(values, sign, delta), numbering, 1.0);
        StreamDraft::Tiers(values.into(), Box::new(plan))
    };
    let (bytes, segment, stream) = write(&draft(), len);
    let (planned, written) = (draft().size(), bytes.len());
    assert!(written < 600 + planned * 5 / 4, "{planned} bytes were planned, not {written}");
    let StreamForm::Tiers(tiers) = &stream.form else { panic!("the stream is not in tiers") };
    for (tile, values) in values.chunks(TILE).enumerate() {
        let mut expected = vec![T::ZERO; values.len()];
        let stride = T::truncate(tiers.stride);
        for (value, number) in expected.iter_mut().zip(reference(&bytes, tiers, tile, values.len()))
        {
            let number = match i128::from(number) {
                number if !tiers.folded => number,
                even if even % 2 == 0 => even / 2,
                odd => -(odd + 1) / 2,
            };
            *value = T::truncate(tiers.reference)
                .wrapping_add(stride.wrapping_mul(T::truncate(number as u128)));
        }
        if let Some(patches) = &tiers.patches {
            patches.apply(&segment, TileRows::whole(tile, len), stride, &mut expected).unwrap();
        }
        for slot in (0..values.len()).filter(|_| delta) {
            expected[slot] =
                if slot == 0 { values[0] } else { expected[slot - 1].wrapping_add(expected[slot]) };
        }
        assert!(expected == values);
    }

    let start = rng.random_range(0..=len);
    let span = Rows::from(start..rng.random_range(start..=len));
    let [few, many] = [0.005, 0.4]
        .map(|share| Vec::from_iter((0..len as u32).filter(|_| rng.random_bool(share))));
    at_every_level(|| {
        assert_eq!(write(&draft(), len).0, bytes);
        for rows in [(0..len).into(), span, Rows::picks(&few), Rows::picks(&many)] {
            let mut out = vec![T::MAX; rows.len()];
            stream.read(&segment, rows, &mut out).unwrap();
            assert!(out.into_iter().eq(rows.iter().map(|row| values[row])));
        }
    });
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_numbering_of_any_values(
        size in select(vec![1, 2, 4, 8, 16]),
        numbering in select(vec![Numbering::Rising, Numbering::Folded, Numbering::Listed, Numbering::ListedRanges]),
        len in prop_oneof![0..70usize, 1020..1030usize, 0..3200usize],
        (signed, delta, outliers, two_sided, scattered) in any::<(bool, bool, bool, bool, bool)>(),
        stride in prop_oneof![Just(1u128), 1..5000u128],
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let bits = 8 * size as u32;
        let mut base = random(rng.random_range(0..=bits), rng);
        let widest = rng.random_range(0..=bits.min(36));
        let narrowest = rng.random_range(0..=widest);
        let values = Vec::from_iter((0..len).map(|_| {
            let width = rng.random_range(narrowest..=widest).min(rng.random_range(narrowest..=widest));
            let mut step = random(if outliers && rng.random_bool(0.02) { bits } else { width }, rng);
            if scattered {
                step = step.wrapping_mul(40_503) % (1 << widest);
            }
            if two_sided && rng.random() {
                step = step.wrapping_neg();
            }
            let value = base.wrapping_add(step.wrapping_mul(stride));
            base = if delta { value } else { base };
            value
        }));
        let sign = if signed { Sign::Signed } else { Sign::Unsigned };
        with_word!(size, T => check(&Vec::from_iter(values.iter().map(|&value| T::truncate(value))), sign, delta, numbering, rng));
    }
}
