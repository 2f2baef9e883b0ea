// One merge waits on memory for most of its time, so many pieces each take a step in turn.
// Included once per instruction set; see simd/loops.hpp.

namespace lexel {

// Keeps, and counts, the mergers that had a merge left.
template <class Simd, size_t N>
LEXEL_APART size_t take_best(Merger<N>** active, size_t count, const PairTable& table) {
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    Merger<N>* merger = active[kept] = active[i];
    kept += (merger->best = Simd::least(merger->offers)) < merger->kNoOffer;
  }
  const PairTable merges = table;  // a copy, which no store can alias
  for (size_t i = 0; i < kept; ++i) active[i]->take_best(merges);
  return kept;
}

template <class Simd, size_t N>
LEXEL_INLINE void update_offers(Merger<N>** active, size_t count) {
  for (size_t i = 0; i < count; ++i) active[i]->update_offers();
}

}  // namespace lexel
