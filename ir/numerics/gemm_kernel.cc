// Eigen's own product sums the rows and columns at a matrix's edges in another order than the rest, so equal rows
// could give unequal results. This one is built on Eigen's packets, and treats every element alike.

#include <Eigen/Core>

#include "ir/numerics/simd_kernels.h"

namespace tilestep::TILESTEP_ISA {
namespace {

namespace simd = Eigen::internal;

/// A patch of the result is summed in registers: two packets wide, and as high as leaves a few for the operands. With
/// very few rows it is twice as wide, so that the sums do not wait for one another.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int patchRows = 12;
#else
constexpr int patchRows = 6;
#endif
constexpr int fewRows = patchRows / 3;

// The standard library's templates are avoided here: the linker could pick this build's copy for every caller.
constexpr std::int64_t lesser(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

template <class T>
struct Product {
  using Packet = typename simd::packet_traits<T>::type;
  static constexpr std::int64_t lanes = simd::packet_traits<T>::size;
  static constexpr std::int64_t panelColumns = 2 * lanes;
  /// Whether part of a packet is as quick to load and store as all of it, as with AVX-512.
  static constexpr bool hasMasks = lanes == 16;

  /// Some columns of the right operand.
  struct Panel {
    const T* first;
    std::int64_t stride;
    const std::int64_t* rows = nullptr;

    const T* row(std::int64_t k) const { return first + (rows != nullptr ? rows[k] : k * stride); }
  };

  /// Some rows of the result by a panel. The last packet ends with the panel, so it may overlap the one before; both
  /// then give the same sums.
  struct Patch {
    const T* lhs;
    Panel panel;
    T* result;
    std::int64_t lhsStride, resultStride;
    std::int64_t last;  ///< Where in a row of `panel` that packet is.
    std::int64_t depth, columns;
    bool continues;  ///< Whether the result already holds the sums of earlier runs.
  };

  /// A patch's width is a number of packets, or one of these.
  static constexpr int oneColumn = -1, partOfPacket = 0;

  /// Only a matrix that is narrower than a packet has a panel that is.
  static std::int64_t nextPanel(std::int64_t left, std::int64_t most = panelColumns) {
    return left <= most ? left : (left < most + lanes ? most - lanes : most);
  }

  /// Without masks, such a panel has been packed into whole packets.
  static Packet loadPart(const T* from, std::int64_t columns) {
    if constexpr (hasMasks) {
      return simd::ploadu<Packet>(from, (1U << columns) - 1);
    } else {
      return simd::ploadu<Packet>(from);
    }
  }

  static void storePart(const Patch& patch, T* to, Packet sums) {
    if constexpr (hasMasks) {
      if (patch.continues) sums = simd::padd(loadPart(to, patch.columns), sums);
      simd::pstoreu(to, sums, (1U << patch.columns) - 1);
    } else {
      T each[lanes];
      simd::pstoreu(each, sums);
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes - 1; ++lane) {
        if (lane < patch.columns) to[lane] = patch.continues ? to[lane] + each[lane] : each[lane];
      }
    }
  }

  template <int Packets>
  static void store(const Patch& patch, T* to, Packet (&sums)[Packets]) {
    const auto place = [&](int p) { return to + (p + 1 < Packets ? p * lanes : patch.columns - lanes); };
    for (int p = 0; p < Packets && patch.continues; ++p) sums[p] = simd::padd(simd::ploadu<Packet>(place(p)), sums[p]);
    for (int p = 0; p < Packets; ++p) simd::pstoreu(place(p), sums[p]);
  }

  static const T* hidden(const T* pointer) {
    asm("" : "+r"(pointer));
    return pointer;
  }

  template <int Rows, int Width>
  [[gnu::noinline, gnu::flatten]] static void sum(const Patch& given) {
    const Patch patch = given;  // A copy, which no store can change.
    constexpr int packets = Width > 0 ? Width : 1;
    Packet sums[Rows][packets];
#pragma GCC unroll 24
    for (int i = 0; i < Rows * packets; ++i) sums[i / packets][i % packets] = simd::pset1<Packet>(0);
    // One pointer serves three rows. Were they not hidden from the compiler, it would keep one for each, and run out.
    const T* lhs[(Rows + 2) / 3];
#pragma GCC unroll 4
    for (int row = 0; row < Rows; row += 3) lhs[row / 3] = patch.lhs + row * patch.lhsStride;
    const auto addTerm = [&](const T* from) {
      Packet right[packets];
      if constexpr (Width == oneColumn) right[0] = simd::pset1<Packet>(*from);
      if constexpr (Width == partOfPacket) right[0] = loadPart(from, patch.columns);
      for (int p = 0; p < Width; ++p) right[p] = simd::ploadu<Packet>(from + (p + 1 < Width ? p * lanes : patch.last));
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        const Packet left = simd::pset1<Packet>(lhs[row / 3][row % 3 * patch.lhsStride]);
        for (int p = 0; p < packets; ++p) sums[row][p] = simd::pmadd(left, right[p], sums[row][p]);
      }
#pragma GCC unroll 4
      for (int row = 0; row < Rows; row += 3) lhs[row / 3] = hidden(lhs[row / 3] + 1);
    };
    const auto& [first, stride, rows] = patch.panel;
    if (rows != nullptr) {
      for (std::int64_t k = 0; k < patch.depth; ++k) addTerm(first + rows[k]);
    } else {
      for (std::int64_t k = 0; k < patch.depth; ++k) addTerm(first + k * stride);
    }
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      T* const to = patch.result + row * patch.resultStride;
      Width > 0 ? store(patch, to, sums[row]) : storePart(patch, to, sums[row][0]);
    }
  }

