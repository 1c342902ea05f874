#include "ir/numerics/reduce.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "ir/base/interruption.h"
#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

/// Matrices whose columns are each reduced to one result. Steps are in elements of the source.
struct Matrices {
  std::int64_t count, step;
  std::int64_t rows, rowStep;
  std::int64_t columns, columnStep;
};

template <int Value>
using Known = std::integral_constant<int, Value>;

/// Reduces `Columns` columns at once, which stay in registers down all the rows. They lie `step` apart.
template <std::int64_t Columns, class T, class Step, class Combine>
void reduceColumns(const T* in, T* out, std::int64_t rows, std::int64_t rowStep, Step step, const Combine& combine) {
  std::array<T, Columns> totals;
  // Once GCC has unrolled these loops, it no longer makes vectors of a maximum.
#pragma GCC unroll 1
  for (std::int64_t i = 0; i < Columns; ++i) totals[i] = in[i * step];
  for (std::int64_t row = 1; row < rows; ++row) {
#pragma GCC unroll 1
    for (std::int64_t i = 0; i < Columns; ++i) totals[i] = combine(totals[i], in[row * rowStep + i * step]);
  }
  std::copy_n(totals.begin(), Columns, out);
}

/// Reduces columns in groups of the largest size that they have. The last group may overlap the one before.
template <std::int64_t Columns, class T, class Step, class Combine>
void reduceInGroups(const T* in, T* out, const Matrices& all, Step step, const Combine& combine) {
  if constexpr (Columns > 1) {
    if (all.columns < Columns) return reduceInGroups<Columns / 2>(in, out, all, step, combine);
  }
  for (std::int64_t matrix = 0; matrix < all.count; ++matrix, in += all.step, out += all.columns) {
    for (std::int64_t next = 0; next < all.columns; next += Columns) {
      const std::int64_t first = std::min(next, all.columns - Columns);
      reduceColumns<Columns>(in + first * step, out + first, all.rows, all.rowStep, step, combine);
    }
  }
}

template <class T>
void reduceRuns(OpKind combiner, const T* in, T* out, Matrices all) {
  // Single columns are taken from several matrices at once, so that each need not wait for its last term.
  if (all.columns == 1) all = {1, 0, all.rows, all.rowStep, all.count, all.step};
  scalar::visitCombiner<T>(combiner, [=](auto combine) {
    if (all.columnStep == 1) return reduceInGroups<16>(in, out, all, Known<1>(), combine);
    if constexpr (std::is_floating_point_v<T>) {
      if (all.columnStep == 2) return reduceInGroups<16>(in, out, all, Known<2>(), combine);
    }
    reduceInGroups<8>(in, out, all, all.columnStep, combine);
  });
}

TILESTEP_FOR_EACH_VECTOR_WIDTH
void reduceRuns(OpKind combiner, const float* in, float* out, Matrices all) {
  reduceRuns<float>(combiner, in, out, all);
}

TILESTEP_FOR_EACH_VECTOR_WIDTH
void reduceRuns(OpKind combiner, const double* in, double* out, Matrices all) {
  reduceRuns<double>(combiner, in, out, all);
}

/// Takes a few results at a time, so that Ctrl-C gets through.
template <class T>
void reduceInPieces(OpKind combiner, const T* in, T* out, const Matrices& all) {
  constexpr std::int64_t termsInPiece = 1 << 24;
  if (all.count * all.columns * all.rows <= termsInPiece) {
    reduceRuns(combiner, in, out, all);
    return;
  }
  // A piece is some whole matrices, or else some columns of one.
  const std::int64_t results = termsInPiece / all.rows, matrices = std::max<std::int64_t>(results / all.columns, 1);
  for (std::int64_t matrix = 0; matrix < all.count; matrix += matrices) {
    for (std::int64_t column = 0; column < all.columns; column += results) {
      interruptionPoint();
      Matrices piece = all;
      piece.count = std::min(matrices, all.count - matrix);
      piece.columns = std::min(results, all.columns - column);
      reduceRuns(combiner, in + matrix * all.step + column * all.columnStep, out + matrix * all.columns + column,
                 piece);
    }
  }
}

template <class T>
void reduceInHalves(OpKind combiner, const T* in, T* out, const Matrices& all) {
  if (all.rows <= longestRunningSum) {
    reduceInPieces(combiner, in, out, all);
    return;
  }
  interruptionPoint();
  Matrices upper = all, lower = all;
  upper.rows /= 2;
  lower.rows -= upper.rows;
  std::vector<T> rest(all.count * all.columns);
  reduceInHalves(combiner, in, out, upper);
  reduceInHalves(combiner, in + upper.rows * all.rowStep, rest.data(), lower);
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

void reduceWindows(OpKind combiner, DType dtype, const void* source, void* target, std::int64_t outer,
                   const AxisWindows& windows, std::int64_t inner) {
  const auto [length, taps, stride, dilation] = windows;
  const std::int64_t positions = windows.positions();
  visitNative(dtype, [&]<class T> {
    const auto* const in = static_cast<const T*>(source);
    auto* const out = static_cast<T*>(target);
    if (inner == 1 || stride == 1) {
      return reduceInHalves(combiner, in, out,
                            {outer, length * inner, taps, dilation * inner, positions * inner, stride});
    }
    for (std::int64_t i = 0; i < outer; ++i) {
      reduceInHalves(combiner, in + i * length * inner, out + i * positions * inner,
                     {positions, stride * inner, taps, dilation * inner, inner, 1});
    }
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
