// The bytes of a piece that each of its BPE tokens covers, as in `Bpe.spans`.
#pragma once

#include "models/bpe/merge.hpp"

namespace lexel {

// The reference only adds up the symbols' sizes, so a character that it drops shifts those after.
inline void measure_bpe(const Tables& all, Span<u8> text, Span<u32> ids, ByteRange* ranges) {
  const BpeTables& tables = all.bpe;
  if (!tables.options.affixes && measure_by_lengths(all, text.size, ids, ranges)) return;
  std::vector<u32> places;  // in `text`, of each byte that the reference counts
  for (u32 at = 0; at < text.size; ++at)
    places.insert(places.end(), spelled_size(tables, {text[at], 1}), at);
  size_t token = 0, start = 0, end = 0;
  std::ptrdiff_t unspelled = 0;
  for_initial_symbols(tables, text, [&](u32 symbol, u32 size) {
    if (token == ids.size) return;
    unspelled += start == end ? length_of(all, ids[token]) : tables.options.prefix_size;
    unspelled -= length_of(all, tables.symbol_ids.clamped(symbol));
    end += size;
    if (unspelled > 0) return;
    ranges[token++] = {places[std::exchange(start, end)], places[end - 1] + 1};
    unspelled = 0;
  });
}

}  // namespace lexel
