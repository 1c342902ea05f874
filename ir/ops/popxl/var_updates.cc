// The arithmetic of optimizers. Each gives the new content of its first operand, or an update to apply.

#include "ir/ops/definition.h"
#include "ir/ops/optimizer_math.h"
#include "ir/ops/popxl/families.h"

namespace tilestep::ops::popxl {
namespace {

/// The operands of an update, all in the type that its arithmetic is done in. The result is rounded once.
class Operands {
 public:
  /// An integer tensor is updated in float64 if a float is involved, or if the update `needsReals` all the same.
  explicit Operands(const CompositeCall& call, bool needsReals = false)
      : call_(call), dtype_(accumulatorOf(call.input(0).dtype())) {
    for (std::int64_t i = 1; i < call.inputCount(); ++i) needsReals |= call.has(i) && isFloat(call.input(i).dtype());
    if (needsReals && !isFloat(dtype_)) dtype_ = DType::Float64;
  }

  Value any(std::int64_t index) const { return convert(call_.input(index), dtype_); }

  /// An operand with an element for each of the first operand's.
  Value tensor(std::int64_t index) const {
    const Value first = call_.input(0);
    if (call_.input(index).elements() != first.elements()) {
      throw Error("cannot update {} from {}: updates do not broadcast", first.type(), call_.input(index).type());
    }
    return reshape(any(index), first.shape());
  }

  Value scalar(std::int64_t index) const {
    if (call_.input(index).elements() != 1) {
      throw Error("operand {} must be a scalar, but is {}", index, call_.input(index).type());
    }
    return reshape(any(index), {});
  }

  /// `x` times an optional scalar operand.
  Value scaled(Value x, std::int64_t index) const { return call_.has(index) ? x * scalar(index) : x; }

  Value rounded(Value result) const { return convert(result, call_.input(0).dtype()); }

 private:
  const CompositeCall& call_;
  DType dtype_;
};

Value accumulate(const CompositeCall& call) {
  const std::string rule = call.attributes.text("rule");
  const Operands operands(call, /*needsReals=*/rule == "mean");
  const Value t = operands.tensor(0);
  Value x = operands.tensor(1);
  if (call.attributes.flag("square")) x = x * x;
  if (rule == "sum") return operands.rounded(t + operands.scaled(x, 2));
  if (rule == "copy") return operands.rounded(x);
  const Value factor = operands.scalar(2);
  if (rule == "mean") return operands.rounded((factor * t + x) / (factor + 1.0));
  if (rule == "moving_average") return operands.rounded(movingAverage(Term(t), Term(x), Term(factor)).operand.value);
  throw Error("unknown rule '{}': use sum, copy, mean or moving_average", rule);
}

/// A factor of zero clears NaNs too.
Value accumulatorScale(const CompositeCall& call) {
  const Operands operands(call);
  const Value factor = operands.scalar(1);
  return operands.rounded(select(equal(factor, 0.0), 0.0, operands.tensor(0) * factor));
}

Value sparseAccumulate(const CompositeCall& call) {
  const Operands operands(call);
  const Value t = call.input(0);
  const Value indices = call.input(2);
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis"), t.rank());
  Shape slices = t.shape();
  const Shape picked = indices.shape();
  slices.insert(slices.erase(slices.begin() + axis), picked.begin(), picked.end());
  if (call.input(1).elements() != product(slices)) {
    throw Error("the indices pick slices of shape {} from {}, but the update is {}", toString(slices), t.type(),
                call.input(1).type());
  }
  // Only the slices are widened: a wide copy of a whole embedding table would double its memory.
  Value update = reshape(call.input(1), slices);
  if (call.has(3) || update.dtype() != t.dtype()) {
    update = convert(operands.scaled(reshape(operands.any(1), slices), 3), accumulatorOf(t.dtype()));
  }
  return put(t, indices, update, axis, OpKind::Add);
}

/// Gives the update, and the next step if a step is given.
Values adamUpdater(const CompositeCall& call) {
  enum : std::int64_t { M, V, Weight, Step, WeightDecay, Beta1, Beta2, Epsilon };
  const Operands operands(call, /*needsReals=*/true);
  const auto scalar = [&](std::int64_t index) { return Term(operands.scalar(index)); };
  const Term m(operands.tensor(M)), v(operands.tensor(V));
  Adam adam{.epsilon = scalar(Epsilon), .isAdaMax = call.attributes.flag("adamax")};
  if (call.has(Step)) adam.correction = {operands.scalar(Step) + 1.0, scalar(Beta1), adam.isAdaMax ? 0 : scalar(Beta2)};
  const Term decay = call.has(WeightDecay) ? scalar(WeightDecay) * Term(operands.tensor(Weight)) : 0;
  const Value update = adam.update(m, v, decay).operand.value;
  Values results = {convert(update, call.input(call.has(Weight) ? Weight : M).dtype())};
  if (call.has(Step)) results.push_back(call.input(Step) + 1.0);
  return results;
}

/// The sums of squares give LAMB's trust ratio; all but the first two operands are optional.
Value adamVarUpdate(const CompositeCall& call) {
  enum : std::int64_t { Weight, Update, WeightSquares, UpdateSquares, LearningRate, MaxWeightNorm };
  const Operands operands(call, /*needsReals=*/true);
  Value rate = operands.scaled(call.builder.scalar(operands.any(Weight).dtype(), 1), LearningRate);
  if (call.has(WeightSquares) && call.has(UpdateSquares)) {
    std::optional<Term> maxNorm;
    if (call.has(MaxWeightNorm)) maxNorm = Term(operands.scalar(MaxWeightNorm));
    rate = rate * trustRatio(operands.scalar(WeightSquares), operands.scalar(UpdateSquares), maxNorm).operand;
  }
  return operands.rounded(operands.tensor(Weight) - rate * operands.tensor(Update));
}

}  // namespace

void addVarUpdates(OpTable& table) {
  define(table, {"popxl::Accumulate", 1, "t x factor", "rule square"}, accumulate);
  define(table, {"popxl::AccumulatorScale", 1, "t factor"}, accumulatorScale);
  define(table, {"popxl::SparseAccumulate", 1, "t x indices factor", "axis"}, sparseAccumulate);
  define(table, {"popxl::AdamUpdater", 1, "m v weight step weight_decay beta1 beta2 epsilon", "adamax"}, adamUpdater);
  define(table,
         {"popxl::AdamVarUpdate", 1, "weight update weight_squares update_squares learning_rate max_weight_norm"},
         adamVarUpdate);
}

}  // namespace tilestep::ops::popxl
