#pragma once

// A vertex of the user's own. It is part of <tilestep/operators.h>, and docs/adding-an-operator.md explains it.

#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "ir/core/attributes.h"

namespace tilestep {

/// What a kernel works on: one tile's blocks for a vertex, and whole tensors for its reference. All are row-major.
class KernelCall {
 public:
  KernelCall(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs, const Attributes& given)
      : attributes(given), inputs_(inputs), outputs_(outputs) {}

  const Attributes& attributes;

  std::size_t inputCount() const { return inputs_.size(); }
  const TensorType& inputType(std::size_t index) const;
  const TensorType& outputType(std::size_t index) const;

  /// These two throw unless the elements are of type T.
  template <class T>
  std::span<const T> input(std::size_t index) const {
    expect("input", index, inputType(index), sizeof(T), std::is_floating_point_v<T>, std::is_signed_v<T>);
    return inputs_[index].as<T>();
  }
  /// Zeros at first.
  template <class T>
  std::span<T> output(std::size_t index) const {
    expect("output", index, outputType(index), sizeof(T), std::is_floating_point_v<T>, std::is_signed_v<T>);
    return outputs_[index].as<T>();
  }

 private:
  static void expect(const char* role, std::size_t index, const TensorType& type, std::int64_t bytes, bool asFloat,
                     bool asSigned);

  const std::vector<Tensor>& inputs_;
  std::vector<Tensor>& outputs_;
};

/// One tile's share of an op, as a cost function sees it.
struct VertexWork {
  std::vector<TensorType> inputs;  ///< Of the tile's blocks, in the dtypes that they are stored in.
  std::vector<TensorType> outputs;
  const Attributes& attributes;
  std::int64_t workers;  ///< The tile's threads, which take turns to issue one instruction a cycle.
};

/// Its functions are called from several threads at once, and must give the same answer every time.
struct CustomVertex {
  using Kernel = std::function<void(const KernelCall&)>;

  /// The last axes, which a tile gets whole. The others are cut over the tiles, alike for all inputs and outputs.
  /// An input that has no others goes to every tile.
  std::int64_t wholeAxes = 0;
  /// Optional: by default there is one output, like the first input. All outputs have one shape.
  std::function<std::vector<TensorType>(const std::vector<TensorType>& inputs, const Attributes&)> outputTypes;
  /// What a tile of the emulator does. Floats narrower than float32 are widened to it, and rounded afterwards.
  Kernel run;
  /// How long `run` takes, once the tile has dispatched it.
  std::function<std::int64_t(const VertexWork&)> cycles;
  /// What the interpreter does. All floats are widened to float64, and rounded afterwards.
  Kernel reference;
  /// What `check` allows an element beyond its roundings, for arithmetic that approximates or cancels.
  double absoluteError = 0;
};

}  // namespace tilestep
