// Merging a piece of any length in linear time, a window at a time.
//
// Tokens are the merge of their text exactly when each adjacent two are the merge of theirs
// (docs/architecture.md has the proof). So a window is accepted if it holds the last token kept so
// far, and supplies those after it. Included once per instruction set; see simd/loops.hpp.

namespace lexel {

template <class Simd>
class LongMerger {
 public:
  LongMerger(const BpeTables& tables, Span<u32> symbols, Interrupt& interrupt)
      : tables_(tables), symbols_(symbols), interrupt_(interrupt) {}

  void merge_into(Buffer<u32>& ids) {
    const size_t size = symbols_.size;
    for (size_t width = kWidth, retreat = 1, dense_windows = 0; size && !finished_;) {
      // A vocabulary can be made to upset window after window; the heap bounds the cost then.
      if (work_ > 16 * size) kept_.size = 0, width = size;
      const size_t from = kept_.size ? kept_[kept_.size - 1].start : 0;
      const size_t count = std::min(width, size - from);
      merge_window(from, count);
      if (window_.size <= 2 * kUnsettled && from + count < size) {
        width *= 2;  // the tokens are too long for this window to settle any
      } else if (!accept(from, count)) {
        // What follows has changed the last token kept: give up ever more of them.
        kept_.size -= std::min(retreat, kept_.size);
        work_ += width, retreat *= 2, width *= 2;
      } else {
        retreat = 1;
        if (window_.size <= kWidth / 4) continue;
        width = kWidth;
        // The tokens are short. If a few more windows show no repetition, go faster.
        if (++dense_windows > 4 && !repeats_)
          for (dense_windows = 0; merge_ahead();) continue;
      }
    }
    u32* out = ids.room(kept_.size);
    for (const Token& token : kept_.span()) *out++ = tables_.symbol_ids.clamped(token.symbol);
    ids.size += kept_.size;
  }

 private:
  static constexpr size_t kWidth = 255, kOverlap = 32, kAhead = 8;
  static constexpr size_t kUnsettled = 3;  // a window's last tokens may change with what follows
  using WindowMerger = Merger<kWidth + 1>;

  struct Token {
    u32 symbol, start;
  };

  // Keeps the settled tokens of `window_` that follow the last one kept, if that is among them.
  bool accept(size_t from, size_t count) {
    const bool is_last = from + count == symbols_.size;
    const size_t settled = window_.size - (is_last ? 0 : std::min(kUnsettled, window_.size));
    size_t next = 0;
    if (kept_.size) {
      const Token anchor = kept_[kept_.size - 1];
      while (next < settled && from + window_[next].start < anchor.start) ++next;
      if (next == settled || from + window_[next].start != anchor.start) return false;
      if (window_[next++].symbol != anchor.symbol) return false;
    }
    for (; next < settled; ++next)
      kept_.push({window_[next].symbol, u32(from + window_[next].start)});
    finished_ = is_last;
    return true;
  }

  void merge_window(size_t from, size_t count) {
    const u32* symbols = symbols_.data + from;
    interrupt_.count(count);
    // A run of one character gives the same window over and over.
    repeats_ = count == last_.size && std::equal(last_.begin(), last_.end(), symbols);
    if (repeats_) return;
    work_ += count;
    if (count <= kWidth) {
      WindowMerger merger;
      merge_together(&merger, 1, from, count);
      collect({merger.symbols, count});
    } else {
      std::vector<u32> merged(symbols, symbols + count);
      merge_by_heap(merged, MergeFinder{tables_.merges});
      collect({merged.data(), count});
    }
    last_ = {symbols, count};
  }

  // Where tokens are short, overlapping windows nearly always share one. So the next few need not
  // wait for each other, and merge side by side. Returns whether all were accepted.
  bool merge_ahead() {
    const size_t from = kept_[kept_.size - 1].start;
    if (from + kAhead * kWidth > symbols_.size) return false;
    WindowMerger mergers[kAhead];
    merge_together(mergers, kAhead, from, kWidth);
    interrupt_.count(kAhead * kWidth);
    last_ = {};
    for (size_t i = 0; i < kAhead; ++i) {
      collect({mergers[i].symbols, kWidth});
      if (!accept(from + i * (kWidth - kOverlap), kWidth)) return false;
    }
    return true;
  }

  void merge_together(WindowMerger* mergers, size_t number, size_t from, size_t count) {
    const PairTable merges = tables_.merges;
    WindowMerger* active[kAhead];
    for (size_t i = 0; i < number; ++i, from += kWidth - kOverlap)
      (active[i] = mergers + i)->start(tables_, Span<u32>{symbols_.data + from, count});
    for (size_t i = 0; i < number; ++i) mergers[i].read_offers(merges);
    while ((number = take_best<Simd>(active, number, merges))) update_offers<Simd>(active, number);
  }

  void collect(Span<u32> merged) {
    window_.size = 0;
    Token* const first = window_.room(merged.size);
    Token* out = first;
    for (u32 at = 0; at < merged.size; ++at) {
      *out = {merged[at], at};
      out += merged[at] != kNoSymbol;
    }
    window_.size = out - first;
  }

  struct MergeFinder {
    const PairTable& merges;
    u32 operator()(u32 left, u32 right) const { return merges.find(left, right); }
  };

  const BpeTables& tables_;
  const Span<u32> symbols_;
  Interrupt& interrupt_;
  Span<u32> last_;  // what `window_` was merged from
  Buffer<Token> kept_, window_;
  size_t work_ = 0;
  bool repeats_ = false, finished_ = false;
};

}  // namespace lexel
