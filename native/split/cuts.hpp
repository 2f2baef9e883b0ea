// Where a text may be cut, for blocks, threads and `max_tokens`. docs/architecture.md has the rule.
#pragma once

#include "base/interrupt.hpp"
#include "tables/tables.hpp"
#include "text/text.hpp"

namespace lexel {

// The first place from `from` on where the text's ids are those of its two parts, or its size.
size_t next_cut(const Tables& tables, const Text& text, size_t from, Interrupt& interrupt);

}  // namespace lexel
