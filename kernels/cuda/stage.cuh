// Joins short pieces of text in shared memory, so that they leave in 16-byte stores.
#pragma once

#include "warp.cuh"

namespace fletch {

// Up to 16 bytes, followed by zeros.
using Piece = Vec<u32, 4>;

// A window that slides over one warp's output. Positions count from the output's first byte.
class Stage {
 public:
  // Pieces may start this many bytes past what has been flushed.
  static constexpr u32 ROOM = 2048;

  // Room for what an earlier flush left over, and for the last piece to overhang.
  struct Memory {
    Piece at[ROOM / 16 + 3];
  };

  FLETCH_FN Stage(Memory& memory, u8* out) : pieces_(memory.at), skew_(u64(out) % 16) {
    out_ = reinterpret_cast<Piece*>(out - skew_);
    for (u32 k = lane(); k < sizeof(Memory) / 16; k += LANES) pieces_[k] = {};
    sync_warp();
  }

  FLETCH_FN void put(u32 position, const Piece& piece) {
    const u32 byte = position + skew_ - 16 * flushed_, shift = 8 * byte;
    u32* words = reinterpret_cast<u32*>(pieces_) + byte / 4;
#pragma unroll
    for (int k = 0; k <= 4; k++) {
      const u32 word = funnel_left(k > 0 ? piece.at[k - 1] : 0, k < 4 ? piece.at[k] : 0, shift);
      if (k < 2 || word) atomic_or(words + k, word);
    }
  }

  // Writes the whole 16-byte units before `end`, up to which everything has been put. No piece
  // may reach more than 15 bytes further.
  FLETCH_FN void flush(u32 end) {
    const u32 count = (end + skew_) / 16 - flushed_;
    sync_warp();
    if (count == 0) return;
    const bool ragged = flushed_ == 0 && skew_ != 0;
    if (ragged) write_bytes(skew_, 16);
    const Piece rest = lane() < 2 ? pieces_[count + lane()] : Piece{};
    sync_warp();
#pragma unroll 2
    for (u32 k = lane(); k < count + 2; k += LANES) {
      const Piece piece = pieces_[k];
      pieces_[k] = k < 2 ? rest : Piece{};
      seen_ |= piece.at[0] | piece.at[1] | piece.at[2] | piece.at[3];
      if (k < count && (k > 0 || !ragged)) out_[flushed_ + k] = piece;
    }
    flushed_ += count;
    sync_warp();
  }

  // Writes what the last flush left of `len` bytes. Returns whether all of them were ASCII.
  FLETCH_FN bool finish(u32 len) {
    sync_warp();
    write_bytes(flushed_ == 0 ? skew_ : 0, len + skew_ - 16 * flushed_);
    return !warp_any(seen_ & 0x80808080);
  }

 private:
  // The first and last unit are shared with other warps.
  FLETCH_FN void write_bytes(u32 from, u32 to) {
    if (lane() < from || lane() >= to) return;
    const u8 byte = reinterpret_cast<const u8*>(pieces_)[lane()];
    reinterpret_cast<u8*>(out_ + flushed_)[lane()] = byte;
    seen_ |= byte;
  }

  Piece* pieces_;
  Piece* out_;
  u32 skew_, flushed_ = 0, seen_ = 0;
};

}  // namespace fletch
