// Loop and Scan.

#include <limits>

#include "ir/core/iterate.h"
#include "ir/core/rewrite.h"
#include "ir/onnx/control_flow.h"
#include "ir/ops/idioms.h"

namespace tilestep::onnx {
namespace {

/// A loop that may stop early is run for all its trips, with the later ones skipped, if it has at most this many.
constexpr std::int64_t maxGuardedTrips = 1 << 16;
constexpr std::int64_t maxUnrolledTrips = 100'000;

std::vector<TensorType> typesOf(const Values& values) {
  std::vector<TensorType> types;
  for (const Value value : values) types.push_back(value.type());
  return types;
}

/// What Loop and Scan have in common. The results are the final states, then the stacked slices of all trips.
struct Recurrence {
  const GraphProto& body;
  bool counted;  ///< As in Loop: the body also takes the trip and the condition, and gives the condition first.
  std::optional<std::int64_t> trips;
  Value condition;  ///< Unset if the loop cannot stop early.
  Items states;
  Values sequences;  ///< Each trip gets one element of each.
};

struct Trip {
  Value condition;
  Items states;
  Values slices;
};

Trip runBody(Scope& body, const Recurrence& loop, const Items& states, const Values& elements) {
  Items arguments;
  if (loop.counted) {
    const Value trip = body.import.options.narrowIntegers ? body.trip : convert(body.trip, DType::Int64);
    arguments = itemsOf({trip, body.builder.scalar(DType::Bool, 1)});
  }
  append(arguments, states);
  append(arguments, itemsOf(elements));
  const Items results = body.run(loop.body, arguments);
  const std::size_t first = loop.counted ? 1 : 0;
  if (results.size() < first + states.size()) {
    throw Error("its body must have at least {} outputs, but has {}", first + states.size(), results.size());
  }
  const auto slices = results.begin() + first + states.size();
  return {loop.condition ? reshape(results[0].tensor(), {}) : Value{},
          {results.begin() + first, slices},
          tensorsOf({slices, results.end()})};
}

bool surelyHolds(Value condition) {
  if (!condition) return true;
  const auto content = condition.builder().known(condition);
  return content && content->item() != 0;
}

/// Runs `step`, which maps (trip, states, captured) to (condition, states), only if `running` holds.
Values stepIf(Value running, GraphId step, const Values& arguments, std::size_t states) {
  Builder& builder = running.builder();
  const GraphId skip = builder.subgraph("finished", typesOf(arguments), [&](Builder& inner, const Values& given) {
    Values results{inner.scalar(DType::Bool, 0)};
    append(results, std::span(given).subspan(1, states));
    return results;
  });
  return builder.branch(running, step, skip, arguments);
}

Items rolled(Scope& scope, const Recurrence& loop) {
  Builder& builder = scope.builder;
  const std::int64_t trips = *loop.trips;
  const Values states = tensorsOf(loop.states);

  Subgraph step(builder, loop.body.name(), scope.import.options.evaluator);
  Scope body(scope, step);
  body.trip = step.builder.parameter({DType::Int32, {}});
  const Items stateParameters = itemsOf(parametersLike(step.builder, states));
  Values elements;
  for (const Value sequence : loop.sequences) {
    elements.push_back(step.builder.parameter({sequence.dtype(), ops::part(sequence.shape(), 1)}));
  }
  const Trip trip = runBody(body, loop, stateParameters, elements);
  const bool guarded = !surelyHolds(loop.condition) || !surelyHolds(trip.condition);
  if (typesOf(tensorsOf(trip.states)) != typesOf(states) ||
      (guarded && (!trip.slices.empty() || trips > maxGuardedTrips))) {
    throw Error("its shapes are not the same on every trip");
  }
  Values results = guarded ? Values{trip.condition} : Values{};
  append(results, tensorsOf(trip.states));
  append(results, trip.slices);
  step.builder.setResults(results);

  // The trip, and the condition if it is guarded, are states too.
  Values own{builder.scalar(DType::Int32, 0)};
  if (guarded) own.push_back(reshape(loop.condition, {}));
  const auto next = [&](Builder& inner, const LoopOperands& now) {
    const Value counter = now.states[0];
    const Values arguments =
        chained({{counter}, {now.states.begin() + std::ssize(own), now.states.end()}, now.sequences, now.fixed});
    const Values given = guarded ? stepIf(now.states[1], step.builder.graphId(), arguments, states.size())
                                 : inlineGraph(inner, step.builder.graph(), arguments);
    const auto firstSlice = given.end() - std::ssize(trip.slices);
    return LoopResults{chained({{counter + 1}, {given.begin(), firstSlice}}), {firstSlice, given.end()}};
  };
  const LoopResults finals =
      iterate(builder, loop.body.name(), trips, {chained({own, states}), loop.sequences, step.captured()}, next);
  return itemsOf(chained({{finals.states.begin() + std::ssize(own), finals.states.end()}, finals.stacks}));
}

/// The stack of a loop that made no trip: only the body's declaration says what a slice would be.
Value emptyStack(Builder& builder, const ValueInfoProto& slice) {
  const Declaration declared = declarationOf(slice);
  if (!declared.dtype) throw Error("it makes no trip, and its body does not declare the type of '{}'", slice.name());
  Shape shape{0};
  for (const Dimension& dimension : declared.shape.value_or(std::vector<Dimension>{})) {
    shape.push_back(std::holds_alternative<std::int64_t>(dimension) ? std::get<std::int64_t>(dimension) : 0);
  }
  return builder.fill({*declared.dtype, shape}, 0);
}

Items unrolled(Scope& scope, const Recurrence& loop) {
  Trip trip{loop.condition, loop.states};
  const int firstSlice = (loop.counted ? 1 : 0) + std::ssize(loop.states);
  std::vector<Values> stacks(std::max(loop.body.output_size() - firstSlice, 0));
  for (std::int64_t index = 0; index != loop.trips && (!trip.condition || decide(scope, trip.condition)); ++index) {
    if (index == maxUnrolledTrips) throw Error("it has to be unrolled, but makes more than {} trips", maxUnrolledTrips);
    Scope body(scope, fmt::format("{}/", index));
    body.trip = scope.builder.scalar(DType::Int32, index);
    Values elements;
    for (const Value sequence : loop.sequences) elements.push_back(ops::pick(sequence, 0, index));
    trip = runBody(body, loop, trip.states, elements);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(trip.slices[i]);
  }
  for (int i = 0; i < std::ssize(stacks); ++i) {
    trip.states.push_back(
        {stacks[i].empty() ? emptyStack(scope.builder, loop.body.output(firstSlice + i)) : ops::stack(stacks[i], 0)});
  }
  return trip.states;
}

Items rolledOrUnrolled(Scope& scope, const Recurrence& loop) {
  const auto unroll = [&] { return unrolled(scope, loop); };
  if (!loop.trips || *loop.trips > std::numeric_limits<std::int32_t>::max()) return unroll();
  return firstThatWorks(scope, [&] { return rolled(scope, loop); }, unroll);
}

Items translateLoop(const FormCall& call) {
  if (!call.has(0) && !call.has(1)) throw Error("it has neither a trip count nor a condition, so it never ends");
  const std::span<const Item> states = call.inputsFrom(2);
  Recurrence loop{.body = graphOf(call.node, "body"), .counted = true, .states = {states.begin(), states.end()}};
  if (call.has(0)) {
    const Tensor count = call.scope.require(reshape(call.input(0).tensor(), {}), "its trip count");
    loop.trips = std::max<std::int64_t>(count.toInts().front(), 0);
  }
  if (call.has(1)) loop.condition = call.input(1).tensor();
  return rolledOrUnrolled(call.scope, loop);
}

/// Element `index` of a list attribute that is all zeros if it is absent.
std::int64_t settingOf(const FormCall& call, std::string_view name, std::size_t index) {
  const Ints values = call.attributes.ints(name, {});
  if (!values.empty() && index >= values.size()) throw Error("{} has only {} entries", name, values.size());
  return values.empty() ? 0 : values[index];
}

Values scanOver(const FormCall& call, const Values& operands, std::string_view inputDirections) {
  const std::int64_t scanned = call.attributes.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(operands)) {
    throw Error("num_scan_inputs is {}, but it has {} inputs", scanned, operands.size());
  }
  Recurrence loop{.body = graphOf(call.node, "body"),
                  .counted = false,
                  .states = itemsOf({operands.begin(), operands.end() - scanned})};
  const auto directed = [&](Value x, std::string_view directions, std::size_t index) {
    return settingOf(call, directions, index) != 0 ? reverse(x, {0}) : x;
  };
  for (const Value input : std::span(operands).last(scanned)) {
    const std::size_t index = loop.sequences.size();
    const Value sequence = moveAxis(input, settingOf(call, "scan_input_axes", index), 0);
    if (loop.trips && *loop.trips != sequence.dim(0)) {
      throw Error("it scans inputs of lengths {} and {}", *loop.trips, sequence.dim(0));
    }
    loop.trips = sequence.dim(0);
    loop.sequences.push_back(directed(sequence, inputDirections, index));
  }
  Values results = tensorsOf(rolledOrUnrolled(call.scope, loop));
  for (std::size_t index = 0; loop.states.size() + index < results.size(); ++index) {
    Value& stack = results[loop.states.size() + index];
    stack = moveAxis(directed(stack, "scan_output_directions", index), 0, settingOf(call, "scan_output_axes", index));
  }
  return results;
}

Items translateScan(const FormCall& call) {
  return itemsOf(scanOver(call, tensorsOf(call.inputs), "scan_input_directions"));
}

/// In opset 8 every operand has a batch axis first, and each of its entries is scanned alone, for its own length.
Items translateBatchedScan(const FormCall& call) {
  const Values operands = tensorsOf(call.inputsFrom(1));
  if (operands.empty()) throw Error("it has nothing to scan");
  const std::int64_t batch = operands.back().dim(0);
  const std::int64_t longest = operands.back().dim(1);
  const std::int64_t states = std::ssize(operands) - call.attributes.integer("num_scan_inputs");
  ops::checkTableSize({batch});
  const Ints lengths = call.has(0)
                           ? call.scope.require(reshape(call.input(0).tensor(), {batch}), "sequence_lens").toInts()
                           : Ints(batch, longest);
  std::vector<Values> byOutput;
  for (std::int64_t entry = 0; entry < batch; ++entry) {
    Values own;
    for (const Value operand : operands) {
      const Value x = ops::pick(operand, 0, entry);
      own.push_back(std::ssize(own) < states ? x : sliceAxis(x, 0, 0, lengths[entry]));
    }
    const Values results = scanOver(call, own, "directions");
    byOutput.resize(results.size());
    for (std::int64_t i = 0; i < std::ssize(results); ++i) {
      Ints missing(results[i].rank(), 0);
      if (i >= states) missing[0] = longest - lengths[entry];
      byOutput[i].push_back(pad(results[i], Ints(missing.size(), 0), missing));
    }
  }
  Items outputs;
  for (const Values& entries : byOutput) outputs.push_back({ops::stack(entries, 0)});
  return outputs;
}

}  // namespace

std::span<const Form> loopForms() {
  static const std::vector<Form> forms{
      {"Loop", 1, translateLoop},
      {"Scan", 8, translateBatchedScan, {"directions", "num_scan_inputs"}},
      {"Scan",
       9,
       translateScan,
       {"num_scan_inputs", "scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"}},
  };
  return forms;
}

}  // namespace tilestep::onnx
