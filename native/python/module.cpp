// The kernel as Python sees it; src/lexel/_kernel.pyi documents each name.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <chrono>

#include "encode/batch.hpp"
#include "encode/offsets.hpp"
#include "python/builders.hpp"
#include "python/objects.hpp"
#include "split/cuts.hpp"
#include "text/decode.hpp"

namespace lexel {
namespace {

constexpr size_t kShortText = 8 << 10;  // below this, giving up the GIL costs more than it frees

nb::bytes bytes_object(Span<u8> bytes) { return nb::bytes(bytes.data, bytes.size); }

const InstructionSet& instruction_set_named(const char* name) {
  for (const InstructionSet* set : instruction_sets())
    if (std::strcmp(set->name, name) == 0) return *set;
  throw std::invalid_argument("no such instruction set");
}

Text text_argument(nb::handle object, std::optional<size_t> row = {}) {
  Text text;
  if (read_text(object.ptr(), text)) return text;
  const std::string place = row ? "text " + std::to_string(*row) + " of the batch" : "text";
  throw nb::type_error(
      (place + " must be str or bytes, not " + Py_TYPE(object.ptr())->tp_name).c_str());
}

// A token often starts where the one before ends, and then the two share that int.
nb::object span_list(Span<Tracer::Token> tokens) {
  nb::object spans = checked(PyList_New(tokens.size)), end = nb::int_(0);
  for (size_t i = 0; i < tokens.size; ++i) {
    const nb::object start =
        tokens[i].start == (i ? tokens[i - 1].end : 0) ? end : nb::int_(tokens[i].start);
    end = nb::int_(tokens[i].end);
    nb::object span = checked(PyTuple_Pack(2, start.ptr(), end.ptr()));
    PyObject_GC_UnTrack(span.ptr());  // two ints make no cycle, so the collector need not look
    PyList_SET_ITEM(spans.ptr(), i, span.release().ptr());
    if (i % (1 << 20) == 0) check_signals();
  }
  return spans;
}

class Kernel {
 public:
  Kernel(nb::dict tables, const char* instruction_set, size_t cache_bytes)
      : tables_([&](const std::string& name) {
          if (!tables.contains(name.c_str()))
            throw std::invalid_argument("the table " + name + " is missing");
          return views_.hold<u8>(tables[name.c_str()]);
        }),
        loops_(instruction_set_named(instruction_set)),
        id_objects_(tables_.spellings.size) {
    reset_cache(cache_bytes);
  }

  void reset_cache(size_t bytes) { cache_ = std::make_shared<Cache>(bytes); }

  nb::object encode(nb::handle object, bool add_special_tokens, bool plain, size_t max_tokens,
                    size_t threads, bool at_start) {
    const Text text = text_argument(object);
    const auto cache = cache_;  // a resize from another thread must not free it under this call
    const Request request{tables_,   loops_,
                          *cache,    add_special_tokens,
                          plain,     at_start ? Place::kAtStart : Place::kAfterMarker,
                          max_tokens};
    if (text.size < kShortText) {
      const WorkerLease worker(request);
      encode_part(request, *worker, text, 0, text.size);
      worker->settle();
      return id_objects_.list(worker->ids.span());
    }
    const Rows rows = without_gil(request, {&text, 1}, sizeof(u32), threads);
    return id_objects_.list(
        {reinterpret_cast<const u32*>(rows.ids.data()), rows.ids.size / sizeof(u32)});
  }

  nb::tuple encode_batch(nb::tuple objects, nb::list columns, bool add_special_tokens, bool plain,
                         size_t max_tokens, size_t threads, size_t id_bytes) {
    std::vector<Text> texts;
    texts.reserve(objects.size());
    for (nb::handle object : objects)
      texts.push_back(objects.size() > 1 ? text_argument(object, texts.size())
                                         : text_argument(object));
    Views views;
    for (nb::handle column : columns) {
      const Span<u8> data = views.hold<u8>(column[1]);
      nb::cast<bool>(column[2]) ? read_column(views.hold<u64>(column[0]), data, texts)
                                : read_column(views.hold<u32>(column[0]), data, texts);
    }
    const auto cache = cache_;
    const Request request{tables_, loops_,          *cache,    add_special_tokens,
                          plain,   Place::kAtStart, max_tokens};
    Rows rows = without_gil(request, {texts.data(), texts.size()}, id_bytes, threads);
    return nb::make_tuple(Memory(std::move(rows.ids)), Memory(std::move(rows.offsets)));
  }

