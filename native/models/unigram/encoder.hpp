// Unigram as a model (see models/model.hpp).
#pragma once

#include "models/unigram/viterbi.hpp"

namespace lexel {

class UnigramEncoder {
 public:
  UnigramEncoder(const UnigramTables& tables, Buffer<LatticeNode>& lattice, ModelOutput output)
      : tables_(tables), lattice_(lattice), output_(output) {}

  void add(Span<u8> text, IdRange& range) {
    Buffer<u32>& ids = output_.ids;
    range.first = ids.size;
    best_path(tables_, lattice_, text, output_.interrupt, [&](u32 id, ByteRange) { ids.push(id); });
    range.count = ids.size - range.first;
  }

  void finish() {}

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
  const UnigramTables& tables_;
  Buffer<LatticeNode>& lattice_;
  const ModelOutput output_;
};

}  // namespace lexel
