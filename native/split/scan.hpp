// The patterns of lexel/pipeline/patterns.py, one piece at a time. scan_window.hpp finds the same
// pieces 64 bytes at a time, and comes here for whatever is long or unusual.
#pragma once

#include "tables/tables.hpp"

namespace lexel {

// Past 's, 't, 're, 've, 'm, 'll or 'd, if one is at `at`.
LEXEL_INLINE const u8* skip_contraction(const u8* at, const u8* end, bool any_case) {
  if (end - at < 2 || at[0] != '\'') return at;
  const u8 fold_case = any_case ? 0x20 : 0, first = at[1] | fold_case;
  if (first == 's' || first == 't' || first == 'm' || first == 'd') return at + 2;
  if (end - at < 3) return at;
  const u8 second = at[2] | fold_case;
  const bool long_s = any_case && at[1] == 0xC5 && at[2] == 0xBF;  // U+017F folds to s
  const bool two_letters =
      first == 'l' ? second == 'l' : (first == 'r' || first == 'v') && second == 'e';
  return two_letters || long_s ? at + 3 : at;
}

class Scanner {
 public:
  Scanner(const Tables& tables, const u8* end)
      : options_(tables.options), characters_(tables.characters), end_(end) {}

  const u8* piece_end(const u8* at) const {
    if (options_.style == Style::kGpt2) return gpt2_piece(at);
    const bool cased = options_.style == Style::kCased;
    if (const u8* stop = cased ? cased_word(at) : word(at); stop != at) return stop;
    if (const u8* stop = number(at); stop != at) return stop;
    const u8* body = at + (*at == ' ');
    if (const u8* stop = skip(kPunctuation, body); stop != body) {
      while (stop < end_ && (*stop == '\r' || *stop == '\n' || (cased && *stop == '/'))) ++stop;
      return stop;
    }
    const u8* stop = skip(kWhitespace, at);
    if (stop == end_ && options_.whole_trailing_space) return stop;
    for (const u8* line = stop; line > at; --line)
      if (line[-1] == '\r' || line[-1] == '\n') return line;
    return leave_last_space(at, stop);
  }

 private:
  static constexpr u32 kLeads = kPunctuation | 1 << kBlank;
  static constexpr u32 kEitherCase = 1 << kCaseless | 1 << kMark;

  const u8* skip(u32 kinds, const u8* at) const { return characters_.skip(kinds, at, end_); }
  const u8* skip_one(u32 kinds, const u8* at) const {
    return characters_.skip_one(kinds, at, end_);
  }

  const u8* gpt2_piece(const u8* at) const {
    if (const u8* stop = skip_contraction(at, end_, false); stop != at) return stop;
    const bool digits_apart = options_.digit_group == 1;
    if (const u8* stop = skip_one(1 << kNumber, at); digits_apart && stop != at) return stop;
    const u8* body = at + (*at == ' ');
    for (u32 kinds : {kLetters, kPunctuation, digits_apart ? 0u : 1u << kNumber})
      if (const u8* stop = skip(kinds, body); stop != body) return stop;
    const u8* stop = skip(kWhitespace, at);
    // Digits are cut out before the pattern runs, so to it the text ends at one.
    if (digits_apart && skip_one(1 << kNumber, stop) != stop) return stop;
    return leave_last_space(at, stop);
  }

  const u8* word(const u8* at) const {
    if (const u8* stop = skip_contraction(at, end_, true); stop != at) return stop;
    const u8 *body = skip_one(kLeads, at), *stop = skip(kLetters, body);
    return stop == body ? at : stop;
  }

  const u8* cased_word(const u8* at) const {
    const u8* body = skip_one(kLeads, at);
    const u8* stop = ending_in_lower_case(body);
    // A mark is a lead and a letter too, and the regex backtracks to try it as each.
    if (!stop && body != at) stop = ending_in_lower_case(at);
    if (!stop && (stop = skip(1 << kUpper, body)) == body) return at;
    return options_.contractions ? skip_contraction(stop, end_, true) : stop;
  }

  // Upper* Lower+, where a caseless letter or a mark counts as either.
  const u8* ending_in_lower_case(const u8* at) const {
    const u8* found = nullptr;
    for (;;) {
      const u8* upper_end = skip(1 << kUpper, at);
      at = skip(kEitherCase, upper_end);
      if (at == upper_end) break;
      found = at;
    }
    const u8* stop = skip(1 << kLower | kEitherCase, at);
    return stop == at ? found : stop;
  }

  const u8* number(const u8* at) const {
    const u8* stop = skip_one(1 << kNumber, at);
    if (stop == at || (options_.integers && (*at == '0' || *at > '9'))) return stop;
    for (u32 count = 1; count < options_.digit_group; ++count) {
      if (options_.integers && stop != end_ && *stop >= 0x80) break;
      stop = skip_one(1 << kNumber, stop);
    }
    return stop;
  }

  // \s+(?!\S)|\s+
  const u8* leave_last_space(const u8* at, const u8* stop) const {
    if (stop == at) return at + 1;  // only a wrong table of characters leads here
    const u8* last = stop - read_character_before(stop, at).size;
    return stop == end_ || last == at ? stop : last;
  }

  const Options& options_;
  const Characters characters_;
  const u8* const end_;
};

}  // namespace lexel
