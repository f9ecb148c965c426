// Joins short pieces of text in shared memory, so that they leave in 16-byte stores.
#pragma once

#include "device/warp.cuh"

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

  // The pieces that one thread puts end to end. Atomics on shared memory are slow, so a word is
  // stored by the thread that completes it, and only what is left at the end of a run is ORed in.
  // A whole warp starts and ends its runs together, once between two flushes.
  class Run {
   public:
    FLETCH_FN Run(Stage& stage, u32 position)
        : words_(reinterpret_cast<u32*>(stage.pieces_)),
          byte_(position + stage.skew_ - 16 * stage.flushed_),
          rest_(byte_ < 32 ? words_[byte_ / 4] : 0) {
      sync_warp();
    }

    FLETCH_FN void put(const Piece& piece, u32 len) {
      const u32 shift = 8 * byte_, complete = (byte_ % 4 + len) / 4;
      u32* words = words_ + byte_ / 4;
      rest_ |= funnel_left(0, piece.at[0], shift);
#pragma unroll
      for (u32 k = 0; k < 4; k++) {
        const u32 next = funnel_left(piece.at[k], k < 3 ? piece.at[k + 1] : 0, shift);
        if (k < complete) words[k] = rest_;
        rest_ = k < complete ? next : rest_;
      }
      byte_ += len;
    }

    FLETCH_FN void end() {
      sync_warp();
      if (rest_) atomic_or(words_ + byte_ / 4, rest_);
    }

   private:
    u32* words_;
    u32 byte_, rest_;
  };

  // In place of runs, threads may put single bytes.
  FLETCH_FN void put_byte(u32 position, u8 byte) {
    reinterpret_cast<u8*>(pieces_)[position + skew_ - 16 * flushed_] = byte;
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
