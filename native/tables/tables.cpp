#include "tables/tables.hpp"

namespace lexel {
namespace {

struct Reader {
  const Tables::Source& source;

  static void require(bool sound, const std::string& name) {
    if (!sound) throw std::invalid_argument("the table " + name + " is not sound");
  }

  template <class T>
  Span<T> array(const std::string& name, size_t at_least = 0) const {
    const Span<u8> bytes = source(name);
    const bool aligned = reinterpret_cast<size_t>(bytes.data) % alignof(T) == 0;
    require(aligned && bytes.size % sizeof(T) == 0 && bytes.size / sizeof(T) >= at_least, name);
    return {reinterpret_cast<const T*>(bytes.data), bytes.size / sizeof(T)};
  }

  template <class Table>
  Table hashed(const std::string& name) const {
    const Span<u64> words = array<u64>(name);
    Table table;
    require(table.open({reinterpret_cast<const u8*>(words.data), words.size * 8}), name);
    return table;
  }

  BitSet set(const std::string& name) const { return {array<u8>(name, BitSet::kBytes).data}; }

  Bundle bundle(const std::string& name) const { return {source(name), name}; }

  BpeTables bpe(bool by_character) const {
    return {array<BpeTables::Options>("bpe.options", 1)[0],
            by_character,
            hashed<PairTable>("bpe.merges"),
            array<u32>("bpe.byte_merges", 1 << 16).data,
            array<u32>("bpe.symbol_ids", kFirstCharacter),
            array<u32>("bpe.character_symbols", 1 << 16).data,
            array<u32>("bpe.first_splits", 1 << 16).data};
  }

  WordPieceTables wordpiece(bool by_character) const {
    Bundle stored = bundle("wordpiece");
    return {stored.value<WordPieceTables::Options>(),
            {stored.array<Trie::Node>(1)},
            {stored.array<Trie::Node>(1)},
            by_character};
  }

  AddedTokens added(const std::string& phase) const {
    return {hashed<PairTable>(phase + ".edges"), array<u32>(phase + ".accepts", 1),
            set(phase + ".openings"), array<AddedTokens::Lead>(phase + ".leads"),
            set(phase + ".uncuttable")};
  }
};

}  // namespace

UnigramTables::UnigramTables(Bundle stored, bool by_character)
    : options(stored.value<Options>()),
      tokens{stored.array<Trie::Node>(1)},
      scores(stored.array<double>(1)),
      stand_ins(stored.array<u32>(257)),
      by_character(by_character) {
  stored.require(options.longest <= 1 << 16);
}

Tables::Tables(const Source& source) {
  const Reader read{source};
  options = read.array<Options>("options", 1)[0];
  read.require(options.model < ModelKind::kCount, "options");
  read.require(options.style <= Style::kSentencePiece && options.digit_group <= 4, "options");
  characters = {read.array<u16>("characters.index", Characters::kIndexSize).data,
                read.array<u8>("characters.blocks", Characters::kBlocks * 64).data};
  words = read.hashed<WordTable>("words");
  words.long_words = read.array<u8>("long_words");
  if (options.model == ModelKind::kBpe) bpe = read.bpe(options.by_character);
  if (options.model == ModelKind::kWordPiece) wordpiece = read.wordpiece(options.by_character);
  if (options.model == ModelKind::kUnigram)
    unigram = UnigramTables(read.bundle("unigram"), options.by_character);
  normalizers = read.bundle("normalizers").all<Normalizer>();
  stages = read.bundle("stages").all<Stage>();
  raw_added = read.added("raw");
  normalized_added = read.added("normalized");
  phrases = {read.hashed<PairTable>("phrases.edges"), read.array<u32>("phrases.accepts"),
             read.set("phrases.openings")};
  marker_spellings = read.hashed<PairTable>("marker_spellings");
  spelled_markers = read.set("spelled_markers");
  lengths = read.array<u16>("lengths");
  outer_spaces = read.array<u16>("outer_spaces");
  bridged = read.set("bridged");
  uncuttable = read.set("uncuttable");
  prefix_ids = read.array<u32>("prefix_ids");
  suffix_ids = read.array<u32>("suffix_ids");
  spellings = read.array<Spelling>("spellings");
  long_spellings = read.array<u8>("long_spellings");
}

}  // namespace lexel
