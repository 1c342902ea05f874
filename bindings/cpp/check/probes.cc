#include "bindings/cpp/check/probes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "bindings/cpp/check/tolerances.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"

namespace tilestep {
namespace {

/// The rounding that a value has been through since the last probes.
struct Drift {
  double variance = 0;
  Value largestTerm;  ///< A float64 scalar, if the value is a sum, perhaps scaled and shifted.
  const Op* producer = nullptr;
};

/// Whether an error in the op's operands keeps its size relative to the terms of the sum that made it, more or less.
bool isLinear(OpKind kind) {
  using enum OpKind;
  return isMovement(kind) ||
         std::ranges::count(std::array{Convert, Neg, Add, Sub, Mul, Div, Max, Min, Select}, kind) > 0;
}

/// How many terms go into an element of the result, or 0 if the op neither sums nor multiplies many.
std::int64_t termsOf(const Op& op, const Values& inputs) {
  if (op.kind == OpKind::Dot) return inputs[0].dim(2);
  if (op.kind == OpKind::Conv) return inputs[1].elements() / std::max<std::int64_t>(inputs[1].dim(0), 1);
  if (op.kind == OpKind::Composite || !op.attributes.has("combiner")) return 0;
  if (op.combiner() != OpKind::Add && op.combiner() != OpKind::Mul) return 0;
  switch (op.kind) {
    case OpKind::Reduce:
      return product(permuted(inputs[0].shape(), op.attributes.ints("axes")));
    case OpKind::WindowReduce:
      return product(op.attributes.ints("window"));
    case OpKind::Scan:
      return inputs[0].dim(1);
    case OpKind::Scatter:
      return inputs[1].dim(1);
    default:
      return ReplicaGroups::of(op).size;
  }
}

Value largestMagnitudeOf(Value x) {
  return convert(reduceMax(abs(x), range(x.rank()), /*keepDims=*/false), DType::Float64);
}

class ProbeInserter {
 public:
  ProbeInserter(Program& program, const std::set<std::string>& names, bool halfPartials)
      : program_(program), names_(names), halfPartials_(halfPartials) {}

  std::map<StreamId, Probe> run() {
    for (const GraphId graph : calleesFirst(program_)) {
      drifts_.clear();
      rewriteGraph(program_, graph, [&](Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
        Values results = rewrite(builder, old, op, inputs);
        for (const ValueId output : op.outputs) {
          graphVariances_[graph] = std::max(graphVariances_[graph], drifts_[output].variance);
        }
        return results;
      });
    }
    return std::move(probes_);
  }

 private:
  Values rewrite(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
    if (op.kind == OpKind::HostStore) probeOutput(op, inputs[0]);
    Values results = builder.clone(old, op, inputs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      Drift drift = driftOf(op, inputs, results[i].dtype());
      const std::string& name = old[op.outputs[i]].name;
      if (names_.contains(name)) {
        const StreamId substitute = program_.add(Stream{.name = name, .type = results[i].type()});
        probe(results[i], drift, {.name = name, .op = describe(op.context.origin), .substitute = substitute});
        results[i] = builder.load(substitute);
        drift = {};
      } else if (!isMovement(op.kind) && !isEffect(op.kind) && op.kind != OpKind::Constant) {
        drift.variance += varianceOf(results[i].dtype());
      }
      drifts_[op.outputs[i]] = drift;
    }
    return results;
  }

  void probeOutput(const Op& store, Value value) {
    const std::string key = outputKey(program_[store.stream()]);
    if (!names_.contains(key)) return;
    const Drift& drift = drifts_[store.inputs[0]];
    probe(value, drift,
          {.name = key,
           .op = drift.producer != nullptr ? describe(drift.producer->context.origin) : "a copy to the host"});
  }

  void probe(Value value, const Drift& drift, Probe probe) {
    const auto show = [&](Value shown) {
      const StreamId stream = program_.add(Stream{probe.name, shown.type(), Direction::ToHost});
      shown.builder().store(stream, shown);
      return stream;
    };
    probe.variance = drift.variance;
    if (drift.largestTerm) probe.termScale = show(drift.largestTerm);
    const StreamId stream = show(value);
    probes_[stream] = std::move(probe);
  }

  /// Without the rounding of the result itself.
  Drift driftOf(const Op& op, const Values& inputs, DType dtype) {
    Drift drift{.producer = &op};
    for (const ValueId input : op.inputs) {
      const Drift& operand = drifts_[input];
      drift.variance = std::max(drift.variance, operand.variance);
      if (operand.largestTerm && isLinear(op.kind)) {
        drift.largestTerm = drift.largestTerm ? maximum(drift.largestTerm, operand.largestTerm) : operand.largestTerm;
      }
    }
    for (const GraphId graph : op.graphs) drift.variance += graphVariances_[graph] * op.attributes.integer("trips", 1);

    const std::int64_t terms = isFloat(dtype) ? termsOf(op, inputs) : 0;
    if (terms == 0) return drift;
    const bool multiplies = op.kind == OpKind::Dot || op.kind == OpKind::Conv;
    const bool inHalves = multiplies && inputs[0].dtype() == DType::Float16 &&
                          op.context.hints.text("partials", halfPartials_ ? "half" : "float") == "half";
    drift.variance += varianceOf(inHalves ? DType::Float16 : accumulatorOf(dtype), terms);
    if (multiplies) {
      drift.largestTerm = largestMagnitudeOf(inputs[0]) * largestMagnitudeOf(inputs[1]);
    } else if (op.combiner() == OpKind::Add) {
      drift.largestTerm = largestMagnitudeOf(inputs.back());
    }
    return drift;
  }

  Program& program_;
  const std::set<std::string>& names_;
  bool halfPartials_;
  std::map<ValueId, Drift> drifts_;  ///< By value of the graph that is being rewritten, as it was.
  std::map<GraphId, double> graphVariances_;
  std::map<StreamId, Probe> probes_;
};

}  // namespace

std::string outputKey(const Stream& stream) { return stream.name + " (on the host)"; }

std::map<StreamId, Probe> insertProbes(Program& program, const std::set<std::string>& names, bool halfPartials) {
  return ProbeInserter(program, names, halfPartials).run();
}

}  // namespace tilestep
