#include "encode/block.hpp"

#include "encode/offsets.hpp"
#include "text/added_tokens.hpp"

namespace lexel {
namespace {

class BlockEncoder {
 public:
  explicit BlockEncoder(Worker& worker)
      : worker_(worker), tables_(*worker.tables), loops_(*worker.loops) {}

  void encode(Span<u8> text, Place place) {
    around_added<&BlockEncoder::encode_segment>(tables_.raw_added, {text}, place);
  }

 private:
  // Emits the added tokens, and hands on the text between them.
  template <void (BlockEncoder::*encode_between)(const Aligned&, Place)>
  void around_added(const AddedTokens& added, const Aligned& text, Place place) {
    const u8* const start = text.text.data;
    size_t done = 0;
    AddedTokenFinder finder(added, tables_.characters, text.text, worker_.plain, worker_.interrupt);
    while (const auto match = finder.next(loops_.find_opening)) {
      const size_t from = match->start - start, to = match->stop - start;
      if (done < from) (this->*encode_between)(text.part(done, from), place);
      if (!match->is_lost) {
        worker_.backlog.slots.push(match->id);
        if (worker_.backlog.is_full()) worker_.settle();
        if (worker_.tracer) worker_.tracer->add_token(text.part(from, to));
      }
      done = to;
      place = Place::kAfterMarker;
    }
    if (done < text.text.size) (this->*encode_between)(text.part(done, text.text.size), place);
  }

  void encode_segment(const Aligned& text, Place place) {
    Aligned normalized = text;
    if (!tables_.normalizers.empty()) {
      const NormalizerContext context{tables_, loops_, worker_.automata, worker_.normalizers,
                                      tracks_origins(place)};
      normalized = normalize(context, text, place);
    }
    around_added<&BlockEncoder::encode_ordinary>(tables_.normalized_added, normalized, place);
  }

  void encode_ordinary(const Aligned& text, Place place) {
    place_ = place;
    if (tables_.stages.empty() && tables_.options.style != Style::kNone) return scan(text);
    const Pieces pieces =
        worker_.stages.run(tables_, loops_, worker_.automata, text, place, tracks_origins(place));
    if (tables_.options.style != Style::kNone) return scan(pieces.text);  // of one piece
    for (size_t done = 0; done < pieces.count;) {
      const size_t count = std::min(kRunPieces, pieces.count - done);
      done +=
          add_run(pieces.text,
                  {pieces.text.text.data, pieces.starts + done, pieces.ends + done, count}, true);
    }
  }

  void scan(const Aligned& text) {
    u32* edges = worker_.edges;
    for (edges[0] = 0; edges[0] < text.text.size;) {
      const size_t count = loops_.scan(tables_, text.text, edges);
      const Run run{text.text.data, edges, edges + 1, count};
      edges[0] = edges[add_run(text, run, edges[count] == text.text.size)];
    }
  }

  size_t add_run(const Aligned& text, Run run, bool last) {
    const size_t first_slot = worker_.backlog.slots.size;
    run.count = loops_.add_run(worker_, run, last);
    if (worker_.tracer || worker_.backlog.is_full()) worker_.settle();
    if (worker_.tracer)
      worker_.tracer->add_run(worker_, text, run, &worker_.backlog.slots[first_slot],
                              place_ != Place::kAfterCut);
    worker_.interrupt.count(run.ends[run.count - 1] - run.starts[0]);
    return run.count;
  }

  bool tracks_origins(Place place) const {
    return worker_.tracer || (tables_.options.needs_origins && place == Place::kAtStart);
  }

  Worker& worker_;
  const Tables& tables_;
  const InstructionSet& loops_;
  Place place_;  // of the segment that is being split
};

}  // namespace

void encode_block(Worker& worker, Span<u8> text, Place place) {
  BlockEncoder(worker).encode(text, place);
}

void spell_out_markers(Worker& worker, size_t from) {
  if (!worker.spells_markers()) return;
  Buffer<u32>& ids = worker.ids;
  const Tables& tables = *worker.tables;
  while (from < ids.size && !tables.spelled_markers.has(ids[from])) ++from;
  const std::vector<u32> made(ids.data() + from, ids.data() + ids.size);
  ids.size = from;
  for (u32 id : made)
    if (!for_marker_parts(tables, id, [&](u32 part, u32, u32) { ids.push(part); })) ids.push(id);
}

}  // namespace lexel
