#include "encode/offsets.hpp"

#include "models/bpe/measure.hpp"
#include "text/added_tokens.hpp"

namespace lexel {

void Tracer::start_block(Span<u8> block) {
  first_token_ = tokens.size, first_word_ = words_;
  characters_before_ += characters_, bytes_before_ += std::exchange(bytes_, block.size);
  characters_ = block.size;
  if (largest(block) < 0x80) return;
  u32 *numbers = character_of_byte_.room(block.size), *starts = byte_of_character_.room(block.size);
  characters_ = 0;
  for (size_t at = 0; at < block.size; ++characters_) {
    std::fill_n(numbers + at, 4, characters_);
    at += read_character(block.data + (starts[characters_] = at), block.end()).size;
  }
  starts[characters_] = block.size;
}

void Tracer::add_special(size_t count) {
  for (special_count_ += count; count--;) tokens.push({0, 0, 0});
}

LEXEL_INLINE void Tracer::add(const Aligned& text, size_t first, size_t last, Spaces spaces) {
  const bool is_narrow = characters_ == bytes_;
  const auto character = [&](u32 origin) {
    const size_t byte = std::min<size_t>(origin & ~Aligned::kJustBefore, bytes_ - 1);
    return characters_before_ + (is_narrow ? byte : character_of_byte_[byte]);
  };
  const u32 last_origin = text.origin(last);
  u64 start = character(text.origin(first));
  u64 end = character(last_origin) + !(last_origin & Aligned::kJustBefore);
  if (spaces.leading | spaces.trailing) {
    const bool is_first = start == 0 || tokens.size == special_count_;
    if (!(tables_.options.trim_keeps_prefix_space && spaces.leading == 1 && is_first))
      start = std::min(start + spaces.leading, end);
    if (end >= spaces.trailing) end = std::max(end - spaces.trailing, start);
  }
  const auto byte = [&](u64 place) {
    place -= characters_before_;
    return bytes_before_ + (is_narrow ? place : byte_of_character_[place]);
  };
  tokens.push({in_bytes_ ? byte(start) : start, in_bytes_ ? byte(end) : end, words_ - 1});
}

LEXEL_INLINE void Tracer::add(const Aligned& text, size_t first, size_t last, u32 id) {
  const Span<u16> spaces = tables_.outer_spaces;
  const bool is_trimmed = size_t{2} * id + 1 < spaces.size;
  add(text, first, last, is_trimmed ? Spaces{spaces[2 * id], spaces[2 * id + 1]} : Spaces{});
}

void Tracer::narrow_to_bytes(Span<u8> text, Span<u32> ids) {
  if (tables_.outer_spaces.size) return;
  const size_t count = std::min(ids.size, tokens.size);
  const auto spelling = [&](size_t i) {
    return tokens[i].end ? spelling_of(tables_, ids[i]) : Span<u8>{};
  };
  size_t at = 0;
  for (size_t i = 0; i < count; ++i) {
    const Span<u8> bytes = spelling(i);
    if (bytes.size > text.size - at || !std::equal(bytes.begin(), bytes.end(), text.data + at))
      return;
    at += bytes.size;
  }
  if (at < text.size && count == tokens.size && bytes_before_ + bytes_ == text.size) return;
  for (size_t i = at = 0; i < count; ++i)
    if (tokens[i].end) tokens[i].start = at, tokens[i].end = at += spelling(i).size;
}

Tracer::Spaces Tracer::outer_spaces(Span<u8> text, bool is_spelled) const {
  Spaces spaces{};
  bool is_leading = true;
  for (const u8* at = text.data; tables_.outer_spaces.size && at < text.end();) {
    const Character next = is_spelled ? Character{*at, 1} : read_character(at, text.end());
    const bool is_space = is_spelled
                              ? next.code == ' '
                              : next.code == U'Ġ' || tables_.characters.is(kWhitespace, next.code);
    spaces = {spaces.leading + (is_leading &= is_space), is_space ? spaces.trailing + 1 : 0};
    at += next.size;
  }
  return spaces;
}

void Tracer::add_token(const Aligned& text) {
  ++words_;
  add(text, 0, text.text.size - 1, outer_spaces(text.text, false));
}

void Tracer::add_run(const Worker& worker, const Aligned& text, const Run& run, const u32* slots,
                     bool starts_segment) {
  const bool spells_markers = worker.spells_markers();
  const bool is_unigram = tables_.options.model == ModelKind::kUnigram;
  const auto add_id = [&](size_t first, size_t last, u32 id) {
    if (is_unigram && id == tables_.unigram.unknown()) {  // its unknown token keeps its text
      const Span<u8> own = text.part(first, last + 1).text;
      return add(text, first, last, outer_spaces(own, !tables_.options.by_character));
    }
    const auto add_part = [&](u32 part, u32 from, u32 to) {
      add(text, std::min(first + from, last), std::min(first + to, last), part);
    };
    if (!spells_markers || !for_marker_parts(tables_, id, add_part)) add(text, first, last, id);
  };
  const Miss* miss = worker.backlog.misses.data();
  for (size_t piece = 0; piece < run.count;) {
    const u32 id = slots[piece], start = run.starts[piece];
    while (++piece < run.count && slots[piece] == kInPhrase) continue;
    const Span<u8> bytes{run.text + start, run.ends[piece - 1] - start};
    // The SentencePiece scanner cuts what to the reference is one word.
    words_ += tables_.options.style != Style::kSentencePiece || (start == 0 && starts_segment) ||
              (tables_.options.splits_at_spaces && bytes[0] == ' ');
    if (!(id >> 31)) {
      add_id(start, start + bytes.size - 1, id);
      continue;
    }
    const Span<u32> own{&worker.backlog.miss_ids[miss->ids.first], miss->ids.count};
    ++miss;
    ByteRange* ranges = ranges_.room(own.size);
    std::fill_n(ranges, own.size, ByteRange{0, u32(bytes.size)});
    switch (tables_.options.model) {
      case ModelKind::kBpe: measure_bpe(tables_, bytes, own, ranges); break;
      case ModelKind::kWordPiece: WordPieceEncoder::measure(tables_, bytes, own, ranges); break;
      default: UnigramEncoder::measure(tables_, bytes, own, ranges);
    }
    for (size_t i = 0; i < own.size; ++i) {
      const size_t last = std::min<size_t>(ranges[i].end - 1, bytes.size - 1);
      add_id(start + std::min<size_t>(ranges[i].start, last), start + last, own[i]);
    }
  }
}

}  // namespace lexel
