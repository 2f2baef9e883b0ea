// Byte-pair merging: join the lowest-ranked adjacent pair, leftmost first, until none is left.
#pragma once

#include <utility>
#include <vector>

#include "models/model.hpp"
#include "tables/tables.hpp"

namespace lexel {

constexpr u32 kNoSymbol = PairTable::kAbsent;

// The bytes that the reference counts for a character. It spells most raw bytes with two.
LEXEL_INLINE u32 spelled_size(const BpeTables& tables, Character unit) {
  return tables.by_character ? unit.size : 1 + (unit.code - '!' > '~' - '!');
}

// Calls `found(symbol, size)` for what merging starts from: at most one symbol for each byte.
template <class Found>
LEXEL_INLINE void for_initial_symbols(const BpeTables& tables, Span<u8> text, Found found) {
  const u32 affixes = tables.options.affixes;
  // The reference holds an unknown token back until a known one comes.
  u32 unknown_size = 0;
  const auto release = [&] {
    if (unknown_size) found(kUnknownSymbol, std::exchange(unknown_size, 0));
  };
  for (const u8 *at = text.data, *end = text.end(), *next; at < end; at = next) {
    const Character unit = tables.by_character ? read_character(at, end) : Character{*at, 1};
    next = at + unit.size;
    const u32 place =
        affixes ? affixes & ((at > text.data) * kPrefixed | (next == end) * kSuffixed) : 0;
    u32 symbol = unit.code;
    if (place || (symbol >= 0x80 && tables.by_character)) {
      symbol = tables.merges.find(kCharacterKey - place, symbol);
    } else if (!tables.has_symbol(symbol)) {
      symbol = kNoSymbol;
    }
    const auto falls_back = [&](u8 byte) { return tables.has_symbol(kFirstFallback + byte); };
    const u32 size = spelled_size(tables, unit);
    if (symbol != kNoSymbol) {
      release();
      found(symbol, size);
    } else if (std::all_of(at, next, falls_back)) {
      while (at < next) found(kFirstFallback + *at++, 1);
    } else if (tables.has_symbol(kUnknownSymbol)) {
      if (!tables.options.fuse_unk) release();
      unknown_size += size;
    }
  }
  release();
}

// Returns how many.
inline size_t initial_symbols(const BpeTables& tables, const u8* text, size_t size, u32* symbols,
                              Interrupt* interrupt = nullptr) {
  u32* out = symbols;
  for_initial_symbols(tables, {text, size}, [&](u32 symbol, u32) {
    if (interrupt) interrupt->at(out - symbols);
    *out++ = symbol;
  });
  return out - symbols;
}

// The same for a vocabulary that has every byte. A character stands as one symbol where its bytes
// are sure to find each other before any of them is taken by a neighbour.
inline size_t whole_characters(const BpeTables& tables, Span<u8> text, u32* symbols,
                               Interrupt& interrupt) {
  u32 *out = symbols, split_before = kNoSymbol;
  size_t count = 0;
  for (const u8* at = text.data; at < text.end(); interrupt.at(count++)) {
    const Character next = read_character(at, text.end());
    const u32 symbol = tables.character_symbols[next.code & -u32(next.code <= 0xFFFF)];
    const u32 split_after = tables.first_splits[load<u16>(at + next.size - 1)];
    const u32 is_whole = (symbol < std::min(split_before, split_after)) & (next.size > 1);
    for (int i = 1; i < 4; ++i) out[i] = at[i];
    out[0] = *at ^ ((*at ^ symbol) & -is_whole);
    out += next.size - ((next.size - 1) & -is_whole);
    at += next.size, split_before = split_after;
  }
  return out - symbols;
}

template <size_t N>
struct Links {
  u8 next[N] = {}, previous[N] = {};

  constexpr Links() {
    for (size_t i = 0; i < N; ++i) next[i] = u8(i + 1), previous[i] = u8(i - 1);
  }
};

// A piece of fewer than N symbols, merged a step at a time without a branch. An offer is a merge
// that is possible now. A step sets `best` to the least, then calls `take_best` and
// `update_offers`.
template <size_t N>
struct alignas(64) Merger {
  static constexpr u32 kNoOffer = kNoSymbol << 8;
  static constexpr Links<N> kInOrder{};

  u32 offers[N];   // what each symbol makes with the next, above its place: the least goes first
  u32 symbols[N];  // `kNoSymbol` after the last, which closes the links into a ring
  Links<N> links;
  PairTable::Probe with_after, with_before;
  u32 size, unread, best, before;

