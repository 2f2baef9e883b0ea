#include "encode/worker.hpp"

#ifdef __aarch64__
#include <arm_neon.h>

#include "simd/loops.hpp"

namespace lexel {
namespace {

struct Neon {
  static constexpr size_t kVectorBytes = 16;
  // The load deals the bytes out to four vectors in turn, which is the order that `bits` wants.
  uint8x16x4_t bytes;

  explicit Neon(const u8* at) : bytes(vld4q_u8(at)) {}

  // NEON has no move-mask: shift each vector's top bits into one nibble, then pack the nibbles.
  static u64 bits(uint8x16x4_t tops) {
    const uint8x16_t nibbles = vsriq_n_u8(vsriq_n_u8(tops.val[3], tops.val[2], 1),
                                          vsriq_n_u8(tops.val[1], tops.val[0], 1), 2);
    const uint8x16_t doubled = vsriq_n_u8(nibbles, nibbles, 4);
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(doubled), 4)), 0);
  }

  u64 equal(u8 byte) const { return between(byte, byte); }
  u64 between(u8 first, u8 last) const {
    uint8x16x4_t inside;
    for (int i = 0; i < 4; ++i)
      inside.val[i] = vcleq_u8(vsubq_u8(bytes.val[i], vdupq_n_u8(first)), vdupq_n_u8(last - first));
    return bits(inside);
  }
  u64 high() const { return bits(bytes); }

  static void positions(u64 bits, u32 base, u32* out) {
    positions_one_by_one<Neon>(bits, base, out);
  }

  template <class Out>
  static void translate(const u8* table, const u8* at, Out* out) {
    translate_one_by_one<Neon>(table, at, out);
  }

  static u64 top_bits(const u32* values) {
    u8 tops[64];
    for (int i = 0; i < 64; i += 16)
      vst1q_u8(tops + i, vld4q_u8(reinterpret_cast<const u8*>(values + i)).val[3]);
    return Neon(tops).high();
  }

  template <size_t N>
  static u32 least(const u32 (&values)[N]) {
    uint32x4_t even = vld1q_u32(values), odd = vld1q_u32(values + 4);
    for (size_t i = 8; i < N; i += 8) {
      even = vminq_u32(even, vld1q_u32(values + i));
      odd = vminq_u32(odd, vld1q_u32(values + i + 4));
    }
    return vminvq_u32(vminq_u32(even, odd));
  }
};

}  // namespace

extern constexpr InstructionSet kNeon = instruction_set<Neon>("neon");

}  // namespace lexel
#endif
