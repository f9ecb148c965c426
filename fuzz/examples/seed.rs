//! Writes the seed corpus: a file for every type under every encoding that fits it.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, Schema, TimeUnit, UnionFields};
use fletch_codec::{Encoding, WriteOptions, Writer};

/// A full tile and a short one.
const ROWS: usize = 1100;

const FEATURES: [&str; 7] =
    ["bricks", "prefixes", "references", "repeats", "templates", "tiers", "tiny"];

/// The value of each row, or null. Each suits other encodings and another form of mask.
const PATTERNS: [fn(usize) -> Option<u64>; 6] = [
    |row| Some(if row % 97 == 0 { 1 << 40 } else { noise(row) % 13 }),
    |row| (!noise(row).is_multiple_of(3)).then_some(row as u64 * 10),
    |row| row.is_multiple_of(41).then(|| noise(row)),
    |row| (row % 301 != 7).then_some(row as u64 / 50),
    |row| (row / 400 != 1).then_some(5),
    |_| None,
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut files = BTreeSet::new();
    let pipelines = ["lc:DIFFMS_4 BIT_4 RZE_1".parse()?, "lc:RARE_2 HCLOG_8 RLE_1".parse()?];
    for (number, pattern) in PATTERNS.into_iter().enumerate() {
        for column in columns(&Vec::from_iter((0..ROWS).map(pattern))) {
            // Chunks need every encoding, and footers need several row groups and columns.
            for encoding in Encoding::ALL.iter().chain(&pipelines).copied().map(Some).chain([None])
            {
                let options = WriteOptions::default();
                let options = encoding.into_iter().fold(options, |o, e| o.with_encoding("a", e));
                files.extend(write(&[("a", &column)], options).map(|file| ("chunk", file)));
            }
            let lossy = WriteOptions::default().with_error_bound("a", "abs:7".parse()?);
            for options in
                [lossy, WriteOptions::default().with_profile(fletch_codec::Profile::Small)]
            {
                files.extend(write(&[("a", &column)], options).map(|file| ("chunk", file)));
            }
            if number < 2 {
                let options = WriteOptions::default().with_row_group_rows(1024);
                files.insert(("footer", write(&[("a", &column), ("b", &column)], options)?));
            }
        }
    }
    // Only a long row group of ordered values has zones.
    let ordered = || (0..9000).map(|row| row / 8192);
    let numbers: ArrayRef = Arc::new(Int16Array::from_iter_values(ordered()));
    let text: ArrayRef = Arc::new(StringArray::from_iter_values(ordered().map(|n| n.to_string())));
    for column in [numbers, text] {
        files.insert(("footer", write(&[("a", &column)], WriteOptions::default())?));
    }
    // Some columns follow from others, and some strings have a template.
    let keys = || (0..4000).map(|row| noise(row) % 300);
    let base: ArrayRef = Arc::new(UInt64Array::from_iter_values(keys()));
    let near: ArrayRef = Arc::new(UInt64Array::from_iter_values(
        keys().zip(0..).map(|(key, row)| key + noise(row) % 3),
    ));
    let label: ArrayRef =
        Arc::new(StringArray::from_iter_values(keys().map(|key| format!("n{}", key * 7 % 64))));
    let times: ArrayRef = Arc::new(StringArray::from_iter_values(
        (0..ROWS).map(|row| format!("{row}:{:03x}", noise(row) % 4096)),
    ));
    for columns in
        [&[("a", &base), ("b", &near)][..], &[("a", &base), ("b", &label)], &[("a", &times)]]
    {
        let file = write(columns, WriteOptions::default())?;
        files.extend([("chunk", file.clone()), ("footer", file)]);
    }
    // Tensors have bricks of two and three axes, with channels and with holes.
    for axes in [&[40][..], &[24, 9], &[2, 32]] {
        let cells = 0..32 * axes.iter().product::<i32>();
        let cells =
            cells.map(|cell| if cell % 50 < 3 { i16::MIN } else { (cell % 40 + cell / 40) as i16 });
        let mut tensor: ArrayRef = Arc::new(Int16Array::from_iter_values(cells));
        for &axis in axes {
            tensor = Arc::new(FixedSizeListArray::new(field("item", &tensor), axis, tensor, None));
        }
        let options = WriteOptions::default().with_encoding("a", Encoding::Bricks);
        files.insert(("chunk", write(&[("a", &tensor)], options)?));
    }
    // A footer names its features, and each of those gets the seeds that use it.
    for (_, file) in files.clone() {
        let is_named = |name: &&str| file.windows(name.len()).any(|bytes| bytes == name.as_bytes());
        files.extend(FEATURES.into_iter().filter(is_named).map(|name| (name, file.clone())));
    }
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus");
    for (number, (target, file)) in files.iter().enumerate() {
        fs::create_dir_all(corpus.join(target))?;
        fs::write(corpus.join(target).join(format!("seed-{number}")), file)?;
    }
    println!("wrote {} seeds to {}", files.len(), corpus.display());
    Ok(())
}

fn write(columns: &[(&str, &ArrayRef)], options: WriteOptions) -> Result<Vec<u8>, Box<dyn Error>> {
    let metadata = HashMap::from([("key".to_owned(), "value".to_owned())]);
    let fields = Vec::from_iter(columns.iter().map(|(name, array)| field(name, array)));
    let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
    let arrays = columns.iter().map(|&(_, array)| Arc::clone(array)).collect();
    let mut writer = Writer::try_new(Vec::new(), schema.clone(), options)?;
    writer.write(&RecordBatch::try_new(schema, arrays)?)?;
    Ok(writer.finish()?)
}

