// Eigen's own product sums the rows and columns at a matrix's edges in another order than the rest, so equal rows
// could give unequal results. This one is built on Eigen's packets, and treats every element alike.

#include <Eigen/Core>

#include "ir/numerics/simd_kernels.h"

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

  /// Some rows of the result by a panel of up to two packets. The second packet ends with the panel, so the two may
  /// overlap; both then give the same sums.
  struct Patch {
    const T* lhs;
    const T* panel;
    T* result;
    std::int64_t lhsStride, panelStride, resultStride;
    std::int64_t second;  ///< Where in a row of `panel` that packet is.
    std::int64_t depth, columns;
    bool continues;  ///< Whether the result already holds the sums of earlier runs.
  };

  enum class Width { Column, Packet, Two };

  /// Only a matrix that is narrower than a packet has a panel that is.
  static std::int64_t nextPanel(std::int64_t left) {
    return left <= panelColumns ? left : (left < panelColumns + lanes ? lanes : panelColumns);
  }

  template <int Packets>
  static void store(const Patch& patch, T* to, Packet (&sums)[Packets]) {
    if (Packets == 1 && patch.columns < lanes) {
      T each[lanes];
      simd::pstoreu(each, sums[0]);
#pragma GCC unroll 16
      for (std::int64_t lane = 0; lane < lanes - 1; ++lane) {
        if (lane < patch.columns) to[lane] = patch.continues ? to[lane] + each[lane] : each[lane];
      }
      return;
    }
    const std::int64_t second = patch.columns - lanes;
    for (int p = 0; p < Packets && patch.continues; ++p) {
      sums[p] = simd::padd(simd::ploadu<Packet>(to + p * second), sums[p]);
    }
    for (int p = 0; p < Packets; ++p) simd::pstoreu(to + p * second, sums[p]);
  }

  template <int Rows, Width Across>
  static void sum(const Patch& given) {
    const Patch patch = given;  // A copy, which no store can change.
    constexpr int packets = Across == Width::Two ? 2 : 1;
    Packet sums[Rows][packets];
#pragma GCC unroll 24
    for (int i = 0; i < Rows * packets; ++i) sums[i / packets][i % packets] = simd::pset1<Packet>(0);
    const T* from = patch.panel;
    for (std::int64_t k = 0; k < patch.depth; ++k, from += patch.panelStride) {
      Packet right[packets];
      for (int p = 0; p < packets; ++p) {
        right[p] = Across == Width::Column ? simd::pset1<Packet>(*from) : simd::ploadu<Packet>(from + p * patch.second);
      }
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        const Packet left = simd::pset1<Packet>(patch.lhs[row * patch.lhsStride + k]);
        for (int p = 0; p < packets; ++p) sums[row][p] = simd::pmadd(left, right[p], sums[row][p]);
      }
    }
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) store(patch, patch.result + row * patch.resultStride, sums[row]);
  }

  /// Sums a patch of `rows` rows, which are at most `Rows`.
  template <int Rows = patchRows>
  static void sumRows(std::int64_t rows, const Patch& patch) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return sumRows<Rows - 1>(rows, patch);
    }
    if (patch.columns > lanes) return sum<Rows, Width::Two>(patch);
    patch.columns > 1 ? sum<Rows, Width::Packet>(patch) : sum<Rows, Width::Column>(patch);
  }

  /// Copies a block into panels that are each contiguous.
  static void pack(const T* block, std::int64_t stride, std::int64_t depth, std::int64_t columns, T* panels) {
    for (std::int64_t k = 0; k < depth; ++k, block += stride) {
      T* to = panels + k * panelColumns;
      if (columns < lanes) {
        simd::pstoreu(to, simd::pset1<Packet>(0));
#pragma GCC unroll 16
        for (std::int64_t lane = 0; lane < lanes - 1; ++lane) {
          if (lane < columns) to[lane] = block[lane];
        }
        continue;
      }
      for (std::int64_t column = 0, width = 0; column < columns; column += width, to += depth * panelColumns) {
        width = nextPanel(columns - column);
        simd::pstoreu(to, simd::ploadu<Packet>(block + column));
        simd::pstoreu(to + lanes, simd::ploadu<Packet>(block + column + width - lanes));
      }
    }
  }

  /// One row by a matrix, which is read along its rows, as it lies in memory. `sums` has room for whole packets.
  static void sumRow(const Patch& patch, T* sums) {
    constexpr std::int64_t together = 4;
    const std::int64_t last = patch.columns - lanes;
    const auto add = [&]<int Terms>(std::int64_t k) {
      Packet left[Terms];
      for (int i = 0; i < Terms; ++i) left[i] = simd::pset1<Packet>(patch.lhs[k + i]);
      const T* const from = patch.panel + k * patch.panelStride;
      for (std::int64_t column = 0, stride = patch.panelStride, end = patch.columns; column < end; column += lanes) {
        Packet total = k == 0 ? simd::pset1<Packet>(0) : simd::ploadu<Packet>(sums + column);
        for (int i = 0; i < Terms; ++i) {
          total = simd::pmadd(left[i], simd::ploadu<Packet>(from + i * stride + lesser(column, last)), total);
        }
        simd::pstoreu(sums + column, total);
      }
    };
    std::int64_t k = 0;
    for (; k + together <= patch.depth; k += together) add.template operator()<together>(k);
    for (; k < patch.depth; ++k) add.template operator()<1>(k);
    simd::pstoreu(sums + last, simd::ploadu<Packet>(sums + (patch.columns - 1) / lanes * lanes));
    T* const to = patch.result;
    const bool continues = patch.continues;
    for (std::int64_t i = 0, end = patch.columns; i < end; ++i) to[i] = continues ? to[i] + sums[i] : sums[i];
  }

  static void sumBlock(std::int64_t rows, const Patch& block, T* panels) {
    // A block that is read once, or lies in the first-level cache as it is, is not worth copying.
    constexpr std::int64_t cached = 32 * 1024 / sizeof(T);
    const bool isCheap = rows <= patchRows || block.depth * block.panelStride <= cached;
    const bool inPlace = block.columns == 1 || (block.columns >= lanes && isCheap);
    if (!inPlace) pack(block.panel, block.panelStride, block.depth, block.columns, panels);
    Patch patch = block;
    if (!inPlace) patch.panelStride = panelColumns;
    for (std::int64_t row = 0; row < rows; row += patchRows) {
      patch.lhs = block.lhs + row * block.lhsStride;
      for (std::int64_t column = 0, panel = 0; column < block.columns; column += patch.columns, ++panel) {
        patch.columns = nextPanel(block.columns - column);
        patch.panel = inPlace ? block.panel + column : panels + panel * block.depth * panelColumns;
        patch.second = inPlace ? patch.columns - lanes : lanes;
        patch.result = block.result + row * block.resultStride + column;
        sumRows(rows - row, patch);
      }
    }
  }

  static void multiply(GemmShape shape, GemmStrides strides, const T* lhs, const T* rhs, T* result,
                       GemmScratch& scratch) {
    const bool isRow = shape.rows == 1 && shape.columns >= 2 * panelColumns;
    const std::int64_t most = isRow ? 4096 : sizeof scratch / sizeof(T) / gemmRunLength;
    T* const room = reinterpret_cast<T*>(scratch.bytes);
    for (std::int64_t first = 0, columns = 0; first < shape.columns; first += columns) {
      const std::int64_t left = shape.columns - first;
      columns = left <= most ? left : (left < most + lanes ? most - panelColumns : most);
      for (std::int64_t k = 0; k < shape.inner; k += gemmRunLength) {
        const Patch block{.lhs = lhs + k,
                          .panel = rhs + k * strides.rhs + first,
                          .result = result + first,
                          .lhsStride = shape.inner,
                          .panelStride = strides.rhs,
                          .resultStride = strides.result,
                          .second = 0,
                          .depth = lesser(gemmRunLength, shape.inner - k),
                          .columns = columns,
                          .continues = k > 0};
        isRow ? sumRow(block, room) : sumBlock(shape.rows, block, room);
      }
    }
  }
};

}  // namespace

extern const GemmKernels gemmKernels{Product<float>::multiply, Product<double>::multiply};

}  // namespace tilestep::TILESTEP_ISA
