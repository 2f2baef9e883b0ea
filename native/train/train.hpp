// The trainer's three loops: counting pieces, merging pairs and weighing phrases.
// What to count, merge or choose is decided in Python, in lexel/train/.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "base/pages.hpp"

namespace lexel::train {

namespace nb = nanobind;

constexpr uint64_t kMix = 0x9E3779B97F4A7C15;  // spreads a key over a hash table

// For tables that are read at random. With small pages, finding the page is most of each wait.
template <class T>
struct HugeAllocator {
  using value_type = T;

  HugeAllocator() = default;
  template <class U>
  HugeAllocator(const HugeAllocator<U>&) {}
  bool operator==(const HugeAllocator&) const { return true; }
  bool operator!=(const HugeAllocator&) const { return false; }

  static size_t alignment(size_t n) { return n * sizeof(T) < kHugePage ? 64 : kHugePage; }

  T* allocate(size_t n) {
    const size_t bytes = round_up(n * sizeof(T), alignment(n));
    void* const data = operator new(bytes, std::align_val_t(alignment(n)));
    prefer_huge_pages(data, bytes);
    return static_cast<T*>(data);
  }
  void deallocate(T* data, size_t n) { operator delete(data, std::align_val_t(alignment(n))); }
};

template <class T>
using Table = std::vector<T, HugeAllocator<T>>;

template <class T>
using Array = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
nb::ndarray<nb::numpy, T> to_numpy(std::vector<T> values) {
  auto* kept = new std::vector<T>(std::move(values));
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return {kept->data(), {kept->size()}, owner};
}

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Row i of a flat array of `size` items runs from ends[i - 1] to ends[i].
inline void check_ends(const Array<uint32_t>& ends, size_t size) {
  uint32_t start = 0;
  for (size_t i = 0; i < ends.size(); start = ends(i++))
    require(start <= ends(i) && ends(i) <= size, "ends must rise and stay inside the data");
}

void bind_counter(nb::module_& module);
void bind_merger(nb::module_& module);
void bind_cover(nb::module_& module);

}  // namespace lexel::train
