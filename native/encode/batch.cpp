#include "encode/batch.hpp"

#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "encode/offsets.hpp"

#ifdef __linux__
#include <sched.h>
#endif

namespace lexel {
namespace {

constexpr size_t kBlockUnits = 16 << 10;  // about one run of pieces
constexpr size_t kTaskUnits = 64 << 10;   // a task outlasts the start of a thread
constexpr size_t kRowUnits = 32;          // what a row costs besides its text

constexpr size_t kLeastSpare = kHugeForEncoding, kMostSpare = 8 << 20;

#ifdef __MINGW32__
// There a thread's variables are freed before their destructors run, so the threads share one.
std::atomic<Worker*> idle_worker{nullptr};
std::unique_ptr<Worker> swap_idle(std::unique_ptr<Worker> worker) {
  return std::unique_ptr<Worker>(idle_worker.exchange(worker.release()));
}
#else
thread_local std::unique_ptr<Worker> idle_worker;
LEXEL_INLINE std::unique_ptr<Worker> swap_idle(std::unique_ptr<Worker> worker) {
  return std::exchange(idle_worker, std::move(worker));
}
#endif

std::atomic<Buffer<u8>*> spare_output{nullptr};

size_t usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

struct Position {
  size_t row, unit;
};

struct Task {
  Position from, to;
  Buffer<u32> ids;
  bool finished = false;
  size_t first_id = 0;
};

// Threads live for one call only, so a fork never inherits a pool without its threads.
class Batch {
 public:
  Batch(const Request& request, Span<Text> texts, size_t id_bytes)
      : request_(request), texts_(texts), id_bytes_(id_bytes) {
    rows_.offsets.room(texts.size + 1);
    rows_.offsets.size = texts.size + 1;
    rows_.offsets[0] = 0;
  }

  Rows run(size_t threads, const std::function<void()>& check_in) {
    plan(check_in);
    const size_t useful = (tasks_.size() + 1) / 2;
    if (useful > 1) threads = std::min(useful, threads ? threads : usable_cores());
    std::vector<std::thread> helpers;
    guarded([&] {
      try {
        while (useful > 1 && helpers.size() + 1 < threads)
          helpers.emplace_back([this] { guarded([this] { work([] {}); }); });
      } catch (const std::system_error&) {
        // The system has no more threads to give; those that started do the work.
      }
      work(check_in);
      // Another thread may be deep in one unbroken text, and only this one can hear Ctrl-C.
      for (std::unique_lock lock(queue_); placed_ < tasks_.size() && !failed_;) {
        if (progress_.wait_for(lock, std::chrono::milliseconds(50)) == std::cv_status::no_timeout)
          continue;
        lock.unlock(), check_in(), lock.lock();
      }
    });
    for (std::thread& helper : helpers) helper.join();
    if (error_) std::rethrow_exception(error_);
    return std::move(rows_);
  }

 private:
  struct Abandoned {};

  void plan(const std::function<void()>& check_in) {
    Interrupt interrupt;
    interrupt.check_in = check_in;
    const bool cuttable = request_.max_tokens == kNoLimit;
    Position from{0, 0};
    size_t load = 0, likely_ids = 0;
    const auto end_task = [&](Position to) {
      tasks_.push_back({std::exchange(from, to), to, {}});
      load = 0;
    };
    for (size_t row = 0; row < texts_.size; ++row) {
      const Text& text = texts_[row];
      size_t unit = 0;
      while (cuttable && text.size - unit > 2 * kTaskUnits) {
        const size_t cut = next_cut(request_.tables, text, unit + kTaskUnits, interrupt);
        if (cut == text.size) break;
        end_task({row, unit = cut});
      }
      const size_t wanted = std::min(text.size / 4, request_.max_tokens);
      likely_ids += 2 * wanted + 2;
      load += (cuttable ? text.size - unit : 4 * wanted) + kRowUnits;
      if (load >= kTaskUnits || row + 1 == texts_.size) end_task({row + 1, 0});
    }
    rows_.ids.reserve(tasks_.size() > 1 ? likely_ids * id_bytes_ : 0);
  }

  template <class Action>
  void guarded(Action action) {
    try {
      action();
    } catch (...) {
      const std::lock_guard lock(queue_);
      if (!failed_.exchange(true)) error_ = std::current_exception();
      progress_.notify_all();
    }
  }

  void work(const std::function<void()>& check_in) {
    const WorkerLease worker(request_);
    worker->interrupt.check_in = [&] {
      if (failed_) throw Abandoned{};
      check_in();
    };
    for (size_t next; (next = started_++) < tasks_.size();) {
      Task& task = tasks_[next];
      worker->ids.size = worker->row_ends.size = 0;
      for (size_t row = task.from.row; row < task.to.row + (task.to.unit > 0); ++row) {
        const size_t from = row == task.from.row ? task.from.unit : 0;
        const size_t to = row == task.to.row ? task.to.unit : texts_[row].size;
        encode_part(request_, *worker, texts_[row], from, to);
        if (row < task.to.row) worker->backlog.row_ends.push(worker->backlog.slots.size);
      }
      worker->settle();
      std::copy_n(worker->row_ends.data(), worker->row_ends.size,
                  &rows_.offsets[task.from.row + 1]);
      finish(task, worker->ids);
    }
  }

