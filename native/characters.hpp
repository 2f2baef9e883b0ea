// UTF-8, and what the split patterns need to know about a character.
#pragma once

#include "bits.hpp"

namespace lexel {

// A byte that is not part of valid UTF-8 is one character with this code, which no text has.
constexpr u32 kStrayByte = 0xD800;

struct Character {
  u32 code;
  u32 size;
};

LEXEL_INLINE bool continues(u8 byte) { return (byte & 0xC0) == 0x80; }

LEXEL_INLINE Character read_character(const u8* at, const u8* end) {
  const u32 lead = at[0];
  if (lead < 0x80) return {lead, 1};
  if (end - at >= 2 && continues(at[1])) {
    u32 code = (lead & 0x1F) << 6 | (at[1] & 0x3F);
    if (lead - 0xC2 < 0x1E) return {code, 2};
    if (end - at >= 3 && continues(at[2])) {
      code = (code << 6 | (at[2] & 0x3F)) & 0xFFFF;
      if (lead >> 4 == 0xE && code >= 0x800 && code >> 11 != 0x1B) return {code, 3};
      if (end - at >= 4 && continues(at[3])) {
        code = (code & 0x7FFF) << 6 | (at[3] & 0x3F);
        if (lead >> 3 == 0x1E && code - 0x10000 < 0x100000) return {code, 4};
      }
    }
  }
  return {kStrayByte, 1};
}

inline Character read_character_before(const u8* at, const u8* start) {
  const u8* lead = at - 1;
  while (lead > start && at - lead < 4 && continues(*lead)) --lead;
  const Character found = read_character(lead, at);
  return lead + found.size == at ? found : Character{kStrayByte, 1};
}

// A surrogate is written as U+FFFD.
LEXEL_INLINE u8* write_character(u32 code, u8* out) {
  if (code < 0x80) return *out = code, out + 1;
  if (code < 0x800) {
    *out++ = 0xC0 | code >> 6;
  } else {
    if (code >> 11 == 0x1B) code = 0xFFFD;
    if (code < 0x10000) {
      *out++ = 0xE0 | code >> 12;
    } else {
      *out++ = 0xF0 | code >> 18;
      *out++ = 0x80 | (code >> 12 & 0x3F);
    }
    *out++ = 0x80 | (code >> 6 & 0x3F);
  }
  *out++ = 0x80 | (code & 0x3F);
  return out;
}

// Mirrored in lexel/kernel/characters.py, which fills the table.
enum Kind : u8 { kOther, kUpper, kLower, kCaseless, kMark, kNumber, kBlank, kNewline };
enum Trait : u8 { kKindBits = 7, kWord = 8, kCombining = 16, kUnstable = 32 };

// Sets of kinds, one bit each.
constexpr u32 kLetters = 1 << kUpper | 1 << kLower | 1 << kCaseless;
constexpr u32 kPunctuation = 1 << kOther | 1 << kMark;
constexpr u32 kWhitespace = 1 << kBlank | 1 << kNewline;

struct Characters {
  static constexpr size_t kIndexSize = 0x110000 / 64, kBlocks = 1024;
  const u16* index = nullptr;  // the block of each 64 code points
  const u8* blocks = nullptr;

  LEXEL_INLINE u8 traits(u32 block, u32 place) const {
    return blocks[index[block] % kBlocks * 64 + place];
  }
  LEXEL_INLINE u8 traits(u32 code) const { return traits(code / 64, code % 64); }
  LEXEL_INLINE Kind kind(u32 code) const { return Kind(traits(code) & kKindBits); }
  LEXEL_INLINE bool is(u32 kinds, u32 code) const { return kinds >> kind(code) & 1; }

  // Past the character at `at` if it is of one of the `kinds`.
  LEXEL_INLINE const u8* skip_one(u32 kinds, const u8* at, const u8* end) const {
    if (at == end) return at;
    const Character next = read_character(at, end);
    return is(kinds, next.code) ? at + next.size : at;
  }
  LEXEL_INLINE const u8* skip(u32 kinds, const u8* at, const u8* end) const {
    while (at < end) {
      const Character next = read_character(at, end);
      if (!is(kinds, next.code)) break;
      at += next.size;
    }
    return at;
  }
};

}  // namespace lexel
