//! One array, compressed in memory.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::{Field, FieldRef, Schema};
use bytes::Bytes;

use crate::axes::Axes;
use crate::file::{Gather, row_numbers};
use crate::{Chunk, ColumnReader, Encoding, Error, Footer, Result, Source, WriteOptions, Writer};

/// An Arrow array, compressed into one relocatable buffer, with direct access to any row.
///
/// The buffer is a Fletch file of one column. It has offsets and no pointers, so it can be stored,
/// sent, or copied to a GPU as it is. Cloning is cheap.
///
/// ```
/// use arrow_array::{Array, Int64Array};
/// use fletch_codec::CompressedColumn;
///
/// let array = Int64Array::from_iter_values((0..100_000).map(|row| 7 * row));
/// let column = CompressedColumn::encode(&array, None)?;
/// assert!(column.as_bytes().len() < 2_000);
///
/// let column = CompressedColumn::from_bytes(column.as_bytes().clone())?;
/// assert_eq!(column.take(&[99_999, 3])?.as_ref(), &Int64Array::from(vec![699_993, 21]) as &dyn Array);
/// # Ok::<(), fletch_codec::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct CompressedColumn {
    bytes: Bytes,
    footer: Footer,
    column: ColumnReader,
    chunks: Arc<[Chunk]>,
}

impl CompressedColumn {
    /// Compresses `array`, with this encoding or else with the ones that suit it.
    ///
    /// # Errors
    /// If the encoding does not apply to the array's type, or a row is past the [`limits`](crate::limits).
    pub fn encode(array: &dyn Array, encoding: Option<Encoding>) -> Result<Self> {
        let options = encoding
            .into_iter()
            .fold(WriteOptions::default(), |options, encoding| options.with_encoding("", encoding));
        Self::encode_field(Field::new("", array.data_type().clone(), true), array, options)
    }

    /// Compresses `array` together with its field, which holds what an array cannot: a name,
    /// metadata, an extension type, and whether a dictionary is ordered.
    ///
    /// If the values are a tensor in row-major order, give its shape as the metadata `fletch.shape`, such
    /// as `[90, 180]`. They can then be predicted along every axis.
    ///
    /// # Errors
    /// If the array does not match the field, or the options do not fit it.
    pub fn encode_field(
        field: impl Into<FieldRef>,
        array: &dyn Array,
        options: WriteOptions,
    ) -> Result<Self> {
        let schema = Arc::new(Schema::new([field.into()]));
        let mut options = options.for_tensor(Axes::of_flat(schema.field(0), array.len()));
        options.bounds = false;
        let mut writer = Writer::try_new(Vec::new(), schema.clone(), options)?;
        let batch = RecordBatch::try_new(schema, vec![array.slice(0, array.len())])
            .map_err(Error::invalid)?;
        writer.foresee(&batch);
        writer.write(&batch)?;
        let mut bytes = writer.finish()?;
        bytes.shrink_to_fit();
        Self::from_bytes(bytes.into())
    }

    /// Opens what [`as_bytes`](Self::as_bytes) gave, without copying it, and checks its checksums.
    ///
    /// # Errors
    /// If the bytes are damaged, are not those of one column, or need a later release.
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        let footer = Footer::read("", &(Arc::new(bytes.clone()) as Arc<dyn Source>))?;
        if footer.num_columns() != 1 {
            return Err(Error::invalid(format_args!(
                "the bytes hold {} columns, not one",
                footer.num_columns()
            )));
        }
        let mut column = footer.column(0)?;
        let chunks = (0..footer.row_groups().len())
            .map(|group| column.open(group, |place| bytes.read(place)));
        Ok(Self { chunks: chunks.collect::<Result<_>>()?, bytes, footer, column })
    }

    /// The buffer.
    pub fn as_bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The column's name, type and metadata.
    pub fn field(&self) -> &FieldRef {
        self.column.field()
    }

    /// The most by which a value differs from the one that was given, if there was an error bound.
    pub fn error_bound(&self) -> Option<f64> {
        self.column.error_bound()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.footer.num_rows() as usize
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The chunks, in the order of their rows.
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// Decodes every row. For bytes from a stranger, add up [`Chunk::decoded_bytes`] first.
    pub fn decode(&self) -> Result<ArrayRef> {
        self.slice(0, self.len())
    }

    /// Decodes `len` rows from `offset`.
    ///
    /// # Errors
    /// If the rows reach past the end.
    pub fn slice(&self, offset: usize, len: usize) -> Result<ArrayRef> {
        self.gather(Gather::slice(&self.footer, offset as u64, len))
    }

    /// Decodes one row, as an array of length 1.
    pub fn get(&self, row: usize) -> Result<ArrayRef> {
        self.slice(row, 1)
    }

    /// Decodes the rows at `indices`, which may be in any order and may repeat.
    ///
    /// # Errors
    /// If an index is past the end, or the rows are too many for one array of their type.
    pub fn take(&self, indices: &[u64]) -> Result<ArrayRef> {
        self.gather(Gather::take(&self.footer, indices))
    }

    /// Like [`take`](Self::take), with an Arrow array of any integer type.
    ///
    /// # Errors
    /// As for [`take`](Self::take), and if an index is null or negative.
    pub fn take_array(&self, indices: &dyn Array) -> Result<ArrayRef> {
        self.take(&row_numbers(indices).map_err(|error| self.column.name(error))?)
    }

    /// Decodes the rows for which `mask` is true. It must have an entry for each row.
    ///
    /// # Errors
    /// If the mask has another length.
    pub fn filter(&self, mask: &BooleanArray) -> Result<ArrayRef> {
        self.gather(Gather::filter(&self.footer, mask))
    }

    fn gather(&self, gather: Result<Gather>) -> Result<ArrayRef> {
        let array = gather.and_then(|gather| {
            let chunks: Vec<_> =
                gather.groups.iter().map(|(group, _)| self.chunks[*group].clone()).collect();
            gather.decode(self.field().data_type(), &chunks)
        });
        array.map_err(|error| self.column.name(error))
    }
}
