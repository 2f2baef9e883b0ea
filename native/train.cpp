#include "train.hpp"

NB_MODULE(_trainer, module) {
  lexel::train::bind_counter(module);
  lexel::train::bind_merger(module);
  lexel::train::bind_cover(module);
}
