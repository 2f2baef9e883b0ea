// From a run of pieces to their ids: the word table, then the cache, then the model.
//
// Each stage is a loop over the whole run, and leaves the pieces that it lacks to the next. A
// mispredicted branch costs as much as two look-ups, so the loops select by arithmetic; a read from
// main memory costs as much as fifty, so one loop asks for each entry and the next one reads it.
// Included once per instruction set; see simd/loops.hpp.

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
    run.ask_model(run.look_up_cache(miss_count));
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
    worker_.miss_ids.size = 0;
    u32* miss_ids = worker_.miss_ids.room(miss_count * Cache::kMaxIds);
    size_t lacking = 0;
    for (size_t i = 0; i < miss_count; ++i) {
      Miss& miss = worker_.misses[i];
      miss.ids.first = i * Cache::kMaxIds;
      miss.ids.count = Cache::read(*miss.entry, cache_key(miss), miss_ids + miss.ids.first);
      worker_.selected[lacking] = i;
      lacking += (miss.ids.count == 0) | (piece(miss).size > Cache::kMaxBytes);
    }
    worker_.miss_ids.size = miss_count * Cache::kMaxIds;
    return lacking;
  }

  // The one place where the kind of model matters.
  LEXEL_APART void ask_model(size_t count) {
    const Span<u32> lacking{worker_.selected, count};
    const WordTable& words = tables_.words;
    for (u32 i : lacking) {
      Miss& miss = worker_.misses[i];
      if (const Span<u8> text = piece(miss); text.size > Word::kMaxShort)
        __builtin_prefetch(miss.long_word = &words.slot(words.long_hash(text, words.seed)));
    }
    const ModelOutput output{worker_.miss_ids, worker_.interrupt};
    switch (tables_.options.model) {
      case ModelKind::kBpe:
        run_model(BpeEncoder<Simd>(tables_.bpe, worker_.bpe, output), lacking);
        break;
      case ModelKind::kWordPiece:
        run_model(WordPieceEncoder(tables_.wordpiece, output), lacking);
        break;
      default: run_model(UnigramEncoder(tables_.unigram, worker_.unigram, output), lacking);
    }
    for (u32 i : lacking) remember(worker_.misses[i]);
    worker_.cache->count_writes(count);
  }

  template <class Model>
  LEXEL_INLINE void run_model(Model model, Span<u32> lacking) {
    for (u32 i : lacking) {
      Miss& miss = worker_.misses[i];
      const Span<u8> text = piece(miss);
      if (text.size <= Word::kMaxShort || !take_long_word(miss)) model.add(text, miss.ids);
    }
    model.finish();
  }

  bool take_long_word(Miss& miss) {
    const u32 id = tables_.words.long_id(*miss.long_word, piece(miss));
    if (id == WordTable::kAbsent) return false;
    miss.ids.first = worker_.miss_ids.size, miss.ids.count = 1;
    worker_.miss_ids.push(id);
    return true;
  }

  LEXEL_INLINE void remember(const Miss& miss) {
    if (miss.ids.count <= Cache::kMaxIds && piece(miss).size <= Cache::kMaxBytes)
      Cache::write(*miss.entry, cache_key(miss), &worker_.miss_ids[miss.ids.first], miss.ids.count);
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
    const u32 *words = worker_.piece_ids, *miss_ids = worker_.miss_ids.data();
    u32* out = ids.room(count + worker_.miss_ids.size);
    size_t next = 0;
    for (const Miss& miss : Span<Miss>{worker_.misses, miss_count}) {
      out = copy<32>(words + next, miss.piece - next, out);
      out = copy<8>(miss_ids + miss.ids.first, miss.ids.count, out);
      next = miss.piece + 1;
    }
    ids.size = copy<32>(words + next, count - next, out) - ids.data();
  }

  Worker& worker_;
  const Tables& tables_;
  const u8* const text_;
};

}  // namespace lexel
