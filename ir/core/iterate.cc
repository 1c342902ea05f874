#include "ir/core/iterate.h"

#include <utility>

#include "ir/base/error.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"

namespace tilestep {
namespace {

/// The trips of the innermost loop of a nest. More make each trip dearer, and fewer make the nest deeper.
constexpr std::int64_t mostTripsInBlock = 64;
constexpr std::int64_t fewestTripsInBlock = 8;

Values withoutUnset(Values values) {
  std::erase_if(values, [](Value value) { return !value; });
  return values;
}

template <class Function>
Values mapped(Values values, const Function& function) {
  for (Value& value : values) value = function(value);
  return values;
}

/// `shape` with `leading` in place of its first `axes` sizes.
Shape withLeading(Shape leading, const Shape& shape, std::int64_t axes) {
  leading.insert(leading.end(), shape.begin() + axes, shape.end());
  return leading;
}

/// One trip as a graph, from (states, elements, fixed values that are set) to (states, elements of the stacks).
class Trip {
 public:
  Trip(Builder& builder, const std::string& name, const LoopOperands& operands, const TripBody& body)
      : hasSequences_(!operands.sequences.empty()) {
    const GraphId id = builder.subgraph(name, {}, [&](Builder& inner, const Values& /*none*/) {
      const auto whole = [&](Value x) { return x ? inner.parameter(x.type()) : x; };
      const auto element = [&](Value x) { return inner.parameter({x.dtype(), withLeading({}, x.shape(), 1)}); };
      const LoopResults results = body(
          inner, {mapped(operands.states, whole), mapped(operands.sequences, element), mapped(operands.fixed, whole)});
      ensure(results.states.size() == operands.states.size(), "a trip gives the next value of every state");
      stacks_ = inner.graph().typesOf(idsOf(results.stacks));
      return chained({results.states, results.stacks});
    });
    // It is only ever inlined, so the program need not keep it.
    graph_ = std::exchange(builder.program()[id], Graph{.name = name});
  }

  const std::string& name() const { return graph_.name; }
  /// The type of an element of each.
  const std::vector<TensorType>& stacks() const { return stacks_; }
  bool indexes() const { return hasSequences_ || !stacks_.empty(); }

  LoopResults emit(Builder& builder, const LoopOperands& given) const {
    const Values results =
        inlineGraph(builder, graph_, chained({given.states, given.sequences, withoutUnset(given.fixed)}));
    const auto firstStack = results.begin() + std::ssize(given.states);
    return {{results.begin(), firstStack}, {firstStack, results.end()}};
  }

 private:
  bool hasSequences_;
  Graph graph_;
  std::vector<TensorType> stacks_;
};

/// One Loop op. It carries the states, the stacks and, if it needs one, an index into those and the sequences.
LoopResults singleLoop(Builder& builder, const Trip& trip, std::int64_t trips, const LoopOperands& operands) {
  Values stacks;
  for (const TensorType& element : trip.stacks()) {
    stacks.push_back(builder.fill({element.dtype, withLeading({trips}, element.shape, 0)}, 0));
  }
  const Values counter = trips != 1 && trip.indexes() ? Values{builder.scalar(DType::Int32, 0)} : Values{};
  const Values fixed = withoutUnset(operands.fixed);
  const Values arguments = chained({operands.states, stacks, counter, operands.sequences, fixed});
  const auto body = [&](Builder& inner, const Values& parameters) {
    auto next = parameters.begin();
    const auto parameter = [&](Value /*argument*/) { return *next++; };
    const Values states = mapped(operands.states, parameter);
    Values written = mapped(stacks, parameter);
    const Values index = mapped(counter, parameter);
    const Values elements = mapped(mapped(operands.sequences, parameter), [&](Value x) {
      return index.empty() ? reshape(x, withLeading({}, x.shape(), 1)) : take(x, index[0], 0);
    });
    const LoopResults results = trip.emit(inner, {states, elements, mapped(fixed, parameter)});
    for (std::size_t i = 0; i < written.size(); ++i) {
      const Value element = results.stacks[i];
      written[i] = index.empty() ? reshape(element, written[i].shape()) : put(written[i], index[0], element, 0);
    }
    return chained({results.states, written, mapped(index, [](Value now) { return now + 1; })});
  };
  const Values finals =
      builder.loop(builder.subgraph(trip.name(), builder.graph().typesOf(idsOf(arguments)), body), trips, arguments);
  const auto firstStack = finals.begin() + std::ssize(operands.states);
  return {{finals.begin(), firstStack}, {firstStack, firstStack + std::ssize(stacks)}};
}

/// A length that divides `trips` if there is one, since trips that are left over need their own copy of the body.
std::int64_t blockLengthFor(std::int64_t trips) {
  for (std::int64_t length = mostTripsInBlock; length >= fewestTripsInBlock; --length) {
    if (trips % length == 0) return length;
  }
  return mostTripsInBlock;
}

LoopResults nestedLoops(Builder& builder, const Trip& trip, std::int64_t trips, const LoopOperands& operands) {
  const std::int64_t length = blockLengthFor(trips);
  const std::int64_t blocks = trips / length;
  const std::int64_t covered = blocks * length;
  const auto inBlocks = [&](Value x) {
    return reshape(sliceAxis(x, 0, 0, covered), withLeading({blocks, length}, x.shape(), 1));
  };
  LoopResults head =
      iterate(builder, trip.name(), blocks, {operands.states, mapped(operands.sequences, inBlocks), operands.fixed},
              [&](Builder& inner, const LoopOperands& block) { return singleLoop(inner, trip, length, block); });
  head.stacks = mapped(head.stacks, [&](Value x) { return reshape(x, withLeading({covered}, x.shape(), 2)); });
  if (covered == trips) return head;

  const Values rest = mapped(operands.sequences, [&](Value x) { return sliceAxis(x, 0, covered, trips - covered); });
  LoopResults all = singleLoop(builder, trip, trips - covered, {head.states, rest, operands.fixed});
  for (std::size_t i = 0; i < all.stacks.size(); ++i) all.stacks[i] = concat({head.stacks[i], all.stacks[i]}, 0);
  return all;
}

}  // namespace

Values chained(std::initializer_list<Values> lists) {
  Values all;
  for (const Values& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

LoopResults iterate(Builder& builder, const std::string& name, std::int64_t trips, const LoopOperands& operands,
                    const TripBody& body) {
  for (const Value sequence : operands.sequences) {
    if (sequence.dim(0) != trips) throw Error("a sequence must have {} steps, but is {}", trips, sequence.type());
  }
  const Trip trip(builder, name, operands, body);
  return trip.indexes() && trips > mostTripsInBlock ? nestedLoops(builder, trip, trips, operands)
                                                    : singleLoop(builder, trip, trips, operands);
}

}  // namespace tilestep
