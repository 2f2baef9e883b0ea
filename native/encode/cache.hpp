// The ids of the pieces that the model encoded lately: bounded, shared by all threads, and without
// a lock to wait on, so a fork cannot leave it stuck.
#pragma once

#include <atomic>

#include "base/memory.hpp"

namespace lexel {

class Cache {
 public:
  static constexpr size_t kMaxBytes = 32, kMaxIds = 7;

  struct Key {
    u64 words[4];
    u32 size;

    LEXEL_INLINE bool operator==(const Key& other) const {
      return (size == other.size) & !std::memcmp(words, other.words, sizeof words);
    }
  };

  // One cache line. A writer makes the version odd while it works; a reader that sees the header
  // change under it counts a miss.
  struct Entry {
    std::atomic<u64> words[4];
    std::atomic<u32> ids[kMaxIds];
    std::atomic<u32> header;  // version, 3 bits for the number of ids, 6 for the piece's size
  };

  explicit Cache(size_t bytes)
      : limit_(size_t{1} << highest_bit(bytes / sizeof(Entry) | 1)),
        pages_(limit_ * sizeof(Entry)),
        in_use_(std::min(limit_, kHugePage / sizeof(Entry))) {}

  // Of a longer piece it holds only the start, which then equals no entry.
  static LEXEL_INLINE Key key(const u8* text, size_t size) {
    static constexpr u64 kOnesThenZeros[8] = {~u64{0}, ~u64{0}, ~u64{0}, ~u64{0}};
    const u8* mask =
        reinterpret_cast<const u8*>(kOnesThenZeros) + kMaxBytes - std::min(size, kMaxBytes);
    Key key;
    for (int i = 0; i < 4; ++i) key.words[i] = load<u64>(text + 8 * i) & load<u64>(mask + 8 * i);
    key.size = size;
    return key;
  }

  LEXEL_INLINE Entry* entry(const Key& key) const {
    const u64 hash = fold(key.words[0] ^ kMix[0], key.words[1] ^ kMix[1]) ^
                     fold(key.words[2] ^ kMix[2], key.words[3] ^ kMix[3]);
    return reinterpret_cast<Entry*>(pages_.data()) + (hash & (in_use_.load(kRelaxed) - 1));
  }

  // Writes `kMaxIds` ids, and returns how many of them are the piece's: 0 for a miss.
  static LEXEL_INLINE u32 read(const Entry& entry, const Key& key, u32* ids) {
    const u32 header = entry.header.load(std::memory_order_acquire);
    u64 difference = (header & (kWriting | 63)) ^ std::min<u32>(key.size, 63);
    for (int i = 0; i < 4; ++i) difference |= entry.words[i].load(kRelaxed) ^ key.words[i];
    for (size_t i = 0; i < kMaxIds; ++i) ids[i] = entry.ids[i].load(kRelaxed);
    std::atomic_thread_fence(std::memory_order_acquire);
    difference |= entry.header.load(kRelaxed) ^ header;
    return (header >> 6 & 7) & -u32(difference == 0);
  }

  // Reads `kMaxIds` ids.
  static LEXEL_INLINE void write(Entry& entry, const Key& key, const u32* ids, u32 count) {
    u32 header = entry.header.load(kRelaxed) & ~kWriting;
    if (!entry.header.compare_exchange_strong(header, header | kWriting, std::memory_order_acquire))
      return;
    std::atomic_thread_fence(std::memory_order_release);
    for (int i = 0; i < 4; ++i) entry.words[i].store(key.words[i], kRelaxed);
    for (size_t i = 0; i < kMaxIds; ++i) entry.ids[i].store(ids[i], kRelaxed);
    const u32 version = (header & ~(kWriting - 1)) + 2 * kWriting;
    entry.header.store(version | count << 6 | key.size, std::memory_order_release);
  }

  // The cache spreads out as it fills, so a short job does not pay to clear all of its pages.
  void count_writes(size_t count) {
    size_t in_use = in_use_.load(kRelaxed);
    if (!count || in_use == limit_ || writes_.fetch_add(count, kRelaxed) <= 2 * in_use) return;
    if (in_use_.compare_exchange_strong(in_use, 2 * in_use, kRelaxed))
      pages_.fault_in(in_use * sizeof(Entry), 2 * in_use * sizeof(Entry));
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr u32 kWriting = 1 << 9;

  const size_t limit_;
  const Pages pages_;
  std::atomic<size_t> in_use_;
  alignas(64) std::atomic<size_t> writes_{0};
};

}  // namespace lexel
