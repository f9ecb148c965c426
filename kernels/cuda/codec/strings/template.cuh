// Strings that begin with numbers in a fixed text.
#pragma once

#include "codec/mask.cuh"
#include "codec/strings/stage.cuh"

namespace fletch {

FLETCH_FN u64 field_number(const Field& field, u32 row, Fault& fault) {
  Frame<u64> frame;
  frame.open(field.numbers, row / TILE, fault);
  return frame.at(row % TILE) & field.kept_bits;
}

FLETCH_FN u32 digit_count(const Field& field, u64 number) {
  u32 count = field.width;
  for (u64 limit = field.too_long; limit && number >= limit; limit *= 10) count++;
  return count;
}

// The bytes of the template in a row that fits it.
FLETCH_FN u32 spelled_len(const Head& head, u32 row, Fault& fault) {
  u32 len = head.least_len;
#pragma unroll 1
  for (u32 varying = head.varying; varying; varying &= varying - 1) {
    const Field& field = head.fields[trailing_zeros(varying)];
    len += digit_count(field, field_number(field, row, fault)) - field.width;
  }
  return len;
}

// Calls `put(position, byte)` for each byte of the template in a row, from `position` on.
template <class F>
FLETCH_FN void spell(const Head& head, u32 row, u32 position, Fault& fault, F put) {
  // The texts follow the head, end to end.
  const u8* text = reinterpret_cast<const u8*>(&head + 1);
#pragma unroll 1
  for (u32 number_of_field = 0;; number_of_field++) {
    const bool is_ending = number_of_field == head.field_count;
    const u32 text_len = is_ending ? head.ending_len : head.fields[number_of_field].text_len;
#pragma unroll 1
    for (u32 k = 0; k < text_len; k++) put(position++, load(text++));
    if (is_ending) return;

    const Field& field = head.fields[number_of_field];
    const u64 number = field_number(field, row, fault);
    const u32 count = digit_count(field, number), ten = field.ten;
    // Digits are found from the last, eight at a time, which fit 32 bits.
    const u32 high = ten ? number >> 32 : count > 8 ? number / 100000000 : 0;
    u32 digits = ten ? u32(number) : u32(number) - high * 100000000;
    position += count;
#pragma unroll 2
    for (u32 k = 1; k <= count; k++) {
      const u32 rest = ten ? digits / 16 : digits / 10, digit = digits - rest * (ten ? 16 : 10);
      put(position - k, digit + (digit < 10 ? '0' : ten - 10));
      digits = k == 8 ? high : rest;
    }
  }
}

// Writes the `size` bytes of a tile's `rows`, a thread for each, and turns `starts[0..=rows]` from
// places in `tails` into places in `out`. The tails may be the last bytes of `out`: none is written
// over before it is read. `fits` is this lane's word of the mask. Returns whether all is ASCII.
FLETCH_FN bool join_template(const Head& head, u32 tile, u32 rows, u32 fits, const u8* tails,
                             u32* starts, u8* out, u32 size, Stage::Memory& memory, Fault& fault) {
  Stage stage(memory, out);
  u32 written = 0;
#pragma unroll 1
  for (u32 first = 0; first < rows; first += LANES) {
    const u32 slot = first + lane(), row = tile * TILE + slot;
    const bool is_spelled = shuffle(fits, first / 32) >> lane() & 1;
    const Span tail = slot < rows ? Span{starts[slot], starts[slot + 1]} : Span{0, 0};
    const u32 head_len = is_spelled ? spelled_len(head, row, fault) : 0;
    const u32 through = written + running_sum(head_len + tail.len());
    const u32 position = through - head_len - tail.len(), end = shuffle(through, LANES - 1);
    if (end > size) {
      fault = BAD_LENGTH;
      return true;
    }
    sync_warp();
    if (slot < rows) starts[slot] = position;
    while (written < end) {
      const u32 from = written;
      written = least(end, from + Stage::ROOM);
      const auto put = [&](u32 at, u8 byte) {
        if (at - from < Stage::ROOM) stage.put_byte(at, byte);
      };
      const u32 tail_at = position + head_len;
      if (is_spelled && position < written && tail_at > from) spell(head, row, position, fault, put);
      for (u32 at = greatest(tail_at, from); at < least(through, written); at++)
        stage.put_byte(at, tails[tail.start + at - tail_at]);
      stage.flush(written);
    }
  }
  sync_warp();
  if (lane() == 0) starts[rows] = written;
  if (written != size && fault == NO_FAULT) fault = BAD_LENGTH;
  return stage.finish(written);
}

}  // namespace fletch