  // For a vocabulary that has every byte.
  LEXEL_INLINE void start(const BpeTables& tables, Span<u8> text) {
    link(text.size);
    const u32* byte_merges = tables.byte_merges;
    // A fixed count has no branch to miss, and its surplus is overwritten below.
    for (u32 i = 0; i < (N == 16 ? N : text.size); ++i) {
      symbols[i] = text[i];
      offers[i] = byte_merges[load<u16>(text.data + i)] << 8 | i | -u32(i + 1 >= text.size);
    }
    symbols[text.size] = kNoSymbol;
  }

  // There are `kPadding` readable symbols after these. Their offers are only asked for from memory,
  // until `read_offers`.
  LEXEL_INLINE void start(const BpeTables& tables, Span<u32> first) {
    link(first.size);
    std::memcpy(symbols, first.data, (N <= 64 ? N : first.size) * sizeof(u32));
    const PairTable merges = tables.merges;
    for (; unread + 1 < first.size; ++unread) {
      const u64* entry = merges.locate(first[unread], first[unread + 1]).entry;
      __builtin_prefetch(entry), offers[unread] = entry - merges.entries;
    }
    symbols[first.size] = kNoSymbol;
  }

  LEXEL_INLINE void read_offers(const PairTable& merges) {
    for (u32 i = 0, count = unread; i < count; ++i) {
      const PairTable::Probe probe{merges.key(symbols[i], symbols[i + 1]),
                                   merges.entries + offers[i]};
      offers[i] = probe.value() << 8 | i;
    }
  }

  LEXEL_INLINE void take_best(const PairTable& merges) {
    const u32 at = best & 0xFF, merged = best >> 8;
    const u32 left = links.previous[at], taken = links.next[at], right = links.next[taken];
    const u32 after_symbol = symbols[right], before_symbol = symbols[left];
    symbols[at] = merged;
    symbols[taken] = offers[taken] = kNoSymbol;
    links.next[at] = right;
    links.previous[right] = at;
    before = left;
    __builtin_prefetch((with_after = merges.locate(merged, after_symbol)).entry);
    __builtin_prefetch((with_before = merges.locate(before_symbol, merged)).entry);
  }

  LEXEL_INLINE void update_offers() {
    const u32 at = best & 0xFF;
    offers[at] = with_after.value() << 8 | at;
    offers[before] = with_before.value() << 8 | before;
  }

 private:
  LEXEL_INLINE void link(size_t count) {
    size = count, unread = 0;
    links = kInOrder;
    links.previous[0] = count;
    std::memset(offers, 0xFF, sizeof offers);
  }
};

// Pieces that are merged side by side.
template <size_t N, size_t Capacity>
struct MergerPool {
  static constexpr size_t kMaxSymbols = N - 1, kCapacity = Capacity;
  Merger<N> mergers[Capacity];
  IdRange* ranges[Capacity];
  Merger<N>* active[Capacity];
  size_t count, active_count;
};

struct BpeScratch {
  MergerPool<16, 96> small;
  MergerPool<64, 48> medium;
  MergerPool<256, 16> large;
  Buffer<u32> symbols;  // of a piece that is too long for any pool
};

// For any length. Leaves each token at the place of its first symbol, and `kNoSymbol` elsewhere.
template <class FindMerge>
void merge_by_heap(std::vector<u32>& symbols, const FindMerge& find) {
  const u32 size = symbols.size();
  std::vector<u32> next(size), previous(size + 1);
  std::vector<u64> offers;
  const auto merged_at = [&](u32 at) {
    const bool paired = at < size && symbols[at] != kNoSymbol && next[at] < size;
    return paired ? find(symbols[at], symbols[next[at]]) : kNoSymbol;
  };
  const auto offer = [&](u32 at) {
    if (const u64 merged = merged_at(at); merged != kNoSymbol) {
      offers.push_back(~(merged << 32 | at));
      std::push_heap(offers.begin(), offers.end());
    }
  };
  for (u32 at = 0; at < size; ++at) next[at] = at + 1, previous[at] = at - 1, offer(at);
  while (!offers.empty()) {
    std::pop_heap(offers.begin(), offers.end());
    const u32 at = ~offers.back(), merged = ~offers.back() >> 32;
    offers.pop_back();
    if (merged_at(at) != merged) continue;
    symbols[at] = merged;
    symbols[next[at]] = kNoSymbol;
    next[at] = next[next[at]];
    previous[next[at]] = at;
    offer(previous[at]), offer(at);
  }
}

}  // namespace lexel
