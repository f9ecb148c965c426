//! The word of device memory in which kernels leave a fault.

use std::sync::Arc;

use crate::{DeviceBuffer, Error, Gpu, Result};

/// A `u32` that is 0, or a row group's number above an 8-bit `Fault` of `cuda/codec/layout.cuh`.
#[derive(Debug, Clone)]
pub(crate) struct Status {
    pub(crate) word: DeviceBuffer,
    /// What error messages start with.
    pub(crate) origin: Arc<str>,
}

impl Status {
    pub(crate) fn new(gpu: &Gpu, origin: Arc<str>) -> Result<Self> {
        let word = gpu.alloc(4)?;
        gpu.zero(&word)?;
        Ok(Self { word, origin })
    }

    /// Waits for the work on `gpu`'s stream, and returns the word.
    pub(crate) fn read(&self, gpu: &Gpu) -> Result<u32> {
        let mut word = 0;
        gpu.read(&self.word, bytemuck::bytes_of_mut(&mut word)).map(|()| word)
    }

    /// The same, with a fault as an error.
    pub(crate) fn check(&self, gpu: &Gpu) -> Result<()> {
        let word = self.read(gpu)?;
        let damage =
            |cause| Error::Corrupt(format!("damaged data in row group {}: {cause}", word >> 8));
        let error = match word as u8 {
            0 => return Ok(()),
            1 => damage("a tile's width is out of range"),
            2 => damage("a tile's patches are out of order"),
            3 => damage("a mask lists rows outside their tile"),
            4 => damage("a mask and its ranks disagree"),
            5 => damage("a code lies outside its table"),
            6 => damage("lengths and their index disagree"),
            7 => damage("a string is not UTF-8"),
            8 => Error::invalid("an index lies outside the column"),
            9 => Error::invalid("a kernel read the column with another version or value size"),
            10 => damage("an LC block does not decode to its length"),
            11 => damage("a brick's codes do not fit its cells"),
            _ => Error::invalid("a value needs more bits than the width that was given"),
        };
        Err(error.within(&self.origin))
    }
}
