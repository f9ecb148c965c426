//! Turns batches into encoded row groups. Where their bytes go is up to the writer.

use std::collections::{HashSet, VecDeque};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use rayon::prelude::*;

#[cfg(feature = "parquet")]
use super::bloom;
use super::order::{Key, OrderCheck};
use super::references::{Candidate, References};
use super::row_group::{RowGroup, Stop};
use super::schema::check_type;
use super::statistics::Summary;
use super::{Sketch, Stripe, WriteOptions, make_batch, no_such_column};
use crate::arrays::children::has_dictionary;
use crate::axes::Axes;
use crate::encode::{ColumnEncoder, Encoded};
use crate::limits::MAX_COLUMNS;
use crate::select::Wish;
use crate::{Error, Result};

/// Encodes some or all columns of a table. After an error, it may have lost rows.
#[derive(Debug)]
pub(crate) struct Encoder {
    schema: SchemaRef,
    options: WriteOptions,
    /// With their positions in `schema`.
    columns: Vec<(usize, ColumnEncoder)>,
    /// Rows that `pending` has yet to take.
    queue: VecDeque<RecordBatch>,
    pending: RowGroup,
    /// Carries the dictionaries of a table that turns out to have no rows.
    empty_batch: Option<RecordBatch>,
    order: OrderCheck,
    references: References,
    pub(crate) stripe: Stripe,
}

impl Encoder {
    /// Encodes the columns at `positions`. Fails if the options don't fit the schema.
    pub(crate) fn new(
        schema: SchemaRef,
        positions: &[usize],
        options: WriteOptions,
    ) -> Result<Self> {
        options.check()?;
        let fields = schema.fields();
        if fields.len() > MAX_COLUMNS {
            return Err(Error::too_large(format_args!(
                "{} columns are more than the limit of {MAX_COLUMNS}",
                fields.len()
            )));
        }
        let names: HashSet<_> = fields.iter().map(|field| field.name()).collect();
        let sorted = options.order.iter().map(|(name, _)| name);
        if let Some(name) = options.named_columns().chain(sorted).find(|name| !names.contains(name))
        {
            return Err(no_such_column(name, fields.iter().map(|field| field.name())));
        }
        let columns = positions.iter().map(|&position| {
            let field = &fields[position];
            let forced = options.encodings.get(field.name()).copied();
            let axes = options.axes.or_else(|| Axes::of_lists(field));
            let wish = Wish { forced, axes, ..options.wish() };
            let bound = options.error_bounds.get(field.name());
            #[cfg(feature = "parquet")]
            if options.bloom_filters.contains(field.name()) {
                bloom::check_type(field.data_type()).map_err(|e| e.in_column(field.name()))?;
            }
            check_type(field.data_type())
                .and_then(|()| Ok((position, ColumnEncoder::new(field, wish, bound.copied())?)))
                .map_err(|error| error.in_column(field.name()))
        });
        Ok(Self {
            columns: columns.collect::<Result<_>>()?,
            queue: VecDeque::new(),
            pending: RowGroup::default(),
            empty_batch: None,
            order: OrderCheck::new(sort_keys(&schema, positions, &options)),
            references: References::default(),
            stripe: Stripe::new(positions.len()),
            schema,
            options,
        })
    }

    /// Tells of rows that will be given, so that relative error bounds use their range.
    pub(crate) fn foresee(&mut self, batch: &RecordBatch) {
        for (position, encoder) in &mut self.columns {
            encoder.foresee(batch.column(*position));
        }
    }

