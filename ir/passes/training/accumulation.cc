#include "ir/passes/training/accumulation.h"

#include <algorithm>
#include <optional>

#include "ir/ops/optimizer_math.h"
#include "ir/passes/reserved_names.h"

namespace tilestep::passes {
namespace {

using Kind = GradientTerm::Kind;

/// What a term has for the slice of `axis` that starts at `start`.
std::optional<GradientTerm> partOf(GradientTerm term, std::int64_t axis, std::int64_t start, std::int64_t size) {
  if (term.kind == Kind::Slice) return term.start == start ? std::optional(term) : std::nullopt;
  if (term.kind == Kind::Rows && term.axis == axis) {
    // The other slices' rows become strays, which a scatter ignores.
    const DType dtype = term.indices.dtype();
    term.indices = convert(term.indices, bytesOf(dtype) < 4 ? DType::Int32 : dtype) - static_cast<double>(start);
  } else {
    term.value = sliceAxis(term.value, axis, start, size);
  }
  return term;
}

}  // namespace

Value reducedOverSharers(const TrainedWeight& weight, Value x) {
  if (weight.sharers.size == 1) return x;
  return weight.averages ? allReduceMean(x, weight.sharers) : allReduce(OpKind::Add, x, weight.sharers);
}

Value readAccumulated(Builder& builder, const TrainedWeight& weight) {
  Values slices;
  for (const VariableId accumulator : weight.accumulators) slices.push_back(builder.read(accumulator));
  return slices.size() == 1 ? slices[0] : concat(slices, weight.axis);
}

void Accumulation::add(TrainedWeight& weight) {
  weight.isInVelocity = accumulatesInVelocity(variables_.optimizer(), weight.name);
  weight.averages = weight.averages || weight.isInVelocity;
  // A replica that holds only a shard of the accumulator must be given the others' terms at once.
  const std::string& kind = weight.isInVelocity ? prefix::velocity : prefix::accumulator;
  weight.isReduced = locator_.ofVariable(kind + weight.name, weight.type.elements()).isSharded();

  std::vector<GradientTerm> terms = termsOf(body_, *weight.naming, weight.context.place().ipu,
                                            {.findsSlices = !weight.isReduced && !weight.isInVelocity,
                                             .findsRows = !weight.isReduced,
                                             .splitsEverySum = options_.training->splitsGradientSums});
  // A term that comes early from another IPU must still follow those that are added before it.
  std::ranges::stable_sort(terms, {},
                           [](const GradientTerm& term) { return std::pair(term.context.stage, term.after); });
  for (std::size_t i = 1; i < terms.size(); ++i) terms[i].after = std::max(terms[i].after, terms[i - 1].after);
  spansStages_ = spansStages_ || terms.front().context.stage != terms.back().context.stage;
  addAccumulators(weight, terms);

  for (GradientTerm& term : terms) {
    enter(weight, term);
    if (weight.isReduced) term.value = reducedOverSharers(weight, term.value);
    if (weight.accumulators.size() == 1) {
      addTerm(weight, weight.accumulators[0], term);
      continue;
    }
    const std::int64_t size = weight.type.shape[weight.axis] / std::ssize(weight.accumulators);
    for (const std::int64_t i : range(std::ssize(weight.accumulators))) {
      if (const auto part = partOf(term, weight.axis, i * size, size)) addTerm(weight, weight.accumulators[i], *part);
    }
  }
  expose(readAccumulated(builder_, weight), prefix::accumulated + weight.name);
  weight.last = std::max(weight.last, terms.back().after);
}

void Accumulation::addAccumulators(TrainedWeight& weight, const std::vector<GradientTerm>& terms) {
  if (weight.isInVelocity) {
    weight.accumulators = {velocityOf(builder_, variables_, weight.variable)};
    return;
  }
  const DType dtype = variables_.optimizer().accumulatorType.value_or(weight.type.dtype);
  const auto add = [&](const std::string& suffix, const Shape& shape) {
    weight.accumulators.push_back(
        variables_.state({prefix::accumulator + weight.name + suffix, {dtype, shape}, Tensor::scalar(dtype, 0)}));
  };
  const auto slice = std::ranges::find(terms, Kind::Slice, &GradientTerm::kind);
  if (slice == terms.end()) return add("", weight.type.shape);
  weight.axis = slice->axis;
  for (const std::int64_t i : range(weight.type.shape[slice->axis] / slice->value.dim(slice->axis))) {
    add(fmt::format("___slice{}", i), slice->value.shape());
  }
}

Builder& Accumulation::enter(const TrainedWeight& weight, const GradientTerm& term) {
  body_.after(*term.after).context = contextBeside(term.context, "Accumulate", weight.name);
  builder_.context.ipu = weight.context.ipu;
  builder_.context.phase = Phase::Update;
  return builder_;
}

Accumulation::Shares& Accumulation::sharesAt(const OpContext& when) {
  const std::int64_t ipu = when.place().ipu, stage = when.stage.value_or(0);
  const auto [entry, isNew] = shares_.try_emplace({ipu, stage});
  body_.atStart().context =
      contextBeside({.ipu = ipu, .stage = when.stage, .phase = Phase::Update}, "Accumulate", "count");
  if (isNew) {
    const std::string name = fmt::format("Counter___ipu{}_stage{}", ipu, stage);
    const Value before = convert(nextCount(builder_, name, options_.innerBatches), DType::Float32);
    const Value terms = before + 1;
    entry->second = {before / terms, 1 / terms};
  }
  return entry->second;
}

/// The stage that adds first has gone on to later micro-batches by the time that another adds. So it scales the mean,
/// and the others give their terms the share that it last used.
Value Accumulation::newestShare(const OpContext& first, const GradientTerm& term) {
  Shares& shares = sharesAt(first);
  if (first.stage == term.context.stage) return shares.ofNew;
  if (!shares.published) {
    const std::string name = fmt::format("Share___ipu{}_stage{}", first.place().ipu, *first.stage);
    shares.published = addZeroedVariable(builder_.program(), name, shares.ofNew.type());
    builder_.write(shares.published, shares.ofNew);
  }
  body_.after(*term.after).context.stage = term.context.stage;
  return builder_.read(shares.published);
}

void Accumulation::addTerm(const TrainedWeight& weight, VariableId accumulator, const GradientTerm& term) {
  using ops::Term;
  const auto [first, isFirst] = firstTerms_.try_emplace(accumulator, builder_.context);
  const DType dtype = builder_.program()[accumulator].type.dtype;
  const GradientReduction reduction = options_.training->reduction;
  const bool isRunning =
      !weight.isInVelocity && reduction == GradientReduction::RunningMean && options_.innerBatches > 1;
  const bool isPlain = !weight.isInVelocity && !isRunning && dtype == term.value.dtype();
  const auto wide = [&](Value x) { return Term(isPlain ? x : convert(x, accumulatorOf(weight.type.dtype))); };

  Term ofOld = 1, ofNew = 1;
  if (isRunning) {
    const Value kept = sharesAt(first->second).ofOld, added = newestShare(first->second, term);
    enter(weight, term);
    if (isFirst) ofOld = wide(kept);
    ofNew = wide(added);
  } else if (weight.isInVelocity) {
    // Each replica's velocity starts whole, so they are averaged; a sum of their gradients is scaled up to survive
    // that.
    const double share = reduction == GradientReduction::Sum ? static_cast<double>(weight.sharers.size)
                                                             : 1 / static_cast<double>(options_.innerBatches);
    ofNew = Term(velocityGain(builder_, variables_, weight.variable, share));
  }

  const Value old = builder_.read(accumulator);
  if (term.kind != Kind::Rows) {
    builder_.write(accumulator, convert((wide(old) * ofOld + wide(term.value) * ofNew).operand.value, dtype));
    return;
  }
  const Term rows = wide(term.value) * ofNew;
  if (rows.isNumber()) return;  // The gain is 0.
  const Value kept = ofOld.is(1) ? old : convert((wide(old) * ofOld).operand.value, dtype);
  const Value updates = isPlain ? term.value : convert(rows.operand.value, accumulatorOf(dtype));
  builder_.write(accumulator,
                 put(kept, reshape(term.indices, {term.indices.elements()}), updates, term.axis, OpKind::Add));
}

}  // namespace tilestep::passes
