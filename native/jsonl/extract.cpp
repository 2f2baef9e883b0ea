// lexel._jsonl: copies one string field out of each line of JSON Lines.
//
// It accepts only lines that Python's `json` reads to the same text. Any other line, sound or not,
// is passed over and left to Python, which also words the errors.

#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace nb = nanobind;

namespace {

using Byte = unsigned char;

constexpr size_t kSlack = 32;  // text is copied this much at a time, so a write may overshoot
constexpr int kMaxDepth = 64;
constexpr ptrdiff_t kMaxDigits = 600;  // Python may refuse an integer of over 640

// What the byte after a backslash stands for; 0 for "u", and for any that JSON does not allow.
constexpr auto kEscapes = [] {
  constexpr std::string_view written = "ntrbf\"\\/", meant = "\n\t\r\b\f\"\\/";
  std::array<Byte, 256> table{};
  for (size_t i = 0; i < written.size(); ++i) table[written[i]] = meant[i];
  return table;
}();

// Copies 16 bytes. Gives a bit for each that is a quote, a backslash, a control or a high byte.
NB_INLINE uint64_t copy_and_mark(const Byte* from, Byte* to) {
  using Lanes = signed char __attribute__((vector_size(16)));  // SSE2 or NEON
  Lanes bytes;
  std::memcpy(&bytes, from, 16);
  std::memcpy(to, &bytes, 16);
  const auto stops = (bytes < 0x20) | (bytes == '"') | (bytes == '\\');
#ifdef __SSE2__
  return _mm_movemask_epi8(__m128i(stops));
#else
  uint64_t halves[2];
  std::memcpy(halves, &stops, 16);
  const auto bits = [](uint64_t half) {
    return (half & 0x8080808080808080) * 0x2040810204081 >> 56;
  };
  return bits(halves[0]) | bits(halves[1]) << 8;
#endif
}

// Reads one line. No method reads past `end` or moves past a newline.
struct Parser {
  const Byte* at;
  const Byte* end;
  Byte* out;  // never further into its buffer than `at` is, since no escape grows

  int peek() const { return at < end ? *at : -1; }

  bool take(int byte) { return peek() == byte && (++at, true); }

  bool take(std::string_view word) {
    if (size_t(end - at) < word.size() || std::memcmp(at, word.data(), word.size())) return false;
    at += word.size();
    return true;
  }

  void skip_space() {
    while (take(' ') || take('\t') || take('\r')) {
    }
  }

  bool at_line_end() {
    skip_space();
    return at == end || *at == '\n';
  }

  bool digits() {
    const Byte* start = at;
    while (peek() >= '0' && peek() <= '9') ++at;
    return at > start && at - start < kMaxDigits;
  }

  bool number() {
    take('-');
    if (!take('0') && !digits()) return false;
    if (take('.') && !digits()) return false;
    if (!take('e') && !take('E')) return true;
    if (!take('+')) take('-');
    return digits();
  }

  NB_INLINE bool hex(uint32_t& code) {
    code = 0;
    for (int i = 0; i < 4; ++i, ++at) {
      int digit = peek() - '0', letter = (peek() | 0x20) - 'a';
      if (digit >= 0 && digit < 10)
        code = code << 4 | digit;
      else if (letter >= 0 && letter < 6)
        code = code << 4 | (letter + 10);
      else
        return false;
    }
    return true;
  }

