// A vector that is not initialised twice: its spare room may be written first and claimed after.
#pragma once

#include "base/pages.hpp"

namespace lexel {

template <class T>
class Buffer {
 public:
  size_t size = 0;

  Buffer() = default;
  explicit Buffer(size_t huge_from) : huge_from_(huge_from) {}
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    pages_ = std::move(other.pages_);  // which swaps
    std::swap(size, other.size), std::swap(capacity_, other.capacity_);
    return *this;
  }

  T* data() const { return reinterpret_cast<T*>(pages_.data()); }
  T& operator[](size_t i) const { return data()[i]; }
  Span<T> span() const { return {data(), size}; }
  size_t capacity() const { return capacity_; }

  // The end, with room for `count` more items and then for `kPadding` more.
  LEXEL_INLINE T* room(size_t count) {
    if (size + count + kPadding > capacity_) grow(size + count + kPadding);
    return data() + size;
  }
  void push(T item) { *room(1) = item, ++size; }
  void append(Span<T> items) {
    std::copy(items.begin(), items.end(), room(items.size));
    size += items.size;
  }
  void fault_in(size_t from, size_t to) const { pages_.fault_in(from * sizeof(T), to * sizeof(T)); }
  // For a buffer that will be kept and not grow.
  void trim() { pages_.keep_only(((capacity_ = size) + 1) * sizeof(T)); }
  // Empties the buffer. Memory that one unusual text needed goes back to the system.
  void reset() {
    size = 0;
    if (capacity_ * sizeof(T) > 2 * kHugePage) *this = Buffer();
  }

 private:
  LEXEL_APART void grow(size_t needed) {
    const size_t capacity = std::max(needed, 2 * capacity_);
    if (!pages_.extend(capacity * sizeof(T))) {
      Pages larger(capacity * sizeof(T), huge_from_);
      if (size) std::memcpy(larger.data(), data(), size * sizeof(T));
      pages_ = std::move(larger);
    }
    capacity_ = capacity;
  }

  Pages pages_;
  size_t capacity_ = 0, huge_from_ = kHugeForEncoding;
};

}  // namespace lexel
