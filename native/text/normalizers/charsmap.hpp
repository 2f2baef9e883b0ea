// SentencePiece's table of replacements, applied in the two ways of lexel/pipeline/charsmap.py.
#pragma once

#include "text/normalizers/character_map.hpp"

namespace lexel {

// Calls `found(size, replacement)` for each key that starts `text`, shortest first. Returns whether
// the whole text is the start of a key.
template <class Found>
bool keys_at(const Charsmap& charsmap, Span<u8> text, Found found) {
  const auto unit = [&](u32 node) {
    return node < charsmap.units.size ? charsmap.units[node] : 1u << 31;
  };
  const auto children = [&](u32 node) { return node ^ unit(node) >> 10 << (unit(node) >> 6 & 8); };
  u32 node = children(0);
  for (size_t size = 1; size <= text.size; ++size) {
    const u8 byte = text[size - 1];
    const u32 child = unit(node ^= byte);
    if (!byte || (child & 0x800000FF) != byte) return false;
    node = children(node);
    if (!(child & 0x100) || (size < text.size && continues(text[size]))) continue;
    const Span<u8> all = charsmap.replacements;
    const u8* start = all.data + std::min<size_t>(unit(node) & 0x7FFFFFFF, all.size);
    found(size, Span<u8>{start, size_t(std::find(start, all.end(), 0) - start)});
  }
  return true;
}

inline bool starts_a_key(const Charsmap& charsmap, Span<u8> text) {
  return keys_at(charsmap, text, [](size_t, Span<u8>) {});
}

// Precompiled. Nearly all text needs only the keys of one character.
class GraphemeReplacer {
 public:
  GraphemeReplacer(const NormalizerContext& context, const Normalizer& step, const Aligned& text)
      : context_(context), step_(step), aligned_(text), text_(text.text) {}

  bool needs_graphemes() const {
    for (size_t at : context_.stops(step_.stops, text_)) {
      const Character own = character(at);
      const u8 traits = step_.stops.traits[own.code];
      if (traits & kJoinsNext || (traits & kRemoved && context_.tracks_origins)) return true;
      if (!(traits & kJoinsPrevious) || !at) continue;
      const size_t before = read_character_before(text_.data + at, text_.data).size;
      if (before + own.size <= kShort &&
          starts_a_key(step_.charsmap, {text_.data + at - before, before}))
        return true;
    }
    return false;
  }

  Aligned replace() {
    const Span<u8> flags = context_.automata.run(step_.automaton, context_.loops, text_);
    out_ = &context_.rewrite(aligned_);
    for (size_t start = 0, end; start < text_.size; start = end) {
      for (end = start + 1; end < text_.size && !(flags[end] & Automaton::kCut);) ++end;
      if (end - start <= kShort && replace_key({text_.data + start, end - start})) continue;
      for (size_t at = start, size; at < end; at += size) {
        const Span<u8> one{text_.data + at, size = character(at).size};
        if (!replace_key(one)) put(one, one);
      }
    }
    context_.scratch.has_shifted |= context_.tracks_origins && unused_ < text_.size;
    return out_->finish();
  }

 private:
  enum Trait : u8 { kJoinsNext = 1, kJoinsPrevious = 2, kRemoved = 4 };
  static constexpr size_t kShort = 5;

  Character character(size_t at) const { return read_character(text_.data + at, text_.end()); }

  bool replace_key(Span<u8> old) {
    bool is_done = false;
    keys_at(step_.charsmap, old, [&](size_t, Span<u8> replacement) {
      if (!std::exchange(is_done, true)) put(old, replacement);
    });
    return is_done;
  }

  // Each new character counts as the next old one, while there are any, and then as the last.
  void put(Span<u8> old, Span<u8> replacement) {
    if (!context_.tracks_origins) return out_->put(replacement, 0);
    const u8* old_at = old.data;
    const auto use_one = [&] {
      old_at += read_character(old_at, old.end()).size;
      last_used_ = std::min(unused_, text_.size - 1);
      unused_ = last_used_ + character(last_used_).size;
    };
    for (const u8* at = replacement.data; at < replacement.end(); at += last_.size) {
      if (!(is_inserted_ = old_at >= old.end())) use_one();
      out_->put(last_ = {at, read_character(at, replacement.end()).size}, last_used_);
    }
    // The last new character uses up the rest. If it was inserted, it now counts as the first.
    while (last_.size && old_at < old.end()) {
      use_one();
      if (std::exchange(is_inserted_, false))
        out_->take_back(last_.size), out_->put(last_, last_used_);
    }
  }

  const NormalizerContext& context_;
  const Normalizer& step_;
  const Aligned& aligned_;
  const Span<u8> text_;
  Rewriter* out_;
  size_t unused_ = 0, last_used_ = 0;
  Span<u8> last_;  // the last character that was written
  bool is_inserted_ = false;
};

inline Aligned by_graphemes(const NormalizerContext& context, const Normalizer& step,
                            const Aligned& text) {
  GraphemeReplacer replacer(context, step, text);
  return replacer.needs_graphemes() ? replacer.replace() : map_characters(context, step.map, text);
}

inline bool graphemes_keep(const Normalizer& step, Seam& seam) {
  u8 bytes[4];
  const Span<u8> right{bytes, size_t(write_character(seam.right, bytes) - bytes)};
  const bool may_join =
      !step.map.replacement(seam.right).data && starts_a_key(step.charsmap, right);
  return step.automaton.seam(seam.left, seam.right) == Automaton::kBreaks && !may_join &&
         map_keeps(step.map, seam);
}

inline Aligned as_sentencepiece(const NormalizerContext& context, const Normalizer& step,
                                const Aligned& aligned) {
  enum DummySpace : u32 { kNone, kPrefix, kSuffix };
  static constexpr u8 kMarkBytes[] = {0xE2, 0x96, 0x81};
  const Span<u8> text = aligned.text, mark{kMarkBytes, 3};
  const u32 dummy_space = step.header.first;
  const bool removes_spaces = step.header.second;
  Rewriter& out = context.rewrite(aligned);
  bool has_begun = false, after_space = true;
  for (size_t at = 0, size; at < text.size; at += size) {
    const Span<u8> rest{text.data + at, text.size - at};
    size = step.protected_symbols.longest_at(rest.data, rest.size).size;
    Span<u8> piece{rest.data, size};
    if (!size) {
      piece.size = size = read_character(rest.data, rest.end()).size;
      keys_at(step.charsmap, rest, [&](size_t n, Span<u8> found) { size = n, piece = found; });
    }
    if (!has_begun && removes_spaces && piece.size == 1 && piece[0] == ' ') continue;
    if (!std::exchange(has_begun, true) && dummy_space == kPrefix) out.put(mark, at);
    while (removes_spaces && after_space && piece.size && piece[0] == ' ')
      ++piece.data, --piece.size;
    for (const u8& byte : piece)
      out.put((after_space = byte == ' ') ? mark : Span<u8>{&byte, 1}, at);
  }
  while (removes_spaces && out.size() >= 3 &&
         !std::memcmp(out.data() + out.size() - 3, kMarkBytes, 3))
    out.take_back(3);
  if (has_begun && dummy_space == kSuffix)
    out.put(mark, text.size - read_character_before(text.end(), text.data).size);
  return out.finish();
}

}  // namespace lexel
