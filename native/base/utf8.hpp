// Reading and writing one character of UTF-8.
#pragma once

#include "base/bits.hpp"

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

}  // namespace lexel
