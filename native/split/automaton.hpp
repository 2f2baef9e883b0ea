// Running an automaton: a backward pass and a forward one, each with one look-up for every byte.
#pragma once

#include "simd/instruction_set.hpp"

namespace lexel {

class AutomatonRunner {
 public:
  // The flags of each byte, and after them those of the text's end. The text is in fact several,
  // side by side, which begin at `starts`.
  Span<u8> run(const Automaton&, const InstructionSet&, Span<u8> text, Span<u32> starts);
  Span<u8> run(const Automaton& automaton, const InstructionSet& loops, Span<u8> text) {
    const u32 start = 0;
    return run(automaton, loops, text, {&start, 1});
  }

  void reset() { symbols_.reset(), columns_.reset(), flags_.reset(); }

 private:
  Buffer<u16> symbols_, columns_;
  Buffer<u8> flags_;
};

}  // namespace lexel
