// From a run of pieces to their ids: the word table, then the cache, then merging.
//
// Each stage is a loop over the whole run that hands on what it could not settle. A mispredicted
// branch costs as much as two look-ups, so the loops select by arithmetic; a read from main memory
// costs as much as fifty, so one loop asks for each entry and the next one reads it.
// Included once per instruction set; see vectorised.hpp.

namespace lexel {

template <class Simd>
class Run {
 public:
  Run(Worker& worker, const u8* text) : worker_(worker), tables_(*worker.tables), text_(text) {}

  static size_t encode(Worker& worker, const u8* text, size_t count, bool last, Buffer<u32>& ids) {
    Run run(worker, text);
    run.look_up_words(count);
    const bool has_phrases = worker.tables->phrases.accepts.size;
    if (has_phrases) {
      const size_t starts = last ? count : count - (Phrases::kMaxPieces - 1);
      count = std::max(starts, join_phrases<Simd>(worker, count, starts));
    }
    const size_t miss_count = run.list_misses(count), first_id = ids.size;
    run.merge(run.look_up_cache(miss_count));
    run.splice(count, miss_count, ids);
    if (has_phrases) drop_joined<Simd>(ids, first_id);
    return count;
  }

 private:
  LEXEL_INLINE Span<u8> piece(const Miss& miss) const {
    const u32* edges = worker_.edges + miss.piece;
    return {text_ + edges[0], edges[1] - edges[0]};
  }

  LEXEL_INLINE Cache::Key cache_key(const Miss& miss) const {
    const Span<u8> text = piece(miss);
    return Cache::key(text.data, std::min(text.size, Cache::kMaxBytes));
  }

  LEXEL_APART void look_up_words(size_t count) {
    const WordTable words = tables_.words;
    const u32* edges = worker_.edges;
    u32* ids = worker_.piece_ids;
    constexpr size_t kAhead = 256;
    Word keys[kAhead];
    const Word* entries[kAhead];
    for (const u8* text = text_; count; edges += kAhead, ids += kAhead) {
      const size_t step = std::min(count, kAhead);
      for (size_t i = 0; i < step; ++i) {
        const Word key = keys[i] = words.key(text + edges[i], edges[i + 1] - edges[i]);
        __builtin_prefetch(entries[i] = &words.slot(words.hash(key, words.seed)));
      }
      for (size_t i = 0; i < step; ++i) ids[i] = words.short_id(*entries[i], keys[i]);
      count -= step;
    }
  }

  LEXEL_APART size_t list_misses(size_t count) {
    size_t miss_count = 0;
    for (size_t i = 0; i < count; i += 64) {
      const u64 absent = Simd::top_bits(worker_.piece_ids + i) & bits_below(count - i);
      Simd::positions(absent, i, worker_.selected + miss_count);
      miss_count += count_bits(absent);
    }
    for (size_t i = 0; i < miss_count; ++i) {
      Miss& miss = worker_.misses[i];
      miss.piece = worker_.selected[i];
      miss.entry = worker_.cache->entry(cache_key(miss));
      __builtin_prefetch(miss.entry);
    }
    return miss_count;
  }

  // Selects the misses that the cache lacks too, and returns their number.
  LEXEL_APART size_t look_up_cache(size_t miss_count) {
    worker_.merged.size = 0;
    u32* merged = worker_.merged.room(miss_count * Cache::kMaxIds);
    size_t lacking = 0;
    for (size_t i = 0; i < miss_count; ++i) {
      Miss& miss = worker_.misses[i];
      miss.first_id = i * Cache::kMaxIds;
      miss.id_count = Cache::read(*miss.entry, cache_key(miss), merged + miss.first_id);
      worker_.selected[lacking] = i;
      lacking += (miss.id_count == 0) | (piece(miss).size > Cache::kMaxBytes);
    }
    worker_.merged.size = miss_count * Cache::kMaxIds;
    return lacking;
  }

  LEXEL_APART void merge(size_t count) {
    const Span<u32> lacking{worker_.selected, count};
    const WordTable& words = tables_.words;
    for (u32 i : lacking) {
      Miss& miss = worker_.misses[i];
      if (const Span<u8> text = piece(miss); text.size > Word::kMaxShort)
        __builtin_prefetch(miss.long_word = &words.slot(words.long_hash(text, words.seed)));
    }
    empty_pools();
    for (u32 i : lacking) {
      Miss& miss = worker_.misses[i];
      const Span<u8> text = piece(miss);
      if (text.size > Word::kMaxShort && take_long_word(miss)) continue;
      if (text.size <= worker_.small.kMaxSymbols) {
        add(worker_.small, miss);
      } else if (text.size <= worker_.medium.kMaxSymbols) {
        add(worker_.medium, miss);
      } else if (text.size <= worker_.large.kMaxSymbols) {
        add(worker_.large, miss);
      } else {
        merge_long(miss);
      }
    }
    drain_pools();
    for (u32 i : lacking) remember(worker_.misses[i]);
    worker_.cache->count_writes(count);
  }

