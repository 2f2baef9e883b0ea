// Read-only maps that answer with one probe and no branch, so many look-ups overlap in flight.
#pragma once

#include "base/bits.hpp"

namespace lexel {

// The top bits of a hash pick a bucket, and the next ones a home. Each bucket has a shift, chosen
// when the table is built, that moves all its keys from their homes to slots of their own.
template <class Entry>
struct PerfectHash {
  u64 seed = 0;
  const Entry* entries = nullptr;
  const u16* shifts = nullptr;
  u32 slot_mask = 0;
  u64 bucket_from = 0, home_from = 0;  // bits of a hash

  static constexpr size_t kSlotsPerBucket = 4, kMinSlots = 16;

  // Stored as entries, shifts, seed.
  static constexpr size_t stored_size(size_t slots) {
    return slots * sizeof(Entry) + slots / kSlotsPerBucket * sizeof(u16) + sizeof(u64);
  }

  bool open(Span<u8> stored) {
    size_t slots = kMinSlots;
    while (stored_size(slots) < stored.size) slots *= 2;
    if (stored_size(slots) != stored.size) return false;
    entries = reinterpret_cast<const Entry*>(stored.data);
    shifts = reinterpret_cast<const u16*>(entries + slots);
    seed = load<u64>(stored.end() - sizeof(u64));
    set_size(slots);
    return true;
  }

  void set_size(size_t slots) {
    slot_mask = slots - 1;
    bucket_from = 64 - lowest_bit(slots / kSlotsPerBucket);
    home_from = bucket_from - lowest_bit(slots);
  }

  LEXEL_INLINE u32 bucket(u64 hash) const { return hash >> bucket_from; }
  LEXEL_INLINE u32 home(u64 hash) const { return hash >> home_from; }  // with surplus bits
  LEXEL_INLINE u32 shifted(u32 home, u32 bucket) const {
    return (home + shifts[bucket]) & slot_mask;
  }
  LEXEL_INLINE const Entry& slot(u64 hash) const {
    return entries[shifted(home(hash), bucket(hash))];
  }
};

// Two 21-bit numbers to a third: the merges, and the edges of every automaton.
struct PairTable : PerfectHash<u64> {
  static constexpr u32 kAbsent = ~u32{0};
  static constexpr u32 kLargest = (1 << 21) - 1;

  // Sign extension keeps `kAbsent`, on either side, from matching any entry of any file.
  static LEXEL_INLINE u64 key(u32 left, u32 right) {
    return u64(std::int32_t(left)) | u64(std::int32_t(right)) << 21;
  }
  static LEXEL_INLINE u64 hash(u64 key, u64 seed) { return key * seed; }
  static u64 entry(u32 left, u32 right, u32 value) { return key(left, right) << 21 | value; }

  // A look-up in two halves, so that the entry can be fetched from memory between them.
  struct Probe {
    u64 key;
    const u64* entry;

    LEXEL_INLINE u32 value() const { return u32(*entry & kLargest) | -u32(*entry >> 21 != key); }
  };

  LEXEL_INLINE Probe locate(u32 left, u32 right) const {
    return {key(left, right), &slot(hash(key(left, right), seed))};
  }
  LEXEL_INLINE u32 find(u32 left, u32 right) const { return locate(left, right).value(); }
};

// A short word holds 13 bytes, 4 bits of size and 20 of id. A long one has, in place of the bytes,
// where they are in `long_words`.
struct Word {
  u64 low, high;

  static constexpr size_t kMaxShort = 13, kUnmatchable = 14, kLong = 15;
  static constexpr unsigned kSizeShift = 40, kIdShift = 44;
};

// The pieces that are one token.
struct WordTable : PerfectHash<Word> {
  static constexpr u32 kAbsent = ~u32{0};
  Span<u8> long_words;

  // Turns the 16 bytes at which a piece starts into its key. `size` is `kUnmatchable` at most.
  // These two work on one word or on a vector of them, which cannot be returned from here.
  template <class T>
  static LEXEL_INLINE void make_key(T& low, T& high, const T& size) {
    // Each shift is made in two halves, since the whole may pass 63.
    const T kept = size << 2, cut = 4 * Word::kUnmatchable - kept, zero{};
    low &= ~(~zero << kept << kept);
    high &= (zero + bits_below(48)) >> cut >> cut & bits_below(Word::kSizeShift);
    high |= size << Word::kSizeShift;
  }
  template <class T>
  static LEXEL_INLINE void hash_key(const T& low, const T& high, u64 seed, T& hash) {
    hash = low * seed + high * (seed << 32 | seed >> 32 | 1);
  }

  static LEXEL_INLINE u64 long_hash(Span<u8> text, u64 seed) {
    for (size_t at = 0; at + 8 < text.size; at += 8)
      seed += fold(load<u64>(text.data + at) ^ seed, kMix[0]);
    return fold(load<u64>(text.end() - 8) ^ seed, text.size ^ kMix[1]);
  }

  static LEXEL_INLINE u32 short_id(Word found, Word key) {
    const u64 difference = (found.low ^ key.low) | (found.high ^ key.high) << (64 - Word::kIdShift);
    return u32(found.high >> Word::kIdShift) | -u32(difference != 0);
  }

  u32 long_id(Word found, Span<u8> text) const {
    const size_t size = text.size;
    const size_t offset = u32(found.low);
    const bool same = (found.high >> Word::kSizeShift & 15) == Word::kLong &&
                      found.low >> 32 == size && offset + size <= long_words.size &&
                      std::memcmp(long_words.data + offset, text.data, size) == 0;
    return same ? u32(found.high >> Word::kIdShift) : kAbsent;
  }
};

}  // namespace lexel
