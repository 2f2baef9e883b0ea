// The trainer's three loops: counting pieces, merging pairs and weighing phrases.
// What to count, merge or choose is decided in Python, in lexel/train/.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace lexel::train {

namespace nb = nanobind;

constexpr uint64_t kMix = 0x9E3779B97F4A7C15;  // spreads a key over a hash table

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
