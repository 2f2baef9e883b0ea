// Splitting 64 bytes at a time. Bit i of a mask tells about byte i, so `mask << 1` reads "the byte
// before is", and adding a bit to a mask carries it to the end of a run.
//
// Each window begins where a piece does. That reads a tenth of the text twice, but no state
// crosses from one window to the next. Included once per instruction set; see simd/loops.hpp.

namespace lexel {

template <class Simd, Style style>
class Window {
 public:
  LEXEL_INLINE Window(const Tables& tables, const u8* at, const u8* end)
      : options_(tables.options), at_(at), end_(end), bytes_(at) {
    u64 known = bits_below(end - at);
    letter_ = bytes_.between('a', 'z') | (upper_ = bytes_.between('A', 'Z'));
    digit_ = bytes_.between('0', '9');
    space_ = bytes_.equal(' ');
    newline_ = bytes_.equal('\n') | bytes_.equal('\r');
    white_ = space_ | bytes_.between('\t', '\r');
    if (u64 high = bytes_.high() & known) {
      if (style != Style::kCased) high &= ~classify_common(tables.characters, high);
      if (high) known &= classify(tables.characters, high);
    }
    // There punctuation takes newlines and slashes in any mix; a rare case, so the window stops.
    if (style == Style::kCased)
      if (const u64 slash = newline_ << 1 & bytes_.equal('/')) known &= (slash & -slash) - 1;
    solid_ = known & ~white_;
    other_ = solid_ & ~letter_ & ~digit_;
  }

  // Where pieces end, as far as the window can tell.
  LEXEL_INLINE u64 ends() const {
    if (!solid_) return 0;
    // How trailing whitespace splits depends on what follows it.
    const size_t certain = highest_bit(solid_) + 1;
    const u64 starts = style == Style::kGpt2 ? gpt2_starts() : llama_starts();
    return ((starts & bits_below(certain)) | (at_ + certain == end_ ? bit(certain) : 0)) & ~u64{1};
  }

 private:
  static LEXEL_INLINE u64 firsts(u64 runs) { return runs & ~(runs << 1); }

  // The masks take digits and whitespace to be one byte each, so a window stops at a wide one.
  static constexpr u32 kStops =
      1 << kNumber | kWhitespace | (style == Style::kCased ? 1 << kCaseless | 1 << kMark : 0);

  // Characters of two and three bytes, checked as masks and then looked up without a branch.
  // Returns their bytes, or none if the window must stop at one.
  LEXEL_INLINE u64 classify_common(const Characters characters, u64 high) {
    const u64 lower_half = bytes_.between(0x80, 0x9F), tail = high & bytes_.between(0x80, 0xBF);
    const u64 illegal =
        (bytes_.equal(0xE0) & lower_half >> 1) | (bytes_.equal(0xED) & ~(lower_half >> 1));
    const u64 twos = bytes_.between(0xC2, 0xDF) & tail >> 1;
    const u64 threes = bytes_.between(0xE0, 0xEF) & ~illegal & tail >> 1 & tail >> 2;
    u64 letters = 0;
    u32 kinds = 0;
    for (u64 rest = twos; rest; rest &= rest - 1) {
      const u8* at = at_ + lowest_bit(rest);
      const u32 kind = 1 << (characters.traits(at[0] & 0x1F, at[1] & 0x3F) & kKindBits);
      kinds |= kind, letters |= u64((kind & kLetters) != 0) << lowest_bit(rest);
    }
    for (u64 rest = threes; rest; rest &= rest - 1) {
      const u8* at = at_ + lowest_bit(rest);
      const u32 block = (at[0] & 0x0F) << 6 | (at[1] & 0x3F);
      const u32 kind = 1 << (characters.traits(block, at[2] & 0x3F) & kKindBits);
      kinds |= kind, letters |= u64((kind & kLetters) != 0) << lowest_bit(rest);
    }
    if (kinds & kStops) return 0;
    inner_ = (twos | threes) << 1 | threes << 2;
    letter_ |= letters | letters << 1 | (letters & threes) << 2;
    return twos | threes | inner_;
  }

  // Gives all the bytes of each character its kind. Returns the bytes before the first stop.
  LEXEL_INLINE u64 classify(const Characters& characters, u64 high) {
    do {
      const unsigned i = lowest_bit(high);
      const Character character = read_character(at_ + i, end_);
      const Kind kind = characters.kind(character.code);
      if (kStops >> kind & 1) return bits_below(i);
      const u64 lead = u64{1} << i, all = (lead << character.size) - lead;
      inner_ |= all ^ lead;
      letter_ |= all & -u64(kLetters >> kind & 1);
      if (style == Style::kCased && kind == kUpper) upper_ |= all;
      high &= ~all;
    } while (high);
    return ~u64{0};
  }

  LEXEL_INLINE u64 gpt2_starts() const {
    const bool digits_apart = options_.digit_group == 1;
    const u64 runs = (firsts(letter_) | firsts(digit_) | firsts(other_)) & ~(space_ << 1);
    const u64 last_space = white_ & (digits_apart ? solid_ & ~digit_ : solid_) >> 1;
    const u64 starts = runs | firsts(white_) | last_space | (digits_apart ? digit_ : 0);
    return with_contractions(starts, runs);
  }

