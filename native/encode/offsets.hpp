// Where in a text each token came from, as in lexel/pipeline/offsets.py.
#pragma once

#include "encode/worker.hpp"

namespace lexel {

// It follows the encoding of one text, block by block.
class Tracer {
 public:
  struct Token {
    u64 start, end;
    u64 word;  // the number of its piece, where an added token counts as one
  };

  // Places are counted `in_bytes`, or else in characters.
  Tracer(const Tables& tables, bool in_bytes) : tables_(tables), in_bytes_(in_bytes) {}

  Buffer<Token> tokens;

  void start_block(Span<u8> block);
  void add_token(const Aligned& text);
  // The run has just been settled, with no other in the backlog.
  void add_run(const Worker& worker, const Aligned& text, const Run& run, const u32* slots,
               bool starts_segment);
  void add_special(size_t count);  // as the post-processor adds them

  // Where the tokens spell the `text` itself, gives each just its own bytes of a character.
  void narrow_to_bytes(Span<u8> text, Span<u32> ids);

  // For a block that must be done again.
  void forget_block() {
    tokens.size = first_token_, words_ = first_word_, characters_ = bytes_ = 0;
  }

 private:
  struct Spaces {
    u64 leading, trailing;
  };

  Spaces outer_spaces(Span<u8> text, bool is_spelled) const;
  void add(const Aligned& text, size_t first, size_t last, u32 id);
  void add(const Aligned& text, size_t first, size_t last, Spaces spaces);

  const Tables& tables_;
  const bool in_bytes_;
  size_t first_token_ = 0, first_word_ = 0, words_ = 0, special_count_ = 0;
  // What comes before this block, and what it has. If those two are alike, it needs no table.
  size_t characters_before_ = 0, bytes_before_ = 0, characters_ = 0, bytes_ = 0;
  Buffer<u32> character_of_byte_, byte_of_character_;
  Buffer<ByteRange> ranges_;
};

}  // namespace lexel
