// SQL's operators on one row.
//
// Integers are exact: the host picks a type that holds every result. Whatever it cannot promise is
// tested here, and marks the value as `bad`, which sends the rows to the CPU if the value is used.
// So no kernel needs to know whether an overflow wraps or fails.
#pragma once

#include "query/inputs.cuh"

namespace fletch {

// `x` means nothing if the value is null or bad.
template <class T>
struct Value {
  T x;
  bool null, bad;
};

template <class T>
FLETCH_FN Value<T> value(T x, bool valid = true) {
  return {x, !valid, false};
}

template <class R, class A>
FLETCH_FN Value<R> result(R x, Value<A> a, bool fails = false) {
  return {x, a.null, bool(a.bad | (fails & !a.null))};
}

template <class R, class A, class B>
FLETCH_FN Value<R> result(R x, Value<A> a, Value<B> b, bool fails = false) {
  const bool null = a.null | b.null;
  return {x, null, bool(a.bad | b.bad | (fails & !null))};
}

FLETCH_FN u32 unsigned_of(i32 x) { return x; }
FLETCH_FN u64 unsigned_of(i64 x) { return x; }
FLETCH_FN u128 unsigned_of(i128 x) { return x; }

FLETCH_FN constexpr i128 wide(u64 high, u64 low) { return i128(u128(high) << 64 | low); }

template <class R, class A>
FLETCH_FN Value<R> as(Value<A> a) {
  return result(R(a.x), a);
}

// A conversion would not keep a NaN's sign, by which it sorts.
FLETCH_FN double widen(u32 bits) {
  const float x = bit_cast<float>(bits);
  const u64 nan = u64(bits >> 31) << 63 | 0x7ffull << 52 | u64(bits & 0x7fffff) << 29;
  return x == x ? double(x) : bit_cast<double>(nan);
}

// An entry of a dictionary of values.
template <class T>
FLETCH_FN Value<T> entry(const Source& source, u32 code, bool valid) {
  const ValuesChunk& chunk = *static_cast<const ValuesChunk*>(source.chunk);
  const bool known = code < chunk.table_len;
  return {known ? load(static_cast<const T*>(chunk.table) + code) : T(0), !valid, valid && !known};
}

// What the host has made of a dictionary's entry. All ones stand for null.
FLETCH_FN Value<i64> look_up(const Source& source, u64 code, bool valid) {
  const bool known = code < source.table_len;
  const u32 found = load(source.table + (valid && known ? code : source.table_len));
  return {found, found == ~0u, valid && !known};
}

template <class R, class A>
FLETCH_FN Value<R> within(Value<A> a, i128 least, i128 greatest) {
  return result(R(a.x), a, a.x < A(least) || a.x > A(greatest));
}

// With `CHECKED`, the type may be too narrow.
template <bool CHECKED, class T>
FLETCH_FN Value<T> add(Value<T> a, Value<T> b) {
  const T x = unsigned_of(a.x) + unsigned_of(b.x);
  return result(x, a, b, CHECKED && ((a.x ^ x) & (b.x ^ x)) < 0);
}

template <bool CHECKED, class T>
FLETCH_FN Value<T> subtract(Value<T> a, Value<T> b) {
  const T x = unsigned_of(a.x) - unsigned_of(b.x);
  return result(x, a, b, CHECKED && ((a.x ^ b.x) & (a.x ^ x)) < 0);
}

// The bits of `x` or, if it is negative, of `~x`.
FLETCH_FN u32 magnitude_bits(i128 x) {
  const u128 positive = x ^ x >> 127;
  u32 bits = 0;
#pragma unroll
  for (int p = 0; p < 4; p++) {
    if (const u32 word = positive >> 32 * p) bits = 32 * p + 32 - leading_zeros(word);
  }
  return bits;
}

// The check also refuses a few products that would just fit.
template <bool CHECKED, class T>
FLETCH_FN Value<T> multiply(Value<T> a, Value<T> b) {
  const T x = unsigned_of(a.x) * unsigned_of(b.x);
  return result(x, a, b, CHECKED && magnitude_bits(a.x) + magnitude_bits(b.x) > 126);
}

// Long division, for the few quotients whose operands do not fit 64 bits.
FLETCH_CALLED u128 wide_quotient(u128 dividend, u128 divisor) {
  u128 quotient = 0;
#pragma unroll 1
  for (int bit = 127; bit >= 0; bit--) {
    if (dividend >> bit >= divisor) {
      dividend -= divisor << bit;
      quotient |= u128(1) << bit;
    }
  }
  return quotient;
}

template <class T>
FLETCH_FN T quotient(T a, T b) {
  return a / b;
}

FLETCH_FN i128 quotient(i128 a, i128 b) {
  const u128 dividend = a < 0 ? 0 - u128(a) : u128(a), divisor = b < 0 ? 0 - u128(b) : u128(b);
  const u128 x = (dividend | divisor) >> 64 ? wide_quotient(dividend, divisor)
                                            : u128(u64(dividend) / u64(divisor));
  return (a < 0) != (b < 0) ? 0 - x : x;
}

// The least integer must not be a dividend.
template <bool REMAINDER, class T>
FLETCH_FN Value<T> divide(Value<T> a, Value<T> b) {
  const bool skips = b.x == 0 || a.null || a.bad;
  const T divisor = skips ? 1 : b.x, x = quotient(a.x, divisor);
  return result(T(REMAINDER ? a.x - x * divisor : x), a, b, skips);
}

// Rounds down, so that a moment before 1970 falls in the right day.
template <i64 DIVISOR>
FLETCH_FN Value<i64> floor_divide(Value<i64> a) {
  return result(a.x / DIVISOR - (a.x % DIVISOR < 0), a);
}

// Which NaN an operation gives differs between processors.
FLETCH_FN Value<double> float_result(double x, Value<double> a, Value<double> b) {
  return result(x, a, b, x != x);
}

// Rounding twice changes nothing for a sum, product or quotient of two floats.
FLETCH_FN Value<double> to_single(Value<double> a) { return result(double(float(a.x)), a); }

FLETCH_FN Value<double> float_magnitude(Value<double> a) {
  return result(bit_cast<double>(bit_cast<u64>(a.x) << 1 >> 1), a);
}

FLETCH_FN Value<double> square_root(Value<double> a) { return float_result(root(a.x), a, a); }

// Halves go away from zero.
FLETCH_FN Value<double> float_round(Value<double> a) {
  const double size = magnitude(a.x);
  // From 2^52 on, a float has no fraction.
  if (!(size < 0x1p52)) return float_result(a.x, a, a);
  const double whole = double(i64(size)), rounded = whole + (size - whole >= 0.5);
  return result(bit_cast<double>(bit_cast<u64>(rounded) | bit_cast<u64>(a.x) >> 63 << 63), a);
}

// Drops the fraction. No step rounds, since each half has only some of the float's digits.
FLETCH_FN Value<i128> whole_part(Value<double> a) {
  const bool fits = magnitude(a.x) < 0x1p126;
  const double size = fits ? magnitude(a.x) : 0;
  const u64 high = u64(size * 0x1p-64);
  const i128 whole = wide(high, u64(size - double(high) * 0x1p64));
  return result(a.x < 0 ? -whole : whole, a, !fits);
}

// An integer that sorts as the float does, in IEEE 754's total order.
FLETCH_FN Value<i64> float_key(Value<double> a) {
  return result(i64(flip_ordered(bit_cast<u64>(a.x))), a);
}

// The same, with the zeros equal.
FLETCH_FN Value<i64> comparable(Value<double> a) {
  return float_key(result(a.x == 0 ? 0.0 : a.x, a));
}

FLETCH_FN Value<double> finite(Value<double> a) { return result(a.x, a, !(a.x - a.x == 0)); }

FLETCH_FN bool is_true(Value<bool> a) { return a.x & !a.null; }
FLETCH_FN bool is_false(Value<bool> a) { return !a.x & !a.null; }

FLETCH_FN Value<bool> both(Value<bool> a, Value<bool> b) {
  const bool is_settled = is_false(a) | is_false(b);
  return {!is_settled, bool(!is_settled & (a.null | b.null)), bool(a.bad | b.bad)};
}

FLETCH_FN Value<bool> either(Value<bool> a, Value<bool> b) {
  const bool is_settled = is_true(a) | is_true(b);
  return {is_settled, bool(!is_settled & (a.null | b.null)), bool(a.bad | b.bad)};
}

template <class T>
FLETCH_FN Value<bool> is_null(Value<T> a) {
  return {a.null, false, a.bad};
}

// The branch that is not taken may be bad.
template <class T>
FLETCH_FN Value<T> choose(Value<bool> condition, Value<T> then, Value<T> otherwise) {
  const bool taken = is_true(condition);
  return {taken ? then.x : otherwise.x, taken ? then.null : otherwise.null,
          bool(condition.bad | (taken ? then.bad : otherwise.bad))};
}

// `place` has where a rising list starts among `lists`, and its length. This finds its last item
// that is at most `x`, or else its first.
FLETCH_FN const Wide& search(const Wide* lists, Wide place, i128 x) {
  u32 low = place.low;
  for (u32 len = place.high; len > 1;) {
    if (lists[low + len / 2].as<i128>() <= x) low += len / 2;
    len -= len / 2;
  }
  return lists[low];
}

template <class T>
FLETCH_FN Value<bool> is_in(Value<T> a, const Wide* lists, Wide place) {
  return result(place.high > 0 && search(lists, place, a.x).template as<i128>() == a.x, a);
}

// Each item has where a step starts in its high half, and the step's value in its low half.
FLETCH_FN Value<i32> step_at(Value<i64> a, const Wide* lists, Wide place) {
  return result(i32(search(lists, place, wide(a.x, ~0ull)).low), a);
}

}  // namespace fletch
