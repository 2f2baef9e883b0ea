// The functions with which Python builds tables.
#pragma once

#include "models/bpe/compile.hpp"
#include "models/unigram/compile.hpp"
#include "python/objects.hpp"

namespace lexel {

inline nb::bytes table_object(const std::string& table) {
  return nb::bytes(table.data(), table.size());
}

inline nb::dict tables_object(const NamedTables& tables) {
  nb::dict named;
  for (const auto& [name, table] : tables) named[name.c_str()] = table_object(table);
  return named;
}

inline std::vector<std::string_view> words_of(nb::list list) {
  std::vector<std::string_view> words;
  for (nb::handle word : list) {
    const nb::bytes bytes = nb::cast<nb::bytes>(word);
    words.emplace_back(bytes.c_str(), bytes.size());
  }
  return words;
}

inline void bind_table_builders(nb::module_& module) {
  module.def("phrase_opening", Phrases::opening);
  module.def("pair_table", [](nb::handle triples) {
    Views views;
    return table_object(build_pair_table(views.hold<Triple>(triples)));
  });
  module.def("trie", [](nb::list words) { return table_object(build_trie(words_of(words))); });
  module.def("word_tables",
             [](nb::list words) { return tables_object(build_word_tables(words_of(words))); });
  module.def(
      "bpe_tables", [](nb::list words, nb::handle places, nb::handle merges, nb::handle stand_ins,
                       bool by_character, bool ignore_merges, u32 affixes) {
        Views views;
        return tables_object(
            build_bpe_tables({words_of(words), views.hold<u8>(places), views.hold<Triple>(merges),
                              views.hold<u32>(stand_ins), by_character, ignore_merges, affixes}));
      });
  module.def("unigram_word_tables", [](nb::list words, nb::handle stored, bool by_character) {
    Views views;
    const UnigramTables tables(Bundle(views.hold<u8>(stored), "unigram"), by_character);
    return tables_object(build_unigram_word_tables(words_of(words), tables));
  });
}

}  // namespace lexel
