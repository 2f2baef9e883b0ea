// What the split patterns need to know about a character.
#pragma once

#include "base/utf8.hpp"

namespace lexel {

// Mirrored in lexel/compiler/characters.py, which fills the table.
enum Kind : u8 { kOther, kUpper, kLower, kCaseless, kMark, kNumber, kBlank, kNewline };
enum Trait : u8 { kKindBits = 7, kWord = 8 };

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
