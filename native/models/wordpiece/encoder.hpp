// WordPiece as a model (see models/model.hpp): the longest token first, and then on with the rest.
//
// One walk down the trie waits on memory at each step, and ends at a branch that is missed. So many
// words take each step together, in loops with no branch inside.
#pragma once

#include "models/model.hpp"

namespace lexel {

struct WordPieceScratch {
  static constexpr size_t kWords = 256;

  struct Word {
    const u8 *rest, *end;
    IdRange* range;
  } words[kWords];
  struct Walk {
    const u8* at;
    u32 base, word;
  } walks[kWords];
  struct Longest {
    const u8* end;
    u32 id;
  } longest[kWords + 1];  // the last takes what is to be thrown away
};

class WordPieceEncoder {
 public:
  WordPieceEncoder(const WordPieceTables& tables, WordPieceScratch& scratch, ModelOutput output)
      : tables_(tables), scratch_(scratch), ids_(output.ids) {}

  LEXEL_INLINE void add(Span<u8> text, IdRange& range) {
    range = {u32(ids_.size), 0};
    if (text.size > tables_.options.max_characters && is_too_long(text))
      return ids_.push(needed_unknown(tables_.options.unknown)), void(range.count = 1);
    ids_.room(text.size), ids_.size += text.size;  // enough for a token to each byte
    scratch_.words[count_] = {text.data, text.end(), &range};
    if ((count_ += text.size > 0) == WordPieceScratch::kWords) finish();
  }

  LEXEL_APART void finish() {
    for (const Trie* trie = &tables_.first; count_; trie = &tables_.later)
      find_longest(trie->nodes), take_longest();
  }

  static void measure(const Tables& tables, Span<u8> text, Span<u32> ids, ByteRange* ranges) {
    if (ids.size == 1) return void(*ranges = {0, u32(text.size)});
    const Trie* trie = &tables.wordpiece.first;
    for (u32 i = 0, at = 0; i < ids.size; ++i, trie = &tables.wordpiece.later) {
      const u32 start = at;
      ranges[i] = {start, at += trie->longest_at(text.data + start, text.size - start).size};
    }
  }

 private:
  LEXEL_APART void find_longest(const Span<Trie::Node> nodes) {
    const auto* const words = scratch_.words;
    auto* const walks = scratch_.walks;
    auto* const longest = scratch_.longest;
    for (u32 i = 0; i < count_; ++i)
      walks[i] = {words[i].rest, nodes[0].base_and_byte >> 8, i}, longest[i].id = Trie::kNoWord;
    for (auto *end = walks + count_, *kept = walks; end > walks; end = std::exchange(kept, walks)) {
      for (const auto* walk = walks; walk < end; ++walk) {
        const auto [at, base, word] = *walk;
        const Trie::Node node = nodes.clamped(base ^ *at);
        const u32 is_child = u8(node.base_and_byte) == *at, next = node.base_and_byte >> 8;
        __builtin_prefetch(nodes.data + ((next ^ at[1]) & -is_child));
        const u32 is_no_token = !is_child | (node.word == Trie::kNoWord);
        longest[word + ((WordPieceScratch::kWords - word) & -is_no_token)] = {at + 1, node.word};
        *kept = {at + 1, next, word};
        kept += is_child & (at + 1 < words[word].end) & (next != Trie::kNoChildren);
      }
    }
  }

  // The words that have more to them stay.
  void take_longest() {
    size_t kept = 0;
    for (size_t i = 0; i < count_; ++i) {
      const auto [rest, end, range] = scratch_.words[i];
      const auto [token_end, id] = scratch_.longest[i];
      if (id == Trie::kNoWord) {
        ids_[range->first] = needed_unknown(tables_.options.unknown), range->count = 1;
        continue;
      }
      ids_[range->first + range->count++] = id;
      scratch_.words[kept] = {token_end, end, range};
      kept += token_end < end;
    }
    count_ = kept;
  }

  bool is_too_long(Span<u8> text) const {
    size_t count = 0;
    for (const u8* at = text.data; at < text.end() && count <= tables_.options.max_characters;
         ++count)
      at += tables_.by_character ? read_character(at, text.end()).size : 1;
    return count > tables_.options.max_characters;
  }

  const WordPieceTables& tables_;
  WordPieceScratch& scratch_;
  Buffer<u32>& ids_;
  size_t count_ = 0;
};

}  // namespace lexel
