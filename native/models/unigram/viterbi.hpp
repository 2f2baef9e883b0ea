// The best way to cut a piece into tokens, as in lexel/models/unigram.py.
#pragma once

#include <cmath>

#include "models/unigram/lattice.hpp"

namespace lexel {

// For a piece of any length. `Score` is the type that sums are rounded to.
template <class Score>
class Viterbi {
 public:
  Viterbi(const UnigramTables& tables, Buffer<LatticeNode>& lattice, Span<u8> text)
      : tables_(tables), lattice_(lattice), text_(text) {}

  template <class Emit>
  void run(Interrupt& interrupt, Emit emit) {
    PathWriter<Emit> path(tables_, text_, emit);
    double score = 0;
    for (size_t from = 0, count; from < text_.size; from += count) {
      count = search(from, score, interrupt);
      score = lattice_[count].score;
      path.write(lattice_.data(), count);
    }
  }

 private:
  static constexpr bool kIsSingle = sizeof(Score) == sizeof(float);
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
        std::fill_n(lattice_.room(more), more, LatticeNode{LatticeNode::kUnreached, 0, 0});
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
        if (sum > nodes[width].score)
          nodes[width] = {sum, u32(width), needed_unknown(tables_.unknown())};
      }
      at += width;
    }
    return at;
  }

  static void count_from_zero(LatticeNode* nodes, size_t room) {
    const Score offset = nodes[0].score;
    for (size_t i = 0; i <= room; ++i) nodes[i].score = Score(Score(nodes[i].score) - offset);
  }

  const UnigramTables& tables_;
  Buffer<LatticeNode>& lattice_;
  const Span<u8> text_;
};

template <class Emit>
LEXEL_INLINE void best_path(const UnigramTables& tables, Buffer<LatticeNode>& lattice,
                            Span<u8> text, Interrupt& interrupt, Emit emit) {
  tables.options.as_sentencepiece ? Viterbi<float>(tables, lattice, text).run(interrupt, emit)
                                  : Viterbi<double>(tables, lattice, text).run(interrupt, emit);
}

}  // namespace lexel
