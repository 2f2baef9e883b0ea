#include "models/bpe/compile.hpp"

#include <unordered_map>

#include "models/bpe/merge.hpp"

namespace lexel {
namespace {

// A token is always made by the same merge: the last one of merging its own text. Every other merge
// that spells it can never be the best on offer, so it is left out. That halves Llama 3's merges,
// and gives each token one rank to serve as its symbol.
class BpeCompiler {
 public:
  explicit BpeCompiler(const BpeVocabulary& vocabulary)
      : vocabulary_(vocabulary),
        symbol_ids_(kFirstFallback, kNoId),
        symbols_(vocabulary.words.size(), kNoSymbol) {
    symbol_ids_.insert(symbol_ids_.end(), vocabulary.stand_ins.begin(), vocabulary.stand_ins.end());
    number_alphabet();
    number_merges(find_final_merges());
  }

  NamedTables tables() const {
    std::vector<u32> byte_merges(1 << 16, kNoSymbol);
    for (const Triple& merge : merges_)
      if ((merge.left | merge.right) < 256)
        byte_merges[merge.left | merge.right << 8] = merge.value;
    std::vector<std::string_view> whole = vocabulary_.words;
    for (size_t id = 0; id < whole.size(); ++id)
      if ((symbols_[id] == kNoSymbol && !vocabulary_.ignore_merges) ||
          vocabulary_.places[id] != (vocabulary_.affixes & kSuffixed))
        whole[id] = {};
    NamedTables tables = build_word_tables(whole);
    tables["bpe.merges"] = build_pair_table({merges_.data(), merges_.size()});
    tables["bpe.byte_merges"] = stored(byte_merges);
    tables["bpe.symbol_ids"] = stored(symbol_ids_);
    add_character_tables(tables);
    return tables;
  }

 private:
  std::string_view word_of(u32 symbol) const {
    const bool is_token = symbol < symbol_ids_.size() && symbol_ids_[symbol] != kNoId;
    return is_token ? vocabulary_.words[symbol_ids_[symbol]] : "";
  }

  void add_character_tables(NamedTables& tables) const {
    std::vector<u32> characters(1 << 16, kNoSymbol), splits(1 << 16, kNoSymbol);
    std::vector<bool> is_out_of_order(symbol_ids_.size());
    for (const Triple& merge : merges_) {
      const std::string_view left = word_of(merge.left), right = word_of(merge.right);
      if (left.empty() || right.empty()) continue;
      for (u32 part : {merge.left, merge.right})
        if (part > merge.value) is_out_of_order[part] = is_out_of_order[merge.value] = true;
      const u8 lead = right[0];
      const bool is_unfinished = lead >= 0xC2 && right.size() < 2u + (lead >= 0xE0);
      if (is_unfinished || std::all_of(left.begin(), left.end(), continues)) {
        u32& first = splits[u8(left.back()) | lead << 8];
        first = std::min(first, merge.value);
      }
    }
    for (u32 symbol = kFirstCharacter; symbol < symbol_ids_.size(); ++symbol) {
      const std::string_view word = word_of(symbol);
      if (word.size() < 2 || word.size() > 3 || is_out_of_order[symbol]) continue;
      const Character own = read_character(bytes_of(word), bytes_of(word) + word.size());
      if (own.size == word.size()) characters[own.code] = symbol;
    }
    tables["bpe.character_symbols"] = stored(characters);
    tables["bpe.first_splits"] = stored(splits);
  }

  Character first_unit(std::string_view word) const {
    const u8* at = bytes_of(word);
    return vocabulary_.by_character ? read_character(at, at + word.size()) : Character{*at, 1};
  }

  void number_alphabet() {
    for (u32 id = 0; id < symbols_.size(); ++id) {
      const std::string_view word = vocabulary_.words[id];
      if (word.empty() || first_unit(word).size != word.size()) continue;
      const u32 code = first_unit(word).code, place = vocabulary_.places[id];
      if (word.size() == 1 && !place) {
        symbol_ids_[symbols_[id] = u8(word[0])] = id;
      } else {
        merges_.push_back({kCharacterKey - place, code, symbols_[id] = symbol_ids_.size()});
        symbol_ids_.push_back(id);
      }
      alphabet_[code | place << 24] = id;
    }
  }

  // Merges each token's own text. Here a symbol is an id, or the number of ids plus a rank.
  std::vector<bool> find_final_merges() const {
    const Span<Triple> merges = vocabulary_.merges;
    const u32 first_rank = symbols_.size();
    std::unordered_map<u64, u32> ranks(merges.size);
    for (u32 rank = 0; rank < merges.size; ++rank)
      ranks[PairTable::key(merges[rank].left, merges[rank].right)] = rank;
    const auto id_of = [&](u32 symbol) {
      return symbol < first_rank ? symbol : merges[symbol - first_rank].value;
    };
    const auto find = [&](u32 left, u32 right) {
      const auto found = ranks.find(PairTable::key(id_of(left), id_of(right)));
      return found == ranks.end() ? kNoSymbol : first_rank + found->second;
    };
    std::vector<bool> is_final(merges.size);
    std::vector<u32> parts;
    for (u32 id = 0; id < symbols_.size(); ++id) {
      std::string_view word = vocabulary_.words[id];
      const u32 own = vocabulary_.places[id];
      for (parts.clear(); !word.empty(); word.remove_prefix(first_unit(word).size)) {
        const u32 place = ((parts.empty() ? own : vocabulary_.affixes) & kPrefixed) |
                          (first_unit(word).size == word.size() ? own & kSuffixed : 0);
        const auto found = alphabet_.find(first_unit(word).code | place << 24);
        if (found == alphabet_.end()) break;
        parts.push_back(found->second);
      }
      if (!word.empty() || parts.size() < 2) continue;
      merge_by_heap(parts, find);
      if (size_t(std::count(parts.begin(), parts.end(), kNoSymbol)) + 1 == parts.size())
        is_final[parts[0] - first_rank] = true;
    }
    return is_final;
  }

  void number_merges(const std::vector<bool>& is_final) {
    std::vector<Triple> kept;
    for (size_t rank = 0; rank < is_final.size(); ++rank) {
      if (!is_final[rank]) continue;
      kept.push_back(vocabulary_.merges[rank]);
      symbols_[kept.back().value] = symbol_ids_.size();
      symbol_ids_.push_back(kept.back().value);
    }
    for (const Triple& merge : kept)
      merges_.push_back({symbols_[merge.left], symbols_[merge.right], symbols_[merge.value]});
  }

  const BpeVocabulary& vocabulary_;
  std::vector<u32> symbol_ids_, symbols_;  // each the other's inverse
  std::unordered_map<u32, u32> alphabet_;  // the id of each byte or character, with its affixes
  std::vector<Triple> merges_;
};

}  // namespace

NamedTables build_bpe_tables(const BpeVocabulary& vocabulary) {
  for (const Triple& merge : vocabulary.merges)
    if (std::max({merge.left, merge.right, merge.value}) >= vocabulary.words.size())
      throw std::invalid_argument("a merge names an id outside the vocabulary");
  if (kFirstFallback + vocabulary.stand_ins.size != kFirstCharacter ||
      vocabulary.places.size != vocabulary.words.size())
    throw std::invalid_argument("wrong number of stand-in tokens or of places");
  return BpeCompiler(vocabulary).tables();
}

}  // namespace lexel
