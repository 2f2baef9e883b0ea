// Counts distinct pieces in bounded memory.
#include <algorithm>
#include <cstring>
#include <string>

#include "train/train.hpp"

namespace lexel::train {
namespace {

// A longer piece is a blob, not a word, and would make each merge inside it slow.
constexpr uint32_t kMaxPieceBytes = 512;
constexpr size_t kRun = 64;  // pieces whose lookups wait for memory together

uint64_t load(const char* at) {
  uint64_t value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// With its size, this tells a piece of up to 16 bytes from any other. A longer one is digested.
struct Key {
  static constexpr uint32_t kExact = 16;

  uint64_t low, high;

  // To mask two loads is quicker than to branch on the size.
  static Key of(const char* piece, uint32_t size, const char* limit) {
    static constexpr char kMasks[2 * kExact] = {'\xFF', '\xFF', '\xFF', '\xFF', '\xFF', '\xFF',
                                                '\xFF', '\xFF', '\xFF', '\xFF', '\xFF', '\xFF',
                                                '\xFF', '\xFF', '\xFF', '\xFF'};
    if (size > kExact) {
      uint64_t digest = 0;
      for (uint32_t at = 0; at + 8 < size; at += 8)
        digest = (digest ^ digest >> 29) * kMix + load(piece + at);
      return {digest, load(piece + size - 8)};
    }
    char copy[kExact];
    if (limit - piece < kExact)
      piece = static_cast<char*>(std::memcpy(std::memset(copy, 0, kExact), piece, size));
    const char* mask = kMasks + kExact - size;
    return {load(piece) & load(mask), load(piece + 8) & load(mask + 8)};
  }

  uint32_t hash() const {
    const uint64_t both = low + high * kMix;
    return (both ^ both >> 32) * kMix >> 32;
  }
};

class Counter {
 public:
  explicit Counter(uint32_t max_bytes) : max_bytes_(max_bytes) { index(); }

  // Counts each piece, but no more than `most` times in each `window` of pieces.
  void count(const nb::bytes& data, const Array<uint32_t>& ends, uint32_t most, uint32_t window) {
    if (most >= window) return each_piece(data, ends, [](size_t, Entry& entry) { ++entry.count; });
    size_t window_end = 0;
    each_piece(data, ends, [&](size_t i, Entry& entry) {
      if (i >= window_end) window_end = i + window, allowance_ += most;
      entry.spent = std::max(entry.spent, allowance_ - most);
      entry.count += entry.spent < allowance_;
      entry.spent += entry.spent < allowance_;
    });
  }

  void add(const nb::bytes& data, const Array<uint32_t>& ends, const Array<int64_t>& counts) {
    require(counts.size() == ends.size(), "each piece needs a count");
    each_piece(data, ends, [&](size_t i, Entry& entry) { entry.count += counts(i); });
  }

  // Counts the pieces, and gives each one's place in `pieces()`, or -1 if it is too long.
  auto number(const nb::bytes& data, const Array<uint32_t>& ends) {
    std::vector<int32_t> places(ends.size(), -1);
    each_piece(data, ends, [&](size_t i, Entry& entry) {
      ++entry.count;
      places[i] = int32_t(&entry - entries_.data());
    });
    require(!has_forgotten_, "too many distinct pieces to number");
    return to_numpy(std::move(places));
  }

  size_t memory() const { return text_.size() + entries_.size() * sizeof(Entry); }

  // Drops at least half of the pieces: all those no commoner than the median.
  void forget_rarest() {
    if (entries_.empty()) return;
    std::vector<int64_t> counts;
    for (const Entry& entry : entries_) counts.push_back(entry.count);
    auto median = counts.begin() + counts.size() / 2;
    std::nth_element(counts.begin(), median, counts.end());
    has_forgotten_ = true;
    size_t kept = 0;
    uint32_t end = 0;
    for (const Entry entry : entries_) {
      if (entry.count <= *median) continue;
      std::memmove(&text_[end], &text_[entry.start], entry.size);
      entries_[kept++] = {entry.key, entry.count, entry.spent, end, entry.size};
      end += entry.size;
    }
    entries_.resize(kept);
    text_.resize(end);
    entries_.shrink_to_fit(), text_.shrink_to_fit();
    index();
  }

  // The pieces' bytes, ends and counts, in the order first seen.
  nb::tuple pieces() const {
    std::vector<uint32_t> ends(entries_.size());
    std::vector<int64_t> counts(entries_.size());
    for (size_t i = 0; i < entries_.size(); ++i) {
      ends[i] = entries_[i].start + entries_[i].size;
      counts[i] = entries_[i].count;
    }
    return nb::make_tuple(nb::bytes(text_.data(), text_.size()), to_numpy(std::move(ends)),
                          to_numpy(std::move(counts)));
  }

 private:
  struct Entry {
    Key key;
    int64_t count;
    uint64_t spent;        // of allowance_
    uint32_t start, size;  // in text_
  };
  static constexpr uint32_t kEmpty = UINT32_MAX;

  template <class Visit>
  void each_piece(const nb::bytes& data, const Array<uint32_t>& ends, Visit visit) {
    const char* text = data.c_str();
    const size_t text_size = data.size();
    nb::gil_scoped_release released;
    check_ends(ends, text_size);
    const uint32_t* const edges = ends.data();
    for (size_t first = 0; first < ends.size(); first += kRun) {
      const size_t count = std::min(kRun, ends.size() - first);
      uint32_t starts[kRun + 1] = {first ? edges[first - 1] : 0}, hashes[kRun];
      std::copy_n(edges + first, count, starts + 1);
      Key keys[kRun];
      for (size_t i = 0; i < count; ++i) {
        keys[i] = Key::of(text + starts[i], starts[i + 1] - starts[i], text + text_size);
        __builtin_prefetch(&slots_[first_slot(hashes[i] = keys[i].hash())]);
      }
      for (size_t i = 0; i < count; ++i) {
        const uint32_t found = slots_[first_slot(hashes[i])];
        __builtin_prefetch(entries_.data() + (found == kEmpty ? 0 : found));
      }
      for (size_t i = 0; i < count; ++i)
        if (const uint32_t size = starts[i + 1] - starts[i]; size > 0 && size <= kMaxPieceBytes)
          visit(first + i, find(text + starts[i], size, keys[i], hashes[i]));
    }
  }

  size_t first_slot(uint32_t hash) const { return hash & (slots_.size() - 1); }

  size_t next_slot(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  __attribute__((always_inline)) Entry& find(const char* piece, uint32_t size, Key key,
                                             uint32_t hash) {
    for (size_t slot = first_slot(hash); slots_[slot] != kEmpty; slot = next_slot(slot)) {
      Entry& entry = entries_[slots_[slot]];
      if (!((entry.key.low ^ key.low) | (entry.key.high ^ key.high) | (entry.size ^ size)) &&
          (size <= Key::kExact || std::memcmp(&text_[entry.start], piece, size) == 0))
        return entry;
    }
    return insert(piece, size, key);
  }

  __attribute__((noinline)) Entry& insert(const char* piece, uint32_t size, Key key) {
    while (memory() > max_bytes_) forget_rarest();
    entries_.push_back({key, 0, 0, uint32_t(text_.size()), size});
    text_.append(piece, size);
    entries_.size() * 2 > slots_.size() ? index() : place(entries_.size() - 1);
    return entries_.back();
  }

  void place(uint32_t entry) {
    size_t slot = first_slot(entries_[entry].key.hash());
    while (slots_[slot] != kEmpty) slot = next_slot(slot);
    slots_[slot] = entry;
  }

  void index() {
    size_t size = 1024;
    while (size < entries_.size() * 3) size *= 2;
    slots_.assign(size, kEmpty);
    for (uint32_t i = 0; i < entries_.size(); ++i) place(i);
  }

  size_t max_bytes_;
  uint64_t allowance_ = 0;  // grows with each window, so no entry needs to be reset
  bool has_forgotten_ = false;
  std::string text_;
  Table<Entry> entries_;
  Table<uint32_t> slots_;
};

}  // namespace

void bind_counter(nb::module_& module) {
  nb::class_<Counter>(module, "Counter")
      .def(nb::init<uint32_t>())
      .def("count", &Counter::count)
      .def("add", &Counter::add)
      .def("number", &Counter::number)
      .def_prop_ro("memory", &Counter::memory)
      .def("forget_rarest", &Counter::forget_rarest)
      .def("pieces", &Counter::pieces);
}

}  // namespace lexel::train