  /// Sums a patch of `rows` rows, which are from `Least` to `Most`.
  template <int Least = 1, int Most = patchRows>
  static void sumRows(std::int64_t rows, const Patch& patch) {
    if constexpr (constexpr int middle = (Least + Most) / 2; Least < Most) {
      return rows <= middle ? sumRows<Least, middle>(rows, patch) : sumRows<middle + 1, Most>(rows, patch);
    } else {
      if constexpr (Most <= fewRows) {
        if (patch.columns > 3 * lanes) return sum<Most, 4>(patch);
        if (patch.columns > 2 * lanes) return sum<Most, 3>(patch);
      }
      if (patch.columns > lanes) return sum<Most, 2>(patch);
      if (patch.columns == lanes) return sum<Most, 1>(patch);
      patch.columns > 1 ? sum<Most, partOfPacket>(patch) : sum<Most, oneColumn>(patch);
    }
  }

  /// Copies a block into panels that are each contiguous.
  static void pack(Panel block, std::int64_t depth, std::int64_t columns, T* panels) {
    for (std::int64_t k = 0; k < depth; ++k) {
      const T* const from = block.row(k);
      T* to = panels + k * panelColumns;
      if (columns < lanes) {
        simd::pstoreu(to, simd::pset1<Packet>(0));
#pragma GCC unroll 8
        for (std::int64_t lane = 0; lane < lanes - 1; ++lane) {
          if (lane < columns) to[lane] = from[lane];
        }
        continue;
      }
      for (std::int64_t column = 0, width = 0; column < columns; column += width, to += depth * panelColumns) {
        width = nextPanel(columns - column);
        simd::pstoreu(to, simd::ploadu<Packet>(from + column));
        simd::pstoreu(to + lanes, simd::ploadu<Packet>(from + column + width - lanes));
      }
    }
  }

  /// One row by a matrix, which is read along its rows, as it lies in memory. `sums` has room for whole packets.
  static void sumRow(const Patch& patch, T* sums) {
    constexpr std::int64_t together = 4;
    const std::int64_t last = patch.columns - lanes;
    const auto add = [&]<int Terms>(std::int64_t k) {
      Packet left[Terms];
      const T* from[Terms];
      for (int i = 0; i < Terms; ++i) {
        left[i] = simd::pset1<Packet>(patch.lhs[k + i]);
        from[i] = patch.panel.row(k + i);
      }
      for (std::int64_t column = 0, end = patch.columns; column < end; column += lanes) {
        Packet total = k == 0 ? simd::pset1<Packet>(0) : simd::ploadu<Packet>(sums + column);
        for (int i = 0; i < Terms; ++i) {
          total = simd::pmadd(left[i], simd::ploadu<Packet>(from[i] + lesser(column, last)), total);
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
    // A block that is read only once or twice, or lies in the first-level cache as it is, is not worth copying.
    constexpr std::int64_t cached = 32 * 1024 / sizeof(T);
    const bool isCheap = rows <= 2 * patchRows || block.panel.row(block.depth - 1) - block.panel.row(0) < cached;
    const bool inPlace = block.columns < lanes ? hasMasks || block.columns == 1 : isCheap;
    if (!inPlace) pack(block.panel, block.depth, block.columns, panels);
    const std::int64_t widest = inPlace && rows <= fewRows ? 2 * panelColumns : panelColumns;
    Patch patch = block;
    if (!inPlace) patch.panel = {panels, panelColumns};
    for (std::int64_t row = 0, height = 0; row < rows; row += height) {
      // The last two patches share their rows evenly, since a very low one is slow.
      const std::int64_t left = rows - row;
      height = left <= patchRows ? left : lesser(patchRows, (left + 1) / 2);
      patch.lhs = block.lhs + row * block.lhsStride;
      for (std::int64_t column = 0, panel = 0; column < block.columns; column += patch.columns, ++panel) {
        patch.columns = nextPanel(block.columns - column, widest);
        patch.panel.first = inPlace ? block.panel.first + column : panels + panel * block.depth * panelColumns;
        patch.last = inPlace ? patch.columns - lanes : lanes;
        patch.result = block.result + row * block.resultStride + column;
        sumRows(height, patch);
      }
    }
  }

  static void multiply(GemmShape shape, const GemmStrides& strides, const T* lhs, const T* rhs, T* result,
                       GemmScratch& scratch) {
    constexpr std::int64_t shallow = 32;  // The host follows no more streams than this.
    const bool isRow = shape.rows == 1 && shape.columns > 2 * panelColumns && shape.inner > shallow;
    const std::int64_t most = isRow ? 4096 : sizeof scratch / sizeof(T) / gemmRunLength;
    T* const room = reinterpret_cast<T*>(scratch.bytes);
    for (std::int64_t first = 0, columns = 0; first < shape.columns; first += columns) {
      const std::int64_t left = shape.columns - first;
      columns = left <= most ? left : (left < most + lanes ? most - panelColumns : most);
      for (std::int64_t k = 0; k < shape.inner; k += gemmRunLength) {
        const Patch block{.lhs = lhs + k,
                          .panel = strides.rhsRows != nullptr ? Panel{rhs + first, 0, strides.rhsRows + k}
                                                              : Panel{rhs + k * strides.rhs + first, strides.rhs},
                          .result = result + first,
                          .lhsStride = strides.lhs > 0 ? strides.lhs : shape.inner,
                          .resultStride = strides.result,
                          .last = 0,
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
