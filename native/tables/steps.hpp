// The tables of the steps that come before the model: the normalizers, and the stages that split.
#pragma once

#include "tables/bundle.hpp"
#include "tables/perfect_hash.hpp"
#include "tables/trie.hpp"

namespace lexel {

// A pattern as two passes over the text; lexel/compiler/automata/passes.py builds it.
//
// Each byte is a symbol: its character's class; that plus `class_count` if it is the first of its
// text; or `inner()` if it is not the first of its character. The backward pass turns symbols into
// columns, and the forward pass turns those into flags. An entry is the place of the next row,
// above the column or the flags.
struct Automaton {
  enum Flag : u8 { kCut = 0x80, kDrop = 1 };
  enum Seam : u8 { kChanges, kKeeps, kBreaks };
  static constexpr u16 kEndColumn = 1;

  struct Header {
    u32 class_count;
    u32 by_byte;  // each byte is a character, as after ByteLevel
    u32 drops;
  } header;
  CodeTable<u8> classes;
  Span<u32> backward, forward;
  Span<u8> seams;
  u8 byte_classes[256];  // past ASCII, that of a stray byte, unless it is `by_byte`

  Automaton() = default;
  explicit Automaton(Bundle stored);

  u16 inner() const { return 2 * header.class_count; }
  Seam seam(u32 left, u32 right) const {
    return Seam(seams[classes[left] * header.class_count + classes[right]]);
  }
};

// The characters that a normalizer must stop at: those with a trait below `kNoStop`.
struct Stops {
  static constexpr u8 kNoStop = 64;
  struct Range {
    u8 first, last;
  };

  CodeTable<u8> traits;
  Span<Range> ascii;  // these hold all the stops in ASCII

  Stops() = default;
  explicit Stops(Bundle stored) : traits(stored.inner()), ascii(stored.array<Range>()) {}
};

struct CharacterMap {
  Stops stops;
  Span<u8> quick;         // what each other byte becomes; empty if each stays
  CodeTable<u32> places;  // in `texts`, or 0 for a character that stays
  Span<u8> texts;         // each is its size in 32 bits, and its bytes

  CharacterMap() = default;
  explicit CharacterMap(Bundle stored);

  // Null `data` for a character that stays.
  Span<u8> replacement(u32 code) const {
    const size_t place = places[code];
    if (!place || place + 4 > texts.size) return {};
    const size_t size = load<u32>(texts.data + place);
    return size > texts.size - place - 4 ? Span<u8>{} : Span<u8>{texts.data + place + 4, size};
  }
};

// SentencePiece's table of replacements, as its files hold it.
struct Charsmap {
  Span<u32> units;
  Span<u8> replacements;

  Charsmap() = default;
  explicit Charsmap(Bundle stored) : units(stored.array<u32>()), replacements(stored.array<u8>()) {}
};

// Each kind has only some of these fields; lexel/compiler/normalizers.py writes them.
struct Normalizer {
  enum Kind : u32 { kMap, kForm, kStrip, kPrepend, kReplace, kSpell, kPrecompiled, kSentencePiece };

  struct Header {
    Kind kind;
    u32 first, second;  // two options, which the kind's own code names
  } header;
  Span<u8> text;
  Span<u32> spellings;  // of each byte
  CharacterMap map;
  Stops stops;
  PairTable decompositions;  // (character, n) gives its nth part, and (character, 31) its class
  PairTable compositions;    // (first, second) gives the composed character
  Automaton automaton;
  Charsmap charsmap;
  Trie protected_symbols;

  explicit Normalizer(Bundle stored);
};

// A split, or else a step that marks the spaces in each piece and the piece's start.
struct Stage {
  enum Kind : u32 { kSplit, kMark };
  enum Prepend : u32 { kNever, kAlways, kFirst };

  struct Header {
    Kind kind;
    Prepend prepend;
  } header;
  Automaton automaton;
  Span<u8> space, mark;  // one character each; no `space` if nothing is replaced

  explicit Stage(Bundle stored);
};

}  // namespace lexel
