// Python's objects in and out. A short call spends more time here than in encoding, so this file
// reads strings, lists and integers in place, which the stable ABI does not allow.
#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <memory>
#include <vector>

#include "text/decode.hpp"
#include "text/text.hpp"

namespace lexel {

namespace nb = nanobind;

[[noreturn]] inline void raise_input_error(const nb::str& message) {
  PyErr_SetObject(nb::module_::import_("lexel.errors").attr("InputError").ptr(), message.ptr());
  throw nb::python_error();
}

inline void set_input_error(const char* message) {
  PyErr_SetString(nb::module_::import_("lexel.errors").attr("InputError").ptr(), message);
}

inline nb::object checked(PyObject* created) {
  if (!created) throw nb::python_error();
  return nb::steal(created);
}

inline void check_signals() {
  if (PyErr_CheckSignals()) throw nb::python_error();
}

// Keeps other objects' memory in place for as long as it lives.
class Views {
 public:
  Views() = default;
  Views(const Views&) = delete;
  ~Views() {
    for (Py_buffer& view : views_) PyBuffer_Release(&view);
  }

  template <class T>
  Span<T> hold(nb::handle owner) {
    Py_buffer view;
    if (PyObject_GetBuffer(owner.ptr(), &view, PyBUF_SIMPLE)) throw nb::python_error();
    views_.push_back(view);
    return {static_cast<const T*>(view.buf), view.len / sizeof(T)};
  }

 private:
  std::deque<Py_buffer> views_;
};

// False unless the object is a str or bytes.
inline bool read_text(PyObject* object, Text& text) {
  if (PyBytes_Check(object)) {
    text = {PyBytes_AS_STRING(object), size_t(PyBytes_GET_SIZE(object)), Text::Form::kUtf8};
    return true;
  }
  if (!PyUnicode_Check(object)) return false;
#if PY_VERSION_HEX < 0x030C0000
  if (PyUnicode_READY(object)) throw nb::python_error();
#endif
  const int width = PyUnicode_KIND(object);
  text = {PyUnicode_DATA(object), size_t(PyUnicode_GET_LENGTH(object)),
          PyUnicode_IS_ASCII(object) ? Text::Form::kUtf8
          : width == 1               ? Text::Form::kLatin1
          : width == 2               ? Text::Form::kUcs2
                                     : Text::Form::kUcs4};
  return true;
}

// Appends the rows of an Arrow string or binary array.
template <class Offset>
void read_column(Span<Offset> offsets, Span<u8> data, std::vector<Text>& texts) {
  for (size_t row = 0; row + 1 < offsets.size; ++row) {
    const u64 from = load<Offset>(offsets.data + row), to = load<Offset>(offsets.data + row + 1);
    if (from > to || to > data.size)
      raise_input_error(nb::str("the Arrow array's offsets are damaged"));
    texts.push_back({data.data + from, to - from, Text::Form::kUtf8});
  }
}

// Anything negative or huge comes out too large to be an id.
LEXEL_INLINE u64 read_id(PyObject* object) {
  if (PyLong_CheckExact(object)) {
    const auto* number = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX < 0x030C0000
    if (size_t(Py_SIZE(object)) <= 1) return Py_SIZE(object) * number->ob_digit[0];
#else
    if (PyUnstable_Long_IsCompact(number)) return PyUnstable_Long_CompactValue(number);
#endif
  }
  const nb::object held = nb::borrow(object);
  const Py_ssize_t id = PyNumber_AsSsize_t(object, nullptr);
  if (id == -1 && PyErr_Occurred()) throw nb::python_error();
  return id;
}

// Python's own decoder guesses that the text is ASCII, and copies it each time that proves wrong.
inline nb::object make_str(Span<u8> text) {
  size_t length = 0;
  u8 largest = 0;
  for (size_t first = 0; first < text.size; first += 240) {
    u8 leads = 0;  // a count of one byte lets the compiler use vectors
    for (u8 byte : Span<u8>{text.data + first, std::min<size_t>(240, text.size - first)})
      leads += !continues(byte), largest = std::max(largest, byte);
    length += leads;
  }
  if (text.size > 1) {  // Python shares its strings of one character
    const u32 limit = largest < 0x80   ? 0x7F
                      : largest < 0xC4 ? 0xFF
                      : largest < 0xF0 ? 0xFFFF
                                       : 0x10FFFF;
    nb::object str = checked(PyUnicode_New(length, limit));
    void* data = PyUnicode_DATA(str.ptr());
    if (length >= kHugeForDecoding) prefer_huge_pages(data, length * PyUnicode_KIND(str.ptr()));
    if (limit <= 0xFF     ? widen(text, static_cast<u8*>(data))
        : limit <= 0xFFFF ? widen(text, static_cast<u16*>(data))
                          : widen(text, static_cast<u32*>(data)))
      return str;
  }
  return checked(
      PyUnicode_DecodeUTF8(reinterpret_cast<const char*>(text.data), text.size, "replace"));
}

// One int object for each id, made when first needed: a list of them then costs no allocations.
class IdObjects {
 public:
  explicit IdObjects(size_t count) : count_(count), pages_(count * sizeof(PyObject*)) {}
  ~IdObjects() {
    for (size_t id = 0; id < count_; ++id) Py_XDECREF(objects()[id]);
  }

  nb::object list(Span<u32> ids) {
    nb::object list = checked(PyList_New(ids.size));
    PyObject** items = PySequence_Fast_ITEMS(list.ptr());
    prefer_huge_pages(items, ids.size * sizeof(PyObject*));
    for (size_t first = 0; first < ids.size; first += kStep) {
      fill({ids.data + first, std::min(kStep, ids.size - first)}, items + first);
      if (first && first % (1 << 22) == 0) check_signals();
    }
    return list;
  }

 private:
  static constexpr size_t kStep = 256;

  // The table and then the objects are asked for from memory before they are needed.
  void fill(Span<u32> ids, PyObject** items) {
    u32 largest = 0;
    for (u32 id : ids) largest = std::max(largest, id);
    if (largest >= count_) raise_input_error(nb::str("the tokenizer's tables are damaged"));
    for (u32 id : ids) __builtin_prefetch(objects()[id]);
    for (u32 id : ids) {
      PyObject*& object = objects()[id];
      if (!object) object = checked(PyLong_FromLong(id)).release().ptr();
      *items++ = Py_NewRef(object);
    }
  }

  PyObject** objects() const { return reinterpret_cast<PyObject**>(pages_.data()); }

  const size_t count_;
  const Pages pages_;
};

// Memory that NumPy can wrap without a copy.
struct Memory {
  template <class AnyBuffer>
  explicit Memory(AnyBuffer buffer) : data(buffer.data()), size(buffer.size * sizeof buffer[0]) {
    buffer.trim();
    owner = std::make_shared<AnyBuffer>(std::move(buffer));
  }

  static int lend(PyObject* self, Py_buffer* view, int flags) {
    const Memory& memory = *nb::inst_ptr<Memory>(self);
    return PyBuffer_FillInfo(view, self, memory.data, memory.size, false, flags);
  }

  void* data;
  size_t size;
  std::shared_ptr<void> owner;
};

}  // namespace lexel
