#include "models/unigram/compile.hpp"

#include "models/unigram/viterbi.hpp"

namespace lexel {

NamedTables build_unigram_word_tables(std::vector<std::string_view> words,
                                      const UnigramTables& tables) {
  Buffer<LatticeNode> lattice;
  Interrupt never;
  for (u32 id = 0; id < words.size(); ++id) {
    bool is_whole = true;
    try {
      best_path(tables, lattice, {bytes_of(words[id]), words[id].size()}, never,
                [&](u32 found, ByteRange) { is_whole &= found == id; });
    } catch (const std::domain_error&) {
      is_whole = false;
    }
    if (!is_whole) words[id] = {};
  }
  return build_word_tables(words);
}

}  // namespace lexel
