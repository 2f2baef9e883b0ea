// Building the tables of a BPE model.
#pragma once

#include "tables/build.hpp"

namespace lexel {

struct BpeVocabulary {
  std::vector<std::string_view> words;  // by id: the text that the token matches, or nothing
  Span<u8> places;                      // by id: the `Affix`es that the token has
  Span<Triple> merges;                  // of ids, first applied first
  Span<u32> stand_ins;                  // the ids of the 256 fallback bytes and the unknown token
  bool by_character, ignore_merges;
  u32 affixes;  // those that the vocabulary has
};

// The word tables, and all of `BpeTables` but its options.
NamedTables build_bpe_tables(const BpeVocabulary& vocabulary);

}  // namespace lexel
