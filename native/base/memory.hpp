// Memory that is not initialised twice, and that comes in huge pages when there is much of it.
#pragma once

#include <cstdlib>
#include <new>
#include <utility>

#include "base/bits.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace lexel {

constexpr size_t kHugePage = 2 << 20;

constexpr size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

// A huge page is cleared seven times faster than as many small ones, but five times slower where a
// virtual machine must first get it back from its host. Encoding touches few and gains from them.
// Decoding would touch many for little other work, so it takes that chance only for a long text.
constexpr size_t kHugeForEncoding = kHugePage / 8, kHugeForDecoding = 16 * kHugePage;

inline void prefer_huge_pages([[maybe_unused]] const void* untouched,
                              [[maybe_unused]] size_t bytes) {
#ifdef __linux__
  const size_t start = reinterpret_cast<size_t>(untouched), first = round_up(start, kHugePage);
  if (first + kHugePage <= start + bytes)
    madvise(reinterpret_cast<void*>(first), (start + bytes - first) & -kHugePage, MADV_HUGEPAGE);
#endif
}

// Zeroed memory, aligned to a cache line, that costs nothing until it is touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes, [[maybe_unused]] size_t huge_from = kHugeForEncoding) {
#if defined(__linux__) && !defined(LEXEL_SANITIZED)
    if (bytes >= huge_from) {
      const size_t size = round_up(bytes, kHugePage) + kHugePage;
      base_ = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (base_ != MAP_FAILED) {
        prefer_huge_pages(base_, mapped_ = size);
        data_ = aligned(kHugePage);
        return;
      }
    }
#endif
    base_ = std::calloc(bytes + 63, 1);
    if (!base_) throw std::bad_alloc();
    data_ = aligned(64);
  }
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept {
    std::swap(base_, other.base_), std::swap(data_, other.data_), std::swap(mapped_, other.mapped_);
    return *this;
  }
  ~Pages() {
#ifdef __linux__
    if (mapped_) munmap(std::exchange(base_, nullptr), mapped_);
#endif
    std::free(base_);
  }

  u8* data() const { return data_; }

  // Gives back the rest of the last huge page.
  void keep_only([[maybe_unused]] size_t bytes) {
#ifdef __linux__
    const size_t spare = data_ + round_up(bytes, 64 << 10) - static_cast<u8*>(base_);
    if (spare < mapped_)
      munmap(static_cast<u8*>(base_) + spare, std::exchange(mapped_, spare) - spare);
#endif
  }

 private:
  u8* aligned(size_t to) const {
    return reinterpret_cast<u8*>(round_up(reinterpret_cast<size_t>(base_), to));
  }

  void* base_ = nullptr;
  u8* data_ = nullptr;
  size_t mapped_ = 0;
};

// A vector whose spare room may be written first and claimed afterwards.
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
    Pages larger(capacity * sizeof(T), huge_from_);
    if (size) std::memcpy(larger.data(), data(), size * sizeof(T));
    pages_ = std::move(larger);
    capacity_ = capacity;
  }

  Pages pages_;
  size_t capacity_ = 0, huge_from_ = kHugeForEncoding;
};

}  // namespace lexel
