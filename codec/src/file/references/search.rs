//! Finds, from a few tiles, which columns seem to follow from which.

use rayon::prelude::*;

use super::{Kind, ROWS_PER_ENTRY, Tie, pays};
use crate::Result;
use crate::column::ints::grow;
use crate::column::leaf::Leaf;
use crate::rows::TileRows;
use crate::simd::vectorized;
use crate::tile::{Sign, TILE, Word, tile_count, with_word};

/// A column is compared with so many candidates on either side, which keeps the time linear.
const NEIGHBOURS: usize = 32;

const SAMPLED_TILES: usize = 4;

/// The rows, or pairs of rows, on which two columns are compared.
const PROBES: usize = 128;

/// Tables tend to put first what is read most, so an earlier column is the better base by this much.
const EARLIER: f64 = 1.1;

/// What is known of a column from some of its rows. All columns have the same ones.
struct Sample<'a> {
    column: usize,
    leaf: &'a Leaf,
    values: Vec<i64>,
    /// The differences between rows that lie far apart.
    steps: Vec<i64>,
    /// The bits that a step takes, and those of them that a common factor makes needless.
    step_bits: f64,
    factor_bits: f64,
    /// If it could be a function's base: pairs of rows with equal values, and its entries.
    twins: Option<(Vec<[u16; 2]>, usize)>,
    /// The bits of the greatest value's distance from the least.
    width: f64,
}

/// The ties that seem to pay. No column is both a base and one that refers.
pub(super) fn find(leaves: &[Option<Leaf>]) -> Result<Vec<Tie>> {
    let leaves =
        leaves.iter().enumerate().filter_map(|(column, leaf)| Some((column, leaf.as_ref()?)));
    let leaves = Vec::from_iter(leaves);
    if leaves.len() < 2 {
        return Ok(Vec::new());
    }
    let samples = leaves.par_iter().map(|&(column, leaf)| Sample::new(column, leaf));
    let samples = samples.collect::<Result<Vec<_>>>()?;
    let offers_of = |base: usize| {
        let near = base.saturating_sub(NEIGHBOURS)..samples.len().min(base + NEIGHBOURS + 1);
        let offer = |own: usize| {
            let (saved, kind) = samples[own].saving(&samples[base])?;
            Some((own, kind, if base < own { EARLIER * saved } else { saved }))
        };
        Vec::from_iter(near.filter(|&own| own != base).filter_map(offer))
    };
    let offers: Vec<_> = (0..samples.len()).into_par_iter().map(offers_of).collect();

    // The bases that save the most in all take their turns first.
    let mut best = vec![0.0; samples.len()];
    offers.iter().flatten().for_each(|&(own, _, saved)| best[own] = saved.max(best[own]));
    let totals =
        Vec::from_iter(offers.iter().map(|offers| offers.iter().map(|offer| offer.2).sum()));
    let mut bases = Vec::from_iter(0..samples.len());
    bases.sort_by(|&a, &b| f64::total_cmp(&totals[b], &totals[a]));
    let mut is_taken = vec![false; samples.len()];
    let mut ties = Vec::new();
    for base in bases {
        if is_taken[base] {
            continue;
        }
        for &(own, kind, saved) in &offers[base] {
            // A column waits for a base that suits it far better.
            if !is_taken[own] && saved >= best[own] / 2.0 {
                is_taken[own] = true;
                is_taken[base] = true;
                ties.push(Tie { column: samples[own].column, base: samples[base].column, kind });
            }
        }
    }
    Ok(ties)
}

/// About the bits that it takes to store each of these.
#[inline(always)]
fn mean_bits(steps: impl ExactSizeIterator<Item = i64>) -> f64 {
    let count = steps.len().max(1);
    let bits = |step: i64| ((step << 1 ^ step >> 63) as u64).bit_len();
    let total: u32 = vectorized(
        #[inline(always)]
        || steps.map(bits).sum(),
    );
    f64::from(total) / count as f64
}

fn common_factor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_factor(b, a % b) }
}

