// Unigram as a model (see models/model.hpp).
#pragma once

#include "models/unigram/pool.hpp"
#include "models/unigram/viterbi.hpp"

namespace lexel {

struct UnigramScratch {
  UnigramPool pool;
  Buffer<LatticeNode> lattice;
};

class UnigramEncoder {
 public:
  UnigramEncoder(const UnigramTables& tables, UnigramScratch& scratch, ModelOutput output)
      : tables_(tables), scratch_(scratch), output_(output) {
    scratch.pool.clear();
  }

  LEXEL_INLINE void add(Span<u8> text, IdRange& range) {
    const bool is_usual = !tables_.options.as_sentencepiece && tables_.unknown() != kNoId;
    if (!is_usual || text.size >= UnigramPool::kBytes) return add_alone(text, range);
    if (!scratch_.pool.has_room(text.size)) finish();
    scratch_.pool.add(tables_, text, range);
  }

  void finish() { scratch_.pool.drain(tables_, output_.ids); }

  static void measure(const Tables& tables, Span<u8> text, Span<u32> ids, ByteRange* ranges) {
    if (measure_by_lengths(tables, text.size, ids, ranges)) return;
    Buffer<LatticeNode> lattice;
    Interrupt never;
    size_t count = 0;
    best_path(tables.unigram, lattice, text, never, [&](u32, ByteRange range) {
      if (count < ids.size) ranges[count++] = range;
    });
  }

 private:
  void add_alone(Span<u8> text, IdRange& range) {
    Buffer<u32>& ids = output_.ids;
    range.first = ids.size;
    best_path(tables_, scratch_.lattice, text, output_.interrupt,
              [&](u32 id, ByteRange) { ids.push(id); });
    range.count = ids.size - range.first;
  }

  const UnigramTables& tables_;
  UnigramScratch& scratch_;
  const ModelOutput output_;
};

}  // namespace lexel