fn noise(row: usize) -> u64 {
    (row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
}

fn field(name: &str, array: &dyn Array) -> FieldRef {
    Arc::new(Field::new(name, array.data_type().clone(), true))
}

/// One column of each type, made from `values`.
fn columns(values: &[Option<u64>]) -> Vec<ArrayRef> {
    let each = || values.iter().copied();
    let text =
        || each().map(|value| value.map(|v| format!("größe {} ", v % 1000).repeat(v as usize % 3)));
    let price = |value: u64| if value > 1 << 30 { f64::NAN } else { value as f64 / 100.0 };
    let short = each().map(|value| value.map(|v| [v as u8, 1, 2]));
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(NullArray::new(ROWS)),
        Arc::new(BooleanArray::from_iter(each().map(|value| value.map(|v| v % 2 == 1)))),
        Arc::new(Float32Array::from_iter(each().map(|value| value.map(|v| price(v) as f32)))),
        Arc::new(Float64Array::from_iter(each().map(|value| value.map(price)))),
        Arc::new(StringArray::from_iter(text())),
        Arc::new(LargeStringArray::from_iter(text())),
        Arc::new(StringViewArray::from_iter(text())),
        Arc::new(BinaryArray::from_iter(text())),
        Arc::new(LargeBinaryArray::from_iter(text())),
        Arc::new(BinaryViewArray::from_iter(text())),
        Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(short, 3).unwrap()),
    ];
    columns.extend(fixed_width_types().map(|data_type| fixed_width(data_type, values)));
    columns.extend(nested(values, Arc::new(StringArray::from_iter(text()))));
    columns
}

fn fixed_width_types() -> [DataType; 23] {
    use DataType::*;
    [
        Int8,
        Int16,
        Int32,
        Int64,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Float16,
        Date32,
        Date64,
        Time32(TimeUnit::Second),
        Time64(TimeUnit::Nanosecond),
        Duration(TimeUnit::Millisecond),
        Timestamp(TimeUnit::Second, None),
        Timestamp(TimeUnit::Microsecond, Some("+05:45".into())),
        Interval(IntervalUnit::YearMonth),
        Interval(IntervalUnit::DayTime),
        Interval(IntervalUnit::MonthDayNano),
        Decimal32(9, 2),
        Decimal64(18, 2),
        Decimal128(38, 2),
        Decimal256(76, -2),
    ]
}

fn fixed_width(data_type: DataType, values: &[Option<u64>]) -> ArrayRef {
    let width = data_type.primitive_width().unwrap();
    let bytes = values.iter().flat_map(|value| {
        // Large values fill the wide types, and small ones leave their high bytes empty.
        let low = value.unwrap_or(0);
        let high = if low > 1 << 30 { low } else { 0 };
        [low, high, high, high >> 16].map(u64::to_le_bytes).into_iter().flatten().take(width)
    });
    let data = ArrayData::builder(data_type).len(ROWS).nulls(Some(nulls(values)));
    let data = data.add_buffer(Buffer::from_iter(bytes)).align_buffers(true);
    make_array(data.build().unwrap())
}

fn nulls(values: &[Option<u64>]) -> NullBuffer {
    values.iter().map(Option::is_some).collect()
}

fn nested(values: &[Option<u64>], text: ArrayRef) -> Vec<ArrayRef> {
    let small = || values.iter().map(|value| value.unwrap_or(0) as usize % 3);
    let valid = || Some(nulls(values));
    let numbers = fixed_width(DataType::Int32, values);
    let counting = |len: usize| Arc::new(Int16Array::from_iter_values(0..len as i16)) as ArrayRef;
    let items = counting(small().sum());
    let item = field("item", &items);
    let list =
        ListArray::new(item.clone(), OffsetBuffer::from_lengths(small()), items.clone(), valid());
    let large = LargeListArray::new(
        item.clone(),
        OffsetBuffer::from_lengths(small()),
        items.clone(),
        valid(),
    );

    let key = Arc::new(Field::new("key", DataType::Int16, false));
    let entries = StructArray::from(vec![(key, items.clone()), (item.clone(), items)]);
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let pair = vec![field("n", &numbers), field("text", &text)];
    let variants = UnionFields::try_new([0, 3], pair.clone()).unwrap();
    let ids = || small().map(|value| if value == 0 { 0 } else { 3 }).collect();
    let children = || vec![numbers.clone(), text.clone()];
    let keys = values.iter().map(|value| value.map(|v| (v % 50) as i8)).collect();
    let ends = Int16Array::from_iter_values((1..=100).map(|run| run * (ROWS / 100) as i16));
    vec![
        Arc::new(ListViewArray::from(list.clone())),
        Arc::new(LargeListViewArray::from(large.clone())),
        Arc::new(MapArray::new(entry, list.offsets().clone(), entries, valid(), false)),
        Arc::new(FixedSizeListArray::new(item, 2, counting(2 * ROWS), valid())),
        Arc::new(StructArray::new(pair.into(), children(), valid())),
        Arc::new(UnionArray::try_new(variants.clone(), ids(), None, children()).unwrap()),
        Arc::new(
            UnionArray::try_new(variants, ids(), Some((0..ROWS as i32).collect()), children())
                .unwrap(),
        ),
        Arc::new(DictionaryArray::<Int8Type>::new(keys, text.slice(0, 50))),
        Arc::new(RunArray::try_new(&ends, &text.slice(0, 100)).unwrap()),
        Arc::new(list),
        Arc::new(large),
    ]
}
