#include "ir/core/library_function.h"

#include <span>

namespace tilestep {

Value asLibraryFunction(Builder& builder, std::string_view name, const std::function<Value()>& emit) {
  const std::size_t first = builder.graph().ops.size();
  const Value result = emit();
  for (Op& op : std::span(builder.graph().ops).subspan(first)) {
    if (!isElementwise(op.kind)) continue;
    op.attributes.set(stepOfAttribute, std::string(name));
    op.attributes.erase(lastStepFlag);
    if (op.outputs[0] == result.id()) op.attributes.set(lastStepFlag, 1);
  }
  return result;
}

}  // namespace tilestep
