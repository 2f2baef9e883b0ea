// Zeroed memory from the system, in huge pages when there is much of it and they prove quick.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <new>
#include <utility>

#include "base/bits.hpp"

#if defined(__linux__) && !defined(LEXEL_SANITIZED)
#define LEXEL_MAPS_PAGES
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
#ifdef LEXEL_MAPS_PAGES
  const size_t start = reinterpret_cast<size_t>(untouched), first = round_up(start, kHugePage);
  if (first + kHugePage <= start + bytes)
    madvise(reinterpret_cast<void*>(first), (start + bytes - first) & -kHugePage, MADV_HUGEPAGE);
#endif
}

// It is aligned to a cache line, and costs nothing until it is touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes, size_t huge_from = kHugeForEncoding) {
    if (bytes >= huge_from && map(bytes)) return;
    base_ = static_cast<u8*>(std::calloc(bytes + 63, 1));
    if (!base_) throw std::bad_alloc();
    data_ = aligned(64);
  }
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept {
    std::swap(base_, other.base_), std::swap(data_, other.data_), std::swap(mapped_, other.mapped_);
    return *this;
  }
  ~Pages() { mapped_ ? unmap_from(0) : std::free(base_); }

  u8* data() const { return data_; }

  // Gives back the rest of the last huge page.
  void keep_only(size_t bytes) { unmap_from(round_up(data_ - base_ + bytes, kLargestSmallPage)); }

#ifdef LEXEL_MAPS_PAGES
  // Grows without a copy, if that can be done.
  bool extend(size_t bytes) {
    const size_t skipped = data_ - base_, size = round_up(skipped + bytes, kHugePage);
    void* const moved = mapped_ ? mremap(base_, mapped_, size, MREMAP_MAYMOVE) : MAP_FAILED;
    if (moved == MAP_FAILED) return false;
    base_ = static_cast<u8*>(moved), data_ = base_ + skipped, mapped_ = size;
    choose_page_size();
    return true;
  }

  // For bytes that are about to be written. One call is quicker than a fault for each page, and
  // its time tells whether huge pages are slow just now.
  void fault_in(size_t from, size_t to) const {
    constexpr int kPopulateWrite = 23;  // older headers lack the name, and older kernels refuse it
    for (from &= -kLargestSmallPage; mapped_ && from < to; from += kHugePage) {
      const auto began = std::chrono::steady_clock::now();
      madvise(data_ + from, std::min(to - from, kHugePage), kPopulateWrite);
      if (std::chrono::steady_clock::now() - began < std::chrono::milliseconds(2)) continue;
      madvise(base_, mapped_, MADV_NOHUGEPAGE);
      if (small_bytes_due <= 0) small_bytes_due = 256 << 20;
    }
  }

 private:
  // After a slow huge page, this much is mapped before they are tried again.
  static inline std::atomic<std::int64_t> small_bytes_due{0};

  bool map(size_t bytes) {
    const size_t size = round_up(bytes, kHugePage) + kHugePage;
    void* const got =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (got == MAP_FAILED) return false;
    base_ = static_cast<u8*>(got), data_ = aligned(kHugePage), mapped_ = size;
    choose_page_size();
    return true;
  }

  void choose_page_size() {
    const bool is_huge = small_bytes_due <= 0 || (small_bytes_due -= mapped_) <= 0;
    madvise(base_, mapped_, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  }

  void unmap_from(size_t kept) {
    if (kept < mapped_) munmap(base_ + kept, std::exchange(mapped_, kept) - kept);
  }
#else
  bool extend(size_t) { return false; }
  void fault_in(size_t, size_t) const {}

 private:
  bool map(size_t) { return false; }
  void unmap_from(size_t) {}
#endif

  static constexpr size_t kLargestSmallPage = 64 << 10;

  u8* aligned(size_t to) const {
    return reinterpret_cast<u8*>(round_up(reinterpret_cast<size_t>(base_), to));
  }

  u8 *base_ = nullptr, *data_ = nullptr;
  size_t mapped_ = 0;
};

}  // namespace lexel
