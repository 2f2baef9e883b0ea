// Building the perfect hash tables and the tries.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tables/tables.hpp"

namespace lexel {

struct Triple {
  u32 left, right, value;
};

using NamedTables = std::map<std::string, std::string>;

template <class T>
std::string stored(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

inline const u8* bytes_of(std::string_view text) {
  return reinterpret_cast<const u8*>(text.data());
}

// Words that are empty are left out. Of two that are alike, the later one counts.
std::string build_trie(const std::vector<std::string_view>& words);

std::string build_pair_table(Span<Triple> triples);

// `words` and `long_words`, from the text of each id. It is empty for an id that no piece is alone.
NamedTables build_word_tables(const std::vector<std::string_view>& words);

}  // namespace lexel
