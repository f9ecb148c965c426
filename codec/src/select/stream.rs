//! Chooses the options of a stream.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::{Contest, Wish};
use crate::tile::{
    Numbering, Options, Scope, Sign, StreamDraft, StreamPlan, Survey, TILE, TiersPlan, Word,
    delta_gain,
};

/// Whole tiles are sampled, so that deltas and each tile's range are what they will be. It is an
/// eighth of them, within these bounds.
const SAMPLED_TILES: RangeInclusive<usize> = 3..=8;

/// Tiers decode several times more slowly than packed tiles. For that, they count as this much of
/// their size, and this many bits more for each value.
pub(super) const TIERS_HANDICAP: f64 = 1.08;
const TIERS_PRICE: f64 = 0.15;

/// That for floats. Most of their bits are random, so even skewed exponents save only a tenth.
const RANGES_HANDICAP: f64 = 1.04;

/// Tiers with delta count as this much more beside a stream without, whose rows can be read one by one.
const DELTA_TIERS_HANDICAP: f64 = 1.2;

/// Whether a stream may use delta, and in what order its values compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Values(Sign),
    /// Such as gaps and token codes. They are read from the middle of a tile, so they never use delta.
    Items(Sign),
}

impl Content {
    fn sign(self) -> Sign {
        let (Self::Values(sign) | Self::Items(sign)) = self;
        sign
    }

    fn allows_delta(self) -> bool {
        matches!(self, Self::Values(_))
    }
}

/// A stream of which any one value can be read in a few steps.
pub(crate) fn flat<T: Word>(values: Cow<'_, [T]>, sign: Sign) -> StreamDraft<'_, T> {
    choose(values, Content::Items(sign), Wish::default(), None)
}

pub(crate) fn choose<T: Word>(
    values: Cow<'_, [T]>,
    content: Content,
    wish: Wish,
    previous: Option<Options>,
) -> StreamDraft<'_, T> {
    if let Some(constant) = StreamDraft::constant(&values) {
        return constant;
    }
    let sample = sample(&values);
    let sampled = best_plan(&sample, content, previous);
    let scale = values.len() as f64 / sample.len() as f64;
    let expected = sampled.size() as f64 * scale;
    let cost = |tiers: &TiersPlan<T>, scale: f64| {
        let size = scale * tiers.size() as f64;
        if wish.is_small() {
            return size;
        }
        let adds_delta = tiers.survey.delta && !sampled.options.delta;
        let handicap = match tiers.numbering {
            Numbering::ListedRanges => RANGES_HANDICAP,
            _ if adds_delta => TIERS_HANDICAP * DELTA_TIERS_HANDICAP,
            _ => TIERS_HANDICAP,
        };
        handicap * size + TIERS_PRICE * values.len() as f64 / 8.0
    };
    // Each value takes a bit in the first mask, and some take more.
    let has_chance = wish.features && 8.0 * expected > 1.4 * values.len() as f64;
    let tiers =
        has_chance.then(|| tiers_plans(&sample, content, 1.0 / scale)).into_iter().flatten();
    let tiers = tiers.min_by(|a, b| cost(a, scale).total_cmp(&cost(b, scale)));
    let tiers = tiers.filter(|tiers| cost(tiers, scale) < expected);
    let is_whole = sample.len() == values.len();
    let tiers = tiers.map(|tiers| match is_whole {
        true => tiers,
        false => {
            let survey = Survey::new(&values, content.sign(), tiers.survey.delta);
            TiersPlan::new(&values, survey, tiers.numbering, 1.0)
        }
    });
    let rival = tiers.as_ref().map_or(f64::INFINITY, |tiers| cost(tiers, 1.0));
    let plan = (rival >= expected).then(|| match is_whole {
        true => with_order(sampled),
        false => with_order(extend_plan(&values, content, &sampled, expected, previous)),
    });
    let plain = size_of_val(&*values);
    match (plan.filter(|plan| plan.size() as f64 <= rival), tiers) {
        (None, Some(tiers)) => StreamDraft::Tiers(values, Box::new(tiers)),
        // Packing must save enough to be worth unpacking.
        (Some(plan), _) if plan.size() < plain - plain / 64 => StreamDraft::Packed(values, plan),
        _ => StreamDraft::Plain(values),
    }
}

