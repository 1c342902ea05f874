// Eigen's own product sums the rows and columns at a matrix's edges in another order than the rest, so equal rows
// could give unequal results. This one is built on Eigen's packets, and treats every element alike.

#include <Eigen/Core>

#include "ir/numerics/simd_kernels.h"

namespace tilestep::TILESTEP_ISA {
namespace {

namespace simd = Eigen::internal;

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int registers = 32;
#else
constexpr int registers = 16;
#endif
constexpr int usualPackets = registers == 32 ? 3 : 2, mostPackets = 4, mostRows = 12;

// The standard library's templates are avoided here: the linker could pick this build's copy for every caller.
constexpr std::int64_t lesser(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

/// A patch of the result is summed in registers. It is as high as leaves some for a row of each operand.
constexpr int heightFor(int packets) { return lesser(mostRows, (registers - 1) / packets - 1); }

template <class T>
struct Product {
  using Packet = typename simd::packet_traits<T>::type;
  static constexpr std::int64_t lanes = simd::packet_traits<T>::size;
  /// Whether part of a packet is as quick to load and store as all of it, as with AVX-512.
  static constexpr bool hasMasks = lanes == 16;

  /// Some columns of the right operand.
  struct Panel {
    const T* first;
    std::int64_t stride;
    const std::int64_t* rows = nullptr;

    const T* row(std::int64_t k) const { return first + (rows != nullptr ? rows[k] : k * stride); }
  };

  /// A run of terms, of all the rows and some columns.
  struct Block {
    const T* lhs;
    Panel rhs;
    T* result;
    std::int64_t lhsStride, resultStride;
    std::int64_t depth, columns;
    bool continues;  ///< Whether the result already holds the sums of earlier runs.
    Lookahead& lookahead;
  };

  /// Patches of one size, side by side or one below another. The last packet of each ends with it, so it may overlap
  /// the one before; both then give the same sums.
  struct Patches {
    std::int64_t row, column, columns;  ///< Of the first, in its block.
    std::int64_t count;
    bool goDown;
    Panel panel;
    std::int64_t panelStep;
  };

  /// A patch's width is a number of packets, or one of these.
  static constexpr int oneColumn = -1, partOfPacket = 0;

  /// The last two panels share their columns, since a narrow one is slow. So only a matrix that is narrower than a
  /// packet has a panel that is.
  static std::int64_t nextPanel(std::int64_t left, std::int64_t most) {
    return left <= most ? left : (left <= most + lanes ? most - lanes : most);
  }

  /// Without masks, such a panel has been packed into whole packets.
  static Packet loadPart(const T* from, std::int64_t columns) {
    if constexpr (hasMasks) {
      return simd::ploadu<Packet>(from, (1U << columns) - 1);
    } else {
      return simd::ploadu<Packet>(from);
    }
  }

  static void storePart(T* to, Packet sums, std::int64_t columns, bool continues) {
    if constexpr (hasMasks) {
      if (continues) sums = simd::padd(loadPart(to, columns), sums);
      simd::pstoreu(to, sums, (1U << columns) - 1);
    } else {
      T each[lanes];
      simd::pstoreu(each, sums);
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes - 1; ++lane) {
        if (lane < columns) to[lane] = continues ? to[lane] + each[lane] : each[lane];
      }
    }
  }

  template <int Packets>
  static void store(T* to, Packet (&sums)[Packets], std::int64_t columns, bool continues) {
    const auto place = [&](int p) { return to + (p + 1 < Packets ? p * lanes : columns - lanes); };
    for (int p = 0; p < Packets && continues; ++p) sums[p] = simd::padd(simd::ploadu<Packet>(place(p)), sums[p]);
    for (int p = 0; p < Packets; ++p) simd::pstoreu(place(p), sums[p]);
  }

  static const T* hidden(const T* pointer) {
    asm("" : "+r"(pointer));
    return pointer;
  }

  /// A patch of one packet loads a factor for each product, and some hosts load only one vector a cycle. So every other
  /// row loads four factors at once, and spreads them in registers.
  template <int Rows>
  static void addFourTerms(Packet (&sums)[Rows][1], const T** lhs, std::int64_t lhsStride, const T* rhs,
                           std::int64_t rhsStride, std::int64_t columns, Lookahead::Trail& trail) {
    Packet right[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      trail.fetch();
      right[i] = loadPart(rhs + i * rhsStride, columns);
    }
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      const T* const from = lhs[row / 3] + row % 3 * lhsStride;
      Packet left[4];
      for (int i = 0; i < 4; ++i) left[i] = simd::pset1<Packet>(from[i]);
#ifdef __AVX512F__
      if (row % 2 == 1) {
        const Packet four = _mm512_maskz_broadcast_f32x4(-1, _mm_loadu_ps(from));
        left[0] = _mm512_maskz_permute_ps(-1, four, 0x00);
        left[1] = _mm512_maskz_permute_ps(-1, four, 0x55);
        left[2] = _mm512_maskz_permute_ps(-1, four, 0xaa);
        left[3] = _mm512_maskz_permute_ps(-1, four, 0xff);
      }
#endif
      for (int i = 0; i < 4; ++i) sums[row][0] = simd::pmadd(left[i], right[i], sums[row][0]);
    }
#pragma GCC unroll 4
    for (int row = 0; row < Rows; row += 3) lhs[row / 3] = hidden(lhs[row / 3] + 4);
  }

