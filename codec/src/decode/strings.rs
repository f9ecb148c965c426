//! The string and binary types.

use std::borrow::Cow;
use std::hint::select_unpredictable;

use arrow_array::OffsetSizeTrait;
use arrow_buffer::Buffer;
use arrow_data::{ArrayData, ArrayDataBuilder, MAX_INLINE_VIEW_LEN};
use arrow_schema::DataType;

use super::{Offsets, Part, body, room_for, row_count, validated};
use crate::Result;
use crate::column::dictionary::look_up;
use crate::column::node::Body;
use crate::column::strings::{Strings, StringsForm};
use crate::error::ensure;
use crate::simd::vectorized;

pub(super) fn decode(
    array: ArrayDataBuilder,
    data_type: &DataType,
    parts: &[Part],
) -> Result<ArrayData> {
    use DataType::*;
    let text = data_type.is_string();
    let buffers = match data_type {
        FixedSizeBinary(size) => {
            return validated(array.add_buffer(of_one_size(*size as u32, parts)?));
        }
        Utf8 | Binary => with_offsets::<i32>(parts, text)?,
        LargeUtf8 | LargeBinary => with_offsets::<i64>(parts, text)?,
        _ => as_views(parts, text)?,
    };
    // SAFETY: there is a view, or an offset, for each row. `Strings::read` gives offsets that rise
    // within its bytes, views are made from those or taken from a decoded table of the same kind,
    // and text has passed `check_utf8`. Arrow's own checks would take longer than the decoding.
    Ok(unsafe { array.buffers(buffers).build_unchecked() })
}

fn strings<'a>(part: &Part<'a>) -> &'a Strings {
    body!(part, Body::Strings(strings));
    strings
}

fn room_for_bytes(parts: &[Part]) -> Result<Vec<u8>> {
    room_for(
        parts
            .iter()
            .map(|part| strings(part).room(part.segment, part.rows))
            .sum::<Result<usize>>()?,
    )
}

/// Appends a part's bytes, and returns its offsets.
fn read(part: &Part, text: bool, bytes: &mut Vec<u8>) -> Result<Vec<u32>> {
    let (start, strings) = (bytes.len(), strings(part));
    let offsets = strings.read(part.segment, part.rows, bytes)?;
    // A dictionary's entries were checked when it was decoded.
    if text && !matches!(strings.form, StringsForm::Dictionary { .. }) {
        check_utf8(&bytes[start..], &offsets)?;
    }
    Ok(offsets)
}

fn check_utf8(bytes: &[u8], offsets: &[u32]) -> Result<()> {
    let all_bits = vectorized(
        #[inline(always)]
        || bytes.iter().fold(0, |bits, byte| bits | byte),
    );
    let whole_characters =
        |text: &str| offsets.iter().all(|&at| text.is_char_boundary(at as usize));
    ensure!(
        all_bits.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok_and(whole_characters),
        "a string is not UTF-8"
    );
    Ok(())
}

fn of_one_size(size: u32, parts: &[Part]) -> Result<Buffer> {
    let mut bytes = room_for_bytes(parts)?;
    for part in parts {
        let offsets = read(part, false, &mut bytes)?;
        ensure!(
            offsets.windows(2).all(|ends| ends[1] - ends[0] == size),
            "a value does not have its type's {size} bytes"
        );
    }
    Ok(Buffer::from_vec(bytes))
}

fn with_offsets<O: OffsetSizeTrait>(parts: &[Part], text: bool) -> Result<Vec<Buffer>> {
    let (mut offsets, mut bytes) = (Offsets::<O>::new(parts)?, room_for_bytes(parts)?);
    for part in parts {
        offsets.extend(&read(part, text, &mut bytes)?)?;
    }
    Ok(vec![Buffer::from_vec(offsets.0), Buffer::from_vec(bytes)])
}

/// The views, and then the buffers that they point into.
fn as_views(parts: &[Part], text: bool) -> Result<Vec<Buffer>> {
    let mut views = room_for::<u128>(row_count(parts))?;
    let (mut buffers, mut codes) = (Vec::<Buffer>::new(), Vec::new());
    for part in parts {
        if let StringsForm::Dictionary { table, codes: ints } = &strings(part).form {
            codes.clear();
            ints.read(part.segment, part.rows, &mut codes)?;
            let entries: Cow<ArrayData> = table.entries(&mut codes)?;
            share_entries(&entries, &codes, &mut views, &mut buffers)?;
        } else {
            let mut bytes = room_for_bytes(&[*part])?;
            let offsets = read(part, text, &mut bytes)?;
            if make_views(&mut bytes, &offsets, buffers.len() as u32, &mut views) {
                buffers.push(Buffer::from_vec(bytes));
            }
        }
    }
    buffers.insert(0, Buffer::from_vec(views));
    Ok(buffers)
}

/// Appends views into the dictionary's own buffer. No string is copied.
fn share_entries(
    entries: &ArrayData,
    codes: &[u32],
    views: &mut Vec<u128>,
    buffers: &mut Vec<Buffer>,
) -> Result<()> {
    let found = look_up(entries.buffer::<u128>(0), codes)?;
    // A table is one part, and so has no more than one buffer.
    let Some(buffer) = entries.buffers().get(1) else {
        views.extend(found);
        return Ok(());
    };
    if !buffers.last().is_some_and(|last| last.ptr_eq(buffer)) {
        buffers.push(buffer.clone());
    }
    match (buffers.len() as u128 - 1) << 64 {
        0 => views.extend(found),
        index => views.extend(
            found.map(|view| if view as u32 > MAX_INLINE_VIEW_LEN { view | index } else { view }),
        ),
    }
    Ok(())
}

/// For each length that fits in a view, the bits that such a string and its length take.
const INLINE_BITS: [[u64; 2]; MAX_INLINE_VIEW_LEN as usize + 1] = {
    let mut masks = [[0; 2]; MAX_INLINE_VIEW_LEN as usize + 1];
    let mut len = 0;
    while len < masks.len() {
        let mask = u128::MAX >> (96 - 8 * len);
        masks[len] = [mask as u64, (mask >> 64) as u64];
        len += 1;
    }
    masks
};

/// Appends a view of each string. Returns whether any of them points into `bytes`.
fn make_views(bytes: &mut Vec<u8>, offsets: &[u32], buffer: u32, views: &mut Vec<u128>) -> bool {
    // With this padding, twelve bytes can be loaded from the start of any string.
    let len = bytes.len();
    bytes.extend([0; 12]);
    let (padded, mut longest) = (&bytes[..], 0);
    views.extend(offsets.iter().zip(&offsets[1..]).map(|(&start, &end)| {
        let len = end - start;
        longest = longest.max(len);
        let head = &padded[start as usize..start as usize + 12];
        let (prefix, rest): (u32, u64) =
            (bytemuck::pod_read_unaligned(&head[..4]), bytemuck::pod_read_unaligned(&head[4..]));
        let [low_bits, high_bits] = INLINE_BITS[len.min(MAX_INLINE_VIEW_LEN) as usize];
        let low = (u64::from(len) | u64::from(prefix) << 32) & low_bits;
        let pointer = u64::from(buffer) | u64::from(start) << 32;
        let high = select_unpredictable(len > MAX_INLINE_VIEW_LEN, pointer, rest & high_bits);
        u128::from(low) | u128::from(high) << 64
    }));
    bytes.truncate(len);
    longest > MAX_INLINE_VIEW_LEN
}
