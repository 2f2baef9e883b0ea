// Building the tables that take a loop over every byte of the vocabulary.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tables.hpp"

namespace lexel {

struct Triple {
  u32 left, right, value;
};

struct Vocabulary {
  std::vector<std::string_view> words;  // by id: the text that the token matches, or nothing
  Span<Triple> merges;                  // of ids, first applied first
  Span<u32> stand_ins;                  // the ids of the 256 fallback bytes and the unknown token
  bool by_character, ignore_merges;
};

std::string build_pair_table(Span<Triple> triples);

// The tables `words`, `long_words`, `merges`, `byte_merges` and `symbol_ids`.
std::map<std::string, std::string> build_model_tables(const Vocabulary& vocabulary);

}  // namespace lexel
