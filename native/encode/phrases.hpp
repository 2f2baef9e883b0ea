// Joining pieces into the longest phrase that starts leftmost.
// Included once per instruction set; see simd/loops.hpp.

namespace lexel {

// Lists the places before `starts` where a phrase may start, and returns their number.
template <class Simd>
LEXEL_APART size_t find_openings(const BitSet openings, const u32* ids, size_t starts, u32* out) {
  size_t count = 0;
  for (size_t first = 0; first < starts; first += 64) {
    u32 pairs[64], found[64];
    for (size_t i = 0; i < 64; ++i) pairs[i] = Phrases::opening(ids[first + i], ids[first + i + 1]);
    for (size_t i = 0; i < 64; ++i) found[i] = load<u32>(openings.bits + pairs[i] / 32 * 4);
    for (size_t i = 0; i < 64; ++i) found[i] <<= ~pairs[i] % 32;
    const u64 places = Simd::top_bits(found) & bits_below(starts - first);
    Simd::positions(places, first, out + count);
    count += count_bits(places);
  }
  return count;
}

// Rewrites the ids of the phrases that start before `starts`, and returns where the last one ends.
template <class Simd>
LEXEL_APART size_t join_phrases(Worker& worker, u32* ids, size_t count, size_t starts) {
  const Phrases phrases = worker.tables->phrases;
  ids[count] = PairTable::kAbsent;
  const Span<u32> places{worker.selected,
                         find_openings<Simd>(phrases.openings, ids, starts, worker.selected)};
  size_t taken = 0;
  for (size_t first : places) {
    if (first < taken) continue;
    u32 node = ids[first], phrase = kNoId;
    for (size_t next = first + 1; next < first + Phrases::kMaxPieces; ++next) {
      if ((node = phrases.edges.find(node, ids[next])) == PairTable::kAbsent) break;
      const u32 id = phrases.accepts.clamped(node - Phrases::kFirstNode);
      if (id != kNoId) phrase = id, taken = next + 1;
    }
    if (phrase == kNoId) continue;
    ids[first] = phrase;
    for (size_t i = first + 1; i < taken; ++i) ids[i] = kInPhrase;
  }
  return taken;
}

template <class Simd>
u32* drop_joined(u32* first, const u32* end) {
  u32* out = first;
#pragma GCC unroll 8
  for (u32 id : Span<u32>{first, size_t(end - first)}) {
    *out = id;
    out += id != kInPhrase;
  }
  return out;
}

}  // namespace lexel
