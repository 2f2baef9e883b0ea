// Finding the characters that a normalizer must stop at.
// Included once per instruction set; see simd/loops.hpp.

namespace lexel {

template <class Simd>
void find_stops(const Stops& stops, Span<u8> text, Buffer<u32>& places) {
  const CodeTable<u8> traits = stops.traits;
  places.size = 0;
  for (size_t at = 0; at < text.size; at += 64) {
    const Simd bytes(text.data + at);
    u64 suspects = bytes.between(0xC2, 0xF4);
    for (const Stops::Range& range : stops.ascii)
      suspects |= bytes.between(range.first, range.last);
    if (!(suspects &= bits_below(text.size - at))) continue;
    u32 *const first = places.room(64), *out = first;
    for (; suspects; suspects &= suspects - 1) {
      *out = at + lowest_bit(suspects);
      out += traits[read_character(text.data + *out, text.end()).code] % Stops::kNoStop != 0;
    }
    places.size += out - first;
  }
}

}  // namespace lexel
