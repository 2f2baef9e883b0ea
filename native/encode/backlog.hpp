// The ids of the latest pieces, with a gap for each piece that is not one token.
//
// The cache and the models wait on memory for most of their time, and can only overlap those waits
// if they have hundreds of pieces. One document seldom has so many, so the gaps of several wait
// here, and are settled together.
#pragma once

#include "encode/cache.hpp"
#include "models/model.hpp"

namespace lexel {

// A piece that is not one token.
struct Miss {
  Cache::Key key;  // which holds the piece itself, unless that is longer
  u32 slot;
  u32 long_start;  // in `Backlog::long_pieces`
  IdRange ids;     // in `Backlog::miss_ids`
  Cache::Entry* entry;
};

struct Backlog {
  // Few enough to stay in the second-level cache.
  static constexpr size_t kMaxSlots = 16 << 10, kMaxLongBytes = 64 << 10;

  Buffer<u32> slots;  // an id each, or a gap
  Buffer<Miss> misses;
  Buffer<u8> long_pieces;
  Buffer<u32> row_ends;  // in `slots`
  Buffer<u32> miss_ids;  // these and `misses` can be read until the next piece comes

  bool is_full() const { return slots.size >= kMaxSlots || long_pieces.size >= kMaxLongBytes; }

  LEXEL_INLINE Span<u8> piece(const Miss& miss) const {
    const bool is_long = miss.key.size > Cache::kMaxBytes;
    return {is_long ? &long_pieces[miss.long_start] : reinterpret_cast<const u8*>(miss.key.words),
            miss.key.size};
  }

  void clear() { slots.size = misses.size = long_pieces.size = row_ends.size = 0; }
  void reset() {
    slots.reset(), misses.reset(), long_pieces.reset(), row_ends.reset(), miss_ids.reset();
  }
};

}  // namespace lexel
