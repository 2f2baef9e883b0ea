// Filling the backlog's gaps: from the cache, and else from the model.
// Included once per instruction set; see simd/loops.hpp.

namespace lexel {

template <class Simd>
class Settler {
 public:
  static void settle(Worker& worker) {
    Settler settler(worker);
    if (settler.look_up_cache()) settler.ask_model();
    settler.splice();
    worker.backlog.clear();
  }

 private:
  explicit Settler(Worker& worker)
      : worker_(worker), tables_(*worker.tables), backlog_(worker.backlog) {}

  // Lists the misses that the cache lacks too, and returns their number.
  LEXEL_APART size_t look_up_cache() {
    const size_t count = backlog_.misses.size;
    backlog_.miss_ids.size = worker_.lacking.size = 0;
    u32* const miss_ids = backlog_.miss_ids.room(count * Cache::kMaxIds);
    u32* const lacking = worker_.lacking.room(count);
    Miss* const misses = backlog_.misses.data();
    size_t lacking_count = 0;
    for (u32 i = 0, first = 0; i < count; ++i, first += Cache::kMaxIds) {
      __builtin_prefetch(misses[i + 24].entry);  // past the end, a stale address does no harm
      Miss& miss = misses[i];
      miss.ids = {first, Cache::read(*miss.entry, miss.key, miss_ids + first)};
      lacking[lacking_count] = i;
      lacking_count += miss.ids.count == 0;
    }
    backlog_.miss_ids.size = count * Cache::kMaxIds;
    return worker_.lacking.size = lacking_count;
  }

  // A new word often comes again in the same document. Those repeats leave the list.
  LEXEL_APART void set_repeats_aside() {
    const Miss* const misses = backlog_.misses.data();
    const u32 last = backlog_.misses.size - 1;
    worker_.repeats.size = 0;
    Repeat* repeat = worker_.repeats.room(worker_.lacking.size);
    u32* kept = worker_.lacking.data();
    for (u32 i : worker_.lacking.span()) {
      const size_t place = reinterpret_cast<size_t>(misses[i].entry) / sizeof(Cache::Entry);
      // What an earlier backlog left there is as good as any other guess.
      const u32 guess = std::min<u32>(std::exchange(worker_.latest[place % kLatest], i), last);
      const bool is_repeat = (guess < i) & (misses[guess].key == misses[i].key) &
                             (misses[i].key.size <= Cache::kMaxBytes);
      *repeat = {i, guess}, *kept = i;
      repeat += is_repeat, kept += !is_repeat;
    }
    worker_.repeats.size = repeat - worker_.repeats.data();
    worker_.lacking.size -= worker_.repeats.size;
  }

  // The one place where the kind of model matters.
  LEXEL_APART void ask_model() {
    set_repeats_aside();
    const ModelOutput output{backlog_.miss_ids, worker_.interrupt};
    switch (tables_.options.model) {
      case ModelKind::kBpe: run_model(BpeEncoder<Simd>(tables_.bpe, worker_.bpe, output)); break;
      case ModelKind::kWordPiece:
        run_model(WordPieceEncoder(tables_.wordpiece, worker_.wordpiece, output));
        break;
      default: run_model(UnigramEncoder(tables_.unigram, worker_.unigram, output));
    }
    remember();
    for (const Repeat& repeat : worker_.repeats.span())
      repeated_ids_ +=
          (backlog_.misses[repeat.miss].ids = backlog_.misses[repeat.earlier].ids).count;
  }

  template <class Model>
  LEXEL_APART void run_model(Model model) {
    // The word table's first look could not see the longer words. They wait for their entries.
    const WordTable& words = tables_.words;
    constexpr size_t kStep = 64;
    for (size_t first = 0; first < worker_.lacking.size; first += kStep) {
      Miss *shorter[kStep], *longer[kStep];
      const Word* entries[kStep];
      size_t short_count = 0, long_count = 0;
      for (size_t i = first; i < std::min(first + kStep, worker_.lacking.size); ++i) {
        Miss* miss = shorter[short_count] = longer[long_count] =
            &backlog_.misses[worker_.lacking[i]];
        const bool is_long = miss->key.size > Word::kMaxShort;
        long_count += is_long, short_count += !is_long;
      }
      for (size_t i = 0; i < long_count; ++i)
        __builtin_prefetch(
            entries[i] = &words.slot(words.long_hash(backlog_.piece(*longer[i]), words.seed)));
      for (Miss* miss : Span<Miss*>{shorter, short_count})
        model.add(backlog_.piece(*miss), miss->ids);
      for (size_t i = 0; i < long_count; ++i) {
        const Span<u8> text = backlog_.piece(*longer[i]);
        if (const u32 id = words.long_id(*entries[i], text); id != WordTable::kAbsent) {
          longer[i]->ids = {u32(backlog_.miss_ids.size), 1};
          backlog_.miss_ids.push(id);
        } else {
          model.add(text, longer[i]->ids);
        }
      }
    }
    model.finish();
  }

  LEXEL_APART void remember() {
    for (u32 i : worker_.lacking.span()) __builtin_prefetch(backlog_.misses[i].entry, 1);
    for (u32 i : worker_.lacking.span()) {
      const Miss& miss = backlog_.misses[i];
      if ((miss.ids.count <= Cache::kMaxIds) & (miss.key.size <= Cache::kMaxBytes))
        Cache::write(*miss.entry, miss.key, &backlog_.miss_ids[miss.ids.first], miss.ids.count);
    }
    worker_.cache->count_writes(worker_.lacking.size);
  }

  // Copies whole blocks, past the end: most copies are then one block, with no branch to miss.
  template <size_t Block>
  static LEXEL_INLINE u32* copy(const u32* from, size_t count, u32* out) {
    size_t done = 0;
    do std::memcpy(out + done, from + done, Block * sizeof(u32));
    while ((done += Block) < count);
    return out + count;
  }

  LEXEL_APART void splice() {
    Buffer<u32>& ids = worker_.ids;
    const u32* slots = backlog_.slots.room(0) - backlog_.slots.size;
    const u32* miss_ids = backlog_.miss_ids.data();
    backlog_.misses.room(1)->slot = ~u32{0};
    const Miss* miss = backlog_.misses.data();
    ids.room(backlog_.slots.size + backlog_.miss_ids.size + repeated_ids_);
    size_t next = 0;
    const auto splice_until = [&](size_t end) {
      u32 *const first = ids.data() + ids.size, *out = first;
      for (; miss->slot < end; next = miss++->slot + 1) {
        out = copy<32>(slots + next, miss->slot - next, out);
        out = copy<8>(miss_ids + miss->ids.first, miss->ids.count, out);
      }
      out = copy<32>(slots + next, end - next, out), next = end;
      ids.size += (tables_.phrases.accepts.size ? drop_joined<Simd>(first, out) : out) - first;
    };
    for (u32 end : backlog_.row_ends.span()) splice_until(end), worker_.row_ends.push(ids.size);
    splice_until(backlog_.slots.size);
  }

  Worker& worker_;
  const Tables& tables_;
  Backlog& backlog_;
  size_t repeated_ids_ = 0;
};

}  // namespace lexel
