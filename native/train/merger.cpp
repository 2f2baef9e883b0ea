// Keeps the score of every adjacent pair of symbols up to date while pairs are merged.
//
// A word of positive weight adds it to the score of each pair inside a morpheme. A word of
// negative weight takes it from each pair across a boundary. A merge applies everywhere, across
// boundaries too, because that is what the encoder will do.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>
#include <queue>
#include <utility>

#include "train/train.hpp"

namespace lexel::train {
namespace {

using Symbols = nb::ndarray<uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

constexpr uint64_t kNoKey = UINT64_MAX;
constexpr uint32_t kBoundary = 1u << 31;  // set on a symbol that starts a morpheme

// A pair's key is its two symbols, so among equal scores the pair of older symbols wins,
// whatever the order of the words.
uint64_t key_of(uint32_t left, uint32_t right) {
  return uint64_t(left & ~kBoundary) << 32 | (right & ~kBoundary);
}

struct Pair {
  uint64_t key = kNoKey;
  int64_t score = 0;
  int64_t gains = 0;            // the most that the score can still become
  std::vector<uint32_t> words;  // that held the pair when it first arose
};

// Open addressing: one wait for memory on each lookup, where std::unordered_map has three.
class Pairs {
 public:
  // The pair's slot, or else the empty one where it would go.
  Pair& slot(uint64_t key) {
    size_t at = home(key);
    while (slots_[at].key != key && slots_[at].key != kNoKey) at = next(at);
    return slots_[at];
  }

  Pair& insert(uint64_t key) {
    if (++size_ * 4 > slots_.size() * 3)
      for (Pair& pair : std::exchange(slots_, std::vector<Pair>(slots_.size() * 3 / 2)))
        if (pair.key != kNoKey) slot(pair.key) = std::move(pair);
    Pair& pair = slot(key);
    pair.key = key;
    return pair;
  }

  Pair take(Pair& pair) {
    Pair taken = std::exchange(pair, {});
    --size_;
    // The pairs after it may have been pushed past this slot, so each finds its place again.
    for (size_t at = next(&pair - slots_.data()); slots_[at].key != kNoKey; at = next(at))
      if (Pair& place = slot(slots_[at].key); place.key == kNoKey)
        place = std::exchange(slots_[at], {});
    return taken;
  }

 private:
  size_t home(uint64_t key) const { return ((key * kMix) >> 32) * slots_.size() >> 32; }
  size_t next(size_t at) const { return at + 1 < slots_.size() ? at + 1 : 0; }

  std::vector<Pair> slots_ = std::vector<Pair>(16);
  size_t size_ = 0;
};

class Merger {
 public:
  // Takes over `symbols`, and rewrites them in place.
  Merger(Symbols symbols, const Array<uint32_t>& ends, const Array<int64_t>& weights,
         int64_t min_score)
      : min_score_(min_score), symbols_(std::move(symbols)) {
    check_ends(ends, symbols_.size());
    require(weights.size() == ends.size(), "each word needs a weight");
    words_.reserve(ends.size());
    uint32_t start = 0;
    for (uint32_t word = 0; word < ends.size(); start = ends(word++)) {
      words_.push_back({weights(word), start, ends(word)});
      for (uint32_t at = start + 1; at < ends(word); ++at)
        link(word, symbols_(at - 1), symbols_(at));
    }
    settle();
  }

  // The best pair not yet offered, if one reaches the least score.
  std::optional<std::pair<uint32_t, uint32_t>> best() {
    while (!queue_.empty()) {
      const auto [score, inverse] = queue_.top();
      queue_.pop();
      const uint64_t key = ~inverse;
      const Pair& pair = pairs_of(key).slot(key);
      if (pair.key != key) continue;
      if (pair.score == score) return {{uint32_t(key >> 32), uint32_t(key)}};
      if (pair.score < score) offer(pair);
    }
    return std::nullopt;
  }

