// Merging a piece of any length in linear time, a window at a time.
//
// Tokens are the merge of their text exactly when each adjacent two are the merge of theirs
// (docs/architecture.md has the proof). So each window starts at the last token kept so far, and is
// accepted if it gives that token back. Included once per instruction set; see vectorised.hpp.

namespace lexel {

template <class Simd>
class LongMerger {
 public:
  LongMerger(Worker& worker, Span<u32> symbols) : worker_(worker), symbols_(symbols) {}

  void merge_into(Buffer<u32>& ids) {
    const size_t size = symbols_.size;
    for (size_t width = kWidth, retreat = 1; size;) {
      // A vocabulary can be made to upset window after window; the heap bounds the cost then.
      if (work_ > 16 * size) kept_.clear(), width = size;
      const size_t anchors = !kept_.empty(), from = anchors ? kept_.back().start : 0;
      const size_t to = std::min(size, from + width);
      merge_window(from, to - from);
      const size_t unsettled = to == size ? 0 : kUnsettled;
      if (anchors && window_[0].symbol != kept_.back().symbol) {
        kept_.resize(kept_.size() - std::min(retreat, kept_.size()));
        work_ += width, retreat *= 2, width *= 2;
      } else if (window_.size() <= 2 * unsettled) {
        width *= 2;
      } else {
        for (size_t i = anchors; i < window_.size() - unsettled; ++i)
          kept_.push_back({window_[i].symbol, u32(from + window_[i].start)});
        if (to == size) break;
        retreat = 1;
        if (window_.size() > kWidth / 4) width = kWidth;
      }
    }
    u32* out = ids.room(kept_.size());
    for (const Token& token : kept_) *out++ = worker_.tables->symbol_ids.clamped(token.symbol);
    ids.size += kept_.size();
  }

 private:
  static constexpr size_t kWidth = 255;
  static constexpr size_t kUnsettled = 3;  // a window's last tokens may change with what follows

  struct Token {
    u32 symbol, start;
  };

  void merge_window(size_t from, size_t count) {
    const u32* symbols = symbols_.data + from;
    worker_.pulse(count);
    // A run of one character gives the same window over and over.
    if (count == last_.size && std::equal(last_.begin(), last_.end(), symbols)) return;
    last_ = {symbols, count};
    work_ += count;
    const Tables& tables = *worker_.tables;
    if (count <= kWidth) {
      Merger<kWidth + 1> merger;
      std::copy_n(symbols, count, merger.symbols);
      merger.start(tables, count);
      while ((merger.best = Simd::least(merger.offers)) < merger.kNoOffer)
        merger.take_best(tables.merges), merger.update_offers();
      collect({merger.symbols, count});
    } else {
      std::vector<u32> merged(symbols, symbols + count);
      merge_by_heap(merged, MergeFinder{tables.merges});
      collect({merged.data(), count});
    }
  }

  void collect(Span<u32> merged) {
    window_.resize(merged.size + 1);
    size_t count = 0;
    for (u32 at = 0; at < merged.size; ++at) {
      window_[count] = {merged[at], at};
      count += merged[at] != kNoSymbol;
    }
    window_.resize(count);
  }

  struct MergeFinder {
    const PairTable& merges;
    u32 operator()(u32 left, u32 right) const { return merges.find(left, right); }
  };

  Worker& worker_;
  const Span<u32> symbols_;
  Span<u32> last_;
  std::vector<Token> kept_, window_;
  size_t work_ = 0;
};

}  // namespace lexel