  template <int Rows, int Width>
  static void sumPatch(const Block& block, const T* firstRow, const Panel& panel, std::int64_t columns, T* result) {
    constexpr int packets = Width > 0 ? Width : 1;
    Packet sums[Rows][packets];
#pragma GCC unroll 32
    for (int i = 0; i < Rows * packets; ++i) sums[i / packets][i % packets] = simd::pset1<Packet>(0);
    // One pointer serves three rows. Were they not hidden from the compiler, it would keep one for each, and run out.
    const T* lhs[(Rows + 2) / 3];
    const std::int64_t lhsStride = block.lhsStride, depth = block.depth, last = columns - lanes;
#pragma GCC unroll 4
    for (int row = 0; row < Rows; row += 3) lhs[row / 3] = firstRow + row * lhsStride;
    Lookahead::Trail trail = block.lookahead.take(depth, firstRow);
    const auto addTerm = [&](const T* from) {
      trail.fetch();
      Packet right[packets];
      if constexpr (Width == oneColumn) right[0] = simd::pset1<Packet>(*from);
      if constexpr (Width == partOfPacket) right[0] = loadPart(from, columns);
      for (int p = 0; p < Width; ++p) right[p] = simd::ploadu<Packet>(from + (p + 1 < Width ? p * lanes : last));
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        const Packet left = simd::pset1<Packet>(lhs[row / 3][row % 3 * lhsStride]);
        for (int p = 0; p < packets; ++p) sums[row][p] = simd::pmadd(left, right[p], sums[row][p]);
      }
#pragma GCC unroll 4
      for (int row = 0; row < Rows; row += 3) lhs[row / 3] = hidden(lhs[row / 3] + 1);
    };
    const auto [first, stride, rows] = panel;
    if (rows != nullptr) {
      for (std::int64_t k = 0; k < depth; ++k) addTerm(first + rows[k]);
    } else {
      std::int64_t k = 0;
      if constexpr (hasMasks && packets == 1 && Width != oneColumn && Rows >= 4) {
        for (; k + 4 <= depth; k += 4) addFourTerms(sums, lhs, lhsStride, first + k * stride, stride, columns, trail);
      }
      for (; k < depth; ++k) addTerm(first + k * stride);
    }
    const std::int64_t resultStride = block.resultStride;
    const bool continues = block.continues;
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row, result += resultStride) {
      Width > 0 ? store(result, sums[row], columns, continues) : storePart(result, sums[row][0], columns, continues);
    }
  }

  template <int Rows, int Width>
  [[gnu::noinline, gnu::flatten]] static void sumEach(const Block& block, const Patches& patches) {
    const T* lhs = block.lhs + patches.row * block.lhsStride;
    T* result = block.result + patches.row * block.resultStride + patches.column;
    Panel panel = patches.panel;
    for (std::int64_t left = patches.count; left > 0; --left) {
      sumPatch<Rows, Width>(block, lhs, panel, patches.columns, result);
      lhs += patches.goDown ? Rows * block.lhsStride : 0;
      result += patches.goDown ? Rows * block.resultStride : patches.columns;
      panel.first += patches.panelStep;
    }
  }

  /// Sums patches of `rows` rows, which are from `Least` to `Most`.
  template <int Least = 1, int Most = mostRows>
  static void sum(std::int64_t rows, const Block& block, const Patches& patches) {
    if constexpr (constexpr int middle = (Least + Most) / 2; Least < Most) {
      return rows <= middle ? sum<Least, middle>(rows, block, patches) : sum<middle + 1, Most>(rows, block, patches);
    } else {
      const std::int64_t columns = patches.columns;
      if constexpr (Most <= heightFor(4)) {
        if (columns > 3 * lanes) return sumEach<Most, 4>(block, patches);
      }
      if constexpr (Most <= heightFor(3)) {
        if (columns > 2 * lanes) return sumEach<Most, 3>(block, patches);
      }
      if constexpr (Most <= heightFor(2)) {
        if (columns > lanes) return sumEach<Most, 2>(block, patches);
      }
      if (columns == lanes) return sumEach<Most, 1>(block, patches);
      columns > 1 ? sumEach<Most, partOfPacket>(block, patches) : sumEach<Most, oneColumn>(block, patches);
    }
  }

  /// Copies the right operand into panels of up to `widest` columns, which are each contiguous.
  static void pack(const Block& block, std::int64_t widest, T* panels) {
    const std::int64_t depth = block.depth, columns = block.columns;
    for (std::int64_t k = 0; k < depth; ++k) {
      const T* const from = block.rhs.row(k);
      T* to = panels + k * widest;
      if (columns < lanes) {
        simd::pstoreu(to, simd::pset1<Packet>(0));
#pragma GCC unroll 8
        for (std::int64_t lane = 0; lane < lanes - 1; ++lane) {
          if (lane < columns) to[lane] = from[lane];
        }
        continue;
      }
      for (std::int64_t column = 0, width = 0; column < columns; column += width, to += depth * widest) {
        width = nextPanel(columns - column, widest);
#pragma GCC unroll 4
        for (std::int64_t p = 0; p < mostPackets; ++p) {
          const std::int64_t at = lesser(p * lanes, width - lanes);
          if (p * lanes < width) simd::pstoreu(to + at, simd::ploadu<Packet>(from + column + at));
        }
      }
    }
  }

  /// One row by a matrix, which is read along its rows, as it lies in memory. `sums` has room for whole packets.
  static void sumRow(const Block& block, T* sums) {
    constexpr std::int64_t together = 4;
    const std::int64_t last = block.columns - lanes;
    const auto add = [&]<int Terms>(std::int64_t k) {
      Packet left[Terms];
      const T* from[Terms];
      for (int i = 0; i < Terms; ++i) {
        left[i] = simd::pset1<Packet>(block.lhs[k + i]);
        from[i] = block.rhs.row(k + i);
      }
      for (std::int64_t column = 0, end = block.columns; column < end; column += lanes) {
        Packet total = k == 0 ? simd::pset1<Packet>(0) : simd::ploadu<Packet>(sums + column);
        for (int i = 0; i < Terms; ++i) {
          total = simd::pmadd(left[i], simd::ploadu<Packet>(from[i] + lesser(column, last)), total);
        }
        simd::pstoreu(sums + column, total);
      }
    };
    std::int64_t k = 0;
    for (; k + together <= block.depth; k += together) add.template operator()<together>(k);
    for (; k < block.depth; ++k) add.template operator()<1>(k);
    simd::pstoreu(sums + last, simd::ploadu<Packet>(sums + (block.columns - 1) / lanes * lanes));
    T* const to = block.result;
    const bool continues = block.continues;
    for (std::int64_t i = 0, end = block.columns; i < end; ++i) to[i] = continues ? to[i] + sums[i] : sums[i];
  }

  /// The width of a patch, in packets. The squarer it is, the fewer loads it takes for each sum.
  static int packetsFor(std::int64_t rows, std::int64_t columns) {
    const std::int64_t all = (columns + lanes - 1) / lanes;
    if (all <= usualPackets + 1) return static_cast<int>(all);
    return rows <= heightFor(mostPackets) ? mostPackets : usualPackets;
  }

  static void sumBlock(std::int64_t rows, const Block& block, T* panels) {
    // A block that is read only once or twice, or lies in the first-level cache as it is, is not worth copying.
    constexpr std::int64_t cached = 32 * 1024 / sizeof(T);
    const bool isCheap = rows <= 2 * heightFor(2) || block.rhs.row(block.depth - 1) - block.rhs.row(0) < cached;
    const bool inPlace = block.columns < lanes ? hasMasks || block.columns == 1 : isCheap;
    const int packets = packetsFor(rows, block.columns);
    const std::int64_t widest = packets * lanes;
    if (!inPlace) pack(block, widest, panels);
    const Panel first = inPlace ? block.rhs : Panel{panels, widest};

    // The rows are shared evenly, since a very low patch is slow.
    static constexpr std::int64_t heights[]{0, heightFor(1), heightFor(2), heightFor(3), heightFor(4)};
    const std::int64_t down = (rows + heights[packets] - 1) / heights[packets];
    const std::int64_t low = rows / down, high = rows % down;
    if (block.columns <= widest) {
      if (high > 0) sum(low + 1, block, {0, 0, block.columns, high, true, first, 0});
      return sum(low, block, {high * (low + 1), 0, block.columns, down - high, true, first, 0});
    }
    // These leave more than a packet, which nextPanel then shares out.
    const std::int64_t whole = (block.columns - lanes - 1) / widest;
    for (std::int64_t i = 0, row = 0, height = 0; i < down; ++i, row += height) {
      height = i < high ? low + 1 : low;
      Patches patches{row, 0, widest, whole, false, first, inPlace ? widest : block.depth * widest};
      for (; patches.column < block.columns; patches.count = 1) {
        sum(height, block, patches);
        patches.column += patches.count * patches.columns;
        patches.panel.first += patches.count * (inPlace ? patches.columns : patches.panelStep);
        patches.columns = nextPanel(block.columns - patches.column, widest);
      }
    }
  }

  static void multiply(GemmShape shape, const GemmStrides& strides, const T* lhs, const T* rhs, T* result,
                       GemmScratch& scratch, Lookahead& lookahead) {
    constexpr std::int64_t shallow = 32;  // The host follows no more streams than this.
    const bool isRow = shape.rows == 1 && shape.columns > mostPackets * lanes && shape.inner > shallow;
    // The last block may have a panel more, and its last panel may be partly empty.
    constexpr std::int64_t usual = usualPackets * lanes;
    constexpr std::int64_t inScratch = (sizeof scratch / sizeof(T) / gemmRunLength / usual - 1) * usual;
    const std::int64_t most = shape.rows <= heightFor(mostPackets) ? 4096 : inScratch;
    T* const room = reinterpret_cast<T*>(scratch.bytes);
    for (std::int64_t first = 0, columns = 0; first < shape.columns; first += columns) {
      const std::int64_t left = shape.columns - first;
      columns = left <= most + usual ? left : most;
      for (std::int64_t k = 0; k < shape.inner; k += gemmRunLength) {
        const Block block{.lhs = lhs + k,
                          .rhs = strides.rhsRows != nullptr ? Panel{rhs + first, 0, strides.rhsRows + k}
                                                            : Panel{rhs + k * strides.rhs + first, strides.rhs},
                          .result = result + first,
                          .lhsStride = strides.lhs,
                          .resultStride = strides.result,
                          .depth = lesser(gemmRunLength, shape.inner - k),
                          .columns = columns,
                          .continues = k > 0,
                          .lookahead = lookahead};
        isRow ? sumRow(block, room) : sumBlock(shape.rows, block, room);
      }
    }
  }
};

}  // namespace

extern const GemmKernels gemmKernels{Product<float>::multiply, Product<double>::multiply};

}  // namespace tilestep::TILESTEP_ISA