    /// The batch under the file's schema, which is the one that says which dictionaries are ordered.
    pub(crate) fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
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
        make_batch(self.schema.clone(), batch.columns().to_vec(), batch.num_rows())
    }

    /// Adds a batch that [`conform`](Self::conform) has returned.
    pub(crate) fn push(&mut self, batch: RecordBatch) {
        self.empty_batch = (batch.num_rows() == 0).then(|| batch.clone());
        self.queue.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
    }

    /// The rows that [`next_group`](Self::next_group) has left, and about their bytes.
    pub(crate) fn pending(&self) -> (usize, usize) {
        (self.pending.rows, self.pending.bytes() as usize)
    }

    /// Adds the next complete row group to the stripe, and returns its rows as they will decode.
    pub(crate) fn next_group(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        while let Some(batch) = self.queue.front_mut() {
            let stop = self.pending.fill(batch, &self.options)?;
            self.queue.pop_front_if(|batch| batch.num_rows() == 0);
            if stop == Some(Stop::Heavy) {
                let rest = self.pending.cut_to_tiles();
                rest.into_iter().rev().for_each(|rest| self.queue.push_front(rest));
            }
            if stop.is_some() {
                return self.end_group().map(Some);
            }
        }
        Ok(None)
    }

    /// Like [`next_group`](Self::next_group), for the rows that it has left, however few.
    pub(crate) fn end_group(&mut self) -> Result<Vec<RecordBatch>> {
        let group = std::mem::take(&mut self.pending);
        if group.is_empty() {
            return Ok(Vec::new());
        }
        let fields = self.schema.fields();
        let options = &self.options;
        let columns: Vec<_> = (self.columns.par_iter_mut().with_max_len(1 + fields.len() / 256))
            .map(|(position, encoder)| {
                let field = &fields[*position];
                encode(encoder, field, &group.pieces(*position), options)
                    .map_err(|error| error.in_column(field.name()))
            })
            .collect();
        let mut columns = columns.into_iter().collect::<Result<Vec<_>>>()?;
        if self.options.wish().features {
            self.shrink(&mut columns)?;
        }
        let mut rounded = Vec::new();
        for (index, column) in columns.into_iter().enumerate() {
            let (mut encoded, ChunkStatistics { summary, zones, sketch, bloom }) = column;
            if let Some(sketch) = sketch {
                self.stripe.footer.columns[index].sketch.get_or_insert_default().merge(&sketch);
            }
            rounded.extend(encoded.rounded.take().map(|pieces| (self.columns[index].0, pieces)));
            self.stripe.add(index, encoded, summary, &zones);
            bloom.into_iter().for_each(|filter| self.stripe.add_bloom_filter(index, filter));
        }
        self.stripe.footer.row_groups.push(group.rows as u32);
        let batches = group.into_batches().into_iter().enumerate().map(|(piece, batch)| {
            if rounded.is_empty() {
                return Ok(batch);
            }
            let (schema, mut columns, rows) = batch.into_parts();
            rounded
                .iter()
                .for_each(|(position, pieces)| columns[*position] = pieces[piece].clone());
            make_batch(schema, columns, rows)
        });
        let batches = batches.collect::<Result<Vec<_>>>()?;
        for batch in &batches {
            self.order.add(|index| batch.column(self.columns[index].0).clone());
        }
        Ok(batches)
    }

    /// Saves what shows only once all chunks of a row group are encoded.
    fn shrink(&mut self, columns: &mut [(Encoded, ChunkStatistics)]) -> Result<()> {
        let chunks =
            columns.iter_mut().zip(&self.columns).map(|((encoded, _), (position, encoder))| {
                let data_type = self.schema.field(*position).data_type();
                Candidate { encoded, data_type, is_free: encoder.is_free() }
            });
        let mut chunks = Vec::from_iter(chunks);
        self.references.apply(&mut chunks, self.options.wish())?;
        chunks
            .par_iter_mut()
            .with_min_len(16)
            .filter(|chunk| chunk.is_free)
            .for_each(|chunk| chunk.encoded.shrink());

        // Where zones take about as much as the chunks, they spare a scan no reading. Those of a rising
        // column still find a row quickly, but those of a few long runs do not.
        let stored: usize = columns.iter().map(|(encoded, _)| encoded.chunk.len()).sum();
        let zones = columns.iter().flat_map(|(_, statistics)| &statistics.zones);
        if 4 * zones.map(Summary::size).sum::<usize>() > stored {
            for (_, ChunkStatistics { zones, .. }) in columns {
                if zones.windows(2).any(|pair| pair[0].starts_like(&pair[1])) {
                    zones.clear();
                }
            }
        }
        Ok(())
    }

    /// Gives a table that has ended with no rows a row group, which keeps its dictionaries.
    pub(crate) fn keep_dictionaries(&mut self) -> Result<()> {
        if let Some(mut empty) = self.empty_batch.take()
            && self.pending.is_empty()
            && self.stripe.footer.row_groups.is_empty()
            && self.schema.fields().iter().any(|field| has_dictionary(field.data_type()))
        {
            self.pending.fill(&mut empty, &self.options)?;
        }
        Ok(())
    }

    /// Adds to the stripe the tables that have waited for more entries. No rows may follow.
    pub(crate) fn end_tables(&mut self) -> Result<()> {
        for (index, (position, encoder)) in self.columns.iter_mut().enumerate() {
            let name = self.schema.field(*position).name();
            let tables = encoder.last_tables().map_err(|error| error.in_column(name))?;
            self.options.check_features(&tables.features).map_err(|error| error.in_column(name))?;
            self.stripe.add_tables(index, tables.fresh, tables.features);
        }
        Ok(())
    }

    /// The footer and the trailer, to stand at `offset`. The tables must have been ended, and the
    /// stripe written.
    pub(crate) fn ending(&mut self, offset: u64) -> Result<Vec<u8>> {
        let footer = &mut self.stripe.footer;
        footer.order.clone_from(&self.order.keys);
        for (column, (_, encoder)) in footer.columns.iter_mut().zip(&self.columns) {
            column.error_bound = encoder.error_bound();
        }
        let fields =
            self.columns.iter().map(|(position, _)| self.schema.fields()[*position].clone());
        let schema =
            Schema::new_with_metadata(Vec::from_iter(fields), self.schema.metadata().clone());
        footer.finish(&schema, offset)
    }
}

