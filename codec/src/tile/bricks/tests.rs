//! Any values in any grid, at every level of instructions.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::segment::Builder;
use crate::simd::testing::at_every_level;
use crate::tile::tests::random;
use crate::tile::{Sign, with_word};

fn write<T: Word>(values: &[T], sign: Sign, grid: Grid) -> Vec<u8> {
    let mut builder = Builder::default();
    BricksDraft::new(values, sign, grid).unwrap().write(&mut builder);
    builder.finish(values.len()).0
}

fn open(bytes: Vec<u8>, size: usize) -> Result<(Segment, Bricks)> {
    let segment = Segment::resident(bytes.into())?;
    let bricks = Header::parse(&segment, |header, len| {
        header.bytes(1)?;
        Bricks::parse(header, len, size)
    })?;
    Ok((segment, bricks))
}

fn check<T: Word>(values: &[T], sign: Sign, grid: Grid, rng: &mut SmallRng) {
    let len = values.len();
    let bytes = write(values, sign, grid);
    let (segment, bricks) = open(bytes.clone(), size_of::<T>()).unwrap();
    let start = rng.random_range(0..=len);
    let span = Rows::from(start..rng.random_range(start..=len));
    let [few, many] = [0.005, 0.8]
        .map(|share| Vec::from_iter((0..len as u32).filter(|_| rng.random_bool(share))));
    at_every_level(|| {
        assert!(write(values, sign, grid) == bytes);
        for rows in [(0..len).into(), span, Rows::picks(&few), Rows::picks(&many)] {
            let mut out = vec![T::MAX; rows.len()];
            bricks.read(&segment, rows, &mut out).unwrap();
            assert!(out.into_iter().eq(rows.iter().map(|row| values[row])));
        }
    });

    // Damage gives an error or other values, and no panic.
    let mut damaged = bytes;
    for _ in 0..3 {
        let at = rng.random_range(0..damaged.len());
        damaged[at] = rng.random();
    }
    crate::segment::seal(&mut damaged);
    if let Ok((segment, bricks)) = open(damaged, size_of::<T>())
        && let Grid { lag, width, height, planes, .. } = bricks.grid
        && lag * width * height * planes == len
    {
        _ = bricks.read(&segment, (0..len).into(), &mut vec![T::ZERO; len]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_values_in_any_grid(
        size in select(vec![1, 2, 4, 8]),
        shape in select(vec![BrickShape::Series, BrickShape::Sheet, BrickShape::Block]),
        (planes, height, width, lag) in prop_oneof![
            (1..7usize, 1..36usize, 1..70usize, Just(1usize)),
            (1..3usize, 1..10usize, 30..35usize, 1..4usize),
            (Just(1), Just(1), 1000..2100usize, 1..4usize),
        ],
        holes in select(vec![0.0, 0.0, 0.02, 0.5, 1.0]),
        signed: bool,
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let len = planes * height * width * lag;
        let noise = rng.random_range(0..=32).min(rng.random_range(0..=32));
        let slope = random(noise, rng);
        let values = Vec::from_iter((0..len as u128).map(|row| {
            let bits = if rng.random_bool(0.01) { 32 } else { noise };
            let value = i128::from((slope * row + random(bits, rng)) as i32) as u128;
            if signed && rng.random_bool(holes) { 1 << (8 * size - 1) } else { value }
        }));
        let sign = if signed { Sign::Signed } else { Sign::Unsigned };
        let grid = Grid::new(shape, [height, width, lag], len);
        with_word!(size, T => check(&Vec::from_iter(values.iter().map(|&value| T::truncate(value))), sign, grid, rng));
    }
}

#[test]
fn wider_integers_are_refused() {
    let grid = Grid::new(BrickShape::Series, [1, 2, 1], 2);
    assert!(BricksDraft::new(&[0u64, 1 << 31], Sign::Signed, grid).is_none());
}
