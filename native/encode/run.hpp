// From a run of pieces to the backlog: the word table gives most of them their id.
//
// Each stage is a loop over many pieces. A mispredicted branch costs as much as two look-ups, so
// the loops select by arithmetic; a read from main memory costs as much as fifty, so one loop asks
// for each entry and a later one reads it. Loops that only compute stand apart from those that
// fetch, so that they can work on vectors.
// Included once per instruction set; see simd/loops.hpp.

namespace lexel {

template <class Simd>
struct alignas(64) WordProbes {
  static constexpr size_t kMost = 128, kLanes = Simd::kVectorBytes / sizeof(u64);
  typedef u64 Lanes __attribute__((vector_size(Simd::kVectorBytes), may_alias));

  u64 lows[kMost], highs[kMost], slots[kMost];
  size_t count = 0;

  // Asks for the entries of the run's pieces from `first` on.
  LEXEL_INLINE void start(const WordTable& words, const Run& run, size_t first) {
    const u32 *starts = run.starts + first, *ends = run.ends + first;
    alignas(64) u64 sizes[kMost], buckets[kMost];
    count = std::min(run.count - first, kMost);
    for (size_t i = 0; i < round_up(count, 16); ++i)
      sizes[i] = std::min<u32>(ends[i] - starts[i], Word::kUnmatchable);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) {
      lows[i] = load<u64>(run.text + starts[i]), highs[i] = load<u64>(run.text + starts[i] + 8);
      asm("");  // GCC would build vectors here, a lane at a time, which is slower
    }
    for (size_t i = 0; i < count; i += kLanes) {  // the lanes past the end are not used
      const auto of = [&](u64* values) -> Lanes& { return *reinterpret_cast<Lanes*>(values + i); };
      Lanes low = of(lows), high = of(highs), hash;
      words.make_key<Lanes>(low, high, of(sizes));
      words.hash_key(low, high, words.seed, hash);
      of(lows) = low, of(highs) = high;
      of(buckets) = hash >> words.bucket_from, of(slots) = hash >> words.home_from;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i)
      __builtin_prefetch(words.entries + (slots[i] = words.shifted(slots[i], buckets[i])));
  }

  // Writes `count` ids, and up to 15 more.
  LEXEL_INLINE void finish(const WordTable& words, u32* __restrict ids) const {
    alignas(64) Word found[kMost];
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i)
      std::memcpy(found + i, words.entries + slots[i], sizeof(Word));
    for (size_t i = 0; i < round_up(count, 16); ++i)
      ids[i] = words.short_id(found[i], {lows[i], highs[i]});
  }
};

// One set of entries comes from memory while the next set of keys is made.
template <class Simd>
LEXEL_APART void look_up_words(const WordTable words, const Run run, u32* ids) {
  WordProbes<Simd> both[2], *ready = both, *next = both + 1;
  for (size_t first = 0; first < run.count || ready->count; std::swap(ready, next)) {
    next->start(words, run, first), first += next->count;
    ready->finish(words, ids), ids += ready->count;
  }
}

template <class Simd>
LEXEL_APART void list_misses(Worker& worker, const Run run) {
  Backlog& backlog = worker.backlog;
  const u32 first_slot = backlog.slots.size;
  size_t count = 0;
  for (size_t i = 0; i < run.count; i += 64) {
    const u64 absent = Simd::top_bits(&backlog.slots[first_slot + i]) & bits_below(run.count - i);
    Simd::positions(absent, i, worker.selected + count);
    count += count_bits(absent);
  }
  Miss* miss = backlog.misses.room(count);
  const Cache& cache = *worker.cache;
  for (u32 piece : Span<u32>{worker.selected, count}) {
    const Span<u8> text{run.text + run.starts[piece], run.ends[piece] - run.starts[piece]};
    const Cache::Key key = miss->key = Cache::key(text.data, text.size);
    miss->slot = first_slot + piece;
    __builtin_prefetch(miss->entry = cache.entry(key), 0, 2);
    if (text.size > Cache::kMaxBytes)
      miss->long_start = backlog.long_pieces.size, backlog.long_pieces.append(text);
    ++miss;
  }
  backlog.misses.size += count;
}

template <class Simd>
size_t add_run(Worker& worker, Run run, bool last) {
  u32* const ids = worker.backlog.slots.room(run.count);
  look_up_words<Simd>(worker.tables->words, run, ids);
  if (worker.tables->phrases.accepts.size) {
    const size_t starts = last ? run.count : run.count - (Phrases::kMaxPieces - 1);
    run.count = std::max(starts, join_phrases<Simd>(worker, ids, run.count, starts));
  }
  list_misses<Simd>(worker, run);
  worker.backlog.slots.size += run.count;
  return run.count;
}

}  // namespace lexel
