// The path for any processor, eight bytes to a word; and the choice among the paths.
#include "encode/worker.hpp"
#include "simd/x86_features.hpp"
// The loops need the types above.
#include "simd/loops.hpp"

namespace lexel {
namespace {

struct Portable {
  static constexpr size_t kVectorBytes = 8;
  static constexpr u64 kOnes = 0x0101010101010101, kTops = kOnes * 0x80;
  u64 words[8];

  explicit Portable(const u8* at) { std::memcpy(words, at, sizeof words); }

  static u64 gather_tops(u64 word) { return (word & kTops) * 0x0002040810204081 >> 56; }

  u64 equal(u8 byte) const {
    u64 bits = 0;
    for (int i = 0; i < 8; ++i) {
      const u64 difference = words[i] ^ kOnes * byte;
      bits |= gather_tops(~(((difference & ~kTops) + ~kTops) | difference)) << 8 * i;
    }
    return bits;
  }
  // For a range within ASCII, or wholly past it.
  u64 between(u8 first, u8 last) const {
    u64 bits = 0;
    for (int i = 0; i < 8; ++i) {
      const u64 low = words[i] & ~kTops;
      const u64 reaches = low + kOnes * (0x80 - first % 0x80),
                passes = low + kOnes * (0x7F - last % 0x80);
      bits |= gather_tops(reaches & ~passes & (first < 0x80 ? ~words[i] : words[i])) << 8 * i;
    }
    return bits;
  }
  u64 high() const {
    u64 bits = 0;
    for (int i = 0; i < 8; ++i) bits |= gather_tops(words[i]) << 8 * i;
    return bits;
  }

  static void positions(u64 bits, u32 base, u32* out) {
    positions_one_by_one<Portable>(bits, base, out);
  }

  template <class Out>
  static void translate(const u8* table, const u8* at, Out* out) {
    translate_one_by_one<Portable>(table, at, out);
  }

  static u64 top_bits(const u32* values) {
    u64 bits = 0;
    for (int i = 0; i < 64; ++i) bits |= u64{values[i] >> 31} << i;
    return bits;
  }

  template <size_t N>
  static u32 least(const u32 (&values)[N]) {
    u32 found = values[0];
    for (u32 value : values) found = std::min(found, value);
    return found;
  }
};

constexpr InstructionSet kPortable = instruction_set<Portable>("portable");

}  // namespace

extern const InstructionSet kAvx512, kAvx2, kNeon;

const std::vector<const InstructionSet*>& instruction_sets() {
  static const auto available = [] {
    std::vector<const InstructionSet*> sets;
#if defined(__x86_64__)
    const X86Features has = x86_features();
    if (has.avx512) sets.push_back(&kAvx512);
    if (has.avx2) sets.push_back(&kAvx2);
#elif defined(__aarch64__)
    sets.push_back(&kNeon);
#endif
    sets.push_back(&kPortable);
    return sets;
  }();
  return available;
}

}  // namespace lexel
