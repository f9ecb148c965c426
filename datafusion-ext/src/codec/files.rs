//! What DataFusion's message for a file leaves out.

use bytes::Bytes;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use prost::Message;

use super::damaged;
use crate::RowSelection;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Files {
    /// Those of each group in turn.
    #[prost(message, repeated, tag = "1")]
    files: Vec<File>,
    /// The ranges of one file share theirs.
    #[prost(message, repeated, tag = "2")]
    selections: Vec<Selection>,
}

/// Without its tag, a cache could take a file for an older one of the same size and second.
#[derive(Clone, PartialEq, Message)]
struct File {
    #[prost(string, optional, tag = "1")]
    e_tag: Option<String>,
    #[prost(string, optional, tag = "2")]
    version: Option<String>,
    #[prost(uint64, optional, tag = "3")]
    selection: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
struct Selection {
    #[prost(uint64, tag = "1")]
    rows: u64,
    #[prost(bytes = "bytes", tag = "2")]
    bits: Bytes,
}

impl Files {
    pub(super) fn of(groups: &[FileGroup]) -> Self {
        let mut selections: Vec<&BooleanBuffer> = Vec::new();
        let mut files = Vec::new();
        for file in groups.iter().flat_map(FileGroup::iter) {
            let selection = file.extension::<RowSelection>().map(|RowSelection(own)| {
                if !selections.last().is_some_and(|last| last.ptr_eq(own)) {
                    selections.push(own);
                }
                selections.len() as u64 - 1
            });
            let object = &file.object_meta;
            files.push(File {
                e_tag: object.e_tag.clone(),
                version: object.version.clone(),
                selection,
            });
        }
        let selections = selections.into_iter().map(|own| Selection {
            rows: own.len() as u64,
            bits: Bytes::copy_from_slice(&own.sliced()),
        });
        Self { files, selections: selections.collect() }
    }

    pub(super) fn restore(self, groups: &mut [FileGroup], table: &TableSchema) -> Result<()> {
        if groups.iter().map(FileGroup::len).sum::<usize>() != self.files.len() {
            return Err(damaged("its two lists of files differ"));
        }
        let selections = self.selections.into_iter().map(|Selection { rows, bits }| {
            match rows.div_ceil(8) <= bits.len() as u64 {
                true => Ok(RowSelection(BooleanBuffer::new(bits.into(), 0, rows as usize))),
                false => Err(damaged("a row selection is cut short")),
            }
        });
        let selections = selections.collect::<Result<Vec<_>>>()?;
        let mut extras = self.files.into_iter();
        for group in groups {
            for (index, extra) in (0..group.len()).zip(&mut extras) {
                let file = &mut group[index];
                check(file, table)?;
                (file.object_meta.e_tag, file.object_meta.version) = (extra.e_tag, extra.version);
                if let Some(selection) = extra.selection {
                    let selection = selections.get(selection as usize).cloned();
                    file.extensions
                        .insert(selection.ok_or_else(|| damaged("a row selection is missing"))?);
                }
            }
        }
        Ok(())
    }
}

fn check(file: &PartitionedFile, table: &TableSchema) -> Result<()> {
    let columns = table.table_schema().fields().len();
    let fault = if file.partition_values.len() != table.table_partition_cols().len() {
        "partition values"
    } else if file.range.as_ref().is_some_and(|range| !(0..=range.end).contains(&range.start)) {
        "range"
    } else if file.statistics.as_ref().is_some_and(|own| own.column_statistics.len() > columns) {
        "statistics"
    } else {
        return Ok(());
    };
    Err(damaged(format_args!("it has the wrong {fault} for {}", file.path())))
}
