// Eigen's own product sums the rows and columns at a matrix's edges in another order than the rest, so equal rows
// could give unequal results. This one is built on Eigen's packets, and treats every element alike.

#include "ir/numerics/gemm_kernel.h"

#include <Eigen/Core>

#ifndef TILESTEP_ISA
#define TILESTEP_ISA baseline
#endif

namespace tilestep::TILESTEP_ISA {
namespace {

namespace simd = Eigen::internal;

/// A patch of the result is summed in registers: two packets wide, and as high as leaves a few for the operands.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int patchRows = 12;
#else
constexpr int patchRows = 6;
#endif

// The standard library's templates are avoided here: the linker could pick this build's copy for every caller.
constexpr std::int64_t lesser(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

template <class T>
struct Product {
  using Packet = typename simd::packet_traits<T>::type;
  static constexpr std::int64_t lanes = simd::packet_traits<T>::size;
  static constexpr std::int64_t panelColumns = 2 * lanes;

  struct Patch {
    const T* lhs;
    const T* panel;
    T* result;
    std::int64_t lhsStride, panelStride, resultStride;
    std::int64_t depth, columns;
    bool continues;  ///< Whether the result already holds the sums of earlier runs.
  };

  static void store(const Patch& patch, T* to, std::int64_t count, Packet sums) {
    if (count >= lanes) {
      simd::pstoreu(to, patch.continues ? simd::padd(simd::ploadu<Packet>(to), sums) : sums);
      return;
    }
    T each[lanes];
    simd::pstoreu(each, sums);
    for (std::int64_t lane = 0; lane < count; ++lane) to[lane] = patch.continues ? to[lane] + each[lane] : each[lane];
  }

  template <int Rows, int Packets>
  static void sum(const Patch& patch) {
    Packet sums[Rows][Packets];
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Packets; ++i) sums[i / Packets][i % Packets] = simd::pset1<Packet>(0);
    for (std::int64_t k = 0; k < patch.depth; ++k) {
      Packet right[Packets];
      for (int p = 0; p < Packets; ++p) {
        right[p] = simd::ploadu<Packet>(patch.panel + k * patch.panelStride + p * lanes);
      }
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        const Packet left = simd::pset1<Packet>(patch.lhs[row * patch.lhsStride + k]);
        for (int p = 0; p < Packets; ++p) sums[row][p] = simd::pmadd(left, right[p], sums[row][p]);
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Packets; ++i) {
      const std::int64_t row = i / Packets, p = i % Packets;
      store(patch, patch.result + row * patch.resultStride + p * lanes, patch.columns - p * lanes, sums[row][p]);
    }
  }

  /// Sums a patch of `rows` rows, which are at most `Rows`.
  template <int Rows = patchRows>
  static void sumRows(std::int64_t rows, const Patch& patch) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return sumRows<Rows - 1>(rows, patch);
    }
    patch.columns > lanes ? sum<Rows, 2>(patch) : sum<Rows, 1>(patch);
  }

  /// Copies a block into panels that are each contiguous, the last filled up with zeros.
  static void pack(const T* block, std::int64_t stride, std::int64_t depth, std::int64_t columns, T* panels) {
    const std::int64_t whole = columns / panelColumns * panelColumns;
    for (std::int64_t k = 0; k < depth; ++k, block += stride, panels += panelColumns) {
      for (std::int64_t column = 0; column < whole; column += panelColumns) {
        __builtin_memcpy(panels + column * depth, block + column, sizeof(T) * panelColumns);
      }
      if (whole == columns) continue;
      __builtin_memset(panels + whole * depth, 0, sizeof(T) * panelColumns);
      for (std::int64_t column = whole; column < columns; ++column) {
        panels[whole * depth + column - whole] = block[column];
      }
    }
  }

  static void multiply(GemmShape shape, const T* lhs, const T* rhs, T* result, GemmScratch& scratch) {
    constexpr std::int64_t blockColumns = sizeof scratch / sizeof(T) / gemmRunLength;
    T* const panels = reinterpret_cast<T*>(scratch.bytes);
    for (std::int64_t first = 0; first < shape.columns; first += blockColumns) {
      const std::int64_t columns = lesser(blockColumns, shape.columns - first);
      // A block that is read once is not worth copying.
      const std::int64_t inPlace = shape.rows <= patchRows ? columns / panelColumns * panelColumns : 0;
      for (std::int64_t k = 0; k < shape.inner; k += gemmRunLength) {
        const std::int64_t depth = lesser(gemmRunLength, shape.inner - k);
        const T* block = rhs + k * shape.columns + first;
        if (inPlace < columns) pack(block + inPlace, shape.columns, depth, columns - inPlace, panels);
        for (std::int64_t row = 0; row < shape.rows; row += patchRows) {
          for (std::int64_t column = 0; column < columns; column += panelColumns) {
            const bool packed = column >= inPlace;
            sumRows(shape.rows - row, {.lhs = lhs + row * shape.inner + k,
                                       .panel = packed ? panels + (column - inPlace) * depth : block + column,
                                       .result = result + row * shape.columns + first + column,
                                       .lhsStride = shape.inner,
                                       .panelStride = packed ? panelColumns : shape.columns,
                                       .resultStride = shape.columns,
                                       .depth = depth,
                                       .columns = columns - column,
                                       .continues = k > 0});
          }
        }
      }
    }
  }
};

}  // namespace

extern const GemmKernels gemmKernels{Product<float>::multiply, Product<double>::multiply};

}  // namespace tilestep::TILESTEP_ISA
