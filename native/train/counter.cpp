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

// Together with the size, the digest of up to 8 bytes identifies them. Most pieces are so short,
// and to mask one load is quicker than to branch on their size.
uint64_t digest_of(const char* piece, uint32_t size, const char* limit) {
  static constexpr char kMasks[] = "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\0\0\0\0\0\0\0";
  if (size <= 8) {
    if (limit - piece >= 8) return load(piece) & load(kMasks + 8 - size);
    uint64_t digest = 0;
    std::memcpy(&digest, piece, size);
    return digest;
  }
  uint64_t digest = load(piece + size - 8);
  for (uint32_t at = 0; at + 8 < size; at += 8)
    digest = (digest ^ digest >> 29) * kMix + load(piece + at);
  return digest;
}

class Counter {
 public:
  explicit Counter(uint32_t max_bytes) : max_bytes_(max_bytes) { index(); }

  // Counts each piece, but no more than `most` times in each `window` of pieces.
  void count(const nb::bytes& data, const Array<uint32_t>& ends, uint32_t most, uint32_t window) {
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
    uint64_t digest;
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
    const auto start_of = [&](size_t i) { return i ? ends(i - 1) : 0; };
    for (size_t first = 0; first < ends.size(); first += kRun) {
      const size_t last = std::min(first + kRun, ends.size());
      uint64_t digests[kRun];
      for (size_t i = first; i < last; ++i) {
        digests[i - first] = digest_of(text + start_of(i), ends(i) - start_of(i), text + text_size);
        __builtin_prefetch(&slots_[first_slot(digests[i - first])]);
      }
      for (size_t i = first; i < last; ++i)
        if (const uint32_t found = slots_[first_slot(digests[i - first])]; found != kEmpty)
          __builtin_prefetch(&entries_[found]);
      for (size_t i = first; i < last; ++i)
        if (const uint32_t size = ends(i) - start_of(i); size > 0 && size <= kMaxPieceBytes)
          visit(i, find(text + start_of(i), size, digests[i - first]));
    }
  }

  size_t first_slot(uint64_t digest) const {
    return ((digest ^ digest >> 32) * kMix >> 32) & (slots_.size() - 1);
  }

  size_t next_slot(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  Entry& find(const char* piece, uint32_t size, uint64_t digest) {
    size_t slot = first_slot(digest);
    for (; slots_[slot] != kEmpty; slot = next_slot(slot)) {
      Entry& entry = entries_[slots_[slot]];
      if (entry.digest == digest && entry.size == size &&
          (size <= 8 || std::memcmp(&text_[entry.start], piece, size) == 0))
        return entry;
    }
    if (text_.size() + entries_.size() * sizeof(Entry) > max_bytes_) {
      forget_rarest();
      return find(piece, size, digest);
    }
    slots_[slot] = uint32_t(entries_.size());
    entries_.push_back({digest, 0, 0, uint32_t(text_.size()), size});
    text_.append(piece, size);
    if (entries_.size() * 2 > slots_.size()) index();
    return entries_.back();
  }

  // Drops at least half of the pieces: all those no commoner than the median.
  void forget_rarest() {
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
      entries_[kept++] = {entry.digest, entry.count, entry.spent, end, entry.size};
      end += entry.size;
    }
    entries_.resize(kept);
    text_.resize(end);
    index();
  }

  void index() {
    size_t size = 1024;
    while (size < entries_.size() * 3) size *= 2;
    slots_.assign(size, kEmpty);
    for (uint32_t i = 0; i < entries_.size(); ++i) {
      size_t slot = first_slot(entries_[i].digest);
      while (slots_[slot] != kEmpty) slot = next_slot(slot);
      slots_[slot] = i;
    }
  }

  size_t max_bytes_;
  uint64_t allowance_ = 0;  // grows with each window, so no entry needs to be reset
  bool has_forgotten_ = false;
  std::string text_;
  std::vector<Entry> entries_;
  std::vector<uint32_t> slots_;
};

}  // namespace

void bind_counter(nb::module_& module) {
  nb::class_<Counter>(module, "Counter")
      .def(nb::init<uint32_t>())
      .def("count", &Counter::count)
      .def("add", &Counter::add)
      .def("number", &Counter::number)
      .def("pieces", &Counter::pieces);
}

}  // namespace lexel::train
