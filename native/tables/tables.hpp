// A compiled vocabulary: views into a mapped tokenizer.bin, filled by lexel/compiler/tables.py.
//
// A file may be wrong and still have right checksums. So every index that is read from a table is
// checked when the file is opened, if the table is small, or else where it is used.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "tables/characters.hpp"
#include "tables/steps.hpp"

namespace lexel {

// Raise this with any change to a table's layout or meaning: older files then rebuild theirs.
constexpr u32 kLayout = 7;
constexpr u32 kNoId = ~u32{0};

enum class ModelKind : u32 { kBpe, kWordPiece, kUnigram, kCount };
enum class Style : u32 { kNone, kGpt2, kLlama, kCased, kSentencePiece };

// Written in this order by lexel/compiler/tables.py.
struct Options {
  ModelKind model;
  u32 by_character;          // the model sees characters, not bytes
  u32 finds_pieces;          // if not, Python must
  Style style;               // of the scanner
  u32 digit_group;           // digits to a piece; 0 is any number of them
  u32 integers;              // a group holds only ASCII digits and does not start with 0
  u32 contractions;          // in the cased style, a word takes a following 's or 'll
  u32 whole_trailing_space;  // whitespace at the end of the text is one piece
  u32 splits_at_spaces;      // in the SentencePiece style, each space starts a word
  u32 needs_origins;         // a stage asks which piece came from the text's first character
  u32 has_markers_to_spell;
  u32 trim_keeps_prefix_space;
  u32 strip_first_space;
  u32 has_decoder_steps;  // which Python runs
};

// Merging works on symbols, not ids. First come the bytes (or the ASCII characters), then the
// fallback bytes, the unknown token and the other characters, and then the results of the merges in
// their order. So a merge's result is also its rank.
constexpr u32 kFirstFallback = 256, kUnknownSymbol = 512, kFirstCharacter = 513;
// (this less a character's `Affix`es, its code point) gives its symbol.
constexpr u32 kCharacterKey = PairTable::kLargest - 1;
enum Affix : u32 { kPrefixed = 1, kSuffixed = 2 };

struct BpeTables {
  struct Options {
    u32 has_every_byte;
    u32 fuse_unk;
    u32 affixes;  // those that the vocabulary has
    u32 prefix_size;
  } options;
  bool by_character;       // merging starts from characters, not bytes
  PairTable merges;        // (left, right) gives the symbol that they make
  const u32* byte_merges;  // the same for two symbols below 256, indexed directly
  Span<u32> symbol_ids;
  // For `whole_characters`. By code point below 2^16, the symbol that merging may start from; and
  // by pair of bytes, the first merge that takes part of a character across them.
  const u32 *character_symbols, *first_splits;

  bool has_symbol(u32 symbol) const { return symbol_ids[symbol] != kNoId; }
};

struct WordPieceTables {
  struct Options {
    u32 unknown;
    u32 max_characters;
  } options;
  Trie first, later;  // the tokens that can start a word, and the others without their prefix
  bool by_character;
};

struct UnigramTables {
  struct Options {
    u32 as_sentencepiece;
    u32 longest;  // token, in bytes
  } options;
  Trie tokens;
  Span<double> scores;  // by id, and last that of an unknown character
  Span<u32> stand_ins;  // the token of each byte, and last the unknown one
  bool by_character;

  UnigramTables() = default;
  UnigramTables(Bundle stored, bool by_character);

  u32 unknown() const { return stand_ins[256]; }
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
  BitSet uncuttable;  // the adjacent bytes that a text must not be cut between, for their sake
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
  WordPieceTables wordpiece;
  UnigramTables unigram;
  AddedTokens raw_added, normalized_added;
  std::vector<Normalizer> normalizers;
  std::vector<Stage> stages;  // the scanner, if there is one, comes after them
  Phrases phrases;
  // For a marker that the model can make, (id, 3n) gives the nth id that plain text has for it. The
  // next two give the first and the last byte which that id covers.
  PairTable marker_spellings;
  BitSet spelled_markers;  // the low bits of those markers
  BitSet bridged;          // the adjacent bytes that some token spans
  BitSet uncuttable;       // and those in a phrase too
  Span<u32> prefix_ids, suffix_ids;
  Span<u16> lengths;       // of the text that each token matches; empty if that is its spelling
  Span<u16> outer_spaces;  // each token's leading and trailing ones; empty unless they are trimmed
  Span<Spelling> spellings;
  Span<u8> long_spellings;

  using Source = std::function<Span<u8>(const std::string& name)>;
  explicit Tables(const Source& source);
};

}  // namespace lexel