  // Replaces the pair by `joined`, a symbol that no word holds yet.
  void merge(uint32_t left, uint32_t right, uint32_t joined) {
    const uint64_t key = key_of(left, right);
    require(pairs_of(key).slot(key).key == key, "no such pair");
    const std::vector<uint32_t> words = pairs_of(key).take(pairs_of(key).slot(key)).words;
    for (size_t i = 0; i < words.size(); ++i) {
      // The words lie far apart, and waiting for memory is most of the work.
      if (i + 12 < words.size()) __builtin_prefetch(&words_[words[i + 12]]);
      if (i + 6 < words.size()) __builtin_prefetch(symbols_.data() + words_[words[i + 6]].start);
      merge_in(words[i], key, joined);
    }
    settle();
  }

 private:
  struct Word {
    int64_t weight;
    uint32_t start, end;  // in symbols_
  };

  Pairs& pairs_of(uint64_t key) { return pairs_[(key ^ key >> 32) % pairs_.size()]; }

  void merge_in(uint32_t word, uint64_t key, uint32_t joined) {
    const uint32_t start = words_[word].start, end = words_[word].end;
    uint32_t* s = symbols_.data();
    uint32_t out = start;
    while (out + 1 < end && key_of(s[out], s[out + 1]) != key) ++out;
    for (uint32_t at = out; at < end; ++at, ++out) {
      if (at + 1 == end || key_of(s[at], s[at + 1]) != key) {
        s[out] = s[at];
        continue;
      }
      const uint32_t symbol = joined | (s[at] & kBoundary);
      if (out > start) {
        unlink(word, s[out - 1], s[at]);
        link(word, s[out - 1], symbol);
      }
      if (++at + 1 < end) {
        unlink(word, s[at], s[at + 1]);
        link(word, symbol, s[at + 1]);
      }
      s[out] = symbol;
    }
    words_[word].end = out;
  }

  void link(uint32_t word, uint32_t left, uint32_t right) {
    const uint64_t key = key_of(left, right);
    Pair* pair = &pairs_of(key).slot(key);
    if (pair->key != key) {
      pair = &pairs_of(key).insert(key);
      changed_.push_back(key);
    }
    if (pair->words.empty() || pair->words.back() != word) pair->words.push_back(word);
    weigh(*pair, word, right, +1);
  }

  void unlink(uint32_t word, uint32_t left, uint32_t right) {
    const uint64_t key = key_of(left, right);
    Pair& pair = pairs_of(key).slot(key);
    if (pair.key == kNoKey) return;
    weigh(pair, word, right, -1);
    if (words_[word].weight < 0 || pair.gains < min_score_) changed_.push_back(key);
  }

  void weigh(Pair& pair, uint32_t word, uint32_t right, int sign) const {
    const int64_t weight = words_[word].weight;
    if ((weight < 0) != bool(right & kBoundary)) return;
    pair.score += sign * weight;
    if (weight > 0) pair.gains += sign * weight;
  }

  // Queues the pairs that are new or rose, and forgets those that can never qualify. A pair
  // that fell keeps its old place in the queue until `best` meets it.
  void settle() {
    std::sort(changed_.begin(), changed_.end());
    changed_.erase(std::unique(changed_.begin(), changed_.end()), changed_.end());
    for (const uint64_t key : changed_) {
      if (Pair& pair = pairs_of(key).slot(key); pair.gains < min_score_) {
        pairs_of(key).take(pair);
      } else {
        pair.words.shrink_to_fit();
        offer(pair);
      }
    }
    changed_.clear();
  }

  void offer(const Pair& pair) {
    if (pair.score >= min_score_) queue_.emplace(pair.score, ~pair.key);
  }

  int64_t min_score_;
  Symbols symbols_;
  std::vector<Word> words_;
  std::array<Pairs, 32> pairs_;  // one large table would need twice its memory to grow
  std::priority_queue<std::pair<int64_t, uint64_t>> queue_;  // (score, ~key)
  std::vector<uint64_t> changed_;
};

}  // namespace

void bind_merger(nb::module_& module) {
  module.attr("BOUNDARY") = kBoundary;
  nb::class_<Merger>(module, "Merger")
      .def(nb::init<Symbols, const Array<uint32_t>&, const Array<int64_t>&, int64_t>())
      .def("best", &Merger::best)
      .def("merge", &Merger::merge);
}

}  // namespace lexel::train
