// Joining pieces into the longest phrase that starts leftmost.
// Included once per instruction set; see simd/loops.hpp.

namespace lexel {

// Rewrites the ids of the phrases that start before `starts`, and returns where the last one ends.
template <class Simd>
size_t join_phrases(Worker& worker, u32* ids, size_t count, size_t starts) {
  const Phrases phrases = worker.tables->phrases;
  u32* candidates = worker.selected;
  ids[count] = PairTable::kAbsent;
  size_t candidate_count = 0;
  for (size_t i = 0; i < starts; ++i) {
    candidates[candidate_count] = i;
    candidate_count += phrases.openings.has(Phrases::opening(ids[i], ids[i + 1]));
  }
  size_t taken = 0;
  for (size_t first : Span<u32>{candidates, candidate_count}) {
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
  for (u32 id : Span<u32>{first, size_t(end - first)}) {
    *out = id;
    out += id != kInPhrase;
  }
  return out;
}

}  // namespace lexel
