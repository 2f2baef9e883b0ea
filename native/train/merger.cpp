// Keeps the score of every adjacent pair of symbols up to date while pairs are merged.
//
// A word of positive weight adds it to the score of each pair inside a morpheme. A word of
// negative weight takes it from each pair across a boundary. A merge applies everywhere, across
// boundaries too, because that is what the encoder will do.
//
// A pair lists its places, so a merge reads nothing else. What a merge changes is summed by
// neighbour, so the table of pairs is asked once for each neighbour, not once for each place.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>
#include <memory>
#include <queue>
#include <utility>

#include "train/train.hpp"

namespace lexel::train {
namespace {

constexpr uint64_t kNoKey = UINT64_MAX;
constexpr uint32_t kBoundary = 1u << 31;  // set on a symbol that starts a morpheme
constexpr uint32_t kMaxSymbols = 1 << 24, kNoSymbol = kBoundary - 1, kNoWord = UINT32_MAX;

// A pair's key is its two symbols, so among equal scores the pair of older symbols wins,
// whatever the order of the words.
uint64_t key_of(uint32_t left, uint32_t right) { return uint64_t(left) << 32 | right; }

struct Worth {
  int64_t score = 0;
  int64_t gains = 0;  // the most that the score can still become

  // For one place in a word of this `weight`, where the pair's second symbol is `right`.
  void add(int64_t weight, uint32_t right) {
    const int64_t counted = (weight < 0) == bool(right & kBoundary) ? weight : 0;
    score += counted, gains += std::max<int64_t>(counted, 0);
  }
  void operator-=(Worth other) { score -= other.score, gains -= other.gains; }
};

struct Pair {
  uint64_t key = kNoKey;
  Worth worth;
  std::unique_ptr<uint32_t[]> places;  // their number, then those where it first arose, rising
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
    if (++size_ * 2 > slots_.size())
      for (Pair& pair : std::exchange(slots_, std::vector<Pair>(slots_.size() * 2)))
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

  void prefetch(uint64_t key) const { __builtin_prefetch(&slots_[home(key)]); }

 private:
  size_t home(uint64_t key) const { return ((key * kMix) >> 32) * slots_.size() >> 32; }
  size_t next(size_t at) const { return at + 1 < slots_.size() ? at + 1 : 0; }

  std::vector<Pair> slots_ = std::vector<Pair>(16);
  size_t size_ = 0;
};

// The places that one symbol has on one side of another, by the symbol.
class Neighbours {
 public:
  struct Sum {
    Worth worth;
    uint32_t count = 0;
    uint32_t* out = nullptr;  // where its next place goes, if its pair is kept
  };

  void resize(size_t symbols) { sums_.resize(symbols); }
  const std::vector<uint32_t>& symbols() const { return symbols_; }
  Sum& operator[](uint32_t symbol) { return sums_[symbol]; }

  void add(uint32_t symbol, uint32_t place, int64_t weight, uint32_t right) {
    Sum& sum = sums_[symbol];
    if (!sum.count++) symbols_.push_back(symbol);
    sum.worth.add(weight, right);
    places_.emplace_back(symbol, place);
  }

  // Hands each place to its pair, and starts afresh.
  void deal() {
    for (const auto& [symbol, place] : places_)
      if (uint32_t*& out = sums_[symbol].out) *out++ = place;
    for (const uint32_t symbol : symbols_) sums_[symbol] = {};
    symbols_.clear(), places_.clear();
  }

 private:
  std::vector<Sum> sums_;
  std::vector<uint32_t> symbols_;
  std::vector<std::pair<uint32_t, uint32_t>> places_;
};

class Merger {
 public:
  Merger(const Array<uint32_t>& symbols, const Array<uint32_t>& ends, const Array<int64_t>& weights,
         int64_t min_score)
      : min_score_(min_score), weights_(weights.data(), weights.data() + weights.size()) {
    check_ends(ends, symbols.size());
    require(weights.size() == ends.size(), "each word needs a weight");
    require(symbols.size() < UINT32_MAX - 2, "too many symbols");
    require(min_score > 0, "the least score must be positive");
    cells_.reserve(symbols.size() + 2);
    cells_.push_back({kNoSymbol, kNoWord});
    uint32_t highest = 0;
    for (uint32_t word = 0, at = 0; word < ends.size(); ++word)
      for (; at < ends(word); ++at) {
        cells_.push_back({symbols(at), word});
        highest = std::max(highest, cells_.back().id());
      }
    cells_.push_back({kNoSymbol, kNoWord});
    make_room_for(highest);
    list_first_pairs();
  }
  Merger(const Merger&) = delete;

  // The best pair not yet offered, if one reaches the least score.
  std::optional<std::pair<uint32_t, uint32_t>> best() {
    while (!queue_.empty()) {
      const auto [score, inverse] = queue_.top();
      queue_.pop();
      const uint64_t key = ~inverse;
      const Pair& pair = pairs_of(key).slot(key);
      if (pair.key != key) continue;
      if (pair.worth.score == score) return {{uint32_t(key >> 32), uint32_t(key)}};
      if (pair.worth.score < score) offer(pair);
    }
    return std::nullopt;
  }

