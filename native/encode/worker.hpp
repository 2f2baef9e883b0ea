// What one thread needs while it encodes, and the loops that each instruction set supplies.
#pragma once

#include <memory>

#include "encode/cache.hpp"
#include "models/bpe/merge.hpp"
#include "split/scan.hpp"

namespace lexel {

// Pieces go through each stage in runs of about this many: enough that some dozens need the model,
// few enough to stay in the second-level cache.
constexpr size_t kRunPieces = 4096, kRunRoom = kRunPieces + kPadding;

struct Worker;

struct InstructionSet {
  const char* name;
  // From `edges[0]` on, writes where the next run's pieces end, and returns their number.
  size_t (*scan)(const Tables&, Span<u8> text, u32* edges);
  // Appends the ids of the pieces between the worker's edges. Returns how many it took: all of
  // them if they are the `last`, and else all that no later piece can join in a phrase.
  size_t (*encode_run)(Worker&, const u8* text, size_t count, bool last, Buffer<u32>& ids);
  const u8* (*find_opening)(const AddedTokens&, const u8* at, const u8* end);
};

// Those that this processor has, fastest first.
const std::vector<const InstructionSet*>& instruction_sets();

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
  Interrupt interrupt;

  u32 edges[kRunRoom];
  u32 piece_ids[kRunRoom];
  u32 selected[kRunRoom];
  Miss misses[kRunRoom];
  BpeScratch bpe;
  Buffer<u32> miss_ids, ids;
  Buffer<u8> text, normalized;
};

}  // namespace lexel
