//! Reads, checks and uploads chunks, on many threads.

use std::ops::Range;
use std::sync::Mutex;

use arrow_schema::FieldRef;
use fletch_codec::RowGroupReader;
use rayon::prelude::*;

use super::DeviceFile;
use super::transfer::Transfer;
use crate::codec::column::Resident;
use crate::codec::inflate::inflated_bytes;
use crate::device::lock;
use crate::{DeviceBuffer, DeviceColumn, Result};

/// One column of the file. The reader holds the tables of a recent chunk, which the next ones
/// are likely to share.
pub(super) struct Column {
    index: usize,
    reader: Mutex<RowGroupReader>,
}

impl Column {
    pub(super) fn chunk_size(&self, group: usize) -> usize {
        let range = lock(&self.reader).columns()[0].chunk_range(group);
        (range.end - range.start) as usize
    }
}

struct FetchedColumn {
    index: usize,
    field: FieldRef,
    bytes: DeviceBuffer,
    chunks: Vec<Resident>,
}

/// Some row groups of some columns, on the device.
pub(super) struct Fetched {
    first_group: usize,
    columns: Vec<FetchedColumn>,
}

impl DeviceFile {
    pub(super) fn column_readers(&self, columns: &[usize]) -> Result<Vec<Column>> {
        let open = |&index: &usize| {
            let reader = RowGroupReader::try_new(self.reader.footer(), &[index])?;
            Ok(Column { index, reader: Mutex::new(reader) })
        };
        columns.iter().map(open).collect()
    }

    pub(super) fn fetch(&self, columns: &[Column], groups: Range<usize>) -> Result<Fetched> {
        let mut fetched = Vec::new();
        let mut transfers = Vec::new();
        let row_groups = Vec::from_iter(groups.clone());
        for column in columns {
            let (bytes, own) = Transfer::plan(&self.gpu, &lock(&column.reader), &row_groups)?;
            transfers.extend(own.into_iter().map(|transfer| (column, transfer)));
            let field = lock(&column.reader).columns()[0].field().clone();
            fetched.push(FetchedColumn { index: column.index, field, bytes, chunks: Vec::new() });
        }
        let chunks = transfers
            .par_iter()
            .with_max_len(1)
            .map(|(column, transfer)| self.transfer(column, transfer));
        let mut chunks = chunks.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        for column in &mut fetched {
            column.chunks.extend(chunks.by_ref().take(groups.len()));
        }
        Ok(Fetched { first_group: groups.start, columns: fetched })
    }

    fn transfer(&self, column: &Column, transfer: &Transfer) -> Result<Vec<Resident>> {
        let mut reader = lock(&column.reader).clone();
        let mut chunks = Vec::new();
        let file = (self.reader.footer().name(), &*self.file);
        transfer.run(&self.gpu, file, &mut reader, |_, resident| {
            chunks.push(resident);
            Ok(())
        })?;
        *lock(&column.reader) = reader;
        Ok(chunks)
    }
}

impl Fetched {
    /// About how much device memory decoding a row group takes.
    pub(super) fn decoded_bytes(&self, group: usize) -> usize {
        // Descriptors and the alignment of buffers take some too.
        let size = |column: &FetchedColumn| {
            let chunk = &column.chunks[group - self.first_group];
            chunk.decoded_bytes as usize + inflated_bytes(chunk) + chunk.node.len / 8 + 2048
        };
        self.columns.iter().map(size).sum()
    }

    /// Columns of some of the row groups.
    pub(super) fn columns(
        &self,
        file: &DeviceFile,
        groups: Range<usize>,
    ) -> Result<Vec<DeviceColumn>> {
        let plan = |column: &FetchedColumn| {
            let chunks = &column.chunks[groups.start - self.first_group..][..groups.len()];
            let name = (file.reader.footer().name(), &column.field);
            DeviceColumn::new(&file.gpu, name, column.bytes.clone(), chunks, || {
                let starts = file.reader.footer().first_rows();
                let start = starts[groups.start];
                let end = starts[groups.end];
                Ok(file
                    .reader
                    .project(&[column.index])?
                    .slice(start, (end - start) as usize)?
                    .column(0)
                    .clone())
            })
        };
        self.columns.par_iter().with_max_len(1).map(plan).collect()
    }
}