  LEXEL_INLINE u64 llama_starts() const {
    const u64 blank = white_ & ~newline_;
    // ` ?[^\s\p{L}\p{N}]+` starts at its space if it has one, and `gaps` marks that.
    const u64 punctuation = firsts(other_) & ~(space_ << 1);
    // `[^\r\n\p{L}\p{N}]?\p{L}+`: a blank leads a word, and so does a lone first punctuation mark.
    const u64 after_lead = (((punctuation << 1) + inner_) & ~inner_) | blank << 1;
    const u64 words = firsts(letter_) & ~after_lead;
    // `[\r\n]*` after punctuation; then `\s*[\r\n]+`, and `\s+(?!\S)`, which leaves the last blank.
    const u64 taken_newlines = newline_ & ~(newline_ + (other_ << 1 & newline_));
    const u64 gaps = firsts(white_ & ~taken_newlines) | indents(blank) | (blank & solid_ >> 1);
    const u64 starts = punctuation | words | gaps | digit_groups();
    if (style == Style::kLlama) return with_contractions(starts, punctuation);
    // A capital after a small letter starts a word, as in camelCase.
    const u64 humps = upper_ & (letter_ & ~upper_) << 1;
    return with_contractions(starts | humps, options_.contractions ? letter_ << 1 : 0);
  }

  // The blanks that follow the last newline of a run of whitespace.
  LEXEL_INLINE u64 indents(u64 blank) const {
    u64 found = newline_ << 1 & blank;
    for (u64 too_early = (found + blank) & newline_; too_early; too_early &= too_early - 1)
      found ^= u64{1} << highest_bit(found & bits_below(lowest_bit(too_early)));
    return found;
  }

  LEXEL_INLINE u64 digit_groups() const {
    const u32 width = options_.digit_group;
    if (width <= 1) return digit_;
    const u64 zero = options_.integers ? bytes_.equal('0') : 0;
    u64 ends_full_group = digit_, found = 0;
    for (u32 back = 1; back < width; ++back) ends_full_group &= digit_ << back;
    for (u64 next = firsts(digit_); next;) {
      found |= next;
      next = ((next & ~zero) << width & ends_full_group) | ((next & zero) << 1 & digit_);
    }
    return found;
  }

  // In the cased style a contraction ends the word before it; in the others it is a piece.
  LEXEL_INLINE u64 with_contractions(u64 starts, u64 places) const {
    for (u64 quotes = bytes_.equal('\'') & places & solid_; quotes; quotes &= quotes - 1) {
      const unsigned from = lowest_bit(quotes);
      const size_t to = skip_contraction(at_ + from, end_, style != Style::kGpt2) - at_;
      if (to == from) continue;
      starts &= ~bits_below(to) | bits_below(from + (style != Style::kCased));
      starts |= bit(to);
      if (style == Style::kCased) quotes &= ~bit(to);
    }
    return starts;
  }

  const Options& options_;
  const u8 *const at_, *const end_;
  const Simd bytes_;
  u64 letter_, upper_, digit_, space_, newline_, white_, solid_, other_;
  u64 inner_ = 0;  // the bytes of a character after its first
};

template <class Simd, Style style>
size_t scan_pattern(const Tables& tables, Span<u8> text, u32* edges) {
  size_t count = 0;
  for (u32 at = edges[0]; at < text.size && count < kRunPieces;) {
    if (const u64 ends = Window<Simd, style>(tables, text.data + at, text.end()).ends()) {
      Simd::positions(ends, at, edges + count + 1);
      count += count_bits(ends);
      at += highest_bit(ends);
    } else {
      edges[++count] = at = Scanner(tables, text.end()).piece_end(text.data + at) - text.data;
    }
  }
  return count;
}

// SentencePiece has no pattern, but no merge joins two bytes that no token spans. Cutting there,
// where the kind of byte changes, gives pieces that are mostly words.
template <class Simd>
size_t scan_unbridged(const Tables& tables, Span<u8> text, u32* edges) {
  const BitSet bridged = tables.bridged;
  size_t count = 0;
  for (size_t at = edges[0]; count < kRunPieces; at += 63) {
    if (at + 1 >= text.size) return edges[++count] = text.size, count;
    const Simd bytes(text.data + at);
    const u64 space = bytes.equal(' '), high = bytes.high();
    const u64 letter = bytes.between('a', 'z') | bytes.between('A', 'Z');
    const u64 apart = bytes.between('0', '9') | bytes.equal('\n');
    const u64 changes = (letter ^ letter << 1) | (high ^ high << 1) | apart | apart << 1;
    const u64 places = (space | (changes & ~(space << 1))) & bits_below(text.size - at) & ~u64{1};
    u32 candidates[64];
    Simd::positions(places, at, candidates);
    for (unsigned i = 0; i < count_bits(places); ++i) {
      edges[count + 1] = candidates[i];
      count += !bridged.has_pair(text.data + candidates[i] - 1);
    }
  }
  return count;
}

template <class Simd>
size_t scan(const Tables& tables, Span<u8> text, u32* edges) {
  switch (tables.options.style) {
    case Style::kGpt2: return scan_pattern<Simd, Style::kGpt2>(tables, text, edges);
    case Style::kCased: return scan_pattern<Simd, Style::kCased>(tables, text, edges);
    case Style::kSentencePiece: return scan_unbridged<Simd>(tables, text, edges);
    default: return scan_pattern<Simd, Style::kLlama>(tables, text, edges);
  }
}

// The first place from `at` on where an added token may begin.
template <class Simd>
const u8* find_opening(const AddedTokens& added, const u8* at, const u8* end) {
  for (; at < end; at += 64) {
    const Simd first(at), second(at + 1);
    u64 places = added.leads.size ? 0 : ~u64{0};
    for (const AddedTokens::Lead& lead : added.leads)
      places |= first.equal(lead.first) &
                (lead.second == AddedTokens::kAnyByte ? ~u64{0} : second.equal(lead.second));
    for (; places; places &= places - 1) {
      const u8* place = at + lowest_bit(places);
      if (added.openings.has_pair(place)) return std::min(place, end);
    }
  }
  return end;
}

}  // namespace lexel
