//! Components in a row, and a block's way through them.

use std::fmt;
use std::mem::swap;
use std::str::FromStr;

use super::buffer::{Buffer, misfit};
use super::{BLOCK, Component};
use crate::{Error, Result};

/// One to eight [`Component`]s, written as LC writes them.
///
/// ```
/// use fletch_codec::lc::Pipeline;
///
/// let pipeline: Pipeline = "DIFFMS_4 BIT_4 RZE_1".parse()?;
/// assert_eq!(pipeline.stages().len(), 3);
/// # Ok::<(), fletch_codec::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pipeline {
    /// The first stage also fills the places past `len`.
    stages: [Component; Self::MAX_STAGES],
    len: u8,
}

impl Pipeline {
    /// The most stages in a pipeline.
    pub const MAX_STAGES: usize = 8;

    /// Fails unless there are one to eight stages.
    pub fn try_new(stages: &[Component]) -> Result<Self> {
        if !(1..=Self::MAX_STAGES).contains(&stages.len()) {
            return Err(Error::invalid(format_args!(
                "an LC pipeline has 1 to {} stages, not {}",
                Self::MAX_STAGES,
                stages.len()
            )));
        }
        let mut pipeline = Self { stages: [stages[0]; _], len: stages.len() as u8 };
        pipeline.stages[..stages.len()].copy_from_slice(stages);
        Ok(pipeline)
    }

    /// The stages, in the order in which they encode.
    pub fn stages(&self) -> &[Component] {
        &self.stages[..self.len.into()]
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.stages().iter().map(Component::to_string).collect();
        f.pad(&names.join(" "))
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({self})")
    }
}

impl FromStr for Pipeline {
    type Err = Error;

    fn from_str(names: &str) -> Result<Self> {
        let stages = names.split_whitespace().map(str::parse).collect::<Result<Vec<_>>>()?;
        Self::try_new(&stages)
    }
}

/// Runs a stage on a block that had `block_len` bytes at first. Unless that returns true, the
/// block skips the stage.
pub(super) fn runs(
    stage: Component,
    block_len: usize,
    input: &Buffer,
    out: &mut Buffer,
    spare: &mut Buffer,
) -> bool {
    stage.encode(input, out, spare);
    !stage.is_reducer() || out.len < block_len
}

/// The memory in which blocks pass through pipelines.
#[derive(Default)]
pub(crate) struct Workspace {
    block: Buffer,
    next: Buffer,
    spare: Buffer,
}

impl Workspace {
    /// The bytes of a block of at most [`BLOCK`] bytes, and a bit for each stage that it skipped.
    pub(crate) fn encode(&mut self, pipeline: &Pipeline, block: &[u8]) -> (&[u8], u8) {
        let mut skipped = 0;
        self.block.set(block);
        for (index, &stage) in pipeline.stages().iter().enumerate() {
            match runs(stage, block.len(), &self.block, &mut self.next, &mut self.spare) {
                true => swap(&mut self.block, &mut self.next),
                false => skipped |= 1 << index,
            }
        }
        (self.block.bytes(), skipped)
    }

    /// Undoes [`encode`](Self::encode) for a block of `len` bytes.
    pub(crate) fn decode(
        &mut self,
        pipeline: &Pipeline,
        stored: &[u8],
        skipped: u8,
        len: usize,
    ) -> Result<&[u8]> {
        if stored.len() > len.min(BLOCK) {
            return Err(misfit());
        }
        self.block.set(stored);
        for (index, stage) in pipeline.stages().iter().enumerate().rev() {
            if skipped >> index & 1 == 0 || !stage.is_reducer() {
                stage.decode(&self.block, &mut self.next, &mut self.spare)?;
                swap(&mut self.block, &mut self.next);
            }
        }
        if self.block.len != len {
            return Err(misfit());
        }
        Ok(self.block.bytes())
    }
}
