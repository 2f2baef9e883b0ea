// The hot loops, written once over a `Simd` type that holds 64 bytes of text:
//
//   Simd(at)                      loads them
//   equal(b), between(a, b), high()   give one bit for each byte
//   positions(bits, base, out)    writes base + i for each bit i; may write 64 values
//   top_bits(values)              gives the top bit of each of 64 values
//   translate(table, at, out)     writes table[byte] for each of 64 bytes, in 16 bits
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
// This one uses those above.
#include "encode/run.hpp"

namespace lexel {

template <class Simd>
constexpr InstructionSet instruction_set(const char* name) {
  return {name,           scan<Simd>,       Run<Simd>::encode, find_opening<Simd>, find_stops<Simd>,
          classify<Simd>, find_pieces<Simd>};
}

// `translate` for a processor that cannot look 64 bytes up at once.
template <class Simd>
LEXEL_INLINE void translate_one_by_one(const u8* table, const u8* at, u16* out) {
#pragma GCC unroll 4
  for (int first = 0; first < 64; first += 4) {
    u64 four = 0;
    for (int i = 0; i < 4; ++i) four |= u64{table[at[first + i]]} << 16 * i;
    std::memcpy(out + first, &four, sizeof four);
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
