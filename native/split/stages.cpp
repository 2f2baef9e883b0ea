#include "split/stages.hpp"

#include <string_view>
#include <utility>

namespace lexel {
namespace {

std::string_view view(Span<u8> text) {
  return {reinterpret_cast<const char*>(text.data), text.size};
}

}  // namespace

Pieces StageRunner::run(const Tables& tables, const InstructionSet& loops,
                        AutomatonRunner& automata, Aligned text, Place place, bool tracks_origins) {
  text_ = text, tracks_ = tracks_origins;
  starts_.size = ends_.size = 0;
  starts_.push(0);
  for (const Stage& stage : tables.stages) {
    if (!starts_.size) break;
    if (stage.header.kind != Stage::kSplit) {
      mark(stage, place, place == Place::kAfterCut && &stage == tables.stages.data());
      continue;
    }
    close_gaps();
    const Span<u8> flags = automata.run(stage.automaton, loops, text_.text, starts_.span());
    loops.find_pieces(flags, starts_, stage.automaton.header.drops ? &ends_ : nullptr);
  }
  *starts_.room(1) = text_.text.size;
  return {text_, starts_.data(), ends_.size ? ends_.data() : starts_.data() + 1, starts_.size};
}

void StageRunner::close_gaps() {
  if (!ends_.size) return;
  Rewriter& out = rewriters_.start(text_, tracks_);
  out.keep_all(starts_.data(), ends_.span());
  text_ = out.finish(), ends_.size = 0;
}

void StageRunner::mark(const Stage& stage, Place place, bool starts_in_a_piece) {
  const std::string_view text = view(text_.text), space = view(stage.space);
  const size_t count = starts_.size;
  *starts_.room(1) = text.size();
  u32* starts = starts_.data();
  const u32* ends = ends_.size ? ends_.data() : starts + 1;
  Rewriter& out = rewriters_.start(text_, tracks_);
  const auto next_space = [&](size_t from) {
    return space.empty() ? text.npos : text.find(space, from);
  };
  size_t space_at = next_space(0);
  const bool is_simple =
      stage.header.prepend == Stage::kAlways && space_at == text.npos && !starts_in_a_piece;
  if (is_simple) out.keep_all(starts, {ends, count}, stage.mark);
  for (size_t i = 0; i < count && !is_simple; ++i) {
    size_t from = std::exchange(starts[i], out.size());
    if (space_at < from) space_at = next_space(from);
    const bool is_first = place == Place::kAtStart && !(text_.origin(from) & ~Aligned::kJustBefore);
    const bool is_due = stage.header.prepend == Stage::kAlways
                            ? i > 0 || !starts_in_a_piece
                            : stage.header.prepend == Stage::kFirst && is_first;
    const bool has_mark =
        u8(text[from]) == stage.mark[0] && text.substr(from, stage.mark.size) == view(stage.mark);
    if (is_due && space_at != from && !has_mark) out.put(stage.mark, from);
    for (; space_at < ends[i] && space_at + space.size() <= ends[i]; space_at = next_space(from)) {
      out.keep(from, space_at);
      out.put(stage.mark, space_at);
      from = space_at + space.size();
    }
    out.keep(from, ends[i]);
  }
  text_ = out.finish(), ends_.size = 0;
}

}  // namespace lexel
