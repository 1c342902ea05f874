#pragma once

// The lowering of each primitive that computes. Operands and results have at least one element.

#include "emu/lower/planner/kernel_lowering.h"
#include "emu/vertices/vertices.h"

namespace tilestep::emu {

/// Builds a FusedProgram from views.
class Fusion {
 public:
  /// A value of the program being built.
  struct Term {
    enum class Kind : std::uint8_t { Input, Immediate, Instruction };
    Kind kind = Kind::Input;
    std::int64_t index = 0;
  };

  Term operand(const View& view, DType dtype, bool isExpendable = false);
  Term apply(ElementwiseFunction function, const std::vector<Term>& operands, FusedProgram::Rate rate = {});
  /// These two give `x` itself if they would change nothing. `kind` is Mul or Div.
  Term converted(Term x, DType from, DType to);
  Term scaled(OpKind kind, Term x, DType dtype, double number);
  /// Lets the last term applied be observed.
  void tap(ProbeId probe);
  /// Emits the vertex whose output is the last term applied.
  View emit(KernelLowering& kernels, const Shape& shape);
  /// That vertex itself, for a caller that places it. Its inputs are the operands, in order.
  std::shared_ptr<const Vertex> vertex();

  struct Reduced {
    View result;                ///< It lacks the reduced axes.
    std::vector<View> fetched;  ///< By input, as in KernelResult.
  };
  /// Emits the vertex that reduces the last term applied, or the one operand, without storing it.
  Reduced reduce(KernelLowering& kernels, OpKind combiner, const TensorType& terms, const Ints& axes);

 private:
  /// Gives the instructions their operands' numbers.
  void link();

  FusedProgram program_;
  Kernel kernel_;
  std::vector<std::vector<Term>> operands_;
};

/// `x` itself if the types are the same.
View converted(KernelLowering& kernels, const View& x, DType from, DType to);

/// A Dot or Conv of `graph`. Its sums may have no terms.
View lowerContraction(KernelLowering& kernels, const Graph& graph, const Op& op, const std::vector<View>& operands,
                      Partials partials);

/// The result lacks the reduced axes.
View lowerReduce(KernelLowering& kernels, OpKind combiner, const View& x, const Ints& axes, DType operandType,
                 DType resultType);
/// For a kernel whose partials are to be reduced.
Combination combinationOf(OpKind combiner, DType partialsType, DType resultType);
View lowerWindowReduce(KernelLowering& kernels, const Op& op, const View& x, DType operandType,
                       const TensorType& result);
View lowerScan(KernelLowering& kernels, OpKind combiner, const View& x, DType dtype);

/// The first `wanted` columns of the sorted rows, and of their positions.
std::vector<View> lowerSort(KernelLowering& kernels, const View& x, DType dtype, bool descending, std::int64_t wanted);
View lowerGather(KernelLowering& kernels, const View& data, const View& indices, Indexing indexing);
View lowerScatter(KernelLowering& kernels, const std::vector<View>& operands, Indexing indexing,
                  std::optional<OpKind> combiner, DType updateType, bool isDataExpendable);

}  // namespace tilestep::emu
