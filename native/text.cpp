#include "text.hpp"

namespace lexel {
namespace {

// For each kind of character, the kinds before which its piece ends in every pattern, whatever is
// further off.
constexpr u32 kAfterLetter = kWhitespace | 1 << kOther | 1 << kNumber;
constexpr u32 kEndsBefore[] = {/* kOther */ 1 << kBlank,
                               kAfterLetter,
                               kAfterLetter,
                               kAfterLetter,
                               /* kMark */ 1 << kBlank,
                               /* kNumber */ kWhitespace | 1 << kOther | kLetters,
                               0,
                               0};

// An apostrophe may be a contraction; normalization may change a character or join `after` with the
// `next`; and added tokens and phrases are in `uncuttable`.
LEXEL_INLINE bool can_cut(const Tables& tables, u32 before, u32 after, u32 next) {
  const Characters& characters = tables.characters;
  if (!characters.is(kEndsBefore[characters.kind(before)], after) || after == '\'') return false;
  for (u32 code : {before, after, next})
    if (characters.traits(code) & (kCombining | kUnstable)) return false;
  u8 bytes[8];
  u8* seam = write_character(before, bytes);
  write_character(after, seam);
  return !tables.uncuttable.has_pair(seam - 1);
}

template <class Unit>
size_t next_cut(const Tables& tables, const Unit* text, size_t size, size_t from, Pulse& pulse) {
  for (size_t at = std::max<size_t>(from, 1); at + 1 < size; ++at) {
    pulse.at(at);
    if (text[at] != text[at - 1] && can_cut(tables, text[at - 1], text[at], text[at + 1]))
      return at;
  }
  return size;
}

size_t next_cut_in_utf8(const Tables& tables, const u8* text, size_t size, size_t from,
                        Pulse& pulse) {
  const u8* end = text + size;
  for (const u8* at = text + std::max<size_t>(from, 1); at < end; ++at) {
    pulse.at(at - text);
    const bool in_word = u8(at[-1] - 'a') < 26 && u8(*at - 'a') < 26;
    if (in_word || *at == at[-1] || continues(*at)) continue;
    const Character after = read_character(at, end);
    if (after.code == kStrayByte || at + after.size == end) continue;
    const u32 next = read_character(at + after.size, end).code;
    if (can_cut(tables, read_character_before(at, text).code, after.code, next)) return at - text;
  }
  return size;
}

constexpr int kStep = 16;

// A branch would be missed at each space between two words of another script. The first loop has
// none, so the compiler turns it into vectors.
template <class Unit>
LEXEL_INLINE u8* write_mixed(const Unit* at, u8* out) {
  u16 fronts[kStep], backs[kStep], sizes[kStep];
#pragma GCC unroll 1
  for (int i = 0; i < kStep; ++i) {
    const u16 code = at[i], last = 0x80 | (code & 0x3F);
    const u16 two = 0xC0 | code >> 6 | last << 8, three = 0x80E0 | code >> 12 | (code & 0xFC0) << 2;
    fronts[i] = code < 0x80 ? code : code < 0x800 ? two : three;
    backs[i] = last;
    sizes[i] = 1 + (code >= 0x80) + (code >= 0x800);
  }
  for (int i = 0; i < kStep; out += sizes[i++]) std::memcpy(out, fronts + i, 2), out[2] = backs[i];
  return out;
}

// Python's own encoder is slower, needs the GIL, and keeps its copy for as long as the str lives.
template <class Unit>
void transcode(const Unit* at, const Unit* end, Buffer<u8>& buffer) {
  constexpr u64 kPastAscii = ~u64{0} / Unit(~0u) * Unit(~0x7Fu);  // in each unit of a word
  u8* out = buffer.room((end - at) * std::min<size_t>(sizeof(Unit) + 1, 4));
  for (; end - at >= kStep; at += kStep) {
    __builtin_prefetch(at + 1024);
    u64 any = 0;
    for (size_t i = 0; i < kStep; i += 8 / sizeof(Unit)) any |= load<u64>(at + i);
    if (!(any & kPastAscii)) {
      u8 narrow[kStep];
      std::copy_n(at, kStep, narrow);
      out = std::copy_n(narrow, kStep, out);
      continue;
    }
    Unit unusual = 0;
#pragma GCC unroll 1  // unrolled, it would not become vectors
    for (int i = 0; i < kStep; ++i) unusual |= (at[i] >> 11 == 0x1B) | (u32{at[i]} > 0xFFFF);
    if (!unusual) out = write_mixed(at, out);
    for (int i = 0; unusual && i < kStep; ++i) out = write_character(at[i], out);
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

size_t next_cut(const Tables& tables, const Text& text, size_t from, Pulse& pulse) {
  if (from >= text.size) return text.size;
  if (text.form == Text::Form::kUtf8)
    return next_cut_in_utf8(tables, static_cast<const u8*>(text.data), text.size, from, pulse);
  return with_units(text,
                    [&](auto* units) { return next_cut(tables, units, text.size, from, pulse); });
}

void append_utf8(const Text& text, size_t from, size_t to, Buffer<u8>& out) {
  if (text.form == Text::Form::kUtf8)
    return out.append({static_cast<const u8*>(text.data) + from, to - from});
  with_units(text, [&](auto* units) { transcode(units + from, units + to, out); });
}

}  // namespace lexel
