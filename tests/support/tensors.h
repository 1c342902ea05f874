#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "ir/core/builder.h"

namespace tilestep::test {

Tensor floats(Shape shape, const std::vector<double>& values);
Tensor ints(Shape shape, const Ints& values);

/// Floats in [-1, 1), or integers in [0, 10).
Tensor randomTensor(const TensorType& type, std::mt19937& random);

/// Equal types, and values within `tolerance` times the largest expected magnitude. NaN equals NaN.
testing::AssertionResult isClose(const Tensor& actual, const Tensor& expected, double tolerance = 0);

using GraphBody = std::function<Values(Builder&, const Values&)>;

/// The interpreter's results for the graph that `body` builds.
std::vector<Tensor> interpret(const std::vector<Tensor>& arguments, const GraphBody& body);

/// The message of the Error that `action` throws, or "" if it throws none.
std::string errorOf(const std::function<void()>& action);

}  // namespace tilestep::test
