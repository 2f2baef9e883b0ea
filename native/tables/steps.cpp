#include "tables/steps.hpp"

#include "base/utf8.hpp"

namespace lexel {
namespace {

PairTable pair_table(Bundle& stored) {
  PairTable table;
  stored.require(table.open(stored.array<u8>()));
  return table;
}

}  // namespace

// The passes check nothing, so every entry is checked here.
Automaton::Automaton(Bundle stored)
    : header(stored.value<Header>()),
      classes(stored.inner()),
      backward(stored.array<u32>(1)),
      forward(stored.array<u32>(1)),
      seams(stored.array<u8>(u64{header.class_count} * header.class_count)) {
  u16 last_column = kEndColumn;
  for (u32 entry : backward) last_column = std::max(last_column, u16(entry));
  stored.require(largest(classes.blocks) < header.class_count && header.class_count < 256);
  stored.require((largest(backward) >> 16) + inner() < backward.size);
  stored.require(size_t{largest(forward) >> 8} + last_column < forward.size);
  for (u32 byte = 0; byte < 256; ++byte)
    byte_classes[byte] = classes[byte < 0x80 || header.by_byte ? byte : kStrayByte];
}

CharacterMap::CharacterMap(Bundle stored)
    : stops(stored.inner()),
      quick(stored.array<u8>()),
      places(stored.inner()),
      texts(stored.array<u8>()) {
  stored.require(quick.size == 0 || quick.size == 256);
}

Normalizer::Normalizer(Bundle stored) : header(stored.value<Header>()) {
  switch (header.kind) {
    case kMap: map = CharacterMap(stored.inner()); break;
    case kForm:
      stops = Stops(stored.inner());
      decompositions = pair_table(stored);
      compositions = pair_table(stored);
      break;
    case kStrip: break;
    case kPrepend: text = stored.array<u8>(); break;
    case kReplace:
      text = stored.array<u8>();
      automaton = Automaton(stored.inner());
      break;
    case kSpell: spellings = stored.array<u32>(256); break;
    case kPrecompiled:
      map = CharacterMap(stored.inner());
      stops = Stops(stored.inner());
      automaton = Automaton(stored.inner());
      charsmap = Charsmap(stored.inner());
      break;
    case kSentencePiece:
      charsmap = Charsmap(stored.inner());
      protected_symbols = {stored.array<Trie::Node>(1)};
      break;
    default: stored.require(false);
  }
}

Stage::Stage(Bundle stored) : header(stored.value<Header>()) {
  if (header.kind == kSplit) {
    automaton = Automaton(stored.inner());
    return;
  }
  space = stored.array<u8>();
  mark = stored.array<u8>(1);
  stored.require(space.size <= 4 && mark.size <= 4);
}

}  // namespace lexel
