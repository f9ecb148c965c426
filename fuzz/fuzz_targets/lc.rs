//! Hands the LC decoder any bytes as a block, and checks that the same bytes survive a round trip.

#![no_main]

use arrow_array::{Array, UInt8Array};
use arrow_schema::{DataType, Field};
use fletch_codec::layout::{ChunkSummary, column_ending, file_header, seal};
use fletch_codec::lc::{BLOCK, Component, Pipeline};
use fletch_codec::{CompressedColumn, Encoding};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let Some((&[count, skipped, low, high], rest)) = input.split_first_chunk() else { return };
    let Some((stages, block)) = rest.split_at_checked(1 + usize::from(count) % 8) else { return };
    let stages = stages.iter().filter_map(|&stage| Component::all().nth(usize::from(stage) % 62));
    let pipeline = Pipeline::try_new(&Vec::from_iter(stages)).unwrap();

    let rows = 1 + usize::from(u16::from_le_bytes([low, high])) % BLOCK;
    let forged = CompressedColumn::from_bytes(column(&pipeline, skipped, block, rows).into());
    if let Ok(decoded) = forged.unwrap().decode() {
        assert_eq!(decoded.len(), rows);
    }

    let array = UInt8Array::from(block.to_vec());
    let encoded = CompressedColumn::encode(&array, Some(Encoding::Lc(pipeline))).unwrap();
    assert_eq!(encoded.decode().unwrap().as_ref(), &array as &dyn Array);
});

/// A column of bytes whose one block is `block`, laid out as `docs/format.md` says.
fn column(pipeline: &Pipeline, skipped: u8, block: &[u8], rows: usize) -> Vec<u8> {
    let count = |count: usize| (count as u32).to_le_bytes();
    // All rows valid, no map, no spread, and a stream in LC blocks.
    let mut header = vec![1, 0, 0, 2, pipeline.stages().len() as u8];
    header.extend(pipeline.stages().iter().map(|stage| stage.code()));
    header.extend(count(block.len()));
    let index = [&[skipped][..], &[0; 15], &count(block.len())].concat();

    let mut segment = vec![
        0;
        (4 * (256 + block.len().next_multiple_of(128)).div_ceil(4096))
            .next_multiple_of(16)
    ];
    segment.extend([count(rows), count(header.len()), count(index.len())].concat());
    for (part, alignment) in [(&header[..], 16), (&index, 128), (block, 128)] {
        segment.extend(part);
        segment.resize(segment.len().next_multiple_of(alignment), 0);
    }
    segment.resize(256 + block.len().next_multiple_of(128), 0);
    seal(&mut segment);

    let chunk = ChunkSummary { rows: rows as u32, nulls: 0, bytes: segment.len() as u32 };
    let ending =
        column_ending(&Field::new("", DataType::UInt8, false), &[chunk], None, None).unwrap();
    [&file_header()[..], &segment, &ending].concat()
}
