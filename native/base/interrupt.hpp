// Lets a long loop be stopped: after each megabyte of work it checks for Ctrl-C.
#pragma once

#include <functional>

#include "base/bits.hpp"

namespace lexel {

class Interrupt {
 public:
  static constexpr size_t kStep = 1 << 20;

  std::function<void()> check_in;  // throws to abandon the work

  void count(size_t bytes) {
    if ((unchecked_ += bytes) < kStep) return;
    unchecked_ = 0;
    if (check_in) check_in();
  }
  // For a loop that passes each position in turn.
  LEXEL_INLINE void at(size_t position) {
    if (position % kStep == kStep - 1) count(kStep);
  }

 private:
  size_t unchecked_ = 0;
};

}  // namespace lexel
