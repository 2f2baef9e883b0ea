// What one thread needs while it encodes.
#pragma once

#include <memory>

#include "encode/backlog.hpp"
#include "models/bpe/merge.hpp"
#include "models/unigram/encoder.hpp"
#include "models/wordpiece/encoder.hpp"
#include "split/scan.hpp"
#include "split/stages.hpp"
#include "text/normalizers/normalizer.hpp"

namespace lexel {

// Pieces are found and looked up in runs of about this many.
constexpr size_t kRunPieces = 4096, kRunRoom = kRunPieces + kPadding;

constexpr u32 kInPhrase = PairTable::kLargest;  // in the slots of a phrase's later pieces
constexpr size_t kLatest = 2048;

class Tracer;

// Two misses with the same bytes.
struct Repeat {
  u32 miss, earlier;
};

struct Worker {
  const Tables* tables;
  const InstructionSet* loops;
  Cache* cache;
  bool plain;
  Tracer* tracer;  // only if offsets are wanted
  Interrupt interrupt;

  Buffer<u8> text;
  NormalizerScratch normalizers;
  AutomatonRunner automata;
  StageRunner stages;
  u32 edges[kRunRoom];
  u32 selected[kRunRoom];

  Backlog backlog;
  Buffer<u32> lacking;  // the misses that go to the model
  Buffer<Repeat> repeats;
  u16 latest[kLatest] = {};  // by a hash, the last of those misses
  BpeScratch bpe;
  WordPieceScratch wordpiece;
  UnigramScratch unigram;

  // What has been settled.
  Buffer<u32> ids;
  Buffer<u64> row_ends;

  bool spells_markers() const { return plain && tables->options.has_markers_to_spell; }
  void settle() { loops->settle(*this); }

  // Memory that one unusual text needed goes back to the system.
  void reset() {
    text.reset(), normalizers.reset(), automata.reset(), stages.reset(), backlog.reset();
    bpe.symbols.reset(), unigram.pool.reset(), unigram.lattice.reset();
    ids.reset(), row_ends.reset();
  }
};

}  // namespace lexel
