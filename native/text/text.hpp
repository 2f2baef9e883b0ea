// A caller's text, as Python or Arrow holds it, and its UTF-8.
#pragma once

#include "base/memory.hpp"
#include "base/utf8.hpp"

namespace lexel {

struct Text {
  enum class Form : u8 { kUtf8, kLatin1, kUcs2, kUcs4 };
  const void* data;
  size_t size;  // in units of its form
  Form form;
};

// Calls `action` with the text's data as an array of its units.
template <class Action>
auto with_units(const Text& text, Action action) {
  switch (text.form) {
    case Text::Form::kUcs2: return action(static_cast<const u16*>(text.data));
    case Text::Form::kUcs4: return action(static_cast<const u32*>(text.data));
    default: return action(static_cast<const u8*>(text.data));
  }
}

void append_utf8(const Text& text, size_t from, size_t to, Buffer<u8>& out);

}  // namespace lexel
