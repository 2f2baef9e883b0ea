// WordPiece as a model (see models/model.hpp): the longest token first, and then on with the rest.
#pragma once

#include "models/model.hpp"

namespace lexel {

class WordPieceEncoder {
 public:
  WordPieceEncoder(const WordPieceTables& tables, ModelOutput output)
      : tables_(tables), output_(output) {}

  LEXEL_INLINE void add(Span<u8> text, IdRange& range) {
    Buffer<u32>& ids = output_.ids;
    range.first = ids.size;
    if (!cut(tables_, text, [&](size_t, u32 id) { ids.push(id); })) {
      ids.size = range.first;
      ids.push(needed_unknown(tables_.options.unknown));
    }
    range.count = ids.size - range.first;
  }

  void finish() {}

  static void measure(const Tables& tables, Span<u8> text, Span<u32> ids, ByteRange* ranges) {
    if (ids.size == 1) return void(*ranges = {0, u32(text.size)});
    size_t count = 0;
    cut(tables.wordpiece, text, [&](size_t end, u32) {
      if (count < ids.size) ranges[count] = {count ? ranges[count - 1].end : 0, u32(end)};
      ++count;
    });
  }

 private:
  // Calls `found(end, id)` for each token. False if the word is unknown after all.
  template <class Found>
  static LEXEL_INLINE bool cut(const WordPieceTables& tables, Span<u8> text, Found found) {
    if (text.size > tables.options.max_characters && is_too_long(tables, text)) return false;
    const Trie* trie = &tables.first;
    for (size_t at = 0; at < text.size; trie = &tables.later) {
      const Trie::Match token = trie->longest_at(text.data + at, text.size - at);
      if (!token.size) return false;
      found(at += token.size, token.word);
    }
    return true;
  }

  static bool is_too_long(const WordPieceTables& tables, Span<u8> text) {
    size_t count = 0;
    for (const u8* at = text.data; at < text.end() && count <= tables.options.max_characters;
         ++count)
      at += tables.by_character ? read_character(at, text.end()).size : 1;
    return count > tables.options.max_characters;
  }

  const WordPieceTables& tables_;
  const ModelOutput output_;
};

}  // namespace lexel
