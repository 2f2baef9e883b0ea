#include "tables/build.hpp"

#include <list>
#include <numeric>
#include <utility>

namespace lexel {
namespace {

// Gives each bucket a shift, fullest bucket first. Fails if two keys of a bucket share a slot.
template <class Table>
bool find_shifts(const std::vector<u64>& hashes, const Table& table, std::vector<u16>& shifts) {
  const size_t slots = table.slot_mask + 1;
  std::vector<u32> starts(shifts.size() + 1), homes(hashes.size()), order(shifts.size());
  for (u64 hash : hashes) ++starts[table.bucket(hash)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (u64 hash : hashes) homes[--starts[table.bucket(hash)]] = table.home(hash) & (slots - 1);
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
    Table table;
    table.set_size(slots), table.shifts = shifts.data();
    if (!find_shifts(hashes, table, shifts)) continue;
    std::vector<Entry> placed(slots, empty);
    for (size_t i = 0; i < entries.size(); ++i)
      placed[table.shifted(table.home(hashes[i]), table.bucket(hashes[i]))] = entries[i];
    return stored(placed) + stored(shifts) + stored(std::vector{seed});
  }
  throw std::invalid_argument("a token or a merge is listed twice");
}

class TrieBuilder {
 public:
  explicit TrieBuilder(const std::vector<std::string_view>& words) : words_(words) {
    for (u32 word = 0; word < words.size(); ++word)
      if (!words[word].empty()) order_.push_back(word);
    std::stable_sort(order_.begin(), order_.end(),
                     [&](u32 a, u32 b) { return words[a] < words[b]; });
    add_block();
    is_taken_[0] = is_base_[kNoChildren] = true;
    // Depth first, so that the nodes of one word lie close together.
    for (std::vector<Branch> waiting{{0, 0, 0, order_.size()}}; !waiting.empty();) {
      const Branch branch = waiting.back();
      waiting.pop_back();
      place(branch, waiting);
    }
  }

  std::vector<Trie::Node> nodes;

 private:
  static constexpr u32 kNoChildren = Trie::kNoChildren, kBlock = 256, kOpenBlocks = 16;

  // The words from `first` to `last` of `order_` share their first `depth` bytes.
  struct Branch {
    size_t node, depth, first, last;
  };

  void place(Branch branch, std::vector<Branch>& waiting) {
    for (; branch.first < branch.last && word(branch.first).size() == branch.depth; ++branch.first)
      nodes[branch.node].word = order_[branch.first];
    const size_t first_child = waiting.size();
    for (size_t i = branch.first; i < branch.last; ++i) {
      const u8 byte = word(i)[branch.depth];
      if (i == branch.first || waiting.back().node != byte)
        waiting.push_back({byte, branch.depth + 1, i, i});
      ++waiting.back().last;
    }
    const Span<Branch> children{waiting.data() + first_child, waiting.size() - first_child};
    const u32 base = children.size ? free_base(children) : kNoChildren;
    is_base_[base] = true;
    nodes[branch.node].base_and_byte |= base << 8;
    for (size_t i = first_child; i < waiting.size(); ++i) {
      const u32 byte = std::exchange(waiting[i].node, base ^ waiting[i].node);
      nodes[base ^ byte].base_and_byte = byte;
      is_taken_[base ^ byte] = true;
    }
  }

  // So far, each child's `node` is its byte.
  u32 free_base(Span<Branch> children) {
    for (auto slot = free_.begin();;) {
      if (slot == free_.end()) add_block(), slot = std::prev(free_.end(), kBlock);
      if (is_taken_[*slot] || *slot + kOpenBlocks * kBlock < nodes.size()) {
        slot = free_.erase(slot);
        continue;
      }
      const u32 base = *slot++ ^ children[0].node;
      const auto is_taken = [&](const Branch& child) { return is_taken_[base ^ child.node]; };
      if (!is_base_[base] && std::none_of(children.begin(), children.end(), is_taken)) return base;
    }
  }

  // A free slot looks like a child of its block's first base, which no node gets.
  void add_block() {
    if (nodes.size() + kBlock > 1 << 24) throw std::invalid_argument("the tokens are too long");
    for (u32 byte = 0; byte < kBlock; ++byte) {
      free_.push_back(nodes.size());
      nodes.push_back({byte, Trie::kNoWord});
      is_taken_.push_back(false), is_base_.push_back(byte == 0);
    }
  }

  std::string_view word(size_t place) const { return words_[order_[place]]; }

  const std::vector<std::string_view>& words_;
  std::vector<u32> order_;
  std::vector<u8> is_taken_, is_base_;
  std::list<u32> free_;
};

}  // namespace

std::string build_trie(const std::vector<std::string_view>& words) {
  return stored(TrieBuilder(words).nodes);
}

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

NamedTables build_word_tables(const std::vector<std::string_view>& words) {
  std::string long_words;
  std::vector<Word> entries;
  for (u64 id = 0; id < words.size(); ++id) {
    const std::string_view word = words[id];
    if (word.empty()) continue;
    Word entry{long_words.size() | u64{word.size()} << 32, u64{Word::kLong} << Word::kSizeShift};
    if (word.size() <= Word::kMaxShort) {
      std::memcpy(&entry, word.data(), word.size());
      WordTable::make_key<u64>(entry.low, entry.high, word.size());
    } else {
      long_words += word;
    }
    entries.push_back({entry.low, entry.high | id << Word::kIdShift});
  }
  const std::string table =
      build_perfect_hash(entries, Word{~u64{0}, 0}, [&](Word entry, u64 seed) {
        entry.high &= bits_below(Word::kIdShift);
        if (entry.high >> Word::kSizeShift == Word::kLong)
          return WordTable::long_hash({bytes_of(long_words) + u32(entry.low), entry.low >> 32},
                                      seed);
        u64 hash;
        WordTable::hash_key(entry.low, entry.high, seed, hash);
        return hash;
      });
  return {{"words", table}, {"long_words", long_words}};
}

}  // namespace lexel
