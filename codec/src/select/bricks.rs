//! Chooses whether the integers of a tensor go into bricks, and into which.

use std::borrow::Cow;

use super::ints::{self, Habit, Setting};
use crate::Encoding;
use crate::column::ints::IntsDraft;
use crate::tile::{BrickShape, BricksDraft, Grid, MAX_BRICKED, StreamDraft, Word};

/// Bricks count as this much of their size, since reading a row decodes its neighbours too.
const HANDICAP: f64 = 1.08;

/// Like [`ints::choose`], for the integers of fixed-width values.
pub(super) fn choose<'a, T: Word>(
    values: Cow<'a, [T]>,
    setting: Setting<'a>,
    habit: &mut Habit,
) -> IntsDraft<'a, T> {
    let Setting { sign, wish, .. } = setting;
    let is_forced = wish.forced == Some(Encoding::Bricks);
    let is_allowed = is_forced || (wish.features && wish.forced.is_none() && wish.axes.is_some());
    if !is_allowed || size_of::<T>() > MAX_BRICKED || values.is_empty() {
        return ints::choose(values, setting, habit);
    }
    let len = values.len();
    let mut grids = wish.axes.map_or(Vec::new(), |axes| axes.grids(len));
    grids.extend(
        (is_forced && grids.is_empty()).then(|| Grid::new(BrickShape::Series, [1, len, 1], len)),
    );
    let sized = |grid| Some((BricksDraft::estimate(&values, sign, grid)?, grid));
    let best = grids.into_iter().filter_map(sized).min_by_key(|&(size, _)| size);

    let in_rows = ints::choose(values.clone(), setting, habit);
    let wins = |size: usize| is_forced || HANDICAP * (size as f64) < in_rows.size() as f64;
    let bricks = best.filter(|&(size, _)| wins(size));
    let bricks = bricks.and_then(|(_, grid)| BricksDraft::new(&values, sign, grid));
    match bricks.filter(|bricks| wins(bricks.size())) {
        Some(bricks) => IntsDraft::direct(StreamDraft::Bricks(Box::new(bricks))),
        None => in_rows,
    }
}
