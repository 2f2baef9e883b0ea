// NFC, NFD, NFKC and NFKD, by the tables of the reference's version of Unicode.
#pragma once

#include <vector>

#include "text/normalizers/normalizer.hpp"

namespace lexel {

class UnicodeForm {
 public:
  explicit UnicodeForm(const Normalizer& step) : step_(step), composes_(step.header.first) {}

  Aligned normalize(const NormalizerContext& context, const Aligned& aligned) {
    const u8 *const start = aligned.text.data, *const end = aligned.text.end();
    const u8 *done = start, *after_mark = nullptr;
    Rewriter* out = nullptr;
    for (size_t stop : context.stops(step_.stops, aligned.text)) {
      const u8 *from = start + stop, *to = from;
      if (from < done) continue;
      // A mark is out of order only after another.
      const Character suspect = read_character(from, end);
      const bool follows_mark = std::exchange(after_mark, from + suspect.size) == from;
      if (!(traits(suspect.code) & kUnstable) && !follows_mark) continue;
      // Nothing moves or composes across the start of a settled character.
      for (bool settled = false; from > done && !settled;) {
        const Character before = read_character_before(from, done);
        settled = is_settled(before.code);
        if (!settled || (composes_ && before.code != kStrayByte)) from -= before.size;
      }
      parts_.clear();
      for (to = from; to < end;) {
        const Character next = read_character(to, end);
        if (to > start + stop && is_settled(next.code)) break;
        decompose(next.code);
        to += next.size;
      }
      reorder();
      if (composes_) compose();
      if (!out) out = &context.rewrite(aligned);
      out->keep(done - start, from - start);
      write(*out, aligned.text, from - start, context.tracks_origins);
      done = to;
    }
    if (!out) return aligned;
    out->keep(done - start, end - start);
    return out->finish();
  }

  bool keeps(const Seam& seam) const { return is_settled(seam.left) && !traits(seam.right); }

 private:
  enum Trait : u8 { kCombining = 1, kUnstable = 2 };  // the third says that it may join the next
  static constexpr u32 kClassKey = 31;
  static constexpr u32 kSyllables = 0xAC00, kLeads = 0x1100, kVowels = 0x1161, kTails = 0x11A7;
  static constexpr u32 kLeadCount = 19, kVowelCount = 21, kTailCount = 28;

  struct Part {
    u32 code, combining_class;
    u32 uses;  // how many of the old characters it uses up
  };

  u8 traits(u32 code) const { return step_.stops.traits[code]; }
  bool is_settled(u32 code) const { return !(traits(code) & (kCombining | kUnstable)); }
  static bool is_syllable(u32 code) {
    return code - kSyllables < kLeadCount * kVowelCount * kTailCount;
  }

  // Hangul comes apart by arithmetic, and need not if it is to be composed again.
  void decompose(u32 code) {
    if (is_syllable(code) && !composes_) {
      const u32 number = code - kSyllables;
      parts_.push_back({kLeads + number / kTailCount / kVowelCount, 0, 1});
      parts_.push_back({kVowels + number / kTailCount % kVowelCount, 0, 0});
      if (number % kTailCount) parts_.push_back({kTails + number % kTailCount, 0, 0});
      return;
    }
    const PairTable& table = step_.decompositions;
    for (u32 n = 0; n < kClassKey; ++n) {
      u32 part = table.find(code, n);
      if (part == PairTable::kAbsent && n > 0) break;
      if (part == PairTable::kAbsent) part = code;
      const u32 combining_class = table.find(part, kClassKey);
      parts_.push_back({part, combining_class == PairTable::kAbsent ? 0 : combining_class, n == 0});
    }
  }

  u32 composed(u32 first, u32 second) const {
    if (first - kLeads < kLeadCount && second - kVowels < kVowelCount)
      return kSyllables + ((first - kLeads) * kVowelCount + second - kVowels) * kTailCount;
    if (is_syllable(first) && (first - kSyllables) % kTailCount == 0 &&
        second - kTails - 1 < kTailCount - 1)
      return first + second - kTails;
    return step_.compositions.find(first, second);
  }

  static bool is_starter(Part part) { return part.combining_class == 0; }

  void reorder() {
    const auto by_class = [](Part a, Part b) { return a.combining_class < b.combining_class; };
    for (auto from = parts_.begin(); from != parts_.end();) {
      from = std::find_if_not(from, parts_.end(), is_starter);
      const auto to = std::find_if(from, parts_.end(), is_starter);
      if (!std::is_sorted(from, to, by_class)) std::stable_sort(from, to, by_class);
      from = to;
    }
  }

  void compose() {
    Part *starter = nullptr, *kept = parts_.data();
    for (Part part : parts_) {
      if (starter && (kept - 1 == starter || kept[-1].combining_class < part.combining_class)) {
        if (const u32 code = composed(starter->code, part.code); code != PairTable::kAbsent) {
          starter->code = code, starter->uses += part.uses;
          continue;
        }
      }
      if (is_starter(part)) starter = kept;
      *kept++ = part;
    }
    parts_.resize(kept - parts_.data());
  }

  // A part counts as the first old character that it uses up, or else as the last that was.
  void write(Rewriter& out, Span<u8> text, size_t unused, bool tracks_origins) const {
    size_t last_used = unused;
    for (const Part& part : parts_) {
      out.put(part.code, part.uses ? unused : last_used);
      for (u32 n = 0; tracks_origins && n < part.uses; ++n)
        unused += read_character(text.data + (last_used = unused), text.end()).size;
    }
  }

  const Normalizer& step_;
  const bool composes_;
  std::vector<Part> parts_;
};

}  // namespace lexel