impl<'a> Sample<'a> {
    fn new(column: usize, leaf: &'a Leaf) -> Result<Self> {
        let rows = leaf.validity.len;
        let tiles = tile_count(rows);
        let sampled = tiles.min(SAMPLED_TILES);
        let values = with_word!(leaf.ints.stream.size, T => {
            let mut words = Vec::<T>::new();
            for tile in (0..sampled).map(|index| (2 * index + 1) * tiles / (2 * sampled)) {
                let rows = TileRows::whole(tile, rows);
                leaf.ints.read_tile(&leaf.segment, rows, grow(&mut words, rows.len()))?;
            }
            let unused = if leaf.sign == Sign::Signed { 64u32.saturating_sub(T::BITS) } else { 0 };
            Vec::from_iter(words.iter().map(|word| (word.widen() as i64) << unused >> unused))
        });
        let probes = (0..=PROBES).map(|probe| values[scatter(probe, values.len())]);
        let probes = Vec::from_iter(probes);
        let steps = Vec::from_iter(probes.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])));
        let factor = steps.iter().fold(0, |factor, step| match factor {
            1 => 1,
            _ => common_factor(step.unsigned_abs(), factor),
        });
        let factor_bits = (factor.max(1) as f64).log2();
        let least = values.iter().copied().min().unwrap_or(0);
        let range = values.iter().copied().max().unwrap_or(0).abs_diff(least);
        let entries = Some(range as usize).filter(|&range| range < rows / ROWS_PER_ENTRY);
        Ok(Self {
            column,
            leaf,
            step_bits: mean_bits(steps.iter().copied()),
            factor_bits,
            twins: entries.map(|range| (twins(&values, least, range), range + 1)),
            width: f64::from(range.bit_len()) - factor_bits,
            steps,
            values,
        })
    }

    /// About how many bytes it saves by referring to `base`, and how, if that pays.
    fn saving(&self, base: &Self) -> Option<(f64, Kind)> {
        let rows = self.leaf.validity.len as f64;
        let own_bits = 8.0 * self.leaf.ints_bytes() as f64 / rows;
        let ways = [
            (self.difference_bits(base, own_bits), Kind::Difference),
            (self.function_bits(base, own_bits), Kind::Function),
        ];
        let ways = ways.into_iter().filter_map(|(bits, kind)| Some((bits?, kind)));
        let (bits, kind) = ways.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let saved = (own_bits - bits) * rows / 8.0;
        pays(saved, self.leaf, base.leaf).then_some((saved, kind))
    }

    /// The bits that a row would take as a difference.
    fn difference_bits(&self, base: &Self, own_bits: f64) -> Option<f64> {
        if self.leaf.ints.stream.size != base.leaf.ints.stream.size {
            return None;
        }
        let steps = self.steps.iter().zip(&base.steps).map(|(own, base)| own.wrapping_sub(*base));
        let bits = mean_bits(steps);
        let share = (bits - self.factor_bits).max(0.0) / (self.step_bits - self.factor_bits);
        // Where steps overstate what the column takes, its rows are mostly zeros, or else sorted.
        let alone = self.step_bits - self.factor_bits;
        (bits < self.step_bits).then(|| share * own_bits.max(0.7 * alone))
    }

    /// The bits that a row would take as a function.
    fn function_bits(&self, base: &Self, own_bits: f64) -> Option<f64> {
        /// Fewer pairs that differ by chance would tell nothing.
        const MIN_EVIDENCE: usize = 12;
        let (twins, entries) = base.twins.as_ref()?;
        let differs = |a: u16, b: u16| self.values[usize::from(a)] != self.values[usize::from(b)];
        let misses =
            twins.iter().filter(|&&[a, b]| differs(a, b)).take(twins.len() / 2 + 1).count();
        if 2 * misses > twins.len() {
            return None;
        }
        let strangers = twins.iter().zip(twins.iter().cycle().skip(1));
        let by_chance = strangers.filter(|(one, other)| differs(one[0], other[1])).count();
        let table = *entries as f64 * self.width / self.leaf.validity.len as f64;
        // A miss takes more than a row does alone, since its place must be stored too.
        (by_chance >= MIN_EVIDENCE)
            .then(|| table + 1.25 * own_bits * misses as f64 / by_chance as f64)
    }
}

/// A row below `len` for each probe. Those of neighbouring probes lie far apart.
fn scatter(probe: usize, len: usize) -> usize {
    ((u64::from((probe as u32).wrapping_mul(0x9e37_79b9)) * len as u64) >> 32) as usize
}

/// Pairs of rows with equal values. They lie in different tiles if there are several, since
/// neighbours are often alike in every column.
fn twins(values: &[i64], least: i64, range: usize) -> Vec<[u16; 2]> {
    let mut latest = vec![None; range + 1];
    let mut pairs = Vec::new();
    let stretch = if values.len() >= 2 * TILE { TILE } else { values.len().div_ceil(4) };
    for (first, values) in (0..).step_by(stretch).zip(values.chunks(stretch)) {
        let rows = || (first..).zip(values.iter().map(|value| value.abs_diff(least) as usize));
        pairs.extend(rows().filter_map(|(row, code)| Some([latest[code]?, row])));
        rows().for_each(|(row, code)| latest[code] = Some(row));
    }
    let count = pairs.len().min(PROBES);
    (0..count).map(|probe| pairs[scatter(probe, pairs.len())]).collect()
}
