// The hot loops, written once over a `Simd` type that holds 64 bytes of text:
//
//   kVectorBytes                  the size of one of the processor's vectors
//   Simd(at)                      loads them
//   equal(b), between(a, b), high()   give one bit for each byte
//   positions(bits, base, out)    writes base + i for each bit i; may write 64 values
//   top_bits(values)              gives the top bit of each of 64 values
//   translate(table, at, out)     writes table[byte] for each of 64 bytes, in 8 or 16 bits
//   least(values)                 gives the least of an aligned array of 16, 64 or 256
//
// Each .cpp file here includes encode/worker.hpp, which must stay fit for any processor, then
// switches its instruction set on, and then includes this. All that this includes is a template on
// `Simd`, so the linker cannot swap one file's code for another's.

#include "encode/phrases.hpp"
#include "models/bpe/encoder.hpp"
#include "split/automaton_loops.hpp"
#include "split/scan_window.hpp"
#include "text/find_stops.hpp"
// These use those above.
#include "encode/run.hpp"
#include "encode/settle.hpp"

namespace lexel {

template <class Simd>
void translate(const u8* table, Span<u8> text, u8* out) {
  for (size_t at = 0; at < text.size; at += 64) Simd::translate(table, text.data + at, out + at);
}

template <class Simd>
constexpr InstructionSet instruction_set(const char* name) {
  return {name,
          scan<Simd>,
          add_run<Simd>,
          Settler<Simd>::settle,
          find_opening<Simd>,
          find_stops<Simd>,
          translate<Simd>,
          classify<Simd>,
          find_pieces<Simd>};
}

// `translate` for a processor that cannot look many bytes up at once.
template <class Simd, class Out>
LEXEL_INLINE void translate_one_by_one(const u8* table, const u8* at, Out* out) {
  constexpr int kStep = 8 / sizeof(Out);
#pragma GCC unroll 4
  for (int first = 0; first < 64; first += kStep) {
    u64 word = 0;
    for (int i = 0; i < kStep; ++i) word |= u64{table[at[first + i]]} << 64 / kStep * i;
    std::memcpy(out + first, &word, sizeof word);
  }
}

// `positions` for a processor that cannot compress a vector. Writing 16 at once, wanted or not,
// makes the loop's end predictable.
template <class Simd>
LEXEL_INLINE void positions_one_by_one(u64 bits, u32 base, u32* out) {
  do {
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i, bits &= bits - 1) *out++ = base + lowest_bit(bits | u64{1} << 63);
  } while (bits);
}

}  // namespace lexel
