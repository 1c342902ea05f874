#include "ir/base/op_kind.h"

#include <algorithm>
#include <array>

#include "ir/base/error.h"

namespace tilestep {
namespace {

// clang-format off
constexpr auto names = std::to_array<std::string_view>({
    "neg", "abs", "sign", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
    "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "sigmoid", "floor", "ceil", "round", "not", "add", "sub", "mul",
    "div", "rem", "pow", "max", "min", "atan2", "and", "or", "xor", "shift_left", "shift_right", "equal", "less",
    "less_equal", "select", "random_bits", "convert", "bitcast", "reshape", "transpose", "broadcast", "slice", "pad",
    "concat", "constant", "dot", "conv", "reduce", "window_reduce", "scan", "sort", "gather", "scatter", "custom",
    "copy", "replica_index", "all_reduce", "reduce_scatter", "all_gather", "all_to_all", "variable_read",
    "variable_write", "host_load", "host_store", "remote_load", "remote_store", "code_load", "print", "call",
    "loop", "if", "composite",
});
// clang-format on
static_assert(names.size() == static_cast<std::size_t>(OpKind::Composite) + 1);

}  // namespace

std::string_view nameOf(OpKind kind) { return names.at(static_cast<std::size_t>(kind)); }

OpKind parseOpKind(std::string_view name) {
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error("'{}' is not a primitive{}", name, didYouMean(name, {names.begin(), names.end()}));
  }
  return static_cast<OpKind>(found - names.begin());
}

}  // namespace tilestep
