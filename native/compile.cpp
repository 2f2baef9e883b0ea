#include "compile.hpp"

#include <numeric>
#include <unordered_map>

#include "merge.hpp"

namespace lexel {
namespace {

template <class T>
std::string stored(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

// Gives each bucket a shift, fullest bucket first. Fails if two keys of a bucket share a slot.
bool find_shifts(const std::vector<u64>& hashes, size_t slots, std::vector<u16>& shifts) {
  const unsigned unused_bits = 64 - lowest_bit(shifts.size());
  std::vector<u32> starts(shifts.size() + 1), homes(hashes.size()), order(shifts.size());
  for (u64 hash : hashes) ++starts[hash >> unused_bits];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (u64 hash : hashes)
    homes[--starts[hash >> unused_bits]] = PairTable::home(hash) & (slots - 1);
  const auto bucket = [&](u32 i) {
    return Span<u32>{homes.data() + starts[i], starts[i + 1] - starts[i]};
  };
  std::iota(order.begin(), order.end(), 0);
  for (u32 i : order)
    for (const u32& home : bucket(i))
      if (std::find(&home + 1, bucket(i).end(), home) != bucket(i).end()) return false;
  std::stable_sort(order.begin(), order.end(),
                   [&](u32 a, u32 b) { return bucket(a).size > bucket(b).size; });
  std::vector<u8> taken(slots);
  for (u32 i : order) {
    const auto is_taken = [&](u32 home) { return taken[(home + shifts[i]) & (slots - 1)]; };
    for (shifts[i] = 0; std::any_of(bucket(i).begin(), bucket(i).end(), is_taken);)
      if (++shifts[i] == 0) return false;
    for (u32 home : bucket(i)) taken[(home + shifts[i]) & (slots - 1)] = true;
  }
  return true;
}

template <class Entry, class Hash>
std::string build_perfect_hash(const std::vector<Entry>& entries, Entry empty, Hash hash) {
  using Table = PerfectHash<Entry>;
  size_t slots = Table::kMinSlots;
  while (slots * 0.98 < entries.size()) slots *= 2;
  std::vector<u64> hashes(entries.size());
  for (u64 attempt = 1; attempt < 256; ++attempt) {
    if (attempt % 64 == 0) slots *= 2;
    const u64 seed = fold(attempt ^ kMix[2], kMix[3]) | 1;
    for (size_t i = 0; i < entries.size(); ++i) hashes[i] = hash(entries[i], seed);
    std::vector<u16> shifts(slots / Table::kSlotsPerBucket);
    if (!find_shifts(hashes, slots, shifts)) continue;
    const unsigned unused_bits = 64 - lowest_bit(shifts.size());
    std::vector<Entry> placed(slots, empty);
    for (size_t i = 0; i < entries.size(); ++i)
      placed[(Table::home(hashes[i]) + shifts[hashes[i] >> unused_bits]) & (slots - 1)] =
          entries[i];
    return stored(placed) + stored(shifts) + stored(std::vector{seed});
  }
  throw std::invalid_argument("a token or a merge is listed twice");
}

const u8* bytes_of(std::string_view text) { return reinterpret_cast<const u8*>(text.data()); }

// A token is always made by the same merge: the last one of merging its own text. Every other merge
// that spells it can never be the best on offer, so it is left out. That halves Llama 3's merges,
// and gives each token one rank to serve as its symbol.
class ModelCompiler {
 public:
  explicit ModelCompiler(const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        symbol_ids_(kFirstFallback, kNoId),
        symbols_(vocabulary.words.size(), kNoSymbol) {
    symbol_ids_.insert(symbol_ids_.end(), vocabulary.stand_ins.begin(), vocabulary.stand_ins.end());
    number_alphabet();
    number_merges(find_final_merges());
  }

  std::map<std::string, std::string> tables() const {
    std::vector<u32> byte_merges(1 << 16, kNoSymbol);
    for (const Triple& merge : merges_)
      if ((merge.left | merge.right) < 256)
        byte_merges[merge.left | merge.right << 8] = merge.value;
    std::string long_words;
    const std::string words = word_table(long_words);
    return {{"words", words},
            {"long_words", long_words},
            {"merges", build_pair_table({merges_.data(), merges_.size()})},
            {"byte_merges", stored(byte_merges)},
            {"symbol_ids", stored(symbol_ids_)}};
  }

 private:
  Character first_unit(std::string_view word) const {
    const u8* at = bytes_of(word);
    return vocabulary_.by_character ? read_character(at, at + word.size()) : Character{*at, 1};
  }

  void number_alphabet() {
    for (u32 id = 0; id < symbols_.size(); ++id) {
      const std::string_view word = vocabulary_.words[id];
      if (word.empty() || first_unit(word).size != word.size()) continue;
      const u32 code = first_unit(word).code;
      if (word.size() == 1) {
        symbol_ids_[symbols_[id] = u8(word[0])] = id;
      } else {
        merges_.push_back({kCharacterKey, code, symbols_[id] = symbol_ids_.size()});
        symbol_ids_.push_back(id);
      }
      alphabet_[code] = id;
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
    for (std::string_view word : vocabulary_.words) {
      for (parts.clear(); !word.empty(); word.remove_prefix(first_unit(word).size)) {
        const auto found = alphabet_.find(first_unit(word).code);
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

  std::string word_table(std::string& long_words) const {
    std::vector<Word> entries;
    for (u64 id = 0; id < symbols_.size(); ++id) {
      const std::string_view word = vocabulary_.words[id];
      if (word.empty() || (symbols_[id] == kNoSymbol && !vocabulary_.ignore_merges)) continue;
      Word entry{long_words.size() | u64{word.size()} << 32, u64{Word::kLong} << Word::kSizeShift};
      if (word.size() <= Word::kMaxShort) {
        u8 padded[sizeof(Word)] = {};
        std::memcpy(padded, word.data(), word.size());
        entry = WordTable::key(padded, word.size());
      } else {
        long_words += word;
      }
      entries.push_back({entry.low, entry.high | id << Word::kIdShift});
    }
    return build_perfect_hash(entries, Word{~u64{0}, 0}, [&](Word entry, u64 seed) {
      entry.high &= bits_below(Word::kIdShift);
      if (entry.high >> Word::kSizeShift != Word::kLong) return WordTable::hash(entry, seed);
      return WordTable::long_hash({bytes_of(long_words) + u32(entry.low), entry.low >> 32}, seed);
    });
  }

  const Vocabulary& vocabulary_;
  std::vector<u32> symbol_ids_, symbols_;  // each the other's inverse
  std::unordered_map<u32, u32> alphabet_;  // the id of each byte or character
  std::vector<Triple> merges_;
};

}  // namespace

std::string build_pair_table(Span<Triple> triples) {
  std::vector<u64> entries;
  for (const Triple& triple : triples) {
    if (std::max({triple.left, triple.right, triple.value}) >= PairTable::kLargest)
      throw std::invalid_argument("the vocabulary has too many or too long added tokens");
    entries.push_back(PairTable::entry(triple.left, triple.right, triple.value));
  }
  return build_perfect_hash(entries, ~u64{0},
                            [](u64 entry, u64 seed) { return PairTable::hash(entry >> 21, seed); });
}

std::map<std::string, std::string> build_model_tables(const Vocabulary& vocabulary) {
  for (const Triple& merge : vocabulary.merges)
    if (std::max({merge.left, merge.right, merge.value}) >= vocabulary.words.size())
      throw std::invalid_argument("a merge names an id outside the vocabulary");
  if (kFirstFallback + vocabulary.stand_ins.size != kFirstCharacter)
    throw std::invalid_argument("wrong number of stand-in tokens");
  return ModelCompiler(vocabulary).tables();
}

}  // namespace lexel
