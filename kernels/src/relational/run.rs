//! Runs a plan's operators, one after another on one stream.

use arrow_schema::DataType;
use bytemuck::Pod;

use super::relation::Relation;
use super::{Answer, PackedTable, Step};
use crate::device::kernel::LANES;
use crate::device::module::Module;
use crate::{DeviceBuffer, Error, Gpu, Result};

/// The warps of a block, as `ROW_THREADS` in `cuda/relational/vector.cuh` has them.
pub(super) const ROW_WARPS: usize = 8;
pub(super) const ROW_THREADS: usize = ROW_WARPS * LANES;

/// Rows are numbered in 32 bits, and a hash table has twice as many slots as rows.
pub(super) const MAX_ROWS: usize = i32::MAX as usize;

/// The blocks of a kernel whose threads loop over the rows: about what the largest GPUs hold at once.
const LOOPING_BLOCKS: usize = 1024;

/// One run of a plan. Its methods are spread over the files of this module, by operator.
pub(super) struct Run<'a> {
    pub(super) gpu: &'a Gpu,
    tables: &'a [PackedTable],
    /// A `u32` that a kernel sets if the CPU must run the plan.
    pub(super) inexact: DeviceBuffer,
}

impl Gpu {
    /// Runs `plan`, waits for it, and copies its rows to the host as columns of these types.
    ///
    /// # Safety
    ///
    /// Every column that a step names must exist and have the type that its formulas were made for,
    /// the keys of a join must have the same kind on both sides, and `types` must be the result's.
    #[doc(hidden)]
    pub unsafe fn run_plan(
        &self,
        plan: &Step,
        tables: &[PackedTable],
        types: &[DataType],
    ) -> Result<Answer> {
        let run = Run { gpu: self, tables, inexact: self.alloc(4)? };
        self.zero(&run.inexact)?;
        run.export(&run.step(plan)?, types)
    }
}

pub(super) fn check_rows(rows: u64) -> Result<usize> {
    match rows as usize {
        rows @ ..=MAX_ROWS => Ok(rows),
        _ => Err(Error::Unsupported(format!(
            "a step has more than {MAX_ROWS} rows, or a key has millions"
        ))),
    }
}

/// The threads of a kernel that loops over so many rows.
pub(super) fn looping_threads(rows: usize) -> usize {
    rows.div_ceil(ROW_THREADS).min(LOOPING_BLOCKS) * ROW_THREADS
}

impl<'a> Run<'a> {
    pub(super) fn step(&self, step: &Step) -> Result<Relation<'a>> {
        match step {
            Step::Scan(table) => self.tables[*table].relation(self.gpu),
            Step::Filter(input, test) => {
                let input = self.step(input)?;
                Ok(input.take(&self.passing_rows(&input, test)?))
            }
            Step::Compute(input, formulas) => {
                let mut relation = self.step(input)?;
                let vectors = self.compute(&relation, formulas)?;
                relation.columns.extend(vectors.into_iter().map(Into::into));
                Ok(relation)
            }
            Step::Select(input, columns) => Ok(self.step(input)?.select(columns)),
            Step::Join(join) => self.join(join),
            Step::Aggregate(input, keys, states) => {
                self.aggregate(&self.step(input)?, keys, states)
            }
            Step::Sort(input, keys, limit) => {
                let input = self.step(input)?;
                Ok(input.take(&self.sorted_rows(&input, keys, *limit)?))
            }
            Step::Limit(input, skip, limit) => {
                let input = self.step(input)?;
                let len = input.len.saturating_sub(*skip).min(limit.unwrap_or(usize::MAX));
                Ok(input.take(&self.sequence(*skip, len)?))
            }
        }
    }

    /// Launches blocks of [`ROW_THREADS`], with at least so many threads.
    ///
    /// # Safety
    ///
    /// As for [`Gpu::launch`].
    pub(super) unsafe fn launch<A: Pod>(
        &self,
        kernel: (Module, &'static str),
        threads: usize,
        arguments: A,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.gpu.launch(kernel, (threads.div_ceil(ROW_THREADS), ROW_WARPS), arguments) }
    }

    pub(super) fn filled(&self, len: usize, byte: u8) -> Result<DeviceBuffer> {
        let buffer = self.gpu.alloc(len)?;
        self.gpu.fill(&buffer, byte).map(|()| buffer)
    }

    pub(super) fn upload<T: Pod>(&self, values: &[T]) -> Result<DeviceBuffer> {
        self.gpu.upload_bytes(bytemuck::cast_slice(values))
    }

    /// Waits for the stream.
    pub(super) fn download<T: Pod>(&self, buffer: &DeviceBuffer) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); buffer.len() / size_of::<T>()];
        self.gpu.read(buffer, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }

    /// Waits for the stream.
    pub(super) fn check_exact(&self) -> Result<()> {
        match self.download::<u32>(&self.inexact)?[0] {
            0 => Ok(()),
            _ => {
                Err(Error::Unsupported("a value overflows, is not a number, or is damaged".into()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::MAX_VECTORS;
    use crate::relational::group::SHARED_STATES;
    use crate::relational::lists::{ROWS_PER_THREAD, TOTAL_THREADS};
    use crate::relational::packed::UNPACK_WARPS;

    #[test]
    fn constants_match_the_kernels() {
        let headers = crate::HEADERS.iter().filter(|(name, _)| name.starts_with("relational/"));
        let text = String::from_iter(headers.map(|(_, text)| *text));
        for (name, value) in [
            ("MAX_ROWS", MAX_ROWS),
            ("ROW_THREADS", ROW_THREADS),
            ("ROWS_PER_THREAD", ROWS_PER_THREAD),
            ("TOTAL_THREADS", TOTAL_THREADS),
            ("UNPACK_WARPS", UNPACK_WARPS),
            ("SHARED_STATES", SHARED_STATES),
            ("MAX_VECTORS", MAX_VECTORS),
        ] {
            assert!(text.contains(&format!(" {name} = {value};")), "{name}");
        }
    }
}