  // A task's place in the output is known once all before it are finished. Nobody waits for that:
  // the thread that closes the gap copies the tasks behind it.
  void finish(Task& task, Buffer<u32>& ids) {
    std::unique_lock lock(queue_);
    std::swap(task.ids, ids);
    task.finished = true;
    if (&task - &tasks_[placed_] > 32) task.ids.trim();  // it waits behind a slow one, with many
    const size_t first = placed_;
    for (; placed_ < tasks_.size() && tasks_[placed_].finished; ++placed_) {
      tasks_[placed_].first_id = id_count_;
      id_count_ += tasks_[placed_].ids.size;
    }
    const size_t last = placed_;
    claim(id_count_ * id_bytes_ - rows_.ids.size);
    if (last == tasks_.size()) progress_.notify_all();
    lock.unlock();
    for (size_t i = first; i < last; ++i) copy_out(tasks_[i]);
    lock.lock();
    for (size_t i = first; i < last; ++i) spare_.push_back(std::move(tasks_[i].ids));
    if (!spare_.empty()) ids = std::move(spare_.back()), spare_.pop_back();
  }

  void claim(size_t bytes) {
    if (rows_.ids.size + bytes + kPadding > rows_.ids.capacity()) {
      const std::lock_guard moving(output_);
      rows_.ids.room(bytes);
    }
    rows_.ids.size += bytes;
  }

  void copy_out(const Task& task) {
    for (size_t row = task.from.row; row < task.to.row; ++row)
      rows_.offsets[row + 1] += task.first_id;
    const std::shared_lock staying(output_);
    u8* out = rows_.ids.data() + task.first_id * id_bytes_;
    const Span<u32> ids = task.ids.span();
    rows_.ids.fault_in(task.first_id * id_bytes_, (task.first_id + ids.size) * id_bytes_);
    if (id_bytes_ == 4) std::copy(ids.begin(), ids.end(), reinterpret_cast<u32*>(out));
    if (id_bytes_ == 2) std::copy(ids.begin(), ids.end(), reinterpret_cast<u16*>(out));
  }

  const Request& request_;
  const Span<Text> texts_;
  const size_t id_bytes_;
  std::vector<Task> tasks_;
  Rows rows_;
  std::atomic<size_t> started_{0};
  std::atomic<bool> failed_{false};
  std::shared_mutex output_;
  std::mutex queue_;  // guards the rest
  std::condition_variable progress_;
  size_t placed_ = 0, id_count_ = 0;
  std::vector<Buffer<u32>> spare_;  // whose pages are touched already
  std::exception_ptr error_;
};

}  // namespace

WorkerLease::WorkerLease(const Request& request) : worker_(swap_idle(nullptr)) {
  if (!worker_) worker_.reset(new Worker);
  worker_->tables = &request.tables;
  worker_->loops = &request.loops;
  worker_->cache = &request.cache;
  worker_->plain = request.plain;
  worker_->tracer = nullptr;
}

WorkerLease::~WorkerLease() {
  worker_->interrupt.check_in = nullptr;
  worker_->reset();
  swap_idle(std::move(worker_));
}

void encode_part(const Request& request, Worker& worker, const Text& text, size_t from, size_t to) {
  Buffer<u32>& ids = worker.ids;
  Tracer* const tracer = worker.tracer;
  // These need the ids of each block before the next.
  const bool is_eager = request.max_tokens != kNoLimit || tracer || worker.spells_markers();
  if (is_eager) worker.settle();
  const size_t first = ids.size;
  const auto add_special = [&](Span<u32> special) {
    (is_eager ? ids : worker.backlog.slots).append(special);
    if (tracer) tracer->add_special(special.size);
  };
  if (request.add_special_tokens && from == 0) add_special(request.tables.prefix_ids);
  for (size_t least = 0; from < to && ids.size - first < request.max_tokens;) {
    const size_t wanted = std::min(request.max_tokens - (ids.size - first), kBlockUnits / 4);
    const size_t units = std::max(4 * wanted, least), before = ids.size;
    const size_t cut =
        from + units >= to ? to : next_cut(request.tables, text, from + units, worker.interrupt);
    check_block_size(cut - from);
    worker.text.size = 0;
    for (size_t at = from; at < cut; at += Interrupt::kStep) {
      append_utf8(text, at, std::min(cut, at + Interrupt::kStep), worker.text);
      worker.interrupt.count(std::min(cut - at, Interrupt::kStep));
    }
    worker.normalizers.has_shifted = false;
    if (tracer) tracer->start_block(worker.text.span());
    encode_block(worker, worker.text.span(), from ? Place::kAfterCut : request.place);
    if (is_eager) worker.settle(), spell_out_markers(worker, before);
    if (tracer && worker.normalizers.has_shifted && cut < to) {  // the shift must cross no cut
      tracer->forget_block();
      ids.size = before, least = to;
      continue;
    }
    from = cut;
  }
  if (request.add_special_tokens && to == text.size) add_special(request.tables.suffix_ids);
  ids.size = first + std::min(ids.size - first, request.max_tokens);
}

Output::~Output() {
  if (size < kLeastSpare || size > kMostSpare) return;
  trim();
  delete spare_output.exchange(new (std::nothrow) Buffer<u8>(std::move(*this)));
}

void Output::reserve(size_t bytes) {
  if (bytes >= kLeastSpare)
    if (const std::unique_ptr<Buffer<u8>> spare{spare_output.exchange(nullptr)})
      Buffer<u8>::operator=(std::move(*spare)), size = 0;
  room(bytes);
}

Rows encode_rows(const Request& request, Span<Text> texts, size_t id_bytes, size_t threads,
                 const std::function<void()>& check_in) {
  return Batch(request, texts, id_bytes).run(threads, check_in);
}

}  // namespace lexel
