//! Chooses the form of a mask.

use arrow_buffer::BooleanBuffer;

use super::{Contest, not_constant, stream};
use crate::column::mask::{Listed, MaskDraft};
use crate::tile::Sign;
use crate::{Encoding, Result};

/// A bitmap is read many times faster than gaps.
const GAPS_HANDICAP: f64 = 1.2;

pub(crate) fn choose(bits: BooleanBuffer) -> MaskDraft {
    let bitmap = MaskDraft::bitmap(bits);
    if bitmap.is_uniform() {
        return bitmap;
    }
    let mut contest = Contest::new(None, (), bitmap.size(), None);
    for listed in [Listed::Members, Listed::Others, Listed::Flips] {
        // Any denser, and irregular gaps take more than a bit a row.
        if bitmap.rows(listed).count_set_bits() <= bitmap.bits.len() / 5 {
            let gaps = as_gaps(&bitmap, listed);
            contest.offer((), gaps.size(), GAPS_HANDICAP, Some(gaps));
        }
    }
    contest.draft.unwrap_or(bitmap)
}

fn as_gaps(mask: &MaskDraft, listed: Listed) -> MaskDraft {
    mask.as_gaps(listed, |gaps| stream::flat(gaps.into(), Sign::Unsigned))
}

/// The true rows of a boolean column.
pub(crate) fn booleans(bits: BooleanBuffer, forced: Option<Encoding>) -> Result<MaskDraft> {
    let mask = MaskDraft::bitmap(bits);
    Ok(match forced {
        None => choose(mask.bits),
        Some(Encoding::Runs) => as_gaps(&mask, Listed::Flips),
        Some(Encoding::Sparse) if 2 * mask.count <= mask.bits.len() => {
            as_gaps(&mask, Listed::Members)
        }
        Some(Encoding::Sparse) => as_gaps(&mask, Listed::Others),
        Some(Encoding::Constant) if !mask.is_uniform() => return Err(not_constant()),
        Some(_) => mask,
    })
}
