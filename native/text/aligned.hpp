// Text with its alignment, as in lexel/pipeline/alignment.py, and making one such from another.
#pragma once

#include <stdexcept>

#include "base/memory.hpp"
#include "base/utf8.hpp"

namespace lexel {

// Places within a block are 31-bit numbers, with room for UTF-8 and normalization to lengthen it.
inline void check_block_size(size_t units, size_t limit = 256 << 20) {
  if (units > limit)
    throw std::length_error("the text runs on for more than 256 Mi characters with no word's end");
}

// What comes before a block decides whether it counts as the start of a segment, or of the text.
enum class Place { kAtStart, kAfterMarker, kAfterCut };

// A byte's origin is the place in the block of any byte of the character that it came from.
struct Aligned {
  static constexpr u32 kJustBefore = u32{1} << 31;  // on an origin that has no width

  Span<u8> text;
  const u32* origins = nullptr;  // without them, the bytes count up from `base`
  u32 base = 0;

  LEXEL_INLINE u32 origin(size_t at) const { return origins ? origins[at] : base + at; }
  LEXEL_INLINE Aligned part(size_t from, size_t to) const {
    return {{text.data + from, to - from}, origins ? origins + from : nullptr, u32(base + from)};
  }
};

class Rewriter {
 public:
  void start(const Aligned& source, bool tracks_origins) {
    source_ = source, tracks_ = tracks_origins;
    bytes_.size = origins_.size = 0;
    bytes_.room(source.text.size);
  }

  size_t size() const { return bytes_.size; }
  u8* data() const { return bytes_.data(); }

  // Copies part of the source, in whole blocks of bytes.
  LEXEL_INLINE void keep(size_t from, size_t to) {
    u8* out = bytes_.room(to - from);
    size_t done = 0;
    do std::memcpy(out + done, source_.text.data + from + done, 32);
    while ((done += 32) < to - from);
    claim(from, to);
  }

  // The same, through `translate(bytes, out)`, which writes one byte for each.
  template <class Translate>
  LEXEL_INLINE void keep(size_t from, size_t to, Translate translate) {
    translate(source_.part(from, to).text, bytes_.room(to - from));
    claim(from, to);
  }

  // Copies stretches of the source that do not overlap, and moves `starts` to where they now are.
  // Each that does not start with `lead`, of four bytes at most, gets it in front.
  void keep_all(u32* starts, Span<u32> ends, Span<u8> lead = {}) {
    u32 wanted = 0;
    std::copy(lead.begin(), lead.end(), reinterpret_cast<u8*>(&wanted));
    const u32 mask = bits_below(8 * lead.size);
    const u8* const in = source_.text.data;
    const auto lacks_lead = [&](size_t start) { return (load<u32>(in + start) & mask) != wanted; };
    if (tracks_) {
      for (u32 end : ends) {
        const size_t start = std::exchange(*starts++, size());
        if (lacks_lead(start)) put(lead, start);
        keep(start, end);
      }
      return;
    }
    check_block_size(source_.text.size + ends.size * lead.size, kMaxBytes);
    u8 *out = bytes_.room(source_.text.size + ends.size * lead.size), *const first = bytes_.data();
    for (size_t end : ends) {
      const size_t start = std::exchange(*starts++, out - first);
      std::memcpy(out, &wanted, sizeof wanted);
      out += lead.size * lacks_lead(start);
      size_t done = 0;
      do std::memcpy(out + done, in + start + done, 32);
      while ((done += 32) < end - start);
      out += end - start;
    }
    bytes_.size = out - first;
  }

  // New text, which counts as the source's byte `at`.
  LEXEL_INLINE void put(Span<u8> text, size_t at, u32 flag = 0) {
    check_block_size(bytes_.size + text.size, kMaxBytes);
    u8* out = bytes_.room(text.size);
    for (u8 byte : text) *out++ = byte;
    bytes_.size += text.size;
    if (tracks_) fill(text.size, source_.origin(at) | flag);
  }

  LEXEL_INLINE void put(u32 code, size_t at) {
    u8 bytes[4];
    put({bytes, size_t(write_character(code, bytes) - bytes)}, at);
  }

  void take_back(size_t count) { bytes_.size -= count, origins_.size -= tracks_ ? count : 0; }

  Aligned finish() {
    bytes_.room(0);
    return {bytes_.span(), tracks_ ? origins_.data() : nullptr, source_.base};
  }

  void reset() { bytes_.reset(), origins_.reset(); }

 private:
  static constexpr size_t kMaxBytes = 1 << 30;

  LEXEL_INLINE void claim(size_t from, size_t to) {
    bytes_.size += to - from;
    if (!tracks_) return;
    u32* out = origins_.room(to - from);
    for (size_t at = from; at < to; ++at) *out++ = source_.origin(at);
    origins_.size += to - from;
  }

  void fill(size_t count, u32 origin) {
    std::fill_n(origins_.room(count), count, origin);
    origins_.size += count;
  }

  Aligned source_;
  bool tracks_;
  Buffer<u8> bytes_;
  Buffer<u32> origins_;
};

// Two of them, so that each step can read what the last one wrote.
class Rewriters {
 public:
  Rewriter& start(const Aligned& source, bool tracks_origins) {
    Rewriter& next = both_[turn_ ^= 1];
    next.start(source, tracks_origins);
    return next;
  }
  void reset() { both_[0].reset(), both_[1].reset(); }

 private:
  Rewriter both_[2];
  int turn_ = 0;
};

}  // namespace lexel
