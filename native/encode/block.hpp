// Encoding one block of UTF-8, in the order of lexel/reference.py: added tokens, normalization,
// normalized added tokens, pieces.
#pragma once

#include "encode/worker.hpp"

namespace lexel {

// What comes before a block decides whether it gets a space in front.
enum class Place { kAtStart, kAfterMarker, kAfterCut };

// Places within a block are 32-bit numbers, with room for UTF-8 and normalization to lengthen it.
inline void check_block_size(size_t units) {
  if (units > 256 << 20)
    throw std::length_error("the text runs on for more than 256 Mi characters with no word's end");
}

// The block has two writable bytes before it and `kPadding` readable ones after.
void encode_block(Worker& worker, Span<u8> text, Place place, Buffer<u32>& ids);

// In plain text, a marker that merging made is replaced by its characters.
void spell_out_markers(Worker& worker, Buffer<u32>& ids, size_t from);

}  // namespace lexel
