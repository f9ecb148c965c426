//! Lets a [`Writer`](fletch_codec::Writer) encode its numeric chunks on the GPU.

use std::io;
use std::sync::{Arc, Mutex};

use arrow_array::{Array, ArrayRef};
use fletch_codec::Encoding;
use fletch_codec::layout::{Delegate, Quantizer, ROW_GROUP_ROWS, suggest_scheme};

use super::{Planned, Recipe, Scheme};
use crate::device::lock;
use crate::{Error, Gpu, Result};

impl Gpu {
    /// For [`WriteOptions::with_delegate`](fletch_codec::WriteOptions::with_delegate).
    ///
    /// The GPU encodes the chunks that a [`Scheme`] fits: in the column's forced encoding, or else in
    /// the scheme that suits a sample best, as long as that is within 2% of the writer's own choice.
    /// The writer encodes the others.
    pub fn delegate(&self) -> Arc<dyn Delegate> {
        Arc::new(Encoder { gpu: self.clone(), idle: Mutex::default() })
    }
}

#[derive(Debug)]
struct Encoder {
    gpu: Gpu,
    /// The writer calls from many threads. On streams of their own, they don't wait for each other.
    idle: Mutex<Vec<Gpu>>,
}

impl Encoder {
    fn segment(
        &self,
        pieces: &[ArrayRef],
        encoding: Encoding,
        quantizer: Option<Quantizer>,
    ) -> Result<Vec<u8>> {
        let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
        let array = arrow_select::concat::concat(&pieces).map_err(Error::invalid)?;
        let idle = lock(&self.idle).pop();
        let gpu = idle.map_or_else(|| self.gpu.fork(), Ok)?;
        let recipe = Recipe { quantizer, ..Scheme::from(encoding).into() };
        let planned = Planned::new(&gpu, &gpu.upload(&array)?, &recipe)?;
        let planned = planned.expect("a scheme fits any chunk");
        let out = gpu.alloc(planned.room)?;
        planned.write(&out)?;
        let segment = gpu.download_bytes(&out)?;
        lock(&self.idle).push(gpu.clone());
        Ok(segment)
    }
}

impl Delegate for Encoder {
    fn encode(
        &self,
        pieces: &[ArrayRef],
        forced: Option<Encoding>,
        quantizer: Option<Quantizer>,
    ) -> io::Result<Option<Vec<u8>>> {
        let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
        let encoding = match (forced, quantizer) {
            _ if !(1..=ROW_GROUP_ROWS).contains(&rows) || !pieces[0].data_type().is_primitive() => {
                None
            }
            (None | Some(Encoding::DeltaAafl), Some(_)) => Some(Encoding::DeltaAafl),
            (Some(_), Some(_)) => None,
            (forced, None) => forced.or_else(|| Some(suggest_scheme(pieces)?.0)),
        };
        match encoding.map(|encoding| self.segment(pieces, encoding, quantizer)).transpose() {
            Err(Error::Unsupported(_)) => Ok(None),
            segment => segment.map_err(io::Error::other),
        }
    }
}
