//! Decides which chunks of a column a delegate may encode.
//!
//! It has only a few of the encodings. So now and then a chunk is encoded both ways, and the delegate
//! gets the next ones only if it came near.

/// A trial holds for this many chunks.
const PATIENCE: usize = 15;

/// A delegate's chunks may be this much of the size of the writer's own.
const TOLERANCE: f64 = 1.02;

#[derive(Debug, Default)]
pub(super) struct Trial {
    chunks_left: usize,
    /// If the delegate passed, the most bytes that it may take for a row.
    row_bytes: Option<f64>,
}

impl Trial {
    /// Counts a chunk, and returns whether the delegate is to have it first.
    pub(super) fn is_trusted(&mut self) -> bool {
        self.chunks_left = self.chunks_left.saturating_sub(1);
        self.chunks_left > 0 && self.row_bytes.is_some()
    }

    /// Whether a trusted delegate's chunk is still as small. If not, the next trial is due.
    pub(super) fn accepts(&mut self, bytes: usize, rows: usize) -> bool {
        let is_small = self.row_bytes.is_some_and(|most| bytes as f64 <= most * rows as f64);
        self.chunks_left *= usize::from(is_small);
        is_small
    }

    pub(super) fn is_due(&self) -> bool {
        self.chunks_left == 0
    }

    /// Notes the bytes of one chunk of `rows`, from the writer and from the delegate.
    pub(super) fn judge(&mut self, own: usize, delegated: Option<usize>, rows: usize) {
        let most = TOLERANCE * own as f64;
        self.row_bytes =
            delegated.filter(|&bytes| bytes as f64 <= most).map(|_| most / rows as f64);
        self.chunks_left = PATIENCE + 1;
    }
}
