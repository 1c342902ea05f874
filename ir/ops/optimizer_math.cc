#include "ir/ops/optimizer_math.h"

namespace tilestep::ops {

Term operator+(Term a, Term b) {
  if (a.isNumber() && b.isNumber()) return a.operand.number + b.operand.number;
  return a.is(0) ? b : b.is(0) ? a : Term(a.operand + b.operand);
}

Term operator-(Term a, Term b) {
  if (a.isNumber() && b.isNumber()) return a.operand.number - b.operand.number;
  return b.is(0) ? a : Term(a.operand - b.operand);
}

Term operator*(Term a, Term b) {
  if (a.isNumber() && b.isNumber()) return a.operand.number * b.operand.number;
  if (a.is(0) || b.is(0)) return 0;
  return a.is(1) ? b : b.is(1) ? a : Term(a.operand * b.operand);
}

Term operator/(Term a, Term b) {
  if (a.isNumber() && b.isNumber()) return a.operand.number / b.operand.number;
  return a.is(0) || b.is(1) ? a : Term(a.operand / b.operand);
}

Term movingAverage(Term old, Term x, Term decay) { return decay * old + (1 - decay) * x; }

Term Adam::update(Term m, Term v, Term decay) const {
  if (correction) {
    const auto unbiased = [step = correction->step](Term average, Term beta) {
      return average / (1 - Term(power(beta.operand, step)));
    };
    m = unbiased(m, correction->beta1);
    if (!isAdaMax) v = unbiased(v, correction->beta2);
  }
  return m / ((isAdaMax ? v : Term(sqrt(v.operand.value))) + epsilon) + decay;
}

Term trustRatio(Value weightSquares, Value updateSquares, std::optional<Term> maxWeightNorm) {
  Value weightNorm = sqrt(weightSquares);
  if (maxWeightNorm) weightNorm = minimum(weightNorm, maxWeightNorm->operand);
  const Value updateNorm = sqrt(updateSquares);
  return Term(select(equal(weightNorm, 0) | equal(updateNorm, 0), 1, weightNorm / updateNorm));
}

}  // namespace tilestep::ops
