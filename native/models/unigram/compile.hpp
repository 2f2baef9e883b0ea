// Building the word table of a Unigram model.
#pragma once

#include "tables/build.hpp"

namespace lexel {

// It holds those of `words`, by id, whose best path is the one token.
NamedTables build_unigram_word_tables(std::vector<std::string_view> words, const UnigramTables&);

}  // namespace lexel
