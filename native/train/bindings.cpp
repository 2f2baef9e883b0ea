#include "train/train.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

NB_MODULE(_trainer, module) {
  lexel::train::bind_counter(module);
  lexel::train::bind_merger(module);
  lexel::train::bind_cover(module);
  // glibc keeps what a thread has freed for that thread, even once it has ended.
  module.def("release_freed_memory", [] {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  });
}
