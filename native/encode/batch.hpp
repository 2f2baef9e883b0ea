// Encoding whole texts, on one thread or several.
#pragma once

#include "encode/block.hpp"
#include "split/cuts.hpp"

namespace lexel {

constexpr size_t kNoLimit = ~size_t{0};

struct Request {
  const Tables& tables;
  const InstructionSet& loops;
  Cache& cache;
  bool add_special_tokens;  // with the ids that the post-processor adds
  bool plain;
  Place place = Place::kAtStart;
  size_t max_tokens = kNoLimit;
};

// Lends out this thread's worker, whose buffers are then warm for the next call.
class WorkerLease {
 public:
  explicit WorkerLease(const Request& request);
  ~WorkerLease();
  Worker& operator*() const { return *worker_; }
  Worker* operator->() const { return worker_.get(); }

 private:
  std::unique_ptr<Worker> worker_;
};

// Encodes the text between two cuts. Its ids are among the worker's once that has settled.
void encode_part(const Request& request, Worker& worker, const Text& text, size_t from, size_t to);

// The ids of a result. Fresh pages cost a tenth of the time, so a result that is dropped leaves its
// own to the next.
struct Output : Buffer<u8> {
  Output() = default;
  Output(Output&&) = default;
  ~Output();
  void reserve(size_t bytes);
};

struct Rows {
  Output ids;
  Buffer<std::int64_t> offsets;
};

// `id_bytes` is 2 or 4, or 0 to count only. `threads` of 0 means every core that the process may
// use. `check_in` runs now and then on the calling thread, and throws to stop them all.
Rows encode_rows(const Request& request, Span<Text> texts, size_t id_bytes, size_t threads,
                 const std::function<void()>& check_in);

}  // namespace lexel
