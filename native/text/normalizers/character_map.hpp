// Replacing each character by itself, whatever is around it.
#pragma once

#include "text/normalizers/normalizer.hpp"

namespace lexel {

inline Aligned map_characters(const NormalizerContext& context, const CharacterMap& map,
                              const Aligned& text) {
  const Span<u32> stops = context.stops(map.stops, text.text);
  if (!stops.size && !map.quick.size) return text;
  Rewriter& out = context.rewrite(text);
  size_t done = 0;
  const auto translate = [&](Span<u8> bytes, u8* to) {
    context.loops.translate(map.quick.data, bytes, to);
  };
  const auto keep_until = [&](size_t at) {
    map.quick.size ? out.keep(done, at, translate) : out.keep(done, at);
  };
  for (size_t at : stops) {
    if (at < done) continue;  // only wrong tables lead here
    keep_until(at);
    const Character character = read_character(text.text.data + at, text.text.end());
    out.put(map.replacement(character.code), at);
    done = at + character.size;
  }
  keep_until(text.text.size);
  return out.finish();
}

inline bool map_keeps(const CharacterMap& map, Seam& seam) {
  const Span<u8> left = map.replacement(seam.left), right = map.replacement(seam.right);
  if ((left.data && !left.size) || (right.data && !right.size)) return false;
  if (left.data) seam.left = read_character_before(left.end(), left.data).code;
  if (right.data) seam.right = read_character(right.data, right.end()).code;
  return true;
}

}  // namespace lexel
