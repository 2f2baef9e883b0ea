#include "split/cuts.hpp"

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
size_t next_cut(const Tables& tables, const Unit* text, size_t size, size_t from,
                Interrupt& interrupt) {
  for (size_t at = std::max<size_t>(from, 1); at + 1 < size; ++at) {
    interrupt.at(at);
    if (text[at] != text[at - 1] && can_cut(tables, text[at - 1], text[at], text[at + 1]))
      return at;
  }
  return size;
}

size_t next_cut_in_utf8(const Tables& tables, const u8* text, size_t size, size_t from,
                        Interrupt& interrupt) {
  const u8* end = text + size;
  for (const u8* at = text + std::max<size_t>(from, 1); at < end; ++at) {
    interrupt.at(at - text);
    const bool in_word = u8(at[-1] - 'a') < 26 && u8(*at - 'a') < 26;
    if (in_word || *at == at[-1] || continues(*at)) continue;
    const Character after = read_character(at, end);
    if (after.code == kStrayByte || at + after.size == end) continue;
    const u32 next = read_character(at + after.size, end).code;
    if (can_cut(tables, read_character_before(at, text).code, after.code, next)) return at - text;
  }
  return size;
}

}  // namespace

size_t next_cut(const Tables& tables, const Text& text, size_t from, Interrupt& interrupt) {
  if (from >= text.size) return text.size;
  if (text.form == Text::Form::kUtf8)
    return next_cut_in_utf8(tables, static_cast<const u8*>(text.data), text.size, from, interrupt);
  return with_units(
      text, [&](auto* units) { return next_cut(tables, units, text.size, from, interrupt); });
}

}  // namespace lexel
