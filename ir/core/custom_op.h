#pragma once

#include "ir/core/builder.h"
#include "ir/core/custom_vertex.h"

namespace tilestep {

/// A Custom primitive with the user's definition of it. All calls into that go through here, which checks what comes
/// back and turns whatever is thrown into an Error. It may outlive the program.
class CustomOp {
 public:
  using Types = std::vector<TensorType>;

  /// Emits the primitive for an operator of the program's table that has a vertex.
  static Values emit(const std::string& name, const Values& inputs, Attributes attributes);
  static const std::string& operatorOf(const Op& op);

  CustomOp(const Program& program, const Op& op);

  const std::string& name() const { return name_; }
  const CustomVertex& vertex() const { return *vertex_; }
  /// How many of a tensor's first axes are cut over the tiles.
  std::int64_t cutAxesOf(const Shape& shape) const;

  /// The shape rule.
  Types resultTypes(const Types& operands) const;
  /// These two leave floats unrounded: the first in float64, and the second in their accumulator type.
  std::vector<Tensor> reference(std::vector<Tensor> operands, const Types& results) const;
  std::vector<Tensor> run(std::vector<Tensor> blocks, const Types& results) const;
  std::int64_t cycles(Types blocks, Types results, std::int64_t workers) const;

 private:
  std::string name_;
  Attributes attributes_;
  std::shared_ptr<const CustomVertex> vertex_;
};

}  // namespace tilestep
