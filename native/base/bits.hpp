// Integer types, and the few operations on words that the kernel is built from.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Lexel's tables and files are little-endian"
#endif

#define LEXEL_INLINE inline __attribute__((always_inline))
// Keeps a hot loop out of its caller, so that it has all the registers and shows in a profile.
#define LEXEL_APART __attribute__((noinline))

namespace lexel {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using std::size_t;

// Text is followed by this many readable bytes, so a wide load needs no bounds check.
constexpr size_t kPadding = 128;

template <class T>
LEXEL_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

LEXEL_INLINE unsigned lowest_bit(u64 bits) { return __builtin_ctzll(bits); }
LEXEL_INLINE unsigned highest_bit(u64 bits) { return 63 ^ __builtin_clzll(bits); }
LEXEL_INLINE unsigned count_bits(u64 bits) { return __builtin_popcountll(bits); }
LEXEL_INLINE u64 bit(size_t n) { return n < 64 ? u64{1} << n : 0; }
LEXEL_INLINE u64 bits_below(size_t n) { return bit(n) - 1; }

// One wide multiplication mixes two words well enough for a hash table.
LEXEL_INLINE u64 fold(u64 a, u64 b) {
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  return static_cast<u64>(product) ^ static_cast<u64>(product >> 64);
}

constexpr u64 kMix[4] = {0x9e3779b97f4a7c15, 0xb7e151628aed2a6b, 0x243f6a8885a308d3,
                         0x6a09e667f3bcc909};

// Four independent lanes keep the multiplier busy, so a file is checked at memory speed.
inline u64 checksum(const u8* data, size_t size) {
  u64 lanes[4] = {size, size, size, size};
  const auto absorb = [&](const u8* block) {
    for (int i = 0; i < 4; ++i) {
      const u64 a = load<u64>(block + 16 * i), b = load<u64>(block + 16 * i + 8);
      lanes[i] += fold(a ^ lanes[i] ^ kMix[i], b ^ kMix[3 - i]) + a + b;
    }
  };
  for (; size >= 64; data += 64, size -= 64) absorb(data);
  u8 tail[64] = {};
  if (size) std::memcpy(tail, data, size);
  absorb(tail);
  return fold(lanes[0], kMix[1]) ^ fold(lanes[1], kMix[2]) ^ fold(lanes[2], kMix[3]) ^
         fold(lanes[3], kMix[0]);
}

template <class T>
struct Span {
  const T* data = nullptr;
  size_t size = 0;

  const T& operator[](size_t i) const { return data[i]; }
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
  // For an index that itself came from a file.
  const T& clamped(size_t i) const { return data[std::min(i, size - 1)]; }
};

// A set of 16-bit values, most often of two adjacent bytes.
struct BitSet {
  static constexpr size_t kBytes = 1 << 13;
  const u8* bits = nullptr;

  LEXEL_INLINE bool has(u16 value) const {
    return load<u64>(bits + value / 64 * 8) >> value % 64 & 1;
  }
  LEXEL_INLINE bool has_pair(const u8* at) const { return has(load<u16>(at)); }
};

}  // namespace lexel
