// From the best paths through a piece to its ids.
#pragma once

#include <limits>

#include "models/model.hpp"

namespace lexel {

// The best path to one place in a piece: its sum, and its last token.
struct LatticeNode {
  static constexpr double kUnreached = -std::numeric_limits<double>::infinity();
  static constexpr u32 kUnknown = ~u32{0};  // may stand for the unknown token's id

  double score;
  u32 size, id;
};

// `Emit` takes each id and its `ByteRange`.
template <class Emit>
class PathWriter {
 public:
  PathWriter(const UnigramTables& tables, Span<u8> text, Emit emit)
      : tables_(tables), text_(text), emit_(emit) {}

  // The path through the next `count` bytes is known backward. So each token is first moved to the
  // node at its start.
  LEXEL_INLINE void write(LatticeNode* nodes, size_t count) {
    LatticeNode token = nodes[count];
    for (size_t at = count; at;) {
      token.size = std::clamp<size_t>(token.size, 1, at);  // only wrong tables need this
      at -= token.size;
      std::swap(token, nodes[at]);
    }
    for (size_t at = 0; at < count; at += nodes[at].size) {
      if (nodes[at].id == LatticeNode::kUnknown || nodes[at].id == tables_.unknown()) continue;
      if (done_ < read_ + at) write_unknown(read_ + at);
      emit_(nodes[at].id, ByteRange{u32(done_), u32(done_ + nodes[at].size)});
      done_ += nodes[at].size;
    }
    if ((read_ += count) == text_.size && done_ < read_) write_unknown(read_);
  }

 private:
  // Unknown neighbours become one token, or bytes that all have the range of the whole.
  void write_unknown(size_t end) {
    const ByteRange range{u32(std::exchange(done_, end)), u32(end)};
    const Span<u8> text{text_.data + range.start, end - range.start};
    const auto has_token = [&](u8 byte) { return tables_.stand_ins[byte] != kNoId; };
    const Trie::Match listed = tables_.tokens.longest_at(text.data, text.size);
    if (listed.size == text.size) return emit_(listed.word, range);
    if (!std::all_of(text.begin(), text.end(), has_token)) return emit_(tables_.unknown(), range);
    for (u8 byte : text) emit_(tables_.stand_ins[byte], range);
  }

  const UnigramTables& tables_;
  const Span<u8> text_;
  Emit emit_;
  size_t read_ = 0, done_ = 0;  // the path is known up to the first, and emitted up to the second
};

}  // namespace lexel
