//! Changes one segment of a file, and repairs its checksums as `docs/format.md` defines them.

use std::ops::Range;

use bytes::Bytes;
use fletch_codec::Reader;
use libfuzzer_sys::fuzzer_mutate;

const PAGE: usize = 4096;
const TRAILER: usize = 16;

/// Mutates the footer, or now and then the trailer that locates it.
pub fn mutate_footer(file: &mut [u8], seed: u32) {
    let end = file.len().saturating_sub(TRAILER);
    let len = file[end..].first_chunk().map(|&len| u32::from_le_bytes(len) as usize);
    match len.and_then(|len| end.checked_sub(len)) {
        Some(start) if !seed.is_multiple_of(64) => mutate_segment(&mut file[start..end], seed / 64),
        _ => mutate(&mut file[end..]),
    }
}

/// Mutates one chunk or table.
pub fn mutate_chunk(file: &mut [u8], seed: u32) {
    let segments = segments(file).unwrap_or_default();
    if !segments.is_empty() {
        let range = &segments[seed as usize % segments.len()];
        mutate_segment(&mut file[range.start as usize..range.end as usize], seed >> 8);
    }
}

fn segments(file: &[u8]) -> fletch_codec::Result<Vec<Range<u64>>> {
    let reader = Reader::try_new(Bytes::copy_from_slice(file), "")?;
    let footer = reader.footer();
    let mut segments = Vec::new();
    for index in 0..footer.num_columns() {
        let column = footer.column(index)?;
        segments.extend((0..footer.row_groups().len()).flat_map(|group| column.ranges(group)));
    }
    Ok(segments)
}

fn mutate_segment(segment: &mut [u8], seed: u32) {
    let list = segment.len().div_ceil(PAGE) * 4;
    let Some(payload) = segment.get_mut(list.next_multiple_of(16)..) else {
        return;
    };
    // Headers and indexes come first, and decide far more than the packed values after them.
    let reach = [32, 64, 128, 512, usize::MAX][seed as usize % 5].min(payload.len());
    mutate(&mut payload[..reach]);

    for page in 0..segment.len().div_ceil(PAGE) {
        let end = segment.len().min((page + 1) * PAGE);
        let checksum = crc_fast::crc32_iscsi(&segment[(page * PAGE).max(list).min(end)..end]);
        segment[page * 4..][..4].copy_from_slice(&checksum.to_le_bytes());
    }
}

fn mutate(bytes: &mut [u8]) {
    if !bytes.is_empty() {
        fuzzer_mutate(bytes, bytes.len(), bytes.len());
    }
}