  // After "\u". A lone surrogate is left to Python.
  NB_INLINE bool unicode_escape() {
    uint32_t code, low;
    if (!hex(code)) return false;
    if (code >= 0xD800 && code < 0xE000) {
      if (code >= 0xDC00 || !take("\\u") || !hex(low) || low >> 10 != 0x37) return false;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    static constexpr Byte leads[] = {0, 0xC0, 0xE0, 0xF0};
    int rest = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = Byte(leads[rest] | code >> 6 * rest);
    while (rest--) *out++ = Byte(0x80 | (code >> 6 * rest & 0x3F));
    return true;
  }

  // After a backslash.
  NB_INLINE bool escape() {
    if (take('u')) return unicode_escape();
    return at < end && (*out++ = kEscapes[*at]) && ++at;
  }

  // A character of two to four bytes, if it is well formed by table 3-7 of the Unicode standard.
  NB_INLINE bool wide_character() {
    if (end - at < 4) return false;  // too near the end to be in a closed string and object
    Byte lead = at[0], second = at[1];
    auto continues = [this](int i) { return (at[i] & 0xC0) == 0x80; };
    if (lead < 0xC2 || lead > 0xF4 || !continues(1)) return false;
    int length = 2;
    if (lead >= 0xF0) {
      if (!continues(2) || !continues(3)) return false;
      if (lead == 0xF0 ? second < 0x90 : lead == 0xF4 && second > 0x8F) return false;
      length = 4;
    } else if (lead >= 0xE0) {
      if (!continues(2)) return false;
      if (lead == 0xE0 ? second < 0xA0 : lead == 0xED && second > 0x9F) return false;
      length = 3;
    }
    std::memcpy(out, at, 4);
    at += length, out += length;
    return true;
  }

  // Appends a string's text to the output.
  bool string() {
    Parser local = *this;  // a write through `out` could alias `this`, but not a local
    bool closed = local.take('"') && local.rest_of_string();
    *this = local;
    return closed;
  }

  NB_INLINE bool rest_of_string() {
    for (;;) {
      while (size_t(end - at) >= kSlack + 1) {
        const uint64_t stops = copy_and_mark(at, out) | copy_and_mark(at + 16, out + 16) << 16;
        if (!stops) {
          at += kSlack, out += kSlack;
          continue;
        }
        const size_t plain = __builtin_ctzll(stops);
        at += plain, out += plain;
        if (at[0] != '\\' || !kEscapes[at[1]]) break;
        *out++ = kEscapes[at[1]];
        at += 2;
      }
      if (take('"')) return true;
      if (take('\\')) {
        if (!escape()) return false;
      } else if (peek() >= 0x80) {
        while (peek() >= 0x80)
          if (!wide_character()) return false;
      } else if (peek() >= 0x20) {
        *out++ = *at++;
      } else {
        return false;
      }
    }
  }

  // Items between commas, up to the bracket `close`.
  template <typename Item>
  bool items(int close, Item item) {
    skip_space();
    if (take(close)) return true;
    do {
      skip_space();
      if (!item()) return false;
      skip_space();
    } while (take(','));
    return take(close);
  }

  // A member's name and its colon. The name lasts until more is written.
  bool name(std::string_view& text) {
    Byte* start = out;
    if (!string()) return false;
    text = {reinterpret_cast<char*>(start), size_t(out - start)};
    out = start;
    skip_space();
    if (!take(':')) return false;
    skip_space();
    return true;
  }

  bool skip_value(int depth) {
    if (depth > kMaxDepth) return false;
    std::string_view unused;
    if (take('{')) return items('}', [&] { return name(unused) && skip_value(depth + 1); });
    if (take('[')) return items(']', [&] { return skip_value(depth + 1); });
    if (peek() != '"') return take("true") || take("false") || take("null") || number();
    Byte* start = out;
    bool closed = string();
    out = start;
    return closed;
  }

  // An object that has `field` exactly once, as a string.
  bool record(std::string_view field) {
    int found = 0;
    auto member = [&] {
      std::string_view text;
      return name(text) && (text == field ? ++found && string() : skip_value(0));
    };
    return take('{') && items('}', member) && at_line_end() && found == 1;
  }
};

struct PassedOver {
  size_t line, documents_before, start, end;
};

struct View : Py_buffer {
  View(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), this, flags)) throw nb::python_error();
  }
  View(const View&) = delete;
  ~View() { PyBuffer_Release(this); }
};

nb::tuple extract(nb::handle data, nb::bytes field, nb::handle text) {
  View input(data, PyBUF_SIMPLE), output(text, PyBUF_WRITABLE);
  if (size_t(output.len) < size_t(input.len) + kSlack) throw nb::value_error("no room for text");
  std::string_view name(field.c_str(), field.size());
  std::vector<int64_t> offsets{0};
  std::vector<PassedOver> passed_over;
  size_t line = 0;
  {
    nb::gil_scoped_release unlocked;
    const Byte* first = static_cast<const Byte*>(input.buf);
    Byte* written = static_cast<Byte*>(output.buf);
    for (Parser parser{first, first + input.len, written}; parser.at < parser.end; ++line) {
      size_t start = parser.at - first;
      if (parser.at_line_end()) {
        // A blank line holds no document.
      } else if (parser.record(name)) {
        offsets.push_back(parser.out - written);
      } else {
        const void* newline = std::memchr(parser.at, '\n', parser.end - parser.at);
        parser.at = newline ? static_cast<const Byte*>(newline) : parser.end;
        parser.out = written + offsets.back();
        passed_over.push_back({line, offsets.size() - 1, start, size_t(parser.at - first)});
      }
      parser.take('\n');
    }
  }
  nb::list others;
  for (const PassedOver& other : passed_over)
    others.append(nb::make_tuple(other.line, other.documents_before, other.start, other.end));
  return nb::make_tuple(nb::bytes(offsets.data(), offsets.size() * sizeof(int64_t)), line, others);
}

}  // namespace

NB_MODULE(_jsonl, module) {
  module.attr("SLACK") = kSlack;
  module.def("extract", &extract);
}
