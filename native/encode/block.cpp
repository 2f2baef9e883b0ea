#include "encode/block.hpp"

#include <string_view>

#include "text/added_tokens.hpp"
#include "text/nfc.hpp"

namespace lexel {
namespace {

class BlockEncoder {
 public:
  BlockEncoder(Worker& worker, Buffer<u32>& ids)
      : worker_(worker), tables_(*worker.tables), ids_(ids) {}

  void encode(Span<u8> text, Place place) {
    around_added<&BlockEncoder::encode_segment>(tables_.raw_added, text, place);
  }

 private:
  // Emits the added tokens, and hands on the text between them.
  template <void (BlockEncoder::*encode_between)(Span<u8>, Place)>
  void around_added(const AddedTokens& added, Span<u8> text, Place place) {
    const u8 *done = text.data, *end = text.end();
    AddedTokenFinder finder(added, tables_.characters, text, worker_.plain, worker_.interrupt);
    while (const auto match = finder.next(worker_.loops->find_opening)) {
      if (done < match->start) (this->*encode_between)({done, size_t(match->start - done)}, place);
      if (!match->is_lost) ids_.push(match->id);
      done = match->stop;
      place = Place::kAfterMarker;
    }
    if (done < end) (this->*encode_between)({done, size_t(end - done)}, place);
  }

  // Puts a space before a text without copying it, by overwriting the byte there for a while.
  class SpaceInFront {
   public:
    SpaceInFront(Span<u8>& text, bool wanted)
        : before_(const_cast<u8*>(text.data) - wanted), saved_(*before_) {
      if (wanted) *before_ = ' ', text = {before_, text.size + 1};
    }
    ~SpaceInFront() { *before_ = saved_; }

   private:
    u8* const before_;
    const u8 saved_;
  };

  void encode_segment(Span<u8> text, Place place) {
    text = normalized(text);
    const bool prefixed = tables_.options.prefix == Prefix::kEverySegment;
    const SpaceInFront space(text, prefixed && place != Place::kAfterCut);
    around_added<&BlockEncoder::encode_ordinary>(tables_.normalized_added, text, place);
  }

  Span<u8> normalized(Span<u8> text) {
    const bool marks_spaces = tables_.options.style == Style::kSentencePiece;
    if (!marks_spaces && !tables_.options.nfc) return text;
    Buffer<u8>& out = worker_.normalized;
    out.size = 0;
    out.push(0), out.push(0);  // room for two `SpaceInFront`s
    const bool changed =
        marks_spaces ? unmark_spaces(text, out) : Nfc(tables_).normalize(text, out);
    return changed ? Span<u8>{out.data() + 2, out.size - 2} : text;
  }

  // The tables hold a space where SentencePiece writes U+2581, so only a literal one is rewritten.
  static bool unmark_spaces(Span<u8> text, Buffer<u8>& out) {
    const std::string_view view(reinterpret_cast<const char*>(text.data), text.size);
    size_t copied = 0;
    for (size_t mark; (mark = view.find("\xE2\x96\x81", copied)) != view.npos; copied = mark + 3) {
      out.append({text.data + copied, mark - copied});
      out.push(' ');
    }
    if (copied) out.append({text.data + copied, text.size - copied});
    return copied;
  }

  void encode_ordinary(Span<u8> text, Place place) {
    const Prefix prefix = tables_.options.prefix;
    const bool due = (prefix == Prefix::kIfMissing && place != Place::kAfterCut) ||
                     (prefix == Prefix::kIfMissingAtStart && place == Place::kAtStart);
    const SpaceInFront space(text, due && text[0] != ' ');
    u32* edges = worker_.edges;
    for (edges[0] = 0; edges[0] < text.size;) {
      const size_t count = worker_.loops->scan(tables_, text, edges);
      const bool last = edges[count] == text.size;
      const size_t taken = worker_.loops->encode_run(worker_, text.data, count, last, ids_);
      worker_.interrupt.count(edges[taken] - edges[0]);
      edges[0] = edges[taken];
    }
  }

  Worker& worker_;
  const Tables& tables_;
  Buffer<u32>& ids_;
};

}  // namespace

void encode_block(Worker& worker, Span<u8> text, Place place, Buffer<u32>& ids) {
  const size_t first = ids.size;
  BlockEncoder(worker, ids).encode(text, place);
  spell_out_markers(worker, ids, first);
}

void spell_out_markers(Worker& worker, Buffer<u32>& ids, size_t from) {
  if (!worker.plain || !worker.tables->options.has_markers_to_spell) return;
  const PairTable& spellings = worker.tables->marker_spellings;
  const std::vector<u32> merged(ids.data() + from, ids.data() + ids.size);
  ids.size = from;
  for (u32 id : merged) {
    u32 n = 0;
    for (u32 part; n < kMaxTokenBytes && (part = spellings.find(id, n)) != spellings.kAbsent; ++n)
      ids.push(part);
    if (n == 0) ids.push(id);
  }
}

}  // namespace lexel
