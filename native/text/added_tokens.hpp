// Finding added tokens in a text: leftmost first, and then longest.
#pragma once

#include <optional>
#include <utility>

#include "base/interrupt.hpp"
#include "tables/tables.hpp"

namespace lexel {

constexpr size_t kMaxTokenBytes = 4 * 4096;  // with room for normalization to lengthen it

// Calls `found(id, first, last)` for each token that plain text has in place of a marker, with the
// places in it of its first and last byte. False if `id` is no marker that the model can make.
template <class Found>
LEXEL_INLINE bool for_marker_parts(const Tables& tables, u32 id, Found found) {
  if (!tables.spelled_markers.has(id)) return false;
  const PairTable& facts = tables.marker_spellings;
  u32 n = 0;
  for (u32 part; n < 3 * kMaxTokenBytes && (part = facts.find(id, n)) != facts.kAbsent; n += 3)
    found(part, facts.find(id, n + 1), facts.find(id, n + 2));
  return n;
}

class AddedTokenFinder {
 public:
  struct Match {
    const u8 *start, *stop;  // with the whitespace that the token strips
    u32 id;
    bool is_lost;  // as in the reference, a token is not emitted if stripping leaves nothing of it
  };

  // In `plain` text, markers are not looked for.
  AddedTokenFinder(const AddedTokens& added, const Characters& characters, Span<u8> text,
                   bool plain, Interrupt& interrupt)
      : added_(added), characters_(characters), text_(text), plain_(plain), interrupt_(interrupt) {}

  // `find_opening` skips to the next place where a token could start.
  template <class FindOpening>
  LEXEL_INLINE std::optional<Match> next(FindOpening find_opening) {
    const u8* end = text_.end();
    while ((at_ = find_opening(added_, at_, end)) < end) {
      const auto [token_end, token] = longest_match();
      const u8* start = std::exchange(at_, token_end ? token_end : at_ + 1);
      if (!token_end || (token & added_.kWholeWord && touches_word(start, at_))) continue;
      const u8* stop = at_;
      if (token & added_.kLstrip) start = before_whitespace(start);
      if (token & added_.kRstrip)
        stop = blank_until_ = characters_.skip(kWhitespace, std::max(at_, blank_until_), end);
      const bool is_lost = token & added_.kLstrip && stop <= done_;
      done_ = stop;
      return Match{start, stop, token % added_.kMarker, is_lost};
    }
    return std::nullopt;
  }

 private:
  // Where the longest token at `at_` ends, or null; and its id with its flags.
  std::pair<const u8*, u32> longest_match() {
    std::pair<const u8*, u32> match{};
    const u8* next = at_;
    for (u32 node = 0; next < text_.end() && size_t(next - at_) < kMaxTokenBytes;) {
      if ((node = added_.edges.find(node, *next++)) == PairTable::kAbsent) break;
      const u32 token = added_.accepts.clamped(node);
      if (token != kNoId && !(plain_ && token & added_.kMarker)) match = {next, token};
    }
    interrupt_.count(next - at_);
    return match;
  }

  const u8* before_whitespace(const u8* at) const {
    while (at > done_) {
      const Character before = read_character_before(at, text_.data);
      if (!characters_.is(kWhitespace, before.code)) break;
      at -= before.size;
    }
    return at;
  }

  bool touches_word(const u8* start, const u8* stop) const {
    const auto is_word = [&](Character c) { return characters_.traits(c.code) & kWord; };
    return (start > text_.data && is_word(read_character_before(start, text_.data))) ||
           (stop < text_.end() && is_word(read_character(stop, text_.end())));
  }

  const AddedTokens& added_;
  const Characters& characters_;
  const Span<u8> text_;
  const bool plain_;
  Interrupt& interrupt_;
  const u8* at_ = added_.accepts.size > 1 ? text_.data : text_.end();
  const u8 *done_ = text_.data, *blank_until_ = text_.data;
};

}  // namespace lexel
