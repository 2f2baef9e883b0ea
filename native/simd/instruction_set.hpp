// The loops that each instruction set supplies.
#pragma once

#include "base/memory.hpp"
#include "tables/tables.hpp"

namespace lexel {

struct Worker;

// Pieces of a text. Both lists can be read for `kPadding` items past their ends.
struct Run {
  const u8* text;
  const u32 *starts, *ends;
  size_t count;
};

struct InstructionSet {
  const char* name;
  // From `edges[0]` on, writes where the next run's pieces end, and returns their number.
  size_t (*scan)(const Tables&, Span<u8> text, u32* edges);
  // Adds pieces to the backlog. Returns how many it took: all of them if they are the `last`, and
  // else all that no later piece can join in a phrase.
  size_t (*add_run)(Worker&, Run, bool last);
  // Moves the backlog to the worker's ids.
  void (*settle)(Worker&);
  const u8* (*find_opening)(const AddedTokens&, const u8* at, const u8* end);
  // Sets `places` to those of the characters that a normalizer must stop at.
  void (*find_stops)(const Stops&, Span<u8> text, Buffer<u32>& places);
  // Writes `table[byte]` for each byte, and up to 63 more.
  void (*translate)(const u8* table, Span<u8> text, u8* out);
  // Writes each byte's symbol, as if the text had no first byte.
  void (*classify)(const Automaton&, Span<u8> text, u16* symbols);
  // From the flags of a split, sets where its pieces start and end. Without `ends`, none is
  // dropped.
  void (*find_pieces)(Span<u8> flags, Buffer<u32>& starts, Buffer<u32>* ends);
};

// Those that this processor has, fastest first.
const std::vector<const InstructionSet*>& instruction_sets();

}  // namespace lexel
