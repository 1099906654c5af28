#include "frames/mirror.h"

#include <algorithm>
#include <cstring>

namespace doomfast {

void mirror_rows(uint8_t* pixels, size_t rows, size_t width) {
  constexpr ptrdiff_t kWord = sizeof(uint64_t);
  for (; rows > 0; --rows, pixels += width) {
    uint8_t* left = pixels;
    uint8_t* right = pixels + width;
    // The last two words may overlap. Both are read before either is written, so that is fine.
    for (; right - left >= kWord; left += kWord, right -= kWord) {
      uint64_t from_left = 0;
      uint64_t from_right = 0;
      std::memcpy(&from_left, left, kWord);
      std::memcpy(&from_right, right - kWord, kWord);
      from_left = __builtin_bswap64(from_left);
      from_right = __builtin_bswap64(from_right);
      std::memcpy(left, &from_right, kWord);
      std::memcpy(right - kWord, &from_left, kWord);
    }
    if (left < right) std::reverse(left, right);
  }
}

}  // namespace doomfast