  // Replaces the pair by `joined`, a symbol above all that the words hold.
  void merge(uint32_t left, uint32_t right, uint32_t joined) {
    const uint64_t key = key_of(left, right);
    require(pairs_of(key).slot(key).key == key, "no such pair");
    require(joined >= widths_.size(), "the joined symbol must be new");
    make_room_for(joined);
    widths_[joined] = widths_[left] + widths_[right];
    const Pair merged = pairs_of(key).take(pairs_of(key).slot(key));
    const uint32_t count = merged.places[0], *places = &merged.places[1];
    // The places lie far apart, and waiting for memory is most of the work.
    for (size_t i = 0; i < count + 2 * kAhead; ++i) {
      if (i < count) __builtin_prefetch(&cells_[places[i]]);
      if (i - kAhead < count) __builtin_prefetch(&weights_[cells_[places[i - kAhead]].word]);
      if (i - 2 * kAhead < count) merge_at(places[i - 2 * kAhead], left, right, joined);
    }
    for (const uint32_t next : after_.symbols()) prefetch(key_of(right, next));
    for (const uint32_t last : before_.symbols()) prefetch(key_of(last, left));
    for (const uint32_t next : after_.symbols()) {
      lose(key_of(right, next), after_[next].worth);
      // Where the pair came twice in a row, the second has been merged since.
      if (next == left) after_[next].worth -= before_[joined].worth;
      make(key_of(joined, next), after_[next]);
    }
    for (const uint32_t last : before_.symbols()) {
      if (last != joined) lose(key_of(last, left), before_[last].worth);
      make(key_of(last, joined), before_[last]);
    }
    after_.deal(), before_.deal();
  }

 private:
  static constexpr size_t kAhead = 12;

  // A symbol keeps the cells of those that it was made of, and is written in the first and the
  // last.
  struct Cell {
    uint32_t symbol, word;
    uint32_t id() const { return symbol & ~kBoundary; }
  };

  Pairs& pairs_of(uint64_t key) { return pairs_[(key ^ key >> 32) % pairs_.size()]; }
  void prefetch(uint64_t key) { pairs_of(key).prefetch(key); }

  void make_room_for(uint32_t symbol) {
    require(symbol < kMaxSymbols, "a symbol is too large");
    widths_.resize(symbol + 1, 1);
    before_.resize(symbol + 1), after_.resize(symbol + 1);
  }

  // Sorts the places by their first symbol, and then treats each as if a merge had just made it.
  void list_first_pairs() {
    const auto each_place = [&](auto visit) {
      for (uint32_t at = 1; at + 2 < cells_.size(); ++at)
        if (cells_[at].word == cells_[at + 1].word) visit(cells_[at].id(), at);
    };
    std::vector<uint32_t> ends(widths_.size() + 1);
    each_place([&](uint32_t left, uint32_t) { ++ends[left + 1]; });
    for (size_t left = 1; left < ends.size(); ++left) ends[left] += ends[left - 1];
    Table<uint32_t> places(ends.back());
    each_place([&](uint32_t left, uint32_t at) { places[ends[left]++] = at; });
    for (uint32_t left = 0, i = 0; left < widths_.size(); ++left) {
      for (; i < ends[left]; ++i) {
        if (i + kAhead < places.size()) __builtin_prefetch(&cells_[places[i + kAhead] + 1]);
        const Cell next = cells_[places[i] + 1];
        after_.add(next.id(), places[i], weights_[next.word], next.symbol);
      }
      for (const uint32_t next : after_.symbols()) make(key_of(left, next), after_[next]);
      after_.deal();
    }
  }

  void merge_at(uint32_t at, uint32_t left, uint32_t right, uint32_t joined) {
    const uint32_t middle = at + widths_[left], end = at + widths_[joined];
    const Cell first = cells_[at], last = cells_[at - 1], next = cells_[end];
    if (first.id() != left || cells_[middle].id() != right) return;  // an earlier merge took one
    cells_[middle - 1].symbol = cells_[middle].symbol = kNoSymbol;
    cells_[end - 1].symbol = joined;
    cells_[at].symbol = joined | (first.symbol & kBoundary);
    const int64_t weight = weights_[first.word];
    if (last.word == first.word)
      before_.add(last.id(), at - widths_[last.id()], weight, first.symbol);
    if (next.word == first.word) after_.add(next.id(), at, weight, next.symbol);
  }

  void make(uint64_t key, Neighbours::Sum& sum) {
    if (sum.worth.gains < min_score_) return;
    Pair& pair = pairs_of(key).insert(key);
    pair.worth = sum.worth;
    pair.places.reset(new uint32_t[sum.count + 1]);
    pair.places[0] = sum.count, sum.out = &pair.places[1];
    offer(pair);
  }

  // Forgets a pair that can never qualify, and queues one that rose. A pair that fell keeps its
  // old place in the queue until `best` meets it.
  void lose(uint64_t key, Worth lost) {
    Pair& pair = pairs_of(key).slot(key);
    if (pair.key == kNoKey) return;
    pair.worth -= lost;
    if (pair.worth.gains < min_score_) {
      pairs_of(key).take(pair);
    } else if (lost.score < 0) {
      offer(pair);
    }
  }

  void offer(const Pair& pair) {
    if (pair.worth.score >= min_score_) queue_.emplace(pair.worth.score, ~pair.key);
  }

  int64_t min_score_;
  Table<int64_t> weights_;        // by word
  Table<Cell> cells_;             // all the words in a row, between two that are of none
  std::vector<uint32_t> widths_;  // by symbol, in cells
  Neighbours before_, after_;     // of the symbol being made
  std::array<Pairs, 32> pairs_;   // one large table would need twice its memory to grow
  std::priority_queue<std::pair<int64_t, uint64_t>> queue_;  // (score, ~key)
};

}  // namespace

void bind_merger(nb::module_& module) {
  module.attr("BOUNDARY") = kBoundary;
  nb::class_<Merger>(module, "Merger")
      .def(nb::init<const Array<uint32_t>&, const Array<uint32_t>&, const Array<int64_t>&,
                    int64_t>())
      .def("best", &Merger::best)
      .def("merge", &Merger::merge);
}

}  // namespace lexel::train
