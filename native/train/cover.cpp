// How a set of phrases covers a run of pieces, leftmost-longest, and what each phrase saves.
#include "train/train.hpp"

namespace lexel::train {
namespace {

constexpr unsigned kMaxLength = 7;

class Cover {
 public:
  explicit Cover(uint32_t size) : lengths_(size, 1 << 1), starts_(size, true) {}

  // Adds the phrase of `length` pieces that occurs at the rising `places`, or takes it away.
  // Gives the tokens saved at each place; overlaps with other phrases are paid for.
  auto toggle(const Array<uint32_t>& places, unsigned length) {
    require(length >= 2 && length <= kMaxLength, "a phrase has 2 to 7 pieces");
    for (size_t i = 0; i < places.size(); ++i)
      require(size_t(places(i)) + length <= lengths_.size(), "a phrase runs past the end");
    std::vector<int32_t> saved(places.size());
    // Adding from the left and removing from the right keeps each repair short, even in text
    // that repeats one phrase.
    const bool removing = places.size() > 0 && lengths_[places(0)] >> length & 1;
    for (size_t n = 0; n < places.size(); ++n) {
      const size_t i = removing ? places.size() - 1 - n : n;
      const size_t at = places(i), before = next(at);
      lengths_[at] ^= uint8_t(1 << length);
      if (starts_[at]) saved[i] = reroute(before, next(at));
    }
    return to_numpy(std::move(saved));
  }

 private:
  size_t next(size_t at) const {
    unsigned length = kMaxLength;
    while (!(lengths_[at] >> length & 1)) --length;
    return at + length;
  }

  // Follows the old and the new path until they meet, and moves the starts onto the new one.
  int32_t reroute(size_t old_path, size_t new_path) {
    int32_t saved = 0;
    while (old_path != new_path) {
      const bool is_new = new_path < old_path;
      size_t& behind = is_new ? new_path : old_path;
      starts_[behind] = is_new;
      saved += is_new ? -1 : 1;
      behind = next(behind);
    }
    return saved;
  }

  std::vector<uint8_t> lengths_;  // bit n is set where a chosen phrase of n pieces begins
  std::vector<uint8_t> starts_;   // whether a token begins at each piece
};

}  // namespace

void bind_cover(nb::module_& module) {
  nb::class_<Cover>(module, "Cover").def(nb::init<uint32_t>()).def("toggle", &Cover::toggle);
}

}  // namespace lexel::train
