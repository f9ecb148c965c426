//! Every way of reading a stream, at every level of instructions, against a bit-by-bit reader.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::Encoding;
use crate::rows::Rows;
use crate::segment::{Area, Builder, Header, Segment};
use crate::simd::testing::at_every_level;

pub(super) fn write<T: Word>(draft: &StreamDraft<T>, len: usize) -> (Vec<u8>, Segment, Stream) {
    let mut builder = Builder::default();
    draft.write(&mut builder);
    let (bytes, _) = builder.finish(len);
    let segment = Segment::resident(bytes.clone().into()).unwrap();
    let stream =
        Header::parse(&segment, |header, len| Stream::parse(header, len, size_of::<T>())).unwrap();
    (bytes, segment, stream)
}

/// Decodes as `docs/format.md` says, one bit at a time.
fn reference(bytes: &[u8], stream: &Stream) -> Vec<u128> {
    let StreamForm::Packed(packed) = &stream.form else { panic!("the stream is not packed") };
    let bit = |area: Area, at: usize| {
        assert!(at / 8 < area.len);
        u128::from(bytes[area.offset + at / 8] >> (at % 8) & 1)
    };
    let bits = |area, at: usize, width| (0..width).map(|k| bit(area, at + k) << k).sum::<u128>();
    let entry = |area, index: usize| bits(area, 32 * index, 32) as usize;
    let word = |area, index: usize| bits(area, 8 * stream.size * index, 8 * stream.size);
    let mut values = Vec::<u128>::new();
    for row in 0..stream.len {
        let tile = row / 1024;
        let slot = row % 1024;
        let (line, width) = match packed.width {
            Width::One(width) => (tile * width, width),
            Width::ByTile(starts) => {
                (entry(starts.area, tile), entry(starts.area, tile + 1) - entry(starts.area, tile))
            }
        };
        let place = |k: usize| {
            if !packed.options.aligned {
                return 1024 * line + slot * width + k;
            }
            let plane = k / 32;
            let in_lane = slot / 32 * (width - 32 * plane).min(32) + k % 32;
            1024 * (line + 32 * plane + in_lane / 32) + 32 * (slot % 32) + in_lane % 32
        };
        let mut number: u128 = (0..width).map(|k| bit(packed.numbers, place(k)) << k).sum();
        let mut from = match packed.reference {
            Reference::One(reference) => reference,
            Reference::ByTile(area) => word(area, tile),
        };
        if let Some(patches) = &packed.patches {
            for record in entry(patches.starts.area, tile)..entry(patches.starts.area, tile + 1) {
                let at = record * (10 + patches.width);
                if bits(patches.records, at, 10) == slot as u128 {
                    assert_eq!(number, 0, "a patched slot holds zero");
                    (from, number) =
                        (patches.reference, bits(patches.records, at + 10, patches.width));
                }
            }
        }
        let x = from.wrapping_add(packed.stride.wrapping_mul(number));
        let value = match packed.firsts {
            Some(firsts) if slot == 0 => word(firsts, tile),
            Some(_) => values[row - 1].wrapping_add(x),
            None => x,
        };
        values.push(value & u128::MAX >> (128 - 8 * stream.size));
    }
    values
}

fn check<T: Word>(values: &[T], sign: Sign, options: Options, rng: &mut SmallRng) -> Stream {
    let len = values.len();
    let draft = StreamDraft::packed(values.into(), sign, options);
    let (bytes, segment, stream) = write(&draft, len);
    assert!(
        reference(&bytes, &stream).into_iter().eq(values.iter().map(|value| value.widen())),
        "{options:?}"
    );
    let padding = bytes.len() - draft.size();
    assert!(padding < 400 + bytes.len() / 1000, "the plan misjudged the size by {padding}");

    let start = rng.random_range(0..=len);
    let span = Rows::from(start..rng.random_range(start..=len));
    let [few, many] = [0.005, 0.4]
        .map(|share| (0..len as u32).filter(|_| rng.random_bool(share)).collect::<Vec<_>>());
    at_every_level(|| {
        assert_eq!(write(&StreamDraft::packed(values.into(), sign, options), len).0, bytes);
        for rows in [(0..len).into(), span, Rows::picks(&few), Rows::picks(&many)] {
            let mut out = vec![T::MAX; rows.len()];
            stream.read(&segment, rows, &mut out).unwrap();
            assert!(out.iter().copied().eq(rows.iter().map(|row| values[row])), "{options:?}");

            let mut tiles = vec![T::MAX];
            let rest = stream.append_tiles(&segment, rows, &mut tiles).unwrap();
            tiles.extend(rest.iter().map(|row| values[row]));
            assert!(tiles[0] == T::MAX && tiles[1..] == out, "{options:?}");
        }
    });
    stream
}

