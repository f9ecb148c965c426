// The float maps. ALP and ALP-RD are by Afroozeh, Kuffó and Boncz (2023).
#pragma once

#include "warp.cuh"

namespace fletch {

// Its own inverse: flips the bits below the sign of a negative float.
template <class T>
FLETCH_FN T flip_ordered(T bits) {
  return bits ^ T(T(0 - (bits >> (8 * sizeof(T) - 1))) >> 1);
}

// The bits of the float that `integer` stands for.
template <class T>
FLETCH_FN T alp_value(T integer, double up, double down) {
  const double number = sizeof(T) == 4 ? double(i32(integer)) : double(i64(integer));
  const double value = multiply_unfused(multiply_unfused(number, up), down);
  if constexpr (sizeof(T) == 4) return bit_cast<u32>(float(value));
  else return bit_cast<u64>(value);
}

}  // namespace fletch
