#include "text.hpp"

namespace lexel {
namespace {

// A piece of every pattern ends between a letter or digit and a following space or punctuation,
// whatever is further off. An apostrophe may be a contraction; normalization may change a character
// or join `after` with the `next`; and added tokens and phrases are in `uncuttable`.
LEXEL_INLINE bool can_cut(const Tables& tables, u32 before, u32 after, u32 next) {
  const Characters& characters = tables.characters;
  if (!characters.is(kWhitespace | 1 << kOther, after) || after == '\'') return false;
  if (!characters.is(kLetters | 1 << kNumber, before)) return false;
  for (u32 code : {before, after, next})
    if (characters.traits(code) & (kCombining | kUnstable)) return false;
  u8 bytes[8];
  u8* seam = write_character(before, bytes);
  write_character(after, seam);
  return !tables.uncuttable.has_pair(seam - 1);
}

template <class Unit>
size_t next_cut(const Tables& tables, const Unit* text, size_t size, size_t from) {
  for (size_t at = std::max<size_t>(from, 1); at + 1 < size; ++at)
    if (text[at] != text[at - 1] && can_cut(tables, text[at - 1], text[at], text[at + 1]))
      return at;
  return size;
}

size_t next_cut_in_utf8(const Tables& tables, const u8* text, size_t size, size_t from) {
  const u8* end = text + size;
  for (const u8* at = text + std::max<size_t>(from, 1); at < end; ++at) {
    if (*at == at[-1] || continues(*at)) continue;
    const Character after = read_character(at, end);
    if (after.code == kStrayByte || at + after.size == end) continue;
    if (tables.characters.is(kLetters, after.code)) continue;
    const u32 next = read_character(at + after.size, end).code;
    if (can_cut(tables, read_character_before(at, text).code, after.code, next)) return at - text;
  }
  return size;
}

// Python's own encoder is slower, needs the GIL, and keeps its copy for as long as the str lives.
template <class Unit>
void transcode(const Unit* __restrict at, const Unit* end, Buffer<u8>& buffer) {
  constexpr int kStep = 16;
  u8* __restrict out = buffer.room((end - at) * std::min<size_t>(sizeof(Unit) + 1, 4));
  for (; end - at >= kStep; at += kStep) {
    Unit any = 0;
#pragma GCC unroll 1  // left whole, the loop becomes a few vector instructions
    for (int i = 0; i < kStep; ++i) any |= at[i], out[i] = at[i];
    if (any < 0x80) {
      out += kStep;
    } else {
      for (int i = 0; i < kStep; ++i) out = write_character(at[i], out);
    }
  }
  while (at < end) out = write_character(*at++, out);
  buffer.size = out - buffer.data();
}

template <class Action>
auto with_units(const Text& text, Action action) {
  switch (text.form) {
    case Text::Form::kUcs2: return action(static_cast<const u16*>(text.data));
    case Text::Form::kUcs4: return action(static_cast<const u32*>(text.data));
    default: return action(static_cast<const u8*>(text.data));
  }
}

}  // namespace

size_t next_cut(const Tables& tables, const Text& text, size_t from) {
  if (from >= text.size) return text.size;
  if (text.form == Text::Form::kUtf8)
    return next_cut_in_utf8(tables, static_cast<const u8*>(text.data), text.size, from);
  return with_units(text, [&](auto* units) { return next_cut(tables, units, text.size, from); });
}

void append_utf8(const Text& text, size_t from, size_t to, Buffer<u8>& out) {
  if (text.form == Text::Form::kUtf8)
    return out.append({static_cast<const u8*>(text.data) + from, to - from});
  with_units(text, [&](auto* units) { transcode(units + from, units + to, out); });
}

}  // namespace lexel
