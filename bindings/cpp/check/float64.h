#pragma once

// Arithmetic in double precision: on a program's ops, and on the check's own arrays.

#include <vector>

#include "interp/walk.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {

/// Whether ops compute in this float type, rather than only store it.
inline bool isArithmeticFloat(DType dtype) { return isFloat(dtype) && !isNarrow(dtype); }

/// What the op gives if float64 takes the place of every narrower arithmetic float. Operands may be in either type.
std::vector<Tensor> computeInFloat64(const interp::Visit& at, std::vector<Tensor> operands);

template <class Function, class... Spans>
TILESTEP_FOR_EACH_VECTOR_WIDTH void mapElements(Function function, std::span<double> out, Spans... in) {
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = function(in[i]...);
}

/// `function` of each element of equally shaped float64 tensors.
template <class Function, class... Others>
Tensor mapped(const Function& function, const Tensor& first, const Others&... others) {
  Tensor result = Tensor::uninitialized(first.type());
  mapElements(function, result.as<double>(), first.as<double>(), others.template as<double>()...);
  return result;
}

}  // namespace tilestep
