// Reading several tables that are stored as one; `bundle` in lexel/compiler/packing.py writes them.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "base/bits.hpp"

namespace lexel {

class Bundle {
 public:
  Bundle(Span<u8> bytes, const std::string& name) : rest_(bytes), name_(name) {
    require(reinterpret_cast<size_t>(bytes.data) % 8 == 0);
  }

  void require(bool sound) const {
    if (!sound) throw std::invalid_argument("the table " + name_ + " is not sound");
  }

  bool empty() const { return !rest_.size; }

  template <class T>
  Span<T> array(size_t at_least = 0) {
    require(rest_.size >= 8 && rest_.size % 8 == 0);
    const u64 size = load<u64>(rest_.data);
    require(size <= rest_.size - 8 && size % sizeof(T) == 0 && size / sizeof(T) >= at_least);
    const Span<T> found{reinterpret_cast<const T*>(rest_.data + 8), size / sizeof(T)};
    const size_t taken = 8 + (size + 7) / 8 * 8;
    rest_ = {rest_.data + taken, rest_.size - taken};
    return found;
  }

  template <class T>
  T value() {
    return array<T>(1)[0];
  }

  Bundle inner() { return {array<u8>(), name_}; }

  // Each of the bundles that are left, as a `T`.
  template <class T>
  std::vector<T> all() {
    std::vector<T> found;
    while (!empty()) found.emplace_back(inner());
    return found;
  }

 private:
  Span<u8> rest_;
  std::string name_;
};

template <class T>
T largest(Span<T> values) {
  T found = 0;
  for (T value : values) found = std::max(found, value);
  return found;
}

// A value for each code point.
template <class T>
struct CodeTable {
  Span<u16> index;  // the block of each 64 code points
  Span<T> blocks;

  CodeTable() = default;
  explicit CodeTable(Bundle stored)
      : index(stored.array<u16>(0x110000 / 64)), blocks(stored.array<T>()) {
    stored.require(largest(index) < blocks.size / 64);
  }

  LEXEL_INLINE T operator[](u32 code) const { return blocks[index[code / 64] * 64 + code % 64]; }
};

}  // namespace lexel
