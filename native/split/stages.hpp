// The pre-tokenizers, as the basic steps of lexel/pipeline/pre_tokenizers.py.
#pragma once

#include "split/automaton.hpp"
#include "text/aligned.hpp"

namespace lexel {

struct Pieces {
  Aligned text;
  const u32 *starts, *ends;
  size_t count;
};

class StageRunner {
 public:
  Pieces run(const Tables&, const InstructionSet&, AutomatonRunner&, Aligned text, Place place,
             bool tracks_origins);

  void reset() { starts_.reset(), ends_.reset(), rewriters_.reset(); }

 private:
  void close_gaps();
  void mark(const Stage& stage, Place place, bool starts_in_a_piece);

  Aligned text_;
  bool tracks_;
  Buffer<u32> starts_, ends_;  // there are no `ends_` while the pieces lie side by side
  Rewriters rewriters_;
};

}  // namespace lexel
