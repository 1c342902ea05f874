#pragma once

// Operators of your own. docs/adding-an-operator.md has examples.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/base/error.h"
#include "ir/core/custom_vertex.h"
#include "ir/core/emit.h"

namespace tilestep {

/// An operator has either a function or a vertex. A Value lasts only as long as the call that was given it or made it.
struct Operator {
  std::string name;                     ///< As in "com.example::Swish". It holds for every version of its domain.
  std::vector<std::string> attributes;  ///< All that it accepts; any other is an error.
  /// Emits simpler ops. An unset input was omitted.
  std::function<Values(const Values& inputs, const Attributes&)> function;
  std::optional<CustomVertex> vertex;
  /// Optional. Gives one Value for each input, which is unset for an input without a gradient.
  std::function<Values(const Values& inputs, const Values& outputs, const Values& outputGradients, const Attributes&)>
      gradient;
};

/// For all that is compiled from now on, in place of any earlier operator of that name. A built-in name is an error.
void registerOperator(Operator definition);

/// It stays the same in later releases, so that an operator keeps its meaning.
constexpr std::int64_t defaultOpset = 24;

/// Emits one of ONNX's operators, or a registered one.
Values applyOp(const std::string& name, const Values& inputs, Attributes attributes, std::int64_t outputs,
               std::int64_t opset = defaultOpset);
inline Value applyOp(const std::string& name, const Values& inputs, Attributes attributes = {}) {
  return applyOp(name, inputs, std::move(attributes), 1)[0];
}

/// Differs between any two versions of Tilestep that cannot share an Operator.
const char* operatorInterface();

}  // namespace tilestep

extern "C" {

/// Define this in a shared library, for Python's tilestep.load_operators to call. It appends the library's operators.
[[gnu::visibility("default")]] void tilestepOperators(std::vector<tilestep::Operator>& operators);

/// Tells that function which Tilestep the library was built with.
[[gnu::visibility("default"), gnu::used]] inline const char* tilestepOperatorInterface() {
  return tilestep::operatorInterface();
}
}
