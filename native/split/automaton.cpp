#include "split/automaton.hpp"

namespace lexel {
namespace {

// One pass, which moves by `kWay` from the given first input and output.
//
// Each look-up waits for the one before, so eight lanes run side by side. All but the first start
// from a guess. The true state then follows the guessed one until they meet, which in any real
// pattern takes a few characters; at worst the lane is run again, so the time stays linear.
template <int kWay, class Out>
class Pass {
 public:
  Pass(const u32* table, const u16* in, Out* out) : table_(table), in_(in), out_(out) {}

  void run(size_t count) {
    count = in_lanes<24>(in_lanes<72>(in_lanes<264>(count)));
    for (size_t i = 0; i < count; ++i) row_ = step(table_, row_, in_, out_, i);
  }

 private:
  static constexpr size_t kLanes = 8;
  static constexpr int kShift = 8 * sizeof(Out);

  static LEXEL_INLINE size_t step(const u32* table, size_t row, const u16* in, Out* out,
                                  std::ptrdiff_t at) {
    const u32 entry = table[row + in[kWay * at]];
    out[kWay * at] = entry;
    return entry >> kShift;
  }

  // Returns how many inputs are left.
  template <std::ptrdiff_t kLength>
  LEXEL_APART size_t in_lanes(size_t count) {
    const u32* const table = table_;
    for (; count >= kLanes * kLength; count -= kLanes * kLength) {
      size_t rows[kLanes] = {row_};
      const u16* in = in_;
      Out* out = out_;
      for (const u16* end = in + kWay * kLength; in != end; in += kWay, out += kWay) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < kLanes; ++lane)
          rows[lane] = step(table, rows[lane], in, out, lane * kLength);
      }
      row_ = rows[0];
#pragma GCC unroll 8
      for (size_t lane = 1; lane < kLanes; ++lane) {
        size_t guessed = 0;
        for (std::ptrdiff_t i = 0; i < kLength && row_ != guessed; ++i) {
          guessed = table[guessed + in[kWay * i]] >> kShift;
          row_ = step(table, row_, in, out, i);
        }
        if (row_ == guessed) row_ = rows[lane];
        in += kWay * kLength, out += kWay * kLength;
      }
      in_ = in, out_ = out;
    }
    return count;
  }

  const u32* const table_;
  const u16* in_;
  Out* out_;
  size_t row_ = 0;
};

}  // namespace

Span<u8> AutomatonRunner::run(const Automaton& automaton, const InstructionSet& loops,
                              Span<u8> text, Span<u32> starts) {
  // One more in front, since the backward pass's pointers end there.
  u16 *symbols = symbols_.room(text.size + 1) + 1, *columns = columns_.room(text.size + 1) + 1;
  u8* flags = flags_.room(text.size);
  loops.classify(automaton, text, symbols);
  // Two pieces side by side can seem to share a character, if both have stray bytes.
  const u16 class_count = automaton.header.class_count;
  for (u32 start : starts)
    symbols[start] = class_count + std::min<u16>(symbols[start], class_count - 1);
  Pass<-1, u16>(automaton.backward.data, symbols + text.size - 1, columns + text.size - 1)
      .run(text.size);
  columns[text.size] = Automaton::kEndColumn;
  Pass<1, u8>(automaton.forward.data, columns, flags).run(text.size + 1);
  return {flags, text.size};
}

}  // namespace lexel
