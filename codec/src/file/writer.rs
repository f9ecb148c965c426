//! Writes a file, a row group at a time.

use std::collections::{HashSet, VecDeque};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, SchemaRef};
use rayon::prelude::*;

use super::footer::no_such_column;
use super::footer_builder::FooterBuilder;
use super::row_group::{RowGroup, Stop};
use super::schema::check_type;
use super::statistics::Summary;
use super::{AtomicFile, WriteOptions, file_header};
use crate::arrays::children::has_dictionary;
use crate::encode::{ColumnEncoder, Encoded};
use crate::limits::MAX_COLUMNS;
use crate::select::Wish;
use crate::{Error, Result};

/// Writes record batches as a Fletch file.
///
/// It holds one row group in memory, and encodes its columns in parallel on the current
/// [rayon] pool. The bytes depend neither on the number of threads nor on the size of the batches.
/// After an error in encoding or writing, every later call fails too.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    written: u64,
    /// For errors.
    name: String,
    schema: SchemaRef,
    options: WriteOptions,
    encoders: Vec<ColumnEncoder>,
    pending: RowGroup,
    /// Carries the dictionaries of a table that turns out to have no rows.
    empty_batch: Option<RecordBatch>,
    footer: FooterBuilder,
    failed: bool,
}

impl Writer<AtomicFile> {
    /// Starts a file that appears under `path` only when [`close`](Self::close) succeeds.
    pub fn create(
        path: impl AsRef<Path>,
        schema: SchemaRef,
        options: WriteOptions,
    ) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let writer = Self::try_new(AtomicFile::create(path)?, schema, options)
            .map_err(|error| error.in_file(&name))?;
        Ok(Self { name, ..writer })
    }

    /// Finishes the file and gives it its name.
    pub fn close(self) -> Result<()> {
        self.finish()?.commit()
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file in `out`. Fails if the options don't fit the schema.
    pub fn try_new(out: W, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        options.check()?;
        let fields = schema.fields();
        if fields.len() > MAX_COLUMNS {
            return Err(Error::too_large(format_args!(
                "{} columns are more than the limit of {MAX_COLUMNS}",
                fields.len()
            )));
        }
        let names: HashSet<_> = fields.iter().map(|field| field.name()).collect();
        if let Some(name) = options
            .encodings
            .keys()
            .chain(options.error_bounds.keys())
            .find(|name| !names.contains(name))
        {
            return Err(no_such_column(name, fields.iter().map(|field| field.name())));
        }
        let encoders = fields.iter().map(|field| {
            let forced = options.encodings.get(field.name()).copied();
            let (wish, bound) =
                (Wish { forced, profile: options.profile }, options.error_bounds.get(field.name()));
            check_type(field.data_type())
                .and_then(|()| ColumnEncoder::new(field, wish, bound.copied()))
                .map_err(|error| error.in_column(field.name()))
        });
        let mut writer = Self {
            out,
            written: 0,
            name: String::new(),
            encoders: encoders.collect::<Result<_>>()?,
            pending: RowGroup::default(),
            empty_batch: None,
            footer: FooterBuilder::new(fields.len()),
            failed: false,
            schema,
            options,
        };
        writer.append(&file_header())?;
        Ok(writer)
    }

    /// Tells the writer of rows that it will be given, so that relative error bounds use their range.
    pub(crate) fn foresee(&mut self, batch: &RecordBatch) {
        let columns = self.encoders.iter_mut().zip(batch.columns());
        columns.for_each(|(encoder, column)| encoder.foresee(column));
    }

    /// Adds rows. Their columns must have the schema's types.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = self.conform(batch).map_err(|error| error.in_file(&self.name))?;
        if batch.num_rows() == 0 {
            self.empty_batch = Some(batch);
            return self.guarded(|_| Ok(()));
        }
        self.empty_batch = None;
        self.guarded(|writer| writer.add(batch))
    }

    /// Writes the last row group and the footer, and returns the output.
    pub fn finish(mut self) -> Result<W> {
        self.guarded(|writer| {
            let has_no_rows = writer.pending.is_empty() && writer.footer.row_groups.is_empty();
            if let Some(mut empty) = writer.empty_batch.take()
                && has_no_rows
                && writer.schema.fields().iter().any(|field| has_dictionary(field.data_type()))
            {
                writer.pending.fill(&mut empty, &writer.options)?;
            }
            writer.flush()?;
            for (column, encoder) in writer.footer.columns.iter_mut().zip(&writer.encoders) {
                column.error_bound = encoder.error_bound();
            }
            writer.append(&writer.footer.finish(&writer.schema, writer.written)?)?;
            Ok(writer.out.flush()?)
        })?;
        Ok(self.out)
    }

    /// Runs a step that may lose rows if it fails. So after a failure, nothing more is written.
    fn guarded(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let result = match std::mem::replace(&mut self.failed, true) {
            true => Err(Error::invalid("the file is incomplete, because an earlier write failed")),
            false => step(self),
        };
        self.failed = result.is_err();
        result.map_err(|error| error.in_file(&self.name))
    }

    /// The batch under the file's schema, which is the one that says which dictionaries are ordered.
    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let fields = self.schema.fields();
        if batch.num_columns() != fields.len() {
            return Err(Error::invalid(format_args!(
                "a batch has {} columns, and the file {}",
                batch.num_columns(),
                fields.len()
            )));
        }
        for ((field, given), column) in
            fields.iter().zip(batch.schema_ref().fields()).zip(batch.columns())
        {
            let cause = if given.name() != field.name() {
                format!("a batch has the column {:?} in its place", given.name())
            } else if column.data_type() != field.data_type() {
                format!(
                    "a batch has the type {}, and the file {}",
                    column.data_type(),
                    field.data_type()
                )
            } else if !field.is_nullable() && column.null_count() > 0 {
                "a batch has nulls, and the file's schema allows none".into()
            } else {
                continue;
            };
            return Err(Error::invalid(cause).in_column(field.name()));
        }
        super::reader::make_batch(self.schema.clone(), batch.columns().to_vec(), batch.num_rows())
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let mut queue = VecDeque::from([batch]);
        while let Some(batch) = queue.front_mut() {
            let stop = self.pending.fill(batch, &self.options)?;
            queue.pop_front_if(|batch| batch.num_rows() == 0);
            if stop == Some(Stop::Heavy) {
                self.pending
                    .cut_to_tiles()
                    .into_iter()
                    .rev()
                    .for_each(|rest| queue.push_front(rest));
            }
            if stop.is_some() {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let group = std::mem::take(&mut self.pending);
        if group.is_empty() {
            return Ok(());
        }
        let (fields, options) = (self.schema.fields(), &self.options);
        let columns: Vec<_> =
            (self.encoders.par_iter_mut().with_max_len(1 + fields.len() / 256).enumerate())
                .map(|(index, encoder)| {
                    let field = &fields[index];
                    encode(encoder, field, &group.pieces(index), options)
                        .map_err(|error| error.in_column(field.name()))
                })
                .collect();
        for (index, column) in columns.into_iter().enumerate() {
            let (encoded, (summary, zones)) = column?;
            for table in &encoded.tables {
                let place = self.append(table)?;
                self.footer.columns[index].add_table(place);
            }
            let place = self.append(&encoded.chunk)?;
            self.footer.columns[index].add_chunk(place, &encoded.needs, &summary);
            self.footer.columns[index].add_zones(self.footer.row_groups.len(), &zones);
        }
        self.footer.row_groups.push(group.rows as u32);
        self.footer.check_size()
    }

    fn append(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        self.out.write_all(bytes)?;
        self.written += bytes.len() as u64;
        Ok(self.written - bytes.len() as u64..self.written)
    }
}

fn encode(
    encoder: &mut ColumnEncoder,
    field: &Field,
    pieces: &[ArrayRef],
    options: &WriteOptions,
) -> Result<(Encoded, (Summary, Vec<Summary>))> {
    let encoded = encoder.encode(field.data_type(), pieces, options.delegate.as_deref())?;
    let pieces = encoded.rounded.as_deref().unwrap_or(pieces);
    let statistics = match options.bounds {
        true => Summary::with_zones(field.data_type(), pieces),
        false => (Summary::of_nulls(pieces), Vec::new()),
    };
    Ok((encoded, statistics))
}
