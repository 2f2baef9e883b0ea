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
    const bool has_every_byte = tables_.options.has_every_byte;
    const size_t high = count_bits(Simd(text.data).high() & bits_below(text.size));
    const bool is_wide = 2 * high > std::min<size_t>(text.size, 64);
    if (has_every_byte && !is_wide && add_to_pool(text, range)) return;
    u32* const room = scratch_.symbols.room(text.size);
    const Span<u32> symbols{
        room, has_every_byte && is_wide
                  ? whole_characters(tables_, text, room, output_.interrupt)
                  : initial_symbols(tables_, text.data, text.size, room, &output_.interrupt)};
    if (!add_to_pool(symbols, range)) merge_long(symbols, range);
  }

  void finish() { drain(scratch_.small, scratch_.medium, scratch_.large); }

 private:
  void merge_long(Span<u32> symbols, IdRange& range) {
    range.first = output_.ids.size;
    LongMerger<Simd>(tables_, symbols, output_.interrupt).merge_into(output_.ids);
    range.count = output_.ids.size - range.first;
  }

  // Takes bytes or symbols, unless they are too many.
  template <class Units>
  LEXEL_INLINE bool add_to_pool(Units units, IdRange& range) {
    return add_to(scratch_.small, units, range) || add_to(scratch_.medium, units, range) ||
           add_to(scratch_.large, units, range);
  }

  template <class Pool, class Units>
  LEXEL_INLINE bool add_to(Pool& pool, Units units, IdRange& range) {
    if (units.size > pool.kMaxSymbols) return false;
    (pool.active[pool.count] = &pool.mergers[pool.count])->start(tables_, units);
    pool.ranges[pool.count] = &range;
    pool.active_count = ++pool.count;
    if (pool.count == pool.kCapacity) drain(pool);
    return true;
  }

  template <class Pool>
  static void empty(Pool& pool) {
    pool.count = pool.active_count = 0;
  }

  template <class... Pools>
  LEXEL_APART void drain(Pools&... pools) {
    (read_offers(pools), ...);
    while ((take_best(pools) + ...)) (update_offers(pools), ...);
    (collect(pools), ...), (empty(pools), ...);
  }

  template <class Pool>
  LEXEL_INLINE void read_offers(Pool& pool) {
    for (size_t i = 0; i < pool.count; ++i) pool.mergers[i].read_offers(tables_.merges);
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
      for (u32 at = 0; at < merger.size; at = merger.links.next[at])
        __builtin_prefetch(&symbol_ids.clamped(*out++ = merger.symbols[at]));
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
