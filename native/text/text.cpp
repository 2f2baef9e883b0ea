#include "text/text.hpp"

namespace lexel {
namespace {

constexpr int kStep = 16;

// A branch would be missed at each space between two words of another script. The first loop has
// none, so the compiler turns it into vectors.
template <class Unit>
LEXEL_INLINE u8* write_mixed(const Unit* at, u8* out) {
  u16 fronts[kStep], backs[kStep], sizes[kStep];
#pragma GCC unroll 1
  for (int i = 0; i < kStep; ++i) {
    const u16 code = at[i], last = 0x80 | (code & 0x3F);
    const u16 two = 0xC0 | code >> 6 | last << 8, three = 0x80E0 | code >> 12 | (code & 0xFC0) << 2;
    fronts[i] = code < 0x80 ? code : code < 0x800 ? two : three;
    backs[i] = last;
    sizes[i] = 1 + (code >= 0x80) + (code >= 0x800);
  }
  for (int i = 0; i < kStep; out += sizes[i++]) std::memcpy(out, fronts + i, 2), out[2] = backs[i];
  return out;
}

// Python's own encoder is slower, needs the GIL, and keeps its copy for as long as the str lives.
template <class Unit>
void transcode(const Unit* at, const Unit* end, Buffer<u8>& buffer) {
  constexpr u64 kPastAscii = ~u64{0} / Unit(~0u) * Unit(~0x7Fu);  // in each unit of a word
  u8* out = buffer.room((end - at) * std::min<size_t>(sizeof(Unit) + 1, 4));
  for (; end - at >= kStep; at += kStep) {
    __builtin_prefetch(at + 1024);
    u64 any = 0;
    for (size_t i = 0; i < kStep; i += 8 / sizeof(Unit)) any |= load<u64>(at + i);
    if (!(any & kPastAscii)) {
      u8 narrow[kStep];
      std::copy_n(at, kStep, narrow);
      out = std::copy_n(narrow, kStep, out);
      continue;
    }
    Unit unusual = 0;
#pragma GCC unroll 1  // unrolled, it would not become vectors
    for (int i = 0; i < kStep; ++i) unusual |= (at[i] >> 11 == 0x1B) | (u32{at[i]} > 0xFFFF);
    if (!unusual) out = write_mixed(at, out);
    for (int i = 0; unusual && i < kStep; ++i) out = write_character(at[i], out);
  }
  while (at < end) out = write_character(*at++, out);
  buffer.size = out - buffer.data();
}

}  // namespace

void append_utf8(const Text& text, size_t from, size_t to, Buffer<u8>& out) {
  if (text.form == Text::Form::kUtf8)
    return out.append({static_cast<const u8*>(text.data) + from, to - from});
  with_units(text, [&](auto* units) { transcode(units + from, units + to, out); });
}

}  // namespace lexel
