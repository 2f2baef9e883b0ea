// What comes before and after an automaton's passes, 64 bytes at a time.
// Included once per instruction set; see simd/loops.hpp.

namespace lexel {

template <class Simd>
void classify(const Automaton& automaton, Span<u8> text, u16* symbols) {
  for (size_t at = 0; at < text.size; at += 64)
    Simd::translate(automaton.byte_classes, text.data + at, symbols + at);
  if (automaton.header.by_byte) return;
  const CodeTable<u8> classes = automaton.classes;
  const u16 inner = automaton.inner();
  for (size_t at = 0; at < text.size; at += 64) {
    u64 leads = Simd(text.data + at).between(0xC2, 0xF4) & bits_below(text.size - at);
    for (; leads; leads &= leads - 1) {
      const size_t lead = at + lowest_bit(leads);
      const Character character = read_character(text.data + lead, text.end());
      u16* own = symbols + lead;
      own[character.size > 1] = own[character.size / 2] = own[character.size - 1] = inner;
      own[0] = classes[character.code];
    }
  }
}

template <class Simd>
void find_pieces(Span<u8> flags, Buffer<u32>& starts, Buffer<u32>* ends) {
  const auto append = [](u64 bits, size_t at, Buffer<u32>& places) {
    Simd::positions(bits, at, places.room(64));
    places.size += count_bits(bits);
  };
  starts.size = 0;
  u64 kept_before = 0;
  for (size_t at = 0; at < flags.size; at += 64) {
    const Simd bytes(flags.data + at);
    const u64 known = bits_below(flags.size - at), cuts = bytes.high() & known;
    if (!ends) {
      if (cuts) append(cuts, at, starts);
      continue;
    }
    const u64 kept = bytes.equal(0) | bytes.equal(Automaton::kCut);
    const u64 after_kept = kept << 1 | std::exchange(kept_before, kept >> 63);
    append((cuts | ~after_kept) & kept & known, at, starts);
    append((cuts | ~kept) & after_kept & known, at, *ends);
  }
  if (ends && ends->size < starts.size) ends->push(flags.size);
}

}  // namespace lexel
