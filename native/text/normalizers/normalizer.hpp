// The normalizers, as the basic ones of lexel/pipeline/normalizers.py.
#pragma once

#include "split/automaton.hpp"
#include "text/aligned.hpp"

namespace lexel {

struct NormalizerScratch {
  Rewriters rewriters;
  Buffer<u32> stops;
  // Precompiled has shifted the origins, and would go on doing so to the segment's end.
  bool has_shifted;

  void reset() { rewriters.reset(), stops.reset(); }
};

// What a step has to work with. It returns its text as it is if nothing changes.
struct NormalizerContext {
  const Tables& tables;
  const InstructionSet& loops;
  AutomatonRunner& automata;
  NormalizerScratch& scratch;
  bool tracks_origins;

  Rewriter& rewrite(const Aligned& text) const {
    return scratch.rewriters.start(text, tracks_origins);
  }
  Span<u32> stops(const Stops& stops, Span<u8> text) const {
    loops.find_stops(stops, text, scratch.stops);
    return scratch.stops.span();
  }
};

Aligned normalize(const NormalizerContext&, Aligned text, Place place);

// The characters on each side of a cut, as far as the steps have come.
struct Seam {
  u32 left, right;
  u32 other_right = kNoId;  // a step may have put this in its place
};

// Whether a text that is cut there becomes just what its two parts do. If so, updates `seam`.
bool keeps_seam(const Tables&, const Normalizer& step, Seam& seam);

}  // namespace lexel
