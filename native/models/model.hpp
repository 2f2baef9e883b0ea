// What a model does for the kernel: it encodes the pieces that are not one token and not cached.
//
// A model is a class template over `Simd` (see simd/loops.hpp), made anew for each run of pieces:
//
//   Model(tables, scratch, output)   `scratch` is its own memory, kept in the thread's `Worker`
//   add(piece, range)                takes a piece, which has `kPadding` readable bytes after it
//   finish()                         by now, each `range` says where its piece's ids are
//
// So a model may answer at once, or work on many pieces side by side.
#pragma once

#include "base/interrupt.hpp"
#include "base/memory.hpp"

namespace lexel {

struct IdRange {
  u32 first, count;
};

struct ModelOutput {
  Buffer<u32>& ids;
  Interrupt& interrupt;
};

}  // namespace lexel