  nb::object encode_pieces(nb::list pieces, bool plain) {
    const auto cache = cache_;
    const WorkerLease worker({tables_, loops_, *cache, false, plain});
    worker->interrupt.check_in = check_signals;
    size_t count = worker->edges[0] = 0;
    const auto flush = [&] {
      loops_.add_run(*worker, {worker->text.data(), worker->edges, worker->edges + 1, count}, true);
      worker->settle();
      count = worker->text.size = 0;
    };
    for (nb::handle piece : pieces) {
      if (PyLong_Check(piece.ptr())) {
        flush();
        worker->ids.push(nb::cast<u32>(piece));
        continue;
      }
      const Text text = text_argument(piece);
      append_utf8(text, 0, text.size, worker->text);
      check_block_size(worker->text.size);
      worker->edges[++count] = worker->text.size;
      if (count == kRunPieces) flush();
    }
    flush();
    spell_out_markers(*worker, 0);
    return id_objects_.list(worker->ids.span());
  }

  nb::bytes piece_ends(nb::handle object) const {
    const Text text = text_argument(object);
    Buffer<u32> edges;
    {
      const nb::gil_scoped_release released;
      Buffer<u8> padded;
      append_utf8(text, 0, text.size, padded);
      check_block_size(padded.size);
      edges.push(0);
      while (edges[edges.size - 1] < padded.size)
        edges.size += loops_.scan(tables_, padded.span(), edges.room(kRunRoom) - 1);
    }
    return nb::bytes(edges.data() + 1, (edges.size - 1) * sizeof(u32));
  }

  size_t find_cut(nb::handle object, size_t from) const {
    const Text text = text_argument(object);
    Interrupt never;
    return next_cut(tables_, text, from, never);
  }

  nb::tuple encode_with_offsets(nb::handle object, bool add_special_tokens, bool plain,
                                size_t max_tokens, bool with_words) {
    const Text text = text_argument(object);
    const bool in_bytes = PyBytes_Check(object.ptr());
    const auto cache = cache_;
    const Request request{tables_, loops_,          *cache,    add_special_tokens,
                          plain,   Place::kAtStart, max_tokens};
    const WorkerLease worker(request);
    Tracer tracer(tables_, in_bytes);
    worker->tracer = &tracer;
    {
      std::optional<nb::gil_scoped_release> released;
      if (text.size >= kShortText)
        released.emplace(), worker->interrupt.check_in = signal_checker();
      encode_part(request, *worker, text, 0, text.size);
      if (in_bytes)
        tracer.narrow_to_bytes({static_cast<const u8*>(text.data), text.size}, worker->ids.span());
    }
    const Span<Tracer::Token> tokens{tracer.tokens.data(),
                                     std::min(worker->ids.size, tracer.tokens.size)};
    nb::list words;
    for (size_t i = 0; with_words && i < tokens.size; ++i) words.append(tokens[i].word);
    return nb::make_tuple(id_objects_.list(worker->ids.span()), span_list(tokens), words);
  }

  nb::object decode_ids(nb::handle ids, bool skip_special, bool at_start, bool as_text) const {
    Buffer<u8> text(kHugeForDecoding);
    PyList_Check(ids.ptr()) || PyTuple_Check(ids.ptr()) ? decode_sequence(ids, skip_special, text)
                                                        : decode_array(ids, skip_special, text);
    const size_t stripped =
        at_start && tables_.options.strip_first_space && text.size && text[0] == ' ';
    const Span<u8> bytes{text.data() + stripped, text.size - stripped};
    return as_text ? make_str(bytes) : bytes_object(bytes);
  }

  nb::object spelling(size_t id) const {
    const Span<u8> bytes = spelling_of(tables_, id);
    return bytes.data ? nb::object(bytes_object(bytes)) : nb::none();
  }

  size_t vocab_size() const { return tables_.spellings.size; }
  bool is_native() const { return tables_.options.finds_pieces; }
  bool has_scanner() const { return tables_.options.style != Style::kNone; }
  bool has_decoder_steps() const { return tables_.options.has_decoder_steps; }
  const char* instruction_set() const { return loops_.name; }

 private:
  static constexpr size_t kDecodeStep = 256;

  static Rows without_gil(const Request& request, Span<Text> texts, size_t id_bytes,
                          size_t threads) {
    const nb::gil_scoped_release released;
    return encode_rows(request, texts, id_bytes, threads, signal_checker());
  }

  // To be called without the GIL.
  static std::function<void()> signal_checker() {
    return [due = std::chrono::steady_clock::now() + kSignalInterval]() mutable {
      if (std::chrono::steady_clock::now() < due) return;
      const nb::gil_scoped_acquire held;
      check_signals();
      due = std::chrono::steady_clock::now() + kSignalInterval;
    };
  }
  // Taking the GIL back can mean a wait of milliseconds, so it is not done more often.
  static constexpr std::chrono::milliseconds kSignalInterval{100};

