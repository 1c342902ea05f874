#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/training/autodiff.h"
#include "ir/passes/training/gradient_rules.h"

namespace tilestep::passes {
namespace {

using Mask = std::vector<bool>;

Values joined(std::initializer_list<Values> lists) {
  Values all;
  for (const Values& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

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

  Value next() { return values_.at(position_++); }
  /// The next values, laid out where `mask` is set.
  Values next(const Mask& mask) {
    Values values;
    for (const bool isSet : mask) values.push_back(isSet ? next() : Value{});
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

Shape withLeading(std::int64_t size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

/// Runs a loop again, and returns for each `recorded` carried value its content at the start of every trip.
Values recordTrips(const GradientSite& site, const Mask& recorded, std::int64_t trips) {
  Builder& builder = site.builder;
  Values tapes;
  for (const Value carried : picked(site.inputs, recorded)) {
    tapes.push_back(builder.fill({carried.dtype(), withLeading(trips, carried.shape())}, 0));
  }
  const Values arguments = joined({{builder.scalar(DType::Int32, 0)}, tapes, site.inputs});
  const GraphId body = graphOver(builder, "record", arguments, [&](Builder& inner, Cursor parameters) {
    const Value trip = parameters.next();
    Values written = parameters.next(tapes.size());
    const Values operands = parameters.next(site.inputs.size());
    const Values entries = picked(operands, recorded);
    for (std::size_t i = 0; i < written.size(); ++i) written[i] = put(written[i], trip, entries[i], 0);
    return joined({{trip + 1}, written, inner.call(site.op.graphs[0], operands)});
  });
  Cursor results(builder.loop(body, trips, arguments));
  results.next();
  return results.next(tapes.size());
}

}  // namespace

Values ifGradients(const GradientSite& site) {
  const Mask wanted(site.wanted.begin() + 1, site.wanted.end());
  Mask given;
  for (const Value gradient : site.outputGradients) given.push_back(static_cast<bool>(gradient));
  const Values arguments = joined({{site.inputs.begin() + 1, site.inputs.end()}, picked(site.outputGradients, given)});
  const GraphId ifTrue = gradientGraph(site.builder, site.op.graphs[0], arguments, given, wanted);
  const GraphId ifFalse = gradientGraph(site.builder, site.op.graphs[1], arguments, given, wanted);
  return joined({{Value{}}, Cursor(site.builder.branch(site.inputs[0], ifTrue, ifFalse, arguments)).next(wanted)});
}

/// Runs the trips backwards. Gradients of carried values are carried too, and those of fixed operands add up.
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
    initial.push_back(isCarried && site.outputGradients[i] ? site.outputGradients[i] : fullLike(site.inputs[i], 0));
  }
  Mask given = wanted;
  given.resize(carriedCount);
  const std::size_t givenCount = picked(site.inputs, given).size();
  const GraphId step =
      gradientGraph(builder, site.op.graphs[0], joined({site.inputs, picked(site.inputs, given)}), given, wanted);

  const Graph& stepGraph = builder.program()[step];
  const Dataflow flow(stepGraph);
  Mask recorded;
  for (std::size_t i = 0; i < carriedCount; ++i) recorded.push_back(!flow.consumersOf(stepGraph.parameters[i]).empty());
  const Values tapes = recordTrips(site, recorded, trips);

  const Value lastTrip = builder.scalar(DType::Int32, static_cast<double>(trips - 1));
  const Values arguments = joined({{lastTrip}, initial, tapes, site.inputs});
  const GraphId body = graphOver(builder, "unwind", arguments, [&](Builder& inner, Cursor parameters) {
    const Value trip = parameters.next();
    const Values running = parameters.next(initial.size());
    const Values tapeOf = parameters.next(recorded);
    Values operands = parameters.next(site.inputs.size());
    for (std::size_t i = 0; i < carriedCount; ++i) {
      if (recorded[i]) operands[i] = take(tapeOf[i], trip, 0);
    }
    Values gradients = inner.call(step, joined({operands, Cursor(running).next(givenCount)}));
    for (std::size_t i = givenCount; i < gradients.size(); ++i) gradients[i] = running[i] + gradients[i];
    return joined({{trip - 1}, gradients});
  });
  Cursor results(builder.loop(body, trips, arguments));
  results.next();
  return results.next(wanted);
}

}  // namespace tilestep::passes
