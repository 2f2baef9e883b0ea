// A compiled vocabulary: views into a mapped tokenizer.bin, filled by lexel/compiler/tables.py.
//
// A file may be wrong and still have right checksums. Opening one checks only sizes; every index
// that is read from a table is masked, clamped or compared where it is used.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "tables/characters.hpp"
#include "tables/perfect_hash.hpp"

namespace lexel {

// Raise this with any change to a table's layout or meaning: older files then rebuild theirs.
constexpr u32 kLayout = 4;
constexpr u32 kNoId = ~u32{0};

enum class ModelKind : u32 { kBpe, kCount };
enum class Style : u32 { kGeneral, kGpt2, kLlama, kCased, kSentencePiece };
enum class Prefix : u32 { kNever, kEverySegment, kIfMissing, kIfMissingAtStart };

// Written in this order by lexel/compiler/tables.py.
struct Options {
  ModelKind model;
  Style style;
  u32 digit_group;           // digits to a piece; 0 is any number of them
  u32 integers;              // a group holds only ASCII digits and does not start with 0
  u32 contractions;          // in the cased style, a word takes a following 's or 'll
  u32 whole_trailing_space;  // whitespace at the end of the text is one piece
  Prefix prefix;             // where a space is put in front
  u32 nfc;
  u32 has_markers_to_spell;
  u32 strip_first_space;
  u32 spells_its_text;  // the tokens, side by side, are the text, so their lengths give offsets
};

// Merging works on symbols, not ids. First come the bytes (or the ASCII characters), then the
// fallback bytes, the unknown token and the other characters, and then the results of the merges in
// their order. So a merge's result is also its rank.
constexpr u32 kFirstFallback = 256, kUnknownSymbol = 512, kFirstCharacter = 513;
constexpr u32 kCharacterKey = PairTable::kLargest - 1;  // (this, code point) gives the symbol

struct BpeTables {
  struct Options {
    u32 by_character;  // merging starts from characters, not bytes
    u32 has_every_byte;
    u32 fuse_unk;
  } options;
  PairTable merges;        // (left, right) gives the symbol that they make
  const u32* byte_merges;  // the same for two symbols below 256, indexed directly
  Span<u32> symbol_ids;

  bool has_symbol(u32 symbol) const { return symbol_ids[symbol] != kNoId; }
};

// The added tokens that are looked for in the raw text, or in the normalized text, as a trie.
struct AddedTokens {
  // What `accepts` holds above a 20-bit id.
  enum Flag : u32 { kMarker = 1 << 20, kLstrip = 1 << 21, kRstrip = 1 << 22, kWholeWord = 1 << 23 };
  static constexpr u32 kAnyByte = 256;
  struct Lead {
    u32 first, second;
  };

  PairTable edges;    // (node, byte) gives a node; the root is 0
  Span<u32> accepts;  // by node, or `kNoId`
  BitSet openings;    // the first two bytes of every token
  Span<Lead> leads;   // a coarser test for vectors; empty where it would pass too much
};

// Phrases as a trie over the ids of their pieces.
struct Phrases {
  static constexpr u32 kFirstNode = 1 << 20, kMaxPieces = 5;

  PairTable edges;    // (first id or node, next id) gives a node
  Span<u32> accepts;  // by node, or `kNoId`; empty without phrases
  BitSet openings;

  static LEXEL_INLINE u16 opening(u32 first, u32 second) { return first * 40503 + second; }
};

// What an id decodes to. A long one has its offset and size in `long_spellings` in place of bytes.
struct Spelling {
  enum Tag : u8 { kSizeBits = 15, kLong = 16, kSpecial = 32, kUnused = 64 };
  u8 bytes[15];
  u8 tag;
};

struct Tables {
  Options options;
  Characters characters;
  WordTable words;  // the pieces that are one token
  BpeTables bpe;    // only the model that `options` names has its tables
  AddedTokens raw_added, normalized_added;
  Phrases phrases;
  PairTable marker_spellings;  // (marker that merging can make, n) gives its nth character's id
  PairTable compositions;      // (first, second) gives the composed character
  PairTable decompositions;    // (character, n) gives its nth part; (character, 4) its class
  BitSet bridged;              // the adjacent bytes that some token spans
  BitSet uncuttable;           // the adjacent bytes that a text must not be cut between
  Span<u32> prefix_ids, suffix_ids;
  Span<Spelling> spellings;
  Span<u8> long_spellings;

  using Source = std::function<Span<u8>(const std::string& name)>;
  explicit Tables(const Source& source);
};

}  // namespace lexel
