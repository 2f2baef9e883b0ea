// The best way to cut a piece into tokens, as in lexel/models/unigram.py.
#pragma once

#include <cmath>
#include <limits>

#include "models/model.hpp"

namespace lexel {

// The best path to one place in the piece: its sum, and its last token.
struct LatticeNode {
  double score;
  u32 size, id;
};

// `Score` is the type that sums are rounded to. `Emit` takes each id and its `ByteRange`.
template <class Score, class Emit>
class Viterbi {
 public:
  Viterbi(const UnigramTables& tables, Buffer<LatticeNode>& lattice, Span<u8> text, Emit emit)
      : tables_(tables), lattice_(lattice), text_(text), emit_(emit) {}

  void run(Interrupt& interrupt) {
    double score = 0;
    for (size_t from = 0; from < text_.size;) {
      const size_t count = search(from, score, interrupt);
      score = lattice_[count].score;
      emit_path(from, count);
      from += count;
    }
    emit_unknown(text_.size);
  }

 private:
  static constexpr bool kIsSingle = sizeof(Score) == sizeof(float);
  static constexpr double kUnreached = -std::numeric_limits<double>::infinity();
  static constexpr size_t kStretch = 4096;
  static constexpr float kRestart = 100000;

  // Fills the lattice up to the piece's end, or to a place in a long piece that every path passes.
  size_t search(size_t from, double first_score, Interrupt& interrupt) {
    const u8* const text = text_.data + from;
    const size_t size = text_.size - from, reach = std::max<size_t>(tables_.options.longest, 4);
    const Span<double> scores = tables_.scores;
    const Trie tokens = tables_.tokens;
    lattice_.size = 0;
    lattice_.push({first_score, 0, 0});
    size_t at = 0;
    for (size_t furthest = 0; at < size && (at < kStretch || at < furthest);) {
      const size_t room = std::min(reach, size - at);
      if (at + room >= lattice_.size) {
        const size_t more = std::min(size + 1 - lattice_.size, reach + 256);
        std::fill_n(lattice_.room(more), more, LatticeNode{kUnreached, 0, 0});
        lattice_.size += more;
        interrupt.count(more);
      }
      LatticeNode* const nodes = lattice_.data() + at;
      if (kIsSingle && std::abs(nodes[0].score) > kRestart) count_from_zero(nodes, room);
      const Score before = nodes[0].score;
      const size_t width = tables_.by_character ? read_character(text + at, text + size).size : 1;
      bool has_single = false;
      tokens.words_at(text + at, room, [&](size_t length, u32 id) {
        const Score sum = before + Score(scores.clamped(id));
        if (sum > nodes[length].score) nodes[length] = {sum, u32(length), id};
        has_single |= length == width;
        furthest = std::max(furthest, at + length);
      });
      if (!has_single) {
        const Score sum = before + Score(scores[scores.size - 1]);
        if (sum > nodes[width].score) nodes[width] = {sum, u32(width), needed_unknown(unknown())};
      }
      at += width;
    }
    return at;
  }

  static void count_from_zero(LatticeNode* nodes, size_t room) {
    const Score offset = nodes[0].score;
    for (size_t i = 0; i <= room; ++i) nodes[i].score = Score(Score(nodes[i].score) - offset);
  }

  // The path is known backward. Each token is moved to the node at its start, to be read forward.
  void emit_path(size_t from, size_t count) {
    LatticeNode* const nodes = lattice_.data();
    LatticeNode token = nodes[count];
    for (size_t at = count; at;) {
      token.size = std::clamp<size_t>(token.size, 1, at);  // only wrong tables need this
      at -= token.size;
      std::swap(token, nodes[at]);
    }
    for (size_t at = 0; at < count; at += nodes[at].size) {
      if (nodes[at].id == unknown()) continue;
      emit_unknown(from + at);
      emit_(nodes[at].id, ByteRange{u32(done_), u32(done_ + nodes[at].size)});
      done_ += nodes[at].size;
    }
  }

  // Unknown neighbours become one token, or bytes that all have the range of the whole.
  LEXEL_INLINE void emit_unknown(size_t end) {
    if (end == done_) return;
    const ByteRange range{u32(std::exchange(done_, end)), u32(end)};
    const Span<u8> text{text_.data + range.start, end - range.start};
    const auto has_token = [&](u8 byte) { return tables_.stand_ins[byte] != kNoId; };
    const Trie::Match listed = tables_.tokens.longest_at(text.data, text.size);
    if (listed.size == text.size) return emit_(listed.word, range);
    if (!std::all_of(text.begin(), text.end(), has_token)) return emit_(unknown(), range);
    for (u8 byte : text) emit_(tables_.stand_ins[byte], range);
  }

  u32 unknown() const { return tables_.stand_ins[256]; }

  const UnigramTables& tables_;
  Buffer<LatticeNode>& lattice_;
  const Span<u8> text_;
  Emit emit_;
  size_t done_ = 0;  // all before this is emitted
};

template <class Emit>
LEXEL_INLINE void best_path(const UnigramTables& tables, Buffer<LatticeNode>& lattice,
                            Span<u8> text, Interrupt& interrupt, Emit emit) {
  tables.options.as_sentencepiece
      ? Viterbi<float, Emit>(tables, lattice, text, emit).run(interrupt)
      : Viterbi<double, Emit>(tables, lattice, text, emit).run(interrupt);
}

}  // namespace lexel
