// A caller's text, as Python or Arrow holds it; where it may be cut; and its UTF-8.
#pragma once

#include "memory.hpp"
#include "pulse.hpp"
#include "tables.hpp"

namespace lexel {

struct Text {
  enum class Form : u8 { kUtf8, kLatin1, kUcs2, kUcs4 };
  const void* data;
  size_t size;  // in units of its form
  Form form;
};

// The first place from `from` on where the text's ids are those of its two parts, or its size.
size_t next_cut(const Tables& tables, const Text& text, size_t from, Pulse& pulse);

void append_utf8(const Text& text, size_t from, size_t to, Buffer<u8>& out);

}  // namespace lexel
