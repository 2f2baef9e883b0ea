// A trie over bytes as a double array: one read from memory for each step.
#pragma once

#include "base/bits.hpp"

namespace lexel {

struct Trie {
  static constexpr u32 kNoWord = ~u32{0}, kNoChildren = 1;  // the second is a base

  // A node's children are at its base xor their bytes. No two nodes with children share a base, so
  // a child is known by its byte alone.
  struct Node {
    u32 base_and_byte;
    u32 word;  // the number of the word that ends here
  };

  Span<Node> nodes;  // the root is first

  // Calls `found(size, word)` for each word that starts the text, shortest first.
  template <class Found>
  LEXEL_INLINE void words_at(const u8* text, size_t size, Found found) const {
    const Span<Node> all = nodes;
    u32 base = all[0].base_and_byte >> 8;
    for (size_t i = 0; i < size; ++i) {
      const Node node = all.clamped(base ^ text[i]);
      if (u8(node.base_and_byte) != text[i]) return;
      if (node.word != kNoWord) found(i + 1, node.word);
      base = node.base_and_byte >> 8;
    }
  }

  struct Match {
    size_t size;  // 0 for none
    u32 word;
  };

  LEXEL_INLINE Match longest_at(const u8* text, size_t size) const {
    Match longest{0, kNoWord};
    words_at(text, size, [&](size_t length, u32 word) { longest = {length, word}; });
    return longest;
  }
};

}  // namespace lexel