pub(super) fn random(width: u32, rng: &mut SmallRng) -> u128 {
    rng.random::<u128>().checked_shr(128 - width).unwrap_or(0)
}

#[test]
fn every_width_in_both_orders() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for size in [1, 2, 4, 8, 16] {
        for width in 0..=8 * size as u32 {
            for scheme in [Encoding::Afl, Encoding::Fl] {
                let stream = with_word!(size, T => {
                    let values: Vec<T> = (0..2 * TILE + 1 + width as usize).map(|_| T::truncate(random(width, rng))).collect();
                    check(&values, Sign::Unsigned, scheme.options().unwrap(), rng)
                });
                let StreamForm::Packed(Packed { width: Width::One(stored), .. }) = stream.form
                else {
                    panic!()
                };
                assert_eq!(stored, width as usize);
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_options_at_any_length(
        size in prop::sample::select(vec![1, 2, 4, 8, 16]),
        options in (128u8..).prop_filter_map("two references", |form| Options::from_form(form).ok()),
        len in prop_oneof![0..70usize, 1020..1030usize, 0..3200usize],
        (signed, sorted, outliers) in any::<(bool, bool, bool)>(),
        stride in prop_oneof![Just(1u128), 1..5000u128],
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let bits = 8 * size as u32;
        let mut base = random(rng.random_range(0..=bits), rng);
        let mut width = rng.random_range(0..=bits);
        let values: Vec<u128> = (0..len).map(|row| {
            if row % TILE == 0 && rng.random() {
                width = rng.random_range(0..=bits);
            }
            let step = match outliers && rng.random_bool(0.02) {
                true => random(bits, rng),
                false => random(width, rng),
            };
            let value = base.wrapping_add(step.wrapping_mul(stride));
            base = if sorted { value } else { base };
            value
        }).collect();
        let sign = if signed { Sign::Signed } else { Sign::Unsigned };
        with_word!(size, T => check(&values.iter().map(|&value| T::truncate(value)).collect::<Vec<_>>(), sign, options, rng));
    }
}

fn packed(values: &[i64], options: Options) -> Packed {
    let stream = check::<u64>(
        bytemuck::cast_slice(values),
        Sign::Signed,
        options,
        &mut SmallRng::seed_from_u64(0),
    );
    let StreamForm::Packed(packed) = stream.form else { unreachable!() };
    packed
}

#[test]
fn outliers_on_either_side_become_patches() {
    let value = |row: i64| [-999, 1 << 40].get(row as usize % 200).copied().unwrap_or(row % 16);
    let packed =
        packed(&(0..2000).map(value).collect::<Vec<_>>(), Encoding::Pafl.options().unwrap());
    assert!(matches!((packed.width, packed.reference), (Width::One(4), Reference::One(0))));
    assert_eq!(packed.patches.unwrap().starts.total, 20);
}

#[test]
fn a_common_stride_is_divided_out() {
    let hours: Vec<i64> = (0..2000).map(|row| -7 + 3600 * (row * 37 % 256 - 100)).collect();
    let packed = packed(&hours, Options { stride: true, ..Encoding::Afor.options().unwrap() });
    assert!(matches!((packed.stride, packed.width), (3600, Width::One(8))));
}