  [[noreturn]] void raise_unknown(nb::handle id, size_t position) const {
    raise_input_error(
        nb::str("id {} (at position {}) is not in the vocabulary, whose ids run from 0 to {}")
            .format(id, position, vocab_size() - 1));
  }

  // The size is read anew for each id, since an object's `__index__` may change the list.
  void decode_sequence(nb::handle sequence, bool skip_special, Buffer<u8>& text) const {
    PyObject* ids = sequence.ptr();
    text.room(Py_SIZE(ids) * 6);
    for (Py_ssize_t first = 0; first < Py_SIZE(ids); first += kDecodeStep) {
      u64 step[kDecodeStep];
      size_t count = 0;
      for (Py_ssize_t i = first + kDecodeStep;
           i < std::min<Py_ssize_t>(first + 2 * kDecodeStep, Py_SIZE(ids)); ++i)
        __builtin_prefetch(PySequence_Fast_GET_ITEM(ids, i));
      for (; count < kDecodeStep && first + Py_ssize_t(count) < Py_SIZE(ids); ++count)
        step[count] = read_id(PySequence_Fast_GET_ITEM(ids, first + count));
      if (const size_t done = decode(tables_, {step, count}, skip_special, text); done < count)
        raise_unknown(nb::object(sequence[nb::int_(first + done)]), first + done);
      if (first && first % (1 << 22) == 0) check_signals();
    }
  }

  void decode_array(nb::handle array, bool skip_special, Buffer<u8>& text) const {
    Views views;
    const Span<u64> ids = views.hold<u64>(array);
    text.room(ids.size * 6);
    for (size_t first = 0; first < ids.size; first += kDecodeStep) {
      const size_t count = std::min(kDecodeStep, ids.size - first);
      if (const size_t done = decode(tables_, {ids.data + first, count}, skip_special, text);
          done < count)
        raise_unknown(nb::object(array[nb::int_(first + done)]), first + done);
      if (first && first % (1 << 22) == 0) check_signals();
    }
  }

  Views views_;
  const Tables tables_;
  const InstructionSet& loops_;
  IdObjects id_objects_;
  std::shared_ptr<Cache> cache_;
};

}  // namespace
}  // namespace lexel

NB_MODULE(_kernel, module) {
  using namespace lexel;
  nb::set_leak_warnings(false);  // a daemon thread may hold a tokenizer when Python exits
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const std::length_error& too_long) {
      set_input_error(too_long.what());
    } catch (const std::domain_error& unencodable) {
      set_input_error(unencodable.what());
    }
  });

  module.attr("LAYOUT") = kLayout;
  module.attr("NO_LIMIT") = kNoLimit;
  nb::list names;
  for (const InstructionSet* set : instruction_sets()) names.append(set->name);
  module.attr("INSTRUCTION_SETS") = nb::tuple(names);

  module.def("checksum", [](nb::handle data) {
    Views views;
    const Span<u8> bytes = views.hold<u8>(data);
    return checksum(bytes.data, bytes.size);
  });
  bind_table_builders(module);

  static PyType_Slot buffer_slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(Memory::lend)},
                                       {0, nullptr}};
  nb::class_<Memory>(module, "Memory", nb::type_slots(buffer_slots));

  // None gets as far as our own message.
  const auto any = nb::arg().none();
  const nb::arg other;
  nb::class_<Kernel>(module, "Kernel")
      .def(nb::init<nb::dict, const char*, size_t>())
      .def_prop_ro("vocab_size", &Kernel::vocab_size)
      .def_prop_ro("is_native", &Kernel::is_native)
      .def_prop_ro("instruction_set", &Kernel::instruction_set)
      .def("reset_cache", &Kernel::reset_cache)
      .def("encode", &Kernel::encode, any, other, other, other, other, other)
      .def("encode_batch", &Kernel::encode_batch)
      .def("encode_pieces", &Kernel::encode_pieces)
      .def("piece_ends", &Kernel::piece_ends)
      .def("next_cut", &Kernel::find_cut)
      .def("encode_with_offsets", &Kernel::encode_with_offsets, any, other, other, other, other)
      .def_prop_ro("has_scanner", &Kernel::has_scanner)
      .def_prop_ro("has_decoder_steps", &Kernel::has_decoder_steps)
      .def("decode", &Kernel::decode_ids)
      .def("spelling", &Kernel::spelling);
}
