// Encoding one block of UTF-8, in the order of lexel/reference.py: added tokens, normalization,
// normalized added tokens, pieces.
#pragma once

#include "encode/worker.hpp"

namespace lexel {

// The block has `kPadding` readable bytes after it. Its last ids are left in the backlog.
void encode_block(Worker& worker, Span<u8> text, Place place);

// In plain text, a marker that the model made is replaced by its characters.
void spell_out_markers(Worker& worker, size_t from);

}  // namespace lexel
