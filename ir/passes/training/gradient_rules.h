#pragma once

#include <vector>

#include "ir/core/builder.h"

namespace tilestep::passes {

/// One op of the forward pass, as its gradient rule sees it.
struct GradientSite {
  Builder& builder;
  const Op& op;
  Values inputs;
  Values outputs;
  Values outputGradients;    ///< Some may be unset, but not all.
  std::vector<bool> wanted;  ///< By operand. A rule may give other gradients too, which are ignored.
};

/// Narrow floats have no arithmetic, and so no gradients.
inline bool isDifferentiable(DType dtype) { return isFloat(dtype) && !isNarrow(dtype); }

/// The gradients of the operands of a primitive that calls no graph. The list may stop short of the last ones.
Values primitiveGradients(const GradientSite& site);

/// These two run the op's graphs again, to get their interior values.
Values ifGradients(const GradientSite& site);
Values loopGradients(const GradientSite& site);

}  // namespace tilestep::passes
