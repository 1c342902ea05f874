#include "emu/vertices/workspace.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "ir/numerics/convert.h"
#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::emu {

struct Workspace::Pool {
  std::vector<std::vector<std::byte>> arrays;

  static Pool& ofThisThread() {
    thread_local Pool pool;
    return pool;
  }
};

Workspace::Workspace() : pool_(Pool::ofThisThread()) {}

std::byte* Workspace::take(DType dtype, std::int64_t count) {
  if (taken_ == pool_.arrays.size()) pool_.arrays.emplace_back();
  std::vector<std::byte>& array = pool_.arrays[taken_++];
  if (std::ssize(array) < count * bytesOf(dtype)) array.resize(count * bytesOf(dtype));
  return array.data();
}

const std::byte* Workspace::converted(DType from, const std::byte* source, DType to, std::int64_t count) {
  if (from == to) return source;
  std::byte* const array = take(to, count);
  convertElements(from, source, to, array, count);
  return array;
}

const std::byte* Workspace::repeated(DType dtype, const std::byte* element, std::int64_t count) {
  std::byte* const array = take(dtype, count);
  visitWidth(bytesOf(dtype), [&]<class Bits> {
    Bits bits;
    std::memcpy(&bits, element, sizeof bits);
    std::fill_n(reinterpret_cast<Bits*>(array), count, bits);
  });
  return array;
}

const std::byte* Workspace::expanded(DType dtype, const std::byte* source, const std::vector<bool>& repeats,
                                     const Shape& block) {
  std::array<StridedCopy::Loop, maxRank + 1> loops;  // A convolution's groups take one more axis than its result has.
  std::int64_t stored = 1, count = 1;
  for (std::size_t axis = block.size(); axis-- > 0;) {
    loops.at(axis) = {block[axis], repeats[axis] ? 0 : stored, count};
    stored *= repeats[axis] ? 1 : block[axis];
    count *= block[axis];
  }
  if (stored == count) return source;
  if (stored == 1) return repeated(dtype, source, count);
  std::byte* const array = take(dtype, count);
  StridedCopy(bytesOf(dtype), std::span(loops).first(block.size())).run(source, array);
  return array;
}

void storeRounded(const VertexCall& call, DType from, const std::byte* source, DType to, std::byte* target,
                  std::int64_t count) {
  if (call.noise == nullptr || from != DType::Float32 || to != DType::Float16) {
    convertElements(from, source, to, target, count);
    return;
  }
  constexpr int mantissaBits = 10, lowestExponent = -14;
  const std::uint64_t key = (*call.noise)++;
  for (std::int64_t i = 0; i < count; ++i) {
    double value = reinterpret_cast<const float*>(source)[i];
    if (std::isfinite(value)) {
      const double lastPlace = std::ldexp(1.0, std::max(std::ilogb(value), lowestExponent) - mantissaBits);
      const double draw = scalar::randomBits(i, key >> 32U, key) * 0x1p-32;
      value = std::copysign(std::floor(std::abs(value) / lastPlace + draw) * lastPlace, value);
    }
    convertElements(DType::Float64, &value, to, target + i * bytesOf(to), 1);
  }
}

}  // namespace tilestep::emu
