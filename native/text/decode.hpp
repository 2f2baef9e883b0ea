// From ids back to bytes.
#pragma once

#include "base/memory.hpp"
#include "tables/tables.hpp"

namespace lexel {

// Null `data` for an id that the vocabulary does not have.
inline Span<u8> spelling_of(const Tables& tables, u64 id) {
  if (id >= tables.spellings.size || tables.spellings[id].tag & Spelling::kUnused) return {};
  const Spelling& spelling = tables.spellings[id];
  if (!(spelling.tag & Spelling::kLong))
    return {spelling.bytes, size_t(spelling.tag & Spelling::kSizeBits)};
  const size_t offset = load<u32>(spelling.bytes), size = load<u16>(spelling.bytes + 4);
  if (offset + size > tables.long_spellings.size) return {};
  return {tables.long_spellings.data + offset, size};
}

// Returns how many ids it decoded: all, or those before the first unknown one.
inline size_t decode(const Tables& tables, Span<u64> ids, bool skip_special, Buffer<u8>& text) {
  const Span<Spelling> spellings = tables.spellings;
  u8* out = text.room(ids.size * sizeof(Spelling));
  for (u64 id : ids) __builtin_prefetch(spellings.data + std::min<u64>(id, spellings.size));
  for (size_t i = 0; i < ids.size; ++i) {
    const u64 id = ids[i];
    if (id < spellings.size && spellings[id].tag <= Spelling::kSizeBits) {
      // One fixed-size copy, of which the next token overwrites the surplus.
      std::memcpy(out, &spellings[id], sizeof(Spelling));
      out += spellings[id].tag;
      continue;
    }
    const Span<u8> bytes = spelling_of(tables, id);
    if (!bytes.data) return i;
    text.size = out - text.data();
    if (!skip_special || !(spellings[id].tag & Spelling::kSpecial)) text.append(bytes);
    out = text.room((ids.size - i) * sizeof(Spelling));
  }
  text.size = out - text.data();
  return ids.size;
}

// Writes one unit for each character. False if the text is not valid UTF-8.
template <class Unit>
bool widen(Span<u8> text, Unit* out) {
  for (const u8 *at = text.data, *end = text.end(); at < end;) {
    if (end - at >= 16 && !((load<u64>(at) | load<u64>(at + 8)) & 0x8080808080808080)) {
      u8 ascii[16];
      std::memcpy(ascii, at, 16);
      out = std::copy_n(ascii, 16, out), at += 16;
      continue;
    }
    for (const u8* stop = at + std::min<size_t>(16, end - at); at < stop;) {
      const Character next = read_character(at, end);
      if (next.code == kStrayByte) return false;
      *out++ = next.code, at += next.size;
    }
  }
  return true;
}

}  // namespace lexel