/// The keys of the options, as far as they are among the columns at `positions`, and each once.
fn sort_keys(schema: &Schema, positions: &[usize], options: &WriteOptions) -> Vec<Key> {
    let index = |name| positions.iter().position(|&at| schema.field(at).name() == name);
    let keys = options.order.iter().map_while(|(name, how)| Some((index(name)?, *how)));
    let mut seen = HashSet::new();
    keys.filter(|key| seen.insert(key.0)).collect()
}

/// What the footer is to know about a chunk.
struct ChunkStatistics {
    summary: Summary,
    zones: Vec<Summary>,
    sketch: Option<Sketch>,
    bloom: Option<Vec<u8>>,
}

fn encode(
    encoder: &mut ColumnEncoder,
    field: &Field,
    pieces: &[ArrayRef],
    options: &WriteOptions,
) -> Result<(Encoded, ChunkStatistics)> {
    let encoded = encoder.encode(field.data_type(), pieces, options.delegate.as_deref())?;
    options.check_features(&encoded.features)?;
    let pieces = encoded.rounded.as_deref().unwrap_or(pieces);
    let (summary, zones) = match options.bounds {
        true => Summary::with_zones(field.data_type(), pieces),
        false => (Summary::of_nulls(pieces), Vec::new()),
    };
    // A dictionary has far fewer strings to hash than the rows do.
    let sketch = options.bounds.then(|| match encoder.latest_dictionary() {
        Some(entries) => Sketch::of_strings(entries),
        None => Sketch::of_rows(pieces),
    });
    let bloom = match options.bloom_filters.contains(field.name()) {
        #[cfg(feature = "parquet")]
        true => Some(bloom::build(pieces)?),
        _ => None,
    };
    Ok((encoded, ChunkStatistics { summary, zones, sketch, bloom }))
}
