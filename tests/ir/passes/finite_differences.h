#pragma once

#include "tests/support/tensors.h"

namespace tilestep::test {

/// Distinct float64 values spread over (low, high) in a seeded order, so that none ties and none is on a kink.
Tensor spread(const Shape& shape, double low = -1, double high = 1);

/// The gradients, for each float64 argument, of the sum of the float64 results times `weights`.
std::vector<Tensor> gradientsOf(const std::vector<Tensor>& arguments, const GraphBody& body,
                                const std::vector<Tensor>& weights);

/// Whether autodiff agrees with central differences, for every element of every float64 argument.
testing::AssertionResult matchesFiniteDifferences(const std::vector<Tensor>& arguments, const GraphBody& body);

}  // namespace tilestep::test
