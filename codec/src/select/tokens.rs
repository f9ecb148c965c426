//! Trains OnPair's tokens, and keeps them for as long as they serve.

use crate::column::onpair::Tokenizer;
use crate::segment::TableId;

/// The bytes of rows on which tokens are tried before all rows are encoded.
const PROBE_BYTES: usize = 64 << 10;

/// The bytes of training for each token that the table may have.
const TRAINING_BYTES: usize = 128;

/// Tokens are trained anew once they do this much worse, or better, than at first.
const DRIFT: f64 = 0.06;

/// Tokens that no chunk has used are trained anew after this many chunks, in case the data changed.
const PATIENCE: usize = 8;

#[derive(Debug)]
pub(super) struct Trained {
    pub(super) tokenizer: Tokenizer,
    /// Set once a chunk has used the tokens.
    pub(super) id: Option<TableId>,
    bytes_per_code: f64,
    age: usize,
}

impl Trained {
    /// Leaves tokens for these rows, of `total` bytes, in `slot`. Returns them, and an estimate of
    /// the bytes of the rows' codes.
    pub(super) fn refresh<'a>(
        slot: &'a mut Option<Self>,
        rows: &[&[u8]],
        total: usize,
    ) -> (&'a Self, f64) {
        let probe = sample(rows, total, PROBE_BYTES, 1);
        let measure = |tokenizer: &Tokenizer| {
            let bytes: usize = probe.iter().map(|row| row.len()).sum();
            bytes.max(1) as f64 / tokenizer.encode(&probe).0.len().max(1) as f64
        };
        let kept = slot.take().map(|trained| (measure(&trained.tokenizer), trained)).filter(
            |(now, trained)| {
                (now / trained.bytes_per_code - 1.0).abs() <= DRIFT
                    && (trained.id.is_some() || trained.age < PATIENCE)
            },
        );
        let (bytes_per_code, mut trained) = kept.unwrap_or_else(|| {
            let bits = code_bits(total);
            let tokenizer = Tokenizer::train(&sample(rows, total, TRAINING_BYTES << bits, 0), bits);
            let bytes_per_code = measure(&tokenizer);
            (bytes_per_code, Self { tokenizer, id: None, bytes_per_code, age: 0 })
        });
        trained.age += 1;
        let code_bytes = f64::from(trained.tokenizer.code_bits()) / 8.0;
        (slot.insert(trained), total as f64 / bytes_per_code * code_bytes)
    }
}

/// More text repays a larger table, until the table outgrows the processor's cache.
fn code_bits(total: usize) -> u8 {
    (total.max(1).ilog2() as u8).saturating_sub(7).clamp(9, 12)
}

/// About `bytes` of the rows, evenly spread, from the piece numbered `phase`. Long rows are cut
/// into pieces, so that they are sampled too.
fn sample<'a>(rows: &[&'a [u8]], total: usize, bytes: usize, phase: usize) -> Vec<&'a [u8]> {
    let step = total.div_ceil(bytes).max(1);
    rows.iter().flat_map(|row| row.chunks(512)).skip(phase % step).step_by(step).collect()
}
