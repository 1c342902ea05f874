#pragma once

// Control flow stays an op with graphs where its shapes allow, and is otherwise resolved for the given inputs: a branch
// is chosen, or a loop unrolled. This is what branches, calls and loops share.

#include "ir/onnx/scope.h"

namespace tilestep::onnx {

template <class T>
void append(std::vector<T>& to, std::type_identity_t<std::span<const T>> more) {
  to.insert(to.end(), more.begin(), more.end());
}

Values parametersLike(Builder& builder, const Values& values);

/// What `preferred` gives, or if that is refused, what `fallback` does. If both are, the error has both reasons.
Items firstThatWorks(Scope& scope, const std::function<Items()>& preferred, const std::function<Items()>& fallback);

/// Whether a condition holds for the given inputs. Throws if that cannot be known.
bool decide(Scope& scope, Value condition);

}  // namespace tilestep::onnx
