#include "ir/numerics/reduce.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

/// Reduces `Columns` columns at once, which stay in registers down all the rows. They lie `step` apart.
template <std::int64_t Columns, class T, class Step, class Combine>
void reduceColumns(const T* in, T* out, std::int64_t rows, std::int64_t width, Step step, const Combine& combine) {
  std::array<T, Columns> totals;
  for (std::int64_t i = 0; i < Columns; ++i) totals[i] = in[i * step];
  for (std::int64_t row = 1; row < rows; ++row) {
    for (std::int64_t i = 0; i < Columns; ++i) totals[i] = combine(totals[i], in[row * width + i * step]);
  }
  std::copy_n(totals.begin(), Columns, out);
}

/// Reduces `count` columns, in groups of the largest size that they have. The last group may overlap the one before.
template <std::int64_t Columns, class T, class Step, class Combine>
void reduceInGroups(const T* in, T* out, std::int64_t rows, std::int64_t width, std::int64_t count, Step step,
                    const Combine& combine) {
  if constexpr (Columns > 1) {
    if (count < Columns) return reduceInGroups<Columns / 2>(in, out, rows, width, count, step, combine);
  }
  for (std::int64_t next = 0; next < count; next += Columns) {
    const std::int64_t first = std::min(next, count - Columns);
    reduceColumns<Columns>(in + first * step, out + first, rows, width, step, combine);
  }
}

/// The blocks of the source lie `pitch` apart.
template <class T>
void reduceRuns(OpKind combiner, const T* in, T* out, std::int64_t blocks, std::int64_t pitch, std::int64_t rows,
                std::int64_t width) {
  scalar::visitCombiner<T>(combiner, [=](auto combine) {
    // Single columns are taken from several blocks at once, so that each need not wait for its last term.
    if (width == 1) return reduceInGroups<8>(in, out, rows, 1, blocks, pitch, combine);
    for (std::int64_t block = 0; block < blocks; ++block) {
      reduceInGroups<16>(in + block * pitch, out + block * width, rows, width, width, std::integral_constant<int, 1>(),
                         combine);
    }
  });
}

TILESTEP_FOR_EACH_VECTOR_WIDTH
void reduceRuns(OpKind combiner, const float* in, float* out, std::int64_t blocks, std::int64_t pitch,
                std::int64_t rows, std::int64_t width) {
  reduceRuns<float>(combiner, in, out, blocks, pitch, rows, width);
}

template <class T>
void reduceInHalves(OpKind combiner, const T* in, T* out, std::int64_t blocks, std::int64_t pitch, std::int64_t rows,
                    std::int64_t width) {
  if (rows <= longestRunningSum) {
    reduceRuns(combiner, in, out, blocks, pitch, rows, width);
    return;
  }
  std::vector<T> rest(blocks * width);
  reduceInHalves(combiner, in, out, blocks, pitch, rows / 2, width);
  reduceInHalves(combiner, in + rows / 2 * width, rest.data(), blocks, pitch, rows - rows / 2, width);
  scalar::visitCombiner<T>(combiner,
                           [&](auto combine) { std::transform(out, out + rest.size(), rest.data(), out, combine); });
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
    reduceInHalves(combiner, static_cast<const T*>(source), static_cast<T*>(target), outer, count * inner, count,
                   inner);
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
