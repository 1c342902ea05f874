#include "ir/numerics/reduce.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"

namespace tilestep {
namespace {

template <class T, class Combine>
void reduceRows(const T* in, T* out, std::int64_t rows, std::int64_t width, const Combine& combine) {
  if (rows > longestRunningSum) {
    std::vector<T> rest(width);
    reduceRows(in, out, rows / 2, width, combine);
    reduceRows(in + rows / 2 * width, rest.data(), rows - rows / 2, width, combine);
    std::transform(out, out + width, rest.data(), out, combine);
  } else if (width == 1) {
    *out = std::accumulate(in + 1, in + rows, *in, combine);
  } else {
    // A few columns at a time stay in registers down all the rows.
    const auto down = [&]<std::int64_t Columns>(std::int64_t first) {
      std::array<T, Columns> totals;
      for (std::int64_t i = 0; i < Columns; ++i) totals[i] = in[first + i];
      for (std::int64_t row = 1; row < rows; ++row) {
        for (std::int64_t i = 0; i < Columns; ++i) totals[i] = combine(totals[i], in[row * width + first + i]);
      }
      for (std::int64_t i = 0; i < Columns; ++i) out[first + i] = totals[i];
    };
    std::int64_t column = 0;
    for (; column + 16 <= width; column += 16) down.template operator()<16>(column);
    for (; column + 4 <= width; column += 4) down.template operator()<4>(column);
    for (; column < width; ++column) down.template operator()<1>(column);
  }
}

}  // namespace

Tensor identityOf(OpKind combiner, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (combiner) {
    case OpKind::Mul:
      return Tensor::scalar(dtype, 1);
    case OpKind::Max:
      return Tensor::scalar(dtype, dtype == DType::Bool ? 0 : -infinity);
    case OpKind::Min:
      return Tensor::scalar(dtype, infinity);
    case OpKind::And:
      return Tensor::fromInts({dtype, {}}, {-1});
    default:
      return Tensor::scalar(dtype, 0);
  }
}

void reduceMiddleAxis(OpKind combiner, DType dtype, const void* source, void* target, std::int64_t outer,
                      std::int64_t count, std::int64_t inner) {
  visitNative(dtype, [&]<class T> {
    scalar::visitCombiner<T>(combiner, [=](auto combine) {
      for (std::int64_t block = 0; block < outer; ++block) {
        reduceRows(static_cast<const T*>(source) + block * count * inner, static_cast<T*>(target) + block * inner,
                   count, inner, combine);
      }
    });
  });
}

void sortPositions(DType dtype, const void* row, std::int32_t* positions, std::int64_t count, bool descending) {
  using Below = bool (*)(const void*, std::int32_t, std::int32_t);
  const Below below = visitNative(dtype, []<class T>() -> Below {
    return [](const void* keys, std::int32_t left, std::int32_t right) {
      const T a = static_cast<const T*>(keys)[left], b = static_cast<const T*>(keys)[right];
      return a < b || (scalar::isNan(b) && !scalar::isNan(a));
    };
  });
  std::iota(positions, positions + count, 0);
  std::stable_sort(positions, positions + count,
                   [&](std::int32_t a, std::int32_t b) { return descending ? below(row, b, a) : below(row, a, b); });
}

}  // namespace tilestep
