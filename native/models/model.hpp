// What a model does for the kernel: it encodes the pieces that are not one token and not cached.
//
// A model is a class template over `Simd` (see simd/loops.hpp), made anew for each backlog:
//
//   Model(tables, scratch, output)   `scratch` is its own memory, kept in the thread's `Worker`
//   add(piece, range)                takes a piece, which has `kPadding` readable bytes after it
//   finish()                         by now, each `range` says where its piece's ids are
//
// So a model may answer at once, or work on many pieces side by side. For offsets it also has
// a function `measure`, which gives the bytes of a piece that each of its ids covers.
#pragma once

#include <stdexcept>

#include "base/interrupt.hpp"
#include "base/memory.hpp"
#include "text/decode.hpp"

namespace lexel {

struct IdRange {
  u32 first, count;
};

struct ModelOutput {
  Buffer<u32>& ids;
  Interrupt& interrupt;
};

struct ByteRange {
  u32 start, end;
};

// For a model that cannot do without the unknown token on this text.
inline u32 needed_unknown(u32 id) {
  if (id != kNoId) return id;
  throw std::domain_error("the text needs the unknown token, and the vocabulary has none");
}

// How many bytes a token matches: none if it stands in for other text.
LEXEL_INLINE u32 length_of(const Tables& tables, u32 id) {
  return tables.lengths.size ? tables.lengths.clamped(id) : spelling_of(tables, id).size;
}

// Lays the ids side by side. Returns whether they add up to the piece, as they nearly always do.
inline bool measure_by_lengths(const Tables& tables, size_t size, Span<u32> ids,
                               ByteRange* ranges) {
  u32 end = 0;
  for (u32 id : ids) {
    const u32 start = std::exchange(end, end + length_of(tables, id));
    *ranges++ = {start, end};
  }
  return end == size;
}

}  // namespace lexel
