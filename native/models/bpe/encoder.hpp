// BPE as a model (see models/model.hpp). Short pieces wait in pools by size, and merge side by
// side. Included once per instruction set; see simd/loops.hpp.

#include "models/bpe/merge_together.hpp"
// This one uses the one above.
#include "models/bpe/merge_long.hpp"

namespace lexel {

template <class Simd>
class BpeEncoder {
 public:
  BpeEncoder(const BpeTables& tables, BpeScratch& scratch, ModelOutput output)
      : tables_(tables), scratch_(scratch), output_(output) {
    empty(scratch.small), empty(scratch.medium), empty(scratch.large);
  }

  LEXEL_INLINE void add(Span<u8> text, IdRange& range) {
    if (text.size <= scratch_.small.kMaxSymbols) {
      add_to(scratch_.small, text, range);
    } else if (text.size <= scratch_.medium.kMaxSymbols) {
      add_to(scratch_.medium, text, range);
    } else if (text.size <= scratch_.large.kMaxSymbols) {
      add_to(scratch_.large, text, range);
    } else {
      merge_long(text, range);
    }
  }

  void finish() { drain(scratch_.small, scratch_.medium, scratch_.large); }

 private:
  void merge_long(Span<u8> text, IdRange& range) {
    u32* symbols = scratch_.symbols.room(text.size);
    const size_t count =
        initial_symbols(tables_, text.data, text.size, symbols, &output_.interrupt);
    range.first = output_.ids.size;
    LongMerger<Simd>(tables_, {symbols, count}, output_.interrupt).merge_into(output_.ids);
    range.count = output_.ids.size - range.first;
  }

  template <class Pool>
  LEXEL_INLINE void add_to(Pool& pool, Span<u8> text, IdRange& range) {
    (pool.active[pool.count] = &pool.mergers[pool.count])->start(tables_, text);
    pool.ranges[pool.count] = &range;
    pool.active_count = ++pool.count;
    if (pool.count == pool.kCapacity) drain(pool);
  }

  template <class Pool>
  static void empty(Pool& pool) {
    pool.count = pool.active_count = 0;
  }

  template <class... Pools>
  LEXEL_APART void drain(Pools&... pools) {
    while ((take_best(pools) + ...)) (update_offers(pools), ...);
    (collect(pools), ...), (empty(pools), ...);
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
  LEXEL_APART void collect(const Pool& pool) {
    const Span<u32> symbol_ids = tables_.symbol_ids;
    Buffer<u32>& merged = output_.ids;
    u32 *const first = merged.room(pool.count * pool.kMaxSymbols), *out = first;
    for (size_t i = 0; i < pool.count; ++i) {
      const auto& merger = pool.mergers[i];
      IdRange& range = *pool.ranges[i];
      range.first = out - merged.data();
      for (u32 at = 0; at < merger.size; at = merger.links.next[at]) *out++ = merger.symbols[at];
      range.count = out - merged.data() - range.first;
    }
    for (u32* symbol = first; symbol < out; ++symbol) *symbol = symbol_ids.clamped(*symbol);
    merged.size += out - first;
  }

  const BpeTables& tables_;
  BpeScratch& scratch_;
  const ModelOutput output_;
};

}  // namespace lexel
