#include "encode/worker.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(                                                                  \
    __attribute__((                                                                            \
        target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi,bmi2,popcnt"))), \
    apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi,bmi2,popcnt")
#endif

#include "simd/loops.hpp"

namespace lexel {
namespace {

struct Avx512 {
  static constexpr size_t kVectorBytes = 64;
  __m512i bytes;

  explicit Avx512(const u8* at) : bytes(_mm512_loadu_si512(at)) {}

  u64 equal(u8 byte) const { return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte)); }
  u64 between(u8 first, u8 last) const {
    return _mm512_cmple_epu8_mask(_mm512_sub_epi8(bytes, _mm512_set1_epi8(first)),
                                  _mm512_set1_epi8(last - first));
  }
  u64 high() const { return _mm512_movepi8_mask(bytes); }

  static void positions(u64 bits, u32 base, u32* out) {
    static constexpr Links<65> kCounting;  // its `previous` counts up from -1
    const __m512i found =
        _mm512_maskz_compress_epi8(bits, _mm512_loadu_si512(kCounting.previous + 1));
    widen(_mm512_castsi512_si128(found), base, out);
    widen(_mm512_extracti32x4_epi32(found, 1), base, out + 16);
    if (count_bits(bits) <= 32) return;
    widen(_mm512_extracti32x4_epi32(found, 2), base, out + 32);
    widen(_mm512_extracti32x4_epi32(found, 3), base, out + 48);
  }
  static void widen(__m128i places, u32 base, u32* out) {
    _mm512_storeu_si512(out,
                        _mm512_add_epi32(_mm512_cvtepu8_epi32(places), _mm512_set1_epi32(base)));
  }

  static __m512i translated(const u8* table, const u8* at) {
    const __m512i bytes = _mm512_loadu_si512(at);
    const __m512i low =
        _mm512_permutex2var_epi8(_mm512_loadu_si512(table), bytes, _mm512_loadu_si512(table + 64));
    const __m512i high = _mm512_permutex2var_epi8(_mm512_loadu_si512(table + 128), bytes,
                                                  _mm512_loadu_si512(table + 192));
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high);
  }
  static void translate(const u8* table, const u8* at, u8* out) {
    _mm512_storeu_si512(out, translated(table, at));
  }
  static void translate(const u8* table, const u8* at, u16* out) {
    const __m512i found = translated(table, at);
    _mm512_storeu_si512(out, _mm512_cvtepu8_epi16(_mm512_castsi512_si256(found)));
    _mm512_storeu_si512(out + 32, _mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64(found, 1)));
  }

  static u64 top_bits(const u32* values) {
    u64 bits = 0;
    for (int i = 0; i < 64; i += 16)
      bits |= u64{_mm512_cmplt_epi32_mask(_mm512_loadu_si512(values + i), _mm512_setzero_si512())}
              << i;
    return bits;
  }

  template <size_t N>
  static u32 least(const u32 (&values)[N]) {
    __m512i found = _mm512_load_si512(values);
    for (size_t i = 16; i < N; i += 16)
      found = _mm512_min_epu32(found, _mm512_load_si512(values + i));
    return _mm512_reduce_min_epu32(found);
  }
};

}  // namespace

extern constexpr InstructionSet kAvx512 = instruction_set<Avx512>("avx512");

}  // namespace lexel

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
