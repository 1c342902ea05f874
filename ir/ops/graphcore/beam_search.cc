// CTC prefix beam search (Hannun et al., 2014): all the paths that spell one label count together.

#include <limits>

#include "ir/core/iterate.h"
#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

Value addLogarithms(Value a, Value b) { return maximum(logSumExp(stack({a, b}, 0)), impossible); }

/// The best labels so far, for each of N sequences. Beams that no label has reached yet are impossible.
struct Beams {
  Value inBlank;   ///< [N,W]: the log probability of the paths that end in a blank.
  Value inSymbol;  ///< [N,W]: of those that end in the label's last symbol.
  Value lengths;   ///< [N,W].
  Value labels;    ///< [N,W,T], with -1 beyond their lengths.

  static Beams of(const Values& all) { return {all[0], all[1], all[2], all[3]}; }
  Values all() const { return {inBlank, inSymbol, lengths, labels}; }
  Value total() const { return addLogarithms(inBlank, inSymbol); }
};

/// One time step, of log probabilities [N,C]. Each label stays as it is, or gains one symbol.
Beams advanced(const Beams& beams, Value emitted, std::int64_t blank) {
  Builder& builder = emitted.builder();
  const std::int64_t batch = emitted.dim(0), classes = emitted.dim(1), width = beams.lengths.dim(1);
  const Value symbols = positions(builder, {classes}, 0), places = positions(builder, {beams.labels.dim(2)}, 0);
  const Value total = beams.total(), emissions = unsqueeze(maximum(emitted, impossible), 1);
  const Value isLast = equal(places, unsqueeze(beams.lengths, -1) - 1.0);
  const Value endsIn = equal(reduceMax(select(isLast, beams.labels, -1.0), {2}), symbols);  // [N,W,C]
  const auto atLastSymbol = [&](Value x) { return reduceMax(select(endsIn, x, impossible), {2}, /*keepDims=*/false); };

  // A repeated symbol needs a blank before it.
  Value longer = select(endsIn, unsqueeze(beams.inBlank, -1), unsqueeze(total, -1)) + emissions;
  longer = select(equal(symbols, static_cast<double>(blank)), impossible, longer);

  // Where beam i is beam j and one more symbol, those paths join beam i.
  const Value isAlive = total > impossible / 2;
  const Value stems = unsqueeze(select(isLast, -1.0, beams.labels), 2);
  const Value matches = reduce(OpKind::And, equal(stems, unsqueeze(beams.labels, 1)), {3}, /*keepDims=*/false);
  const Value extends = matches & unsqueeze(isAlive, 2) & unsqueeze(isAlive, 1);  // [N,i,j]
  const Value joins = unsqueeze(extends, -1) & unsqueeze(endsIn, 2);              // [N,i,j,C]
  const Value joining = reduceMax(select(joins, unsqueeze(longer, 1), impossible), {2, 3}, /*keepDims=*/false);
  longer = select(reduce(OpKind::Or, joins, {1}, /*keepDims=*/false), impossible, longer);

  // The candidates of a beam are its C longer labels, with the label itself in the place of the blank.
  const Value stays = equal(symbols, static_cast<double>(blank));
  const Value repeating = addLogarithms(beams.inSymbol + atLastSymbol(emissions), joining);
  const Value inBlank = reshape(select(stays, unsqueeze(total, -1) + emissions, impossible), {batch, width * classes});
  const Value inSymbol = reshape(select(stays, unsqueeze(repeating, -1), longer), {batch, width * classes});
  const Value best = sliceAxis(sort(addLogarithms(inBlank, inSymbol), 1, /*descending=*/true).positions, 1, 0, width);

  const Value parents = best / static_cast<double>(classes), gained = best % static_cast<double>(classes);
  const Value grows = ~equal(gained, static_cast<double>(blank));
  const Value lengths = takeAlongAxis(beams.lengths, parents, 1);
  const Value isNew = unsqueeze(grows, -1) & equal(places, unsqueeze(lengths, -1));
  return {takeAlongAxis(inBlank, best, 1), takeAlongAxis(inSymbol, best, 1), lengths + convert(grows, DType::Int32),
          select(isNew, unsqueeze(gained, -1), gather(beams.labels, parents))};
}

/// Of log probabilities [T,N,C] and lengths [N]. Gives the best labels' log probabilities, lengths and symbols.
Values beamSearch(const CompositeCall& call) {
  Builder& builder = call.builder;
  const Value logProbabilities = widen(inputOfRank(call, 0, 3));
  const std::int64_t steps = logProbabilities.dim(0), batch = logProbabilities.dim(1);
  const std::int64_t width = positive(call, "beam_width", 100), kept = positive(call, "top_paths", 1);
  const std::int64_t blank = call.attributes.integer("blank", 0);
  if (kept > width) throw Error("top_paths is {}, but cannot exceed the beam_width of {}", kept, width);
  if (blank < 0 || blank >= logProbabilities.dim(2)) {
    throw Error("the blank is {}, but there are {} classes", blank, logProbabilities.dim(2));
  }
  expectShape("the lengths", call.input(1), {batch});
  const Value running = positions(builder, {steps, 1}, 0) < asIndices(call.input(1), "the lengths");

  const Value never = builder.fill({logProbabilities.dtype(), {batch, width}}, impossible);
  const Beams start{select(equal(positions(builder, {width}, 0), 0.0), 0.0, never), never,
                    builder.fill({DType::Int32, {batch, width}}, 0),
                    builder.fill({DType::Int32, {batch, width, steps}}, -1)};
  const auto step = [&](Builder& /*inner*/, const LoopOperands& now) {
    Values next = advanced(Beams::of(now.states), now.sequences[0], blank).all();
    for (std::size_t i = 0; i < next.size(); ++i) {
      next[i] = select(alongAxis(now.sequences[1], 0, next[i].rank()), next[i], now.states[i]);
    }
    return LoopResults{next};
  };
  const Beams found =
      Beams::of(iterate(builder, "time_step", steps, {start.all(), {logProbabilities, running}}, step).states);

  const auto top = [&](Value x, DType dtype) { return convert(sliceAxis(x, 1, 0, kept), dtype); };
  const Value total = found.total();
  return {top(select(total > impossible / 2, total, -std::numeric_limits<double>::infinity()), call.input(0).dtype()),
          top(found.lengths, DType::UInt32), top(maximum(found.labels, 0.0), DType::UInt32)};
}

}  // namespace

void addBeamSearch(OpTable& table) {
  define(table, {"ai.graphcore::CtcBeamSearchDecoder", 1, "logProbabilities lengths", "blank beam_width top_paths"},
         beamSearch);
}

}  // namespace tilestep::ops::graphcore
