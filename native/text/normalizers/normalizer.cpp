#include "text/normalizers/normalizer.hpp"

#include "text/normalizers/charsmap.hpp"
#include "text/normalizers/unicode_form.hpp"

namespace lexel {
namespace {

constexpr size_t kMaxGrowth = 256;

Aligned strip(const Characters& characters, const Aligned& text, bool left, bool right) {
  const u8 *start = text.text.data, *end = text.text.end();
  if (left) start = characters.skip(kWhitespace, start, end);
  while (right && end > start) {
    const Character last = read_character_before(end, start);
    if (!characters.is(kWhitespace, last.code)) break;
    end -= last.size;
  }
  return text.part(start - text.text.data, end - text.text.data);
}

Aligned prepend(const NormalizerContext& context, Span<u8> prefix, const Aligned& text) {
  Rewriter& out = context.rewrite(text);
  out.put(prefix, 0);
  out.keep(0, text.text.size);
  return out.finish();
}

Aligned replace(const NormalizerContext& context, const Normalizer& step, const Aligned& text) {
  const Span<u8> flags = context.automata.run(step.automaton, context.loops, text.text);
  Rewriter& out = context.rewrite(text);
  size_t kept = 0;
  for (size_t at = 0; at <= flags.size; ++at) {
    while (at + 8 <= flags.size && !load<u64>(flags.data + at)) at += 8;
    if (!flags[at]) continue;
    out.keep(kept, at);
    if (flags[at] & Automaton::kCut) {
      const u8* start = text.text.data;
      at ? out.put(step.text, at - read_character_before(start + at, start).size)
         : out.put(step.text, 0, Aligned::kJustBefore);
    }
    kept = std::min(at + (flags[at] & Automaton::kDrop), flags.size);
  }
  out.keep(kept, flags.size);
  return out.finish();
}

Aligned spell(const NormalizerContext& context, const Normalizer& step, const Aligned& text) {
  Rewriter& out = context.rewrite(text);
  for (size_t at = 0; at < text.text.size;) {
    const size_t first = at, end = at + read_character(text.text.data + at, text.text.end()).size;
    for (; at < end; ++at) out.put(step.spellings[text.text[at]] & 0x7FF, first);
  }
  return out.finish();
}

Aligned run_step(const NormalizerContext& context, const Normalizer& step, const Aligned& text,
                 bool starts_segment) {
  const Normalizer::Header& header = step.header;
  switch (header.kind) {
    case Normalizer::kMap: return map_characters(context, step.map, text);
    case Normalizer::kForm: return UnicodeForm(step).normalize(context, text);
    case Normalizer::kStrip:
      return strip(context.tables.characters, text, header.first && starts_segment, header.second);
    case Normalizer::kPrepend: return starts_segment ? prepend(context, step.text, text) : text;
    case Normalizer::kReplace: return replace(context, step, text);
    case Normalizer::kSpell: return spell(context, step, text);
    case Normalizer::kPrecompiled: return by_graphemes(context, step, text);
    default: return as_sentencepiece(context, step, text);
  }
}

bool replace_keeps(const Normalizer& step, Seam& seam) {
  const Automaton::Seam kind = step.automaton.seam(seam.left, seam.right);
  if (kind != Automaton::kBreaks) return kind == Automaton::kKeeps;
  if (!step.text.size) return false;
  const u32 first = read_character(step.text.data, step.text.end()).code;
  if (first != seam.right) seam.other_right = first;
  return true;
}

}  // namespace

Aligned normalize(const NormalizerContext& context, Aligned text, Place place) {
  // Steps multiply each other's growth, so a few could fill the memory from one word.
  const size_t limit = kMaxGrowth * (text.text.size + kMaxGrowth);
  for (const Normalizer& step : context.tables.normalizers) {
    if (text.text.size) text = run_step(context, step, text, place != Place::kAfterCut);
    if (text.text.size > limit)
      throw std::length_error("the normalizer makes the text more than 256 times as long");
  }
  return text;
}

bool keeps_seam(const Tables& tables, const Normalizer& step, Seam& seam) {
  switch (step.header.kind) {
    case Normalizer::kMap: return map_keeps(step.map, seam);
    case Normalizer::kForm: return UnicodeForm(step).keeps(seam);
    case Normalizer::kStrip: return !tables.characters.is(kWhitespace, seam.left);
    case Normalizer::kPrepend: return true;
    case Normalizer::kReplace: return replace_keeps(step, seam);
    case Normalizer::kSpell:
      if ((seam.left | seam.right) >= 0x80) return false;
      seam = {step.spellings[seam.left] & 0x7FF, step.spellings[seam.right] & 0x7FF};
      return true;
    case Normalizer::kPrecompiled: return graphemes_keep(step, seam);
    default: return false;
  }
}

}  // namespace lexel
