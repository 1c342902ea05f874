#pragma once

// GoogleTest's view of tensors. Link GTest::gmock to use it.

#include <gmock/gmock.h>

#include <ostream>

#include "tilestep/compare.h"

namespace tilestep {

inline void PrintTo(const Tensor& tensor, std::ostream* out) { *out << toString(tensor); }

/// Matches a tensor of the expected one's type whose elements agree with it: within `tolerance`, or by default within
/// a few roundings. As in EXPECT_THAT(outputs.at("y"), TensorNear(expected, {.absolute = 1e-4})).
class TensorNear {
 public:
  using is_gtest_matcher = void;

  explicit TensorNear(const Tensor& expected) : TensorNear(expected, defaultTolerance(expected)) {}
  TensorNear(Tensor expected, const Tolerance& tolerance) : expected_(std::move(expected)), tolerance_(tolerance) {}

  bool MatchAndExplain(const Tensor& actual, testing::MatchResultListener* listener) const {
    if (actual.type() != expected_.type()) {
      *listener << "whose type is " << toString(actual.type());
      return false;
    }
    const Difference difference = compare(actual, expected_, tolerance_);
    if (difference.absolute > 0) *listener << "where " << toString(difference);
    return difference.mismatches == 0;
  }

  void DescribeTo(std::ostream* out) const { describe("is", *out); }
  void DescribeNegationTo(std::ostream* out) const { describe("is not", *out); }

 private:
  void describe(const char* verb, std::ostream& out) const {
    out << verb << " within " << tolerance_.absolute << " + " << tolerance_.relative << " * |expected| of "
        << toString(expected_);
  }

  Tensor expected_;
  Tolerance tolerance_;
};

}  // namespace tilestep
