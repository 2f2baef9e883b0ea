// Unicode's normalization form C, by the tables of the reference's version.
#pragma once

#include <vector>

#include "base/memory.hpp"
#include "tables/tables.hpp"

namespace lexel {

class Nfc {
 public:
  explicit Nfc(const Tables& tables) : tables_(tables) {}

  // Appends the normal form, unless the text plainly has it already, as nearly all text does.
  bool normalize(Span<u8> text, Buffer<u8>& out) {
    const u8 *copied = text.data, *end = text.end();
    for (const u8* suspect; (suspect = find_suspect(copied, end)) < end;) {
      // Nothing moves or composes across the start of a settled character.
      const u8 *from = suspect, *to = suspect;
      for (bool settled = false; from > copied && !settled;) {
        const Character before = read_character_before(from, copied);
        from -= before.size;
        settled = is_settled(before.code);
      }
      out.append({copied, size_t(from - copied)});
      parts_.clear();
      for (to = from; to < end;) {
        const Character next = read_character(to, end);
        if (to > suspect && is_settled(next.code)) break;
        next.code == kStrayByte ? out.push(*to) : decompose(next.code);
        to += next.size;
      }
      compose(out);
      copied = to;
    }
    if (copied == text.data) return false;
    out.append({copied, size_t(end - copied)});
    return true;
  }

 private:
  static constexpr u32 kClassKey = 4;
  static constexpr u32 kSyllables = 0xAC00, kLeads = 0x1100, kVowels = 0x1161, kTails = 0x11A7;
  static constexpr u32 kLeadCount = 19, kVowelCount = 21, kTailCount = 28;

  struct Part {
    u32 code, combining_class;
  };

  bool is_settled(u32 code) const {
    return !(tables_.characters.traits(code) & (kCombining | kUnstable));
  }

  // A character that may change or compose, or the second of two marks, which may be out of order.
  const u8* find_suspect(const u8* at, const u8* end) const {
    const Characters characters = tables_.characters;
    for (u8 before = 0; at < end;) {
      if (!(load<u64>(at) & 0x8080808080808080)) {
        at += 8, before = 0;
        continue;
      }
      const Character next = read_character(at, end);
      const u8 traits = characters.traits(next.code);
      if (traits & (kUnstable | (before & kCombining))) return at;
      at += next.size, before = traits;
    }
    return end;
  }

  void decompose(u32 code) {
    const PairTable& table = tables_.decompositions;
    for (u32 n = 0; n < kClassKey; ++n) {
      u32 part = table.find(code, n);
      if (part == PairTable::kAbsent && n > 0) break;
      if (part == PairTable::kAbsent) part = code;
      const u32 combining_class = table.find(part, kClassKey);
      parts_.push_back({part, combining_class == PairTable::kAbsent ? 0 : combining_class});
    }
  }

  // Hangul composes by arithmetic. Its syllables need not be taken apart first.
  u32 composed(u32 first, u32 second) const {
    if (first - kLeads < kLeadCount && second - kVowels < kVowelCount)
      return kSyllables + ((first - kLeads) * kVowelCount + second - kVowels) * kTailCount;
    const u32 syllable = first - kSyllables;
    if (syllable < kLeadCount * kVowelCount * kTailCount && syllable % kTailCount == 0 &&
        second - kTails - 1 < kTailCount - 1)
      return first + second - kTails;
    return tables_.compositions.find(first, second);
  }

  void compose(Buffer<u8>& out) {
    const auto is_starter = [](Part part) { return part.combining_class == 0; };
    for (auto from = parts_.begin(); from != parts_.end();) {
      from = std::find_if_not(from, parts_.end(), is_starter);
      const auto to = std::find_if(from, parts_.end(), is_starter);
      if (to - from > 1)
        std::stable_sort(from, to,
                         [](Part a, Part b) { return a.combining_class < b.combining_class; });
      from = to;
    }
    Part *starter = nullptr, *kept = parts_.data();
    for (Part part : parts_) {
      if (starter && (kept - 1 == starter || kept[-1].combining_class < part.combining_class)) {
        if (const u32 code = composed(starter->code, part.code); code != PairTable::kAbsent) {
          starter->code = code;
          continue;
        }
      }
      if (is_starter(part)) starter = kept;
      *kept++ = part;
    }
    for (const Part* part = parts_.data(); part < kept; ++part)
      out.size = write_character(part->code, out.room(4)) - out.data();
  }

  const Tables& tables_;
  std::vector<Part> parts_;
};

}  // namespace lexel
