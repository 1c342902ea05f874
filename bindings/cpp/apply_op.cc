// What a library of operators links. It is apart from operators.cc, which would bring all built-in operators along.

#include <algorithm>

#include "tilestep/operators.h"

namespace tilestep {

const char* operatorInterface() { return TILESTEP_OPERATOR_INTERFACE; }

Values applyOp(const std::string& name, const Values& inputs, Attributes attributes, std::int64_t outputs,
               std::int64_t opset) {
  constexpr std::int64_t mostOutputs = 1 << 16;
  try {
    const auto given = std::ranges::find_if(inputs, [](Value input) { return static_cast<bool>(input); });
    if (given == inputs.end()) throw Error("it needs an input");
    if (outputs < 1 || outputs > mostOutputs) throw Error("it cannot have {} outputs", outputs);
    return given->builder().composite(name, opset, inputs, std::move(attributes), outputs);
  } catch (const Error& error) {
    // An operator that uses itself is named once.
    const std::string place = fmt::format("in {}: ", name);
    if (std::string_view(error.what()).find(place) != std::string_view::npos) throw;
    throw Error("{}{}", place, error.what());
  }
}

}  // namespace tilestep
