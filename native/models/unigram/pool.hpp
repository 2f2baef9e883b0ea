// The best paths through many short pieces at once.
//
// One walk down the trie waits on memory at each step, and ends at a branch that is missed. Here
// the walks from all the pieces' characters take each step together, and no loop has a branch
// inside.
#pragma once

#include "models/unigram/lattice.hpp"

namespace lexel {

class UnigramPool {
 public:
  static constexpr size_t kBytes = 2048;

  void clear() { size_ = piece_count_ = walk_count_ = 0; }
  void reset() { edges_.reset(), sorted_.reset(); }
  bool has_room(size_t size) const { return size_ + size < kBytes; }

  // The pieces lie one byte apart, so that a byte's place is also that of the node before it.
  LEXEL_INLINE void add(const UnigramTables& tables, Span<u8> text, IdRange& range) {
    const size_t start = size_, end = start + text.size;
    for (size_t done = 0; done < text.size; done += 32)
      std::memcpy(text_ + start + done, text.data + done, 32);
    const u32 root = tables.tokens.nodes[0].base_and_byte >> 8;
    for (size_t at = start; at < end;) {
      walks_[walk_count_++] = {root, u16(at), u16(end)};
      at += tables.by_character ? read_character(text_ + at, text_ + end).size : 1;
    }
    pieces_[piece_count_++] = {&range, u16(start), u16(text.size)};
    size_ = end + 1;
  }

  LEXEL_APART void drain(const UnigramTables& tables, Buffer<u32>& ids) {
    add_unknown_edges();
    find_edges(tables);
    sort_edges();
    std::fill_n(nodes_, size_, LatticeNode{LatticeNode::kUnreached, 0, 0});
    for (const Piece& piece : Span<Piece>{pieces_, piece_count_}) nodes_[piece.start].score = 0;
    follow_edges(tables);
    u32* out = ids.room(size_);
    const auto emit = [&](u32 id, ByteRange) { *out++ = id; };
    for (const Piece& piece : Span<Piece>{pieces_, piece_count_}) {
      piece.range->first = ids.size;
      PathWriter(tables, {text_ + piece.start, piece.size}, emit)
          .write(nodes_ + piece.start, piece.size);
      piece.range->count = out - ids.data() - ids.size;
      ids.size = out - ids.data();
    }
    clear();
  }

 private:
  struct Piece {
    IdRange* range;
    u16 start, size;
  };
  struct Walk {
    u32 base;
    u16 start, limit;
  };
  struct Edge {
    u32 id;
    u16 start, size;
  };

  // Every character gets one. Where it also is a token, that comes first and scores no less.
  void add_unknown_edges() {
    edges_.size = 0;
    Edge* out = edges_.room(walk_count_);
    walks_[walk_count_].start = kBytes;
    for (size_t i = 0; i < walk_count_; ++i) {
      const u16 end = std::min(walks_[i + 1].start, walks_[i].limit);
      out[i] = {LatticeNode::kUnknown, walks_[i].start, u16(end - walks_[i].start)};
    }
    edges_.size = walk_count_;
  }

  LEXEL_APART void find_edges(const UnigramTables& tables) {
    const Span<Trie::Node> nodes = tables.tokens.nodes;
    for (size_t count = walk_count_, size = 1; count; ++size) {
      Edge* out = edges_.room(count);
      Walk* kept = walks_;
      for (const Walk* walk = walks_; walk < walks_ + count; ++walk) {
        Walk own = *walk;
        const u8* next = text_ + own.start + size;
        const Trie::Node node = nodes.clamped(own.base ^ next[-1]);
        const u32 is_child = u8(node.base_and_byte) == next[-1];
        own.base = node.base_and_byte >> 8;
        __builtin_prefetch(nodes.data + ((own.base ^ next[0]) & -is_child));
        *out = {node.word, own.start, u16(size)};
        *kept = own;
        out += is_child & (node.word != Trie::kNoWord);
        kept += is_child & (own.start + size < own.limit) & (own.base != Trie::kNoChildren);
      }
      edges_.size = out - edges_.data(), count = kept - walks_;
    }
  }

  // By their starts. Those of one start end up in reverse, so the unknown edge is last.
  LEXEL_APART void sort_edges() {
    u32 ends[kBytes];
    std::fill_n(ends, size_, 0);
    for (const Edge& edge : edges_.span()) ++ends[edge.start];
    for (size_t at = 1, total = ends[0]; at < size_; ++at) ends[at] = total += ends[at];
    Edge* sorted = sorted_.room(edges_.size);
    for (const Edge& edge : edges_.span()) sorted[--ends[edge.start]] = edge;
  }

  LEXEL_APART void follow_edges(const UnigramTables& tables) {
    const Span<double> scores = tables.scores;  // the last is that of an unknown edge
    for (const Edge& edge : edges_.span()) __builtin_prefetch(&scores.clamped(edge.id));
    for (const Edge& edge : Span<Edge>{sorted_.data(), edges_.size}) {
      const double sum = nodes_[edge.start].score + scores.clamped(edge.id);
      LatticeNode& end = nodes_[edge.start + edge.size];
      const u64 old = load<u64>(&end.size), better = -u64(sum > end.score);
      const u64 token = edge.size | u64{edge.id} << 32;
      const u64 chosen = old ^ ((old ^ token) & better);
      end.score = std::max(end.score, sum);
      std::memcpy(&end.size, &chosen, sizeof chosen);
    }
  }

  u8 text_[kBytes + kPadding];
  Piece pieces_[kBytes / 2];
  Walk walks_[kBytes];
  LatticeNode nodes_[kBytes];
  Buffer<Edge> edges_, sorted_;
  size_t size_, piece_count_, walk_count_;
};

}  // namespace lexel