  bool take_long_word(Miss& miss) {
    const u32 id = tables_.words.long_id(*miss.long_word, piece(miss));
    if (id == WordTable::kAbsent) return false;
    miss.first_id = worker_.merged.size, miss.id_count = 1;
    worker_.merged.push(id);
    return true;
  }

  void merge_long(Miss& miss) {
    const Span<u8> text = piece(miss);
    u32* symbols = worker_.symbols.room(text.size);
    const size_t count = initial_symbols(tables_, text.data, text.size, symbols, &worker_.pulse);
    miss.first_id = worker_.merged.size;
    LongMerger<Simd>(worker_, {symbols, count}).merge_into(worker_.merged);
    miss.id_count = worker_.merged.size - miss.first_id;
  }

  template <class Pool>
  LEXEL_INLINE void add(Pool& pool, Miss& miss) {
    (pool.active[pool.count] = &pool.mergers[pool.count])->start(tables_, piece(miss));
    pool.misses[pool.count] = &miss;
    pool.active_count = ++pool.count;
    if (pool.count == pool.kCapacity) drain_pools();
  }

  void empty_pools() {
    worker_.small.count = worker_.medium.count = worker_.large.count = 0;
    worker_.small.active_count = worker_.medium.active_count = worker_.large.active_count = 0;
  }

  LEXEL_APART void drain_pools() {
    auto& small = worker_.small;
    auto& medium = worker_.medium;
    auto& large = worker_.large;
    while (take_best(small) + take_best(medium) + take_best(large))
      update_offers(small), update_offers(medium), update_offers(large);
    collect(small), collect(medium), collect(large);
    empty_pools();
  }

  template <class Pool>
  LEXEL_INLINE size_t take_best(Pool& pool) {
    if (!pool.active_count) return 0;
    return pool.active_count =
               lexel::take_best<Simd>(pool.active, pool.active_count, tables_.merges);
  }

  template <class Pool>
  LEXEL_INLINE void update_offers(Pool& pool) {
    lexel::update_offers<Simd>(pool.active, pool.active_count);
  }

  template <class Pool>
  LEXEL_INLINE void collect(const Pool& pool) {
    const Span<u32> symbol_ids = tables_.symbol_ids;
    Buffer<u32>& merged = worker_.merged;
    u32 *const first = merged.room(pool.count * pool.kMaxSymbols), *out = first;
    for (size_t i = 0; i < pool.count; ++i) {
      const auto& merger = pool.mergers[i];
      Miss& miss = *pool.misses[i];
      miss.first_id = out - merged.data();
      for (u32 at = 0; at < merger.size; at = merger.links.next[at]) *out++ = merger.symbols[at];
      miss.id_count = out - merged.data() - miss.first_id;
    }
    for (u32* symbol = first; symbol < out; ++symbol) *symbol = symbol_ids.clamped(*symbol);
    merged.size += out - first;
  }

  LEXEL_INLINE void remember(const Miss& miss) {
    if (miss.id_count <= Cache::kMaxIds && piece(miss).size <= Cache::kMaxBytes)
      Cache::write(*miss.entry, cache_key(miss), &worker_.merged[miss.first_id], miss.id_count);
  }

  // Copies whole blocks, past the end: most copies are then one block, with no branch to miss.
  template <size_t Block>
  static LEXEL_INLINE u32* copy(const u32* from, size_t count, u32* out) {
    size_t done = 0;
    do std::memcpy(out + done, from + done, Block * sizeof(u32));
    while ((done += Block) < count);
    return out + count;
  }

  LEXEL_APART void splice(size_t count, size_t miss_count, Buffer<u32>& ids) {
    const u32 *words = worker_.piece_ids, *merged = worker_.merged.data();
    u32* out = ids.room(count + worker_.merged.size);
    size_t next = 0;
    for (const Miss& miss : Span<Miss>{worker_.misses, miss_count}) {
      out = copy<32>(words + next, miss.piece - next, out);
      out = copy<8>(merged + miss.first_id, miss.id_count, out);
      next = miss.piece + 1;
    }
    ids.size = copy<32>(words + next, count - next, out) - ids.data();
  }

  Worker& worker_;
  const Tables& tables_;
  const u8* const text_;
};

}  // namespace lexel
