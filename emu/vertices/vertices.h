#pragma once

// The kinds of vertex. Each comment names the loops of its nest, and its operands' axes by those loops.

#include <array>
#include <memory>
#include <optional>

#include "emu/device/vertex.h"
#include "ir/numerics/elementwise.h"

namespace tilestep::emu {

/// Elementwise primitives that run as one vertex, rounding after each. Its values are numbered: the inputs, then the
/// immediates, then the result of each instruction. The last is the output.
struct FusedProgram {
  struct Input {
    DType dtype;
    std::vector<bool> repeats;  ///< By axis: it has size 1 there, and is broadcast.
  };
  struct Immediate {
    DType dtype;
    alignas(8) std::array<std::byte, 8> bits;
  };
  /// How the vendor's library would do an instruction, which decides its cost and changes no value.
  struct Rate {
    bool isFloat16 = false;  ///< Its float32 operands and result would be float16.
    std::string stepOf;      ///< The library function that it is a step of, if any. The last step pays for all.
    bool isLastStep = false;
  };
  struct Instruction {
    ElementwiseFunction function;
    std::array<std::int64_t, 3> operands;
    Rate rate;
  };

  std::vector<Input> inputs;
  std::vector<Immediate> immediates;
  std::vector<Instruction> instructions;
};

/// Loops: the result's axes.
std::shared_ptr<const Vertex> elementwiseVertex(FusedProgram program);

/// The kinds of vertex that can do a tile's block of a product.
enum class ProductMethod : std::uint8_t {
  Matrix,        ///< On the matrix unit, in blocks of channels.
  Depthwise,     ///< On the matrix unit, a row of the window at a time.
  MatrixVector,  ///< A dot product for each result.
  Vector,        ///< A vector of results at a time.
};

struct Contraction {
  DType operandType;
  DType partialsType;
  DType resultType;
  Ints strides;
  Ints dilations;
  double scale = 1;                           ///< Of the sums.
  std::optional<FusedProgram::Input> addend;  ///< A third input, [n,g,o,y...], for sums that are not cut.
  std::optional<DType> weightsType;           ///< If it differs, as two kinds of float8 may.
  std::optional<ProductMethod> method;        ///< Without one, each block costs what its cheapest does.
};

/// The channels that a depthwise vertex takes at once.
constexpr std::int64_t depthwiseChannels = 4;

/// The block of channels that the matrix unit takes at once.
struct AmpBlock {
  std::int64_t in;
  std::int64_t out;
};
AmpBlock ampBlockOf(const Target& target, const Contraction& contraction);
ProductMethod cheapestMethod(const Target& target, const Contraction& contraction, const Shape& block);

/// Loops (c, k..., n, g, o, y...): out[n,g,o,y] = sum of x[n,g,c,y*stride+k*dilation] * w[g,o,c,k].
std::shared_ptr<const Vertex> contractionVertex(Contraction contraction);

struct Reduction {
  OpKind combiner;
  DType termType;
  DType resultType;
  Ints loopOfAxis;  ///< For each axis of the terms.
  std::int64_t reducedAxes;
};

/// Loops: the reduced axes, then the kept ones. The terms are the output of `terms`, or its one input.
std::shared_ptr<const Vertex> reduceVertex(Reduction reduction, FusedProgram terms);

/// Loops: the result's axes. The operand's box reaches as far as the last window does.
std::shared_ptr<const Vertex> windowVertex(OpKind combiner, DType operandType, DType resultType, Ints window,
                                           Ints strides, Ints dilations);

/// Loops (row, column), with whole rows.
std::shared_ptr<const Vertex> scanVertex(OpKind combiner, DType dtype);

struct Sorting {
  DType dtype;
  bool descending;
  std::int64_t length = 0;  ///< Of each row of the operands.
  std::int64_t pieces = 1;  ///< The consecutive rows that positions count through.
};

/// Loops (row, column): the first keys of each row in order, and their int32 positions.
std::shared_ptr<const Vertex> sortVertex(Sorting sorting);
/// The same from two sorted rows. The operands are the keys of each, and then the positions of each, which break ties.
std::shared_ptr<const Vertex> mergeVertex(Sorting sorting);

struct Indexing {
  DType dataType;
  DType indexType;
  std::int64_t size;  ///< Of the whole indexed axis.
  bool strict;
};

/// Loops (n, b, i, w): out[b,i,w] = data[b,indices[b,i],w], or zeros if this tile does not hold that row.
std::shared_ptr<const Vertex> gatherVertex(Indexing indexing);

/// Loops (b, n, w), with all `count` indices[b,:] and updates[b,:,w]. The output is the data.
std::shared_ptr<const Vertex> scatterVertex(Indexing indexing, std::int64_t count, std::optional<OpKind> combiner,
                                            DType updateType);

}  // namespace tilestep::emu