/// The plan for all values, given that for their sample and the bytes that it leads one to expect.
fn extend_plan<T: Word>(
    values: &[T],
    content: Content,
    sampled: &StreamPlan<T>,
    expected: f64,
    previous: Option<Options>,
) -> StreamPlan<T> {
    let plan = StreamPlan::new(values, content.sign(), Options { stride: true, ..sampled.options });
    if plan.size() as f64 <= 1.125 * expected {
        return plan;
    }
    // The sample missed something, such as a few outliers.
    best_plan(values, content, previous)
}

/// Aligned streams decode much faster, but pad their last tile.
fn with_order<T: Word>(mut plan: StreamPlan<T>) -> StreamPlan<T> {
    let horizontal = plan.size();
    plan.options.aligned = true;
    plan.options.aligned = plan.size() <= horizontal + horizontal / 24;
    plan
}

/// The stream in tiers, whatever they take.
pub(crate) fn in_tiers<T: Word>(values: Cow<'_, [T]>, sign: Sign) -> StreamDraft<'_, T> {
    let plans = tiers_plans(&values, Content::Values(sign), 1.0);
    let plan = plans.into_iter().min_by_key(TiersPlan::size).expect("there are plans");
    StreamDraft::Tiers(values, Box::new(plan))
}

/// Plans for the numberings that could suit the values. `share` is what part of the stream those are.
fn tiers_plans<T: Word>(values: &[T], content: Content, share: f64) -> Vec<TiersPlan<T>> {
    use Numbering::*;
    let gain = if content.allows_delta() { delta_gain(values, content.sign()) } else { 0.0 };
    let mut plans = Vec::new();
    for (delta, is_likely) in [(false, gain < 3.0), (true, gain > 0.4)] {
        let Some(survey) = is_likely.then(|| Survey::new(values, content.sign(), delta)) else {
            continue;
        };
        let numberings: &[_] = match survey.width {
            // A list orders a few values in any way, for a few bytes.
            ..=7 => &[Listed],
            _ if delta => &[Rising, Folded, Listed],
            // These may well be floats.
            width if width + 1 >= T::BITS as usize && matches!(T::BITS, 16 | 32) => {
                &[Rising, ListedRanges]
            }
            8..=16 => &[Rising, Listed],
            _ => &[Rising, Folded],
        };
        plans.extend(
            numberings.iter().map(|&numbering| TiersPlan::new(values, survey, numbering, share)),
        );
    }
    plans
}

pub(crate) fn sample<T: Word>(values: &[T]) -> Cow<'_, [T]> {
    let tiles = values.len() / TILE;
    let sampled = (tiles / 8).clamp(*SAMPLED_TILES.start(), *SAMPLED_TILES.end());
    if tiles <= sampled {
        return values.into();
    }
    let tile = |index| &values[index * (tiles - 1) / (sampled - 1) * TILE..][..TILE];
    (0..sampled).map(tile).collect::<Vec<_>>().concat().into()
}

/// The best horizontal plan. The order changes nothing else, and is settled afterwards.
fn best_plan<T: Word>(values: &[T], content: Content, previous: Option<Options>) -> StreamPlan<T> {
    let kind = |options: Options| (options.delta, options.width, options.patches);
    let plan = |(delta, scope, patches)| {
        let options = Options {
            delta,
            width: scope,
            reference: Some(scope),
            patches,
            stride: true,
            aligned: false,
        };
        StreamPlan::new(values, content.sign(), options)
    };
    let tries_delta = content.allows_delta() && delta_gain(values, content.sign()) >= 0.0;
    let simplest = plan((false, Scope::Stream, false));
    let mut contest =
        Contest::new(previous.map(kind), kind(simplest.options), simplest.size(), simplest);
    for (delta, for_delta) in [(false, 1.0), (true, 1.06)] {
        for (scope, for_scope) in [(Scope::Stream, 1.0), (Scope::Tile, 1.02)] {
            for (patches, for_patches) in [(false, 1.0), (true, 1.03)] {
                let is_new = delta || scope == Scope::Tile || patches;
                let applies =
                    (!delta || tries_delta) && (scope == Scope::Stream || values.len() > TILE);
                if is_new && applies {
                    let plan = plan((delta, scope, patches));
                    contest.offer(
                        (delta, scope, patches),
                        plan.size(),
                        for_delta * for_scope * for_patches,
                        plan,
                    );
                }
            }
        }
    }
    contest.draft
}
