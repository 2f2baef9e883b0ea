// What one thread needs while it encodes.
#pragma once

#include <memory>

#include "encode/cache.hpp"
#include "models/bpe/merge.hpp"
#include "models/unigram/encoder.hpp"
#include "models/wordpiece/encoder.hpp"
#include "split/scan.hpp"
#include "split/stages.hpp"
#include "text/normalizers/normalizer.hpp"

namespace lexel {

// Pieces go through each stage in runs of about this many: enough that some dozens need the model,
// few enough to stay in the second-level cache.
constexpr size_t kRunPieces = 4096, kRunRoom = kRunPieces + kPadding;

constexpr u32 kInPhrase = PairTable::kLargest;  // in `piece_ids`, for a phrase's later pieces

class Tracer;

// A piece that is not one token.
struct Miss {
  u32 piece;
  IdRange ids;  // in `Worker::miss_ids`
  Cache::Entry* entry;
  const Word* long_word;
};

struct Worker {
  const Tables* tables;
  const InstructionSet* loops;
  Cache* cache;
  bool plain;
  Tracer* tracer;  // only if offsets are wanted
  Interrupt interrupt;

  u32 edges[kRunRoom];
  u32 piece_ids[kRunRoom];
  u32 selected[kRunRoom];
  Miss misses[kRunRoom];
  BpeScratch bpe;
  UnigramScratch unigram;
  NormalizerScratch normalizers;
  AutomatonRunner automata;
  StageRunner stages;
  Buffer<u32> miss_ids, ids;
  Buffer<u8> text;

  // Memory that one unusual text needed goes back to the system.
  void reset() {
    bpe.symbols.reset(), unigram.pool.reset(), unigram.lattice.reset(), miss_ids.reset(),
        ids.reset(), text.reset();
    normalizers.reset(), automata.reset(), stages.reset();
  }
};

}  // namespace lexel
