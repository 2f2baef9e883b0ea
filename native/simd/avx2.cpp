#include "encode/worker.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt"))), apply_to = function)
#else
#pragma GCC target("avx2,bmi,bmi2,popcnt")
#endif

#include "simd/loops.hpp"

namespace lexel {
namespace {

struct Avx2 {
  static constexpr size_t kVectorBytes = 32;
  __m256i front, back;

  static __m256i vector(const void* at) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(at));
  }
  static u64 bits(__m256i front, __m256i back) {
    return u32(_mm256_movemask_epi8(front)) | u64(_mm256_movemask_epi8(back)) << 32;
  }

  explicit Avx2(const u8* at) : front(vector(at)), back(vector(at + 32)) {}

  u64 equal(u8 byte) const {
    const __m256i wanted = _mm256_set1_epi8(byte);
    return bits(_mm256_cmpeq_epi8(front, wanted), _mm256_cmpeq_epi8(back, wanted));
  }
  // Comparison is signed, so the range is moved to start at -128.
  u64 between(u8 first, u8 last) const {
    const __m256i move = _mm256_set1_epi8(128 - first),
                  limit = _mm256_set1_epi8(last - first - 127);
    return bits(_mm256_cmpgt_epi8(limit, _mm256_add_epi8(front, move)),
                _mm256_cmpgt_epi8(limit, _mm256_add_epi8(back, move)));
  }
  u64 high() const { return bits(front, back); }

  static void positions(u64 bits, u32 base, u32* out) {
    positions_one_by_one<Avx2>(bits, base, out);
  }

  // A shuffle looks up 16 entries, and gives 0 where the top bit is set. Adding 0x70, up to 0xFF
  // at most, sets that bit for all but the bytes of one row of the table.
  static __m256i translated(const u8* table, const u8* at) {
    __m256i bytes = vector(at), found = _mm256_setzero_si256();
    for (const u8* end = table + (_mm256_movemask_epi8(bytes) ? 256 : 128); table < end;) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i, table += 16) {
        const __m256i row = _mm256_broadcastsi128_si256(load<__m128i>(table));
        const __m256i index = _mm256_adds_epu8(bytes, _mm256_set1_epi8(0x70));
        found = _mm256_or_si256(found, _mm256_shuffle_epi8(row, index));
        bytes = _mm256_sub_epi8(bytes, _mm256_set1_epi8(16));
      }
    }
    return found;
  }
  static void store(void* at, __m256i values) {
    _mm256_storeu_si256(static_cast<__m256i*>(at), values);
  }
  static void translate(const u8* table, const u8* at, u8* out) {
    store(out, translated(table, at)), store(out + 32, translated(table, at + 32));
  }
  static void translate(const u8* table, const u8* at, u16* out) {
    for (int i = 0; i < 64; i += 32) {
      const __m256i found = translated(table, at + i);
      store(out + i, _mm256_cvtepu8_epi16(_mm256_castsi256_si128(found)));
      store(out + i + 16, _mm256_cvtepu8_epi16(_mm256_extracti128_si256(found, 1)));
    }
  }

  static u64 top_bits(const u32* values) {
    u64 bits = 0;
    for (int i = 0; i < 64; i += 8)
      bits |= u64(_mm256_movemask_ps(_mm256_castsi256_ps(vector(values + i)))) << i;
    return bits;
  }

  template <size_t N>
  static u32 least(const u32 (&values)[N]) {
    __m256i found = vector(values);
    for (size_t i = 8; i < N; i += 8) found = _mm256_min_epu32(found, vector(values + i));
    __m128i half = _mm_min_epu32(_mm256_castsi256_si128(found), _mm256_extracti128_si256(found, 1));
    half = _mm_min_epu32(half, _mm_shuffle_epi32(half, 0b01001110));
    return _mm_cvtsi128_si32(_mm_min_epu32(half, _mm_shuffle_epi32(half, 0b10110001)));
  }
};

}  // namespace

extern constexpr InstructionSet kAvx2 = instruction_set<Avx2>("avx2");

}  // namespace lexel

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
