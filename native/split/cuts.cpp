#include "split/cuts.hpp"

#include <utility>

#include "text/normalizers/normalizer.hpp"

namespace lexel {
namespace {

// For each kind of character, the kinds before which its piece ends in every scanner, whatever is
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

bool holds(const BitSet& pairs, Seam seam) {
  u8 bytes[8];
  u8* middle = write_character(seam.left, bytes);
  write_character(seam.right, middle);
  return pairs.has_pair(middle - 1);
}

bool scanner_breaks(const Tables& tables, Seam seam) {
  const Characters& characters = tables.characters;
  // An apostrophe may be a contraction.
  return tables.options.style != Style::kNone && seam.right != '\'' &&
         characters.is(kEndsBefore[characters.kind(seam.left)], seam.right) &&
         !holds(tables.uncuttable, seam);
}

// Some stage must always break the text there, and none before it may be changed by the cut.
bool stages_break(const Tables& tables, Seam seam) {
  for (const Stage& stage : tables.stages) {
    if (stage.header.kind == Stage::kSplit) {
      if (stage.automaton.header.by_byte && (seam.left | seam.right) >= 0x80) return false;
      const Automaton::Seam kind = stage.automaton.seam(seam.left, seam.right);
      if (kind != Automaton::kKeeps) return kind == Automaton::kBreaks;
      continue;
    }
    const u32 mark = read_character(stage.mark.data, stage.mark.end()).code;
    const u32 space =
        stage.space.size ? read_character(stage.space.data, stage.space.end()).code : mark;
    for (u32* code : {&seam.left, &seam.right}) *code = *code == space ? mark : *code;
    // Only the first stage can tell that a piece goes on from before the cut.
    const bool would_mark = stage.header.prepend == Stage::kAlways && seam.right != mark;
    if (would_mark && &stage != tables.stages.data()) return false;
  }
  return scanner_breaks(tables, seam);
}

// From the normalizer `first` on. Few `forks` are followed, since each doubles the work.
bool breaks(const Tables& tables, Seam seam, size_t first, int forks) {
  for (size_t i = first; i < tables.normalizers.size(); ++i) {
    if (!keeps_seam(tables, tables.normalizers[i], seam)) return false;
    if (const u32 other = std::exchange(seam.other_right, kNoId); other != kNoId)
      if (!forks-- || !breaks(tables, {seam.left, other}, i + 1, forks)) return false;
  }
  return stages_break(tables, seam) && !holds(tables.normalized_added.uncuttable, seam);
}

LEXEL_INLINE bool can_cut(const Tables& tables, u32 left, u32 right) {
  if (left >> 11 == 0x1B || right >> 11 == 0x1B) return false;  // a surrogate or a stray byte
  return breaks(tables, {left, right}, 0, 2) && !holds(tables.raw_added.uncuttable, {left, right});
}

template <class Unit>
size_t next_cut(const Tables& tables, const Unit* text, size_t size, size_t from,
                Interrupt& interrupt) {
  for (size_t at = std::max<size_t>(from, 1); at < size; ++at) {
    interrupt.at(at);
    if (text[at] != text[at - 1] && can_cut(tables, text[at - 1], text[at])) return at;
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
    const u32 left = read_character_before(at, text).code;
    if (can_cut(tables, left, read_character(at, end).code)) return at - text;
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
