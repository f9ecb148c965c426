// Block shapes, measured on Hopper. `src/device/kernel.rs` launches with the same numbers of warps.
#pragma once

namespace fletch {

constexpr int DECODE_WARPS = 4;
constexpr int ENCODE_WARPS = 2;
constexpr int FRAME_WARPS = 4;
constexpr int RECOUNT_BLOCKS = 8;  // For each chunk.
constexpr int SEAL_BLOCKS = 4;     // The same, where `seal` moves all packed bytes.
constexpr int PIECE_SEAL_BLOCKS = 16;  // The same, for the larger chunks of bricks and tiers.
constexpr int TAKE_WARPS = 4;
constexpr int RANGE_WARPS = 8;
constexpr int LC_WARPS = 8;

// How far ahead the decoder prefetches, and for tiles up to what size. Well beyond either, lines
// are evicted before their use.
constexpr unsigned PREFETCH_BLOCKS = 128;
constexpr unsigned PREFETCH_TILE_BYTES = 3584;

// Blocks that must fit on a multiprocessor, which caps the registers of a thread.
template <int SIZE, int FEATURES>
constexpr int VALUE_BLOCKS = SIZE == 16 || FEATURES >= 8 ? 5
                             : FEATURES                  ? 6
                                                         : 8;
template <int FEATURES>
constexpr int STRING_BLOCKS = FEATURES < 4 ? 5 : 4;
constexpr int BRICK_BLOCKS = 8;
template <int SIZE>
constexpr int BRICK_ENCODE_BLOCKS = SIZE == 4 ? 6 : 4;
constexpr int LC_BLOCKS = 6;
constexpr int MOVE_BLOCKS = 10;
template <int SIZE>
constexpr int ENCODE_BLOCKS = SIZE <= 4   ? 16
                              : SIZE == 8 ? 8
                                          : 2;

}  // namespace fletch
