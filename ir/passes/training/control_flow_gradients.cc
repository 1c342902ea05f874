#include "ir/core/emit.h"
#include "ir/core/iterate.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/training/autodiff.h"
#include "ir/passes/training/gradient_rules.h"

namespace tilestep::passes {
namespace {

using Mask = std::vector<bool>;

/// Those of `values` at which `mask` is set. The mask may be the shorter.
Values picked(const Values& values, const Mask& mask) {
  Values some;
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) some.push_back(values.at(i));
  }
  return some;
}

/// Hands out a list of values from the front.
class Cursor {
 public:
  explicit Cursor(Values values) : values_(std::move(values)) {}

  /// The next values, laid out where `mask` is set.
  Values next(const Mask& mask) {
    Values values;
    for (const bool isSet : mask) values.push_back(isSet ? values_.at(position_++) : Value{});
    return values;
  }
  Values next(std::size_t count) { return next(Mask(count, true)); }

 private:
  Values values_;
  std::size_t position_ = 0;
};

/// Builds a graph that takes values like `arguments`, and drops what its results do not need.
GraphId graphOver(Builder& builder, std::string name, const Values& arguments,
                  const std::function<Values(Builder&, Cursor)>& body) {
  const GraphId graph =
      builder.subgraph(std::move(name), builder.graph().typesOf(idsOf(arguments)),
                       [&](Builder& inner, const Values& parameters) { return body(inner, Cursor(parameters)); });
  removeDeadOps(builder.program(), graph);
  return graph;
}

/// From the operands of `forward` and the gradients of its `given` results, to the gradients of the `wanted` operands.
GraphId gradientGraph(Builder& builder, GraphId forward, const Values& arguments, const Mask& given,
                      const Mask& wanted) {
  const Graph& source = builder.program()[forward];
  return graphOver(builder, source.name + "_gradient", arguments, [&](Builder& inner, Cursor parameters) {
    const Values operands = parameters.next(wanted.size());
    Values gradients = backpropagate(inner, source, operands, {}, parameters.next(given), wanted);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] && !gradients[i]) gradients[i] = fullLike(operands[i], 0);
    }
    return picked(gradients, wanted);
  });
}

/// Runs a loop again, and returns for each `recorded` carried value its content at the start of every trip, last first.
Values recordTrips(const GradientSite& site, const Mask& recorded, std::int64_t trips) {
  const auto firstFixed = site.inputs.begin() + std::ssize(recorded);
  const LoopOperands operands{.states = {site.inputs.begin(), firstFixed}, .fixed = {firstFixed, site.inputs.end()}};
  Values tapes = iterate(site.builder, "record", trips, operands, [&](Builder& inner, const LoopOperands& now) {
                   return LoopResults{inner.call(site.op.graphs[0], chained({now.states, now.fixed})),
                                      picked(now.states, recorded)};
                 }).stacks;
  for (Value& tape : tapes) tape = reverse(tape, {0});
  return tapes;
}

}  // namespace

Values ifGradients(const GradientSite& site) {
  const Mask wanted(site.wanted.begin() + 1, site.wanted.end());
  Mask given;
  for (const Value gradient : site.outputGradients) given.push_back(static_cast<bool>(gradient));
  const Values arguments = chained({{site.inputs.begin() + 1, site.inputs.end()}, picked(site.outputGradients, given)});
  const GraphId ifTrue = gradientGraph(site.builder, site.op.graphs[0], arguments, given, wanted);
  const GraphId ifFalse = gradientGraph(site.builder, site.op.graphs[1], arguments, given, wanted);
  return chained({{Value{}}, Cursor(site.builder.branch(site.inputs[0], ifTrue, ifFalse, arguments)).next(wanted)});
}

/// Runs the trips backwards. Gradients of carried values are carried too, and those of fixed operands add up,
/// widened so that the sum neither overflows nor stalls.
Values loopGradients(const GradientSite& site) {
  Builder& builder = site.builder;
  const std::int64_t trips = site.op.attributes.integer("trips");
  if (trips == 0) return site.outputGradients;

  const std::size_t carriedCount = site.outputs.size();
  Mask wanted = site.wanted;
  Values initial;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const bool isCarried = i < carriedCount;
    if (isCarried) wanted[i] = isDifferentiable(site.inputs[i].dtype());
    if (!wanted[i]) continue;
    TensorType type = site.inputs[i].type();
    if (!isCarried) type.dtype = accumulatorOf(type.dtype);
    initial.push_back(isCarried && site.outputGradients[i] ? site.outputGradients[i] : builder.fill(type, 0));
  }
  Mask given = wanted;
  given.resize(carriedCount);
  const std::size_t givenCount = picked(site.inputs, given).size();
  const GraphId step =
      gradientGraph(builder, site.op.graphs[0], chained({site.inputs, picked(site.inputs, given)}), given, wanted);

  const Graph& stepGraph = builder.program()[step];
  const Dataflow flow(stepGraph);
  Mask recorded;
  for (std::size_t i = 0; i < carriedCount; ++i) recorded.push_back(!flow.consumersOf(stepGraph.parameters[i]).empty());

  const auto unwind = [&](Builder& inner, const LoopOperands& now) {
    const Values entries = Cursor(now.sequences).next(recorded);
    Values operands = now.fixed;
    for (std::size_t i = 0; i < carriedCount; ++i) {
      if (recorded[i]) operands[i] = entries[i];
    }
    Values gradients = inner.call(step, chained({operands, Cursor(now.states).next(givenCount)}));
    for (std::size_t i = givenCount; i < gradients.size(); ++i) gradients[i] = now.states[i] + widen(gradients[i]);
    return LoopResults{gradients};
  };
  const LoopOperands operands{initial, recordTrips(site, recorded, trips), site.inputs};
  Values gradients = Cursor(iterate(builder, "unwind", trips, operands, unwind).states).next(wanted);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i]) gradients[i] = convert(gradients[i], site.inputs[i].dtype());
  }
  return gradients;
}

}  // namespace tilestep::passes
