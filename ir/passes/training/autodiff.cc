#include "ir/passes/training/autodiff.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <set>

#include "ir/base/error.h"
#include "ir/core/composite.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/training/gradient_rules.h"

namespace tilestep::passes {
namespace {

/// Reverse-mode differentiation within one graph.
///
/// An op without a rule is opened: what it stands for is emitted again, in the backward phase, and differentiated in
/// its place. So the backward pass keeps nothing of the forward one but the operands and results of the user's own ops,
/// and never a reshaped weight, which a pipeline would have to stash.
class Backpropagation {
 public:
  explicit Backpropagation(Builder& builder) : builder_(builder) {}

  void want(Value value) { varying_.insert(value.id()); }

  /// Adds to the gradient of `value`.
  void contribute(ValueId value, Value gradient) {
    if (!gradient || !varying_.contains(value)) return;
    if (gradient.type() != builder_.graph()[value].type) {
      throw Error("{}: a gradient of {} does not fit a value of {}", describe(builder_.context.origin), gradient.type(),
                  builder_.graph()[value].type);
    }
    const OpContext current = builder_.context;
    const auto [entry, isFirst] = sums_.try_emplace(value, Sum{gradient, current});
    if (isFirst) return;
    Sum& sum = entry->second;
    if (current.stage <= sum.context.stage) sum.context = current;
    builder_.context = sum.context;
    sum.value = sum.value + gradient;
    builder_.context = current;
  }

  /// The ops from `first` on. It finds which of their results depend on a wanted value.
  std::vector<Op> trace(std::size_t first) {
    const std::vector<Op>& all = builder_.graph().ops;
    std::vector<Op> ops;
    for (std::size_t i = first; i < all.size(); ++i) {
      const auto varies = [&](ValueId output) {
        return std::ranges::any_of(all[i].inputs, [&](ValueId input) { return carries(input, output); });
      };
      std::ranges::copy_if(all[i].outputs, std::inserter(varying_, varying_.end()), varies);
      if (std::ranges::any_of(all[i].outputs, varies)) ops.push_back(all[i]);
    }
    return ops;
  }

  void pullBack(const std::vector<Op>& ops) {
    for (const Op& op : ops | std::views::reverse) pullBack(op);
  }

  /// The same, but the ops that make the `scalars` multiply what they give to any other value by `factor`.
  void pullBackScaling(const std::vector<Op>& ops, const std::set<ValueId>& scalars, Value factor) {
    for (const Op& op : ops | std::views::reverse) {
      std::map<ValueId, decltype(sums_)::node_type> earlier;
      for (const ValueId input : operandsOf(op)) {
        if (scalars.contains(op.outputs[0]) && !scalars.contains(input) && !earlier.contains(input)) {
          earlier[input] = sums_.extract(input);
        }
      }
      pullBack(op);
      for (auto& [input, sum] : earlier) {
        const auto own = sums_.extract(input);
        sums_.insert(std::move(sum));
        if (!own) continue;
        const Value term = own.mapped().value, wide = widen(term);
        contribute(input, convert(wide * convert(factor, wide.dtype()), term.dtype()));
      }
    }
  }

  /// Differentiates the ops that `emit` adds. `results` holds what their results are known to be, or is empty.
  void pullBackThrough(const std::function<Values()>& emit, const Values& results, const Values& gradients) {
    const OpContext context = builder_.context;
    const std::size_t first = builder_.graph().ops.size();
    const ValueId firstValue{std::ssize(builder_.graph().values)};
    const Values repeated = emit();
    const std::vector<Op> ops = trace(first);
    builder_.context = context;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const ValueId id = repeated.at(i).id();
      if (id >= firstValue && i < results.size() && results[i]) originals_.try_emplace(id, results[i]);
      contribute(id, gradients[i]);
    }
    pullBack(ops);
    builder_.context = context;
  }

  /// Emits a graph again, in the builder's place and phase and without what it prints.
  Values repeat(const Graph& graph, const Values& arguments) {
    const OpContext context = builder_.context;
    ValueMap values(graph);
    values.bind(graph.parameters, arguments);
    for (const Op& op : graph.ops) {
      if (op.kind == OpKind::Print) continue;
      if (op.kind != OpKind::Composite && hasSideEffects(builder_.program(), op)) {
        throw Error("cannot differentiate the graph '{}', because {} has a side effect", graph.name, describe(op));
      }
      builder_.context = context;
      if (!op.context.origin.type.empty()) builder_.context.origin = op.context.origin;
      builder_.context.annotations = op.context.annotations.over(context.annotations);
      values.bind(op.outputs, repeatHere(builder_, graph, op, values.of(op.inputs)));
    }
    return values.of(graph.results);
  }

  Value gradientOf(ValueId value) const {
    const auto found = sums_.find(value);
    return found == sums_.end() ? Value{} : found->second.value;
  }
  const OpContext& contextOfGradient(ValueId value) const { return sums_.at(value).context; }

 private:
  struct Sum {
    Value value;
    OpContext context;
  };

  /// Integers have gradients only where those are asked for, and then only within their own type.
  bool carries(ValueId input, ValueId output) const {
    if (!varying_.contains(input)) return false;
    const DType from = builder_.graph()[input].type.dtype, to = builder_.graph()[output].type.dtype;
    return isDifferentiable(to) || (isInteger(to) && to == from);
  }

  /// The forward pass's own value, where `id` only repeats it.
  Value original(ValueId id) const {
    if (!id) return {};
    const auto found = originals_.find(id);
    return found == originals_.end() ? builder_.value(id) : found->second;
  }

  void pullBack(const Op& op) {
    GradientSite site{builder_, op};
    for (const ValueId output : op.outputs) {
      site.outputs.push_back(original(output));
      site.outputGradients.push_back(gradientOf(output));
    }
    if (std::ranges::none_of(site.outputGradients, [](Value gradient) { return static_cast<bool>(gradient); })) return;
    Values operands;
    for (const ValueId input : op.inputs) {
      operands.push_back(input ? builder_.value(input) : Value{});
      site.inputs.push_back(original(input));
      site.wanted.push_back(varying_.contains(input));
    }
    builder_.context = op.context;
    builder_.context.phase = Phase::Backward;

    if (op.kind == OpKind::Call) {
      const auto callee = [&] { return repeat(builder_.program()[op.graphs[0]], operands); };
      pullBackThrough(callee, site.outputs, site.outputGradients);
    } else if (op.kind == OpKind::Composite && !builder_.program().definitionOf(op).gradient) {
      Op backward = op;
      backward.context = builder_.context;
      pullBackThrough([&] { return expand(builder_, backward, operands); }, site.outputs, site.outputGradients);
    } else {
      const Values gradients = applyRule(site);
      for (std::size_t i = 0; i < std::min(gradients.size(), op.inputs.size()); ++i) {
        contribute(op.inputs[i], gradients[i]);
      }
    }
  }

  static Values applyRule(const GradientSite& site) {
    try {
      if (site.op.kind == OpKind::If) return ifGradients(site);
      if (site.op.kind == OpKind::Loop) return loopGradients(site);
      if (site.op.kind != OpKind::Composite) return primitiveGradients(site);
      const CompositeCall call(site.builder, site.op, site.inputs);
      return site.builder.program().definitionOf(site.op).gradient(call, site.outputs, site.outputGradients);
    } catch (const Error& error) {
      throw Error("in the gradient of {}: {}", describe(site.op), error.what());
    }
  }

  Builder& builder_;
  std::set<ValueId> varying_;
  std::map<ValueId, Sum> sums_;
  std::map<ValueId, Value> originals_;
};

/// The loss, and the values of one element that serve only to make it. None is among the `wanted`, but for the loss.
std::set<ValueId> scalarsBefore(const Graph& graph, const std::vector<Op>& ops, ValueId loss, const Values& wanted) {
  std::set<ValueId> scalars{loss}, others;
  for (const Value value : wanted) others.insert(value.id());
  for (const Op& op : ops | std::views::reverse) {
    const ValueId result = op.outputs[0];
    if (op.outputs.size() == 1 && graph[result].type.elements() == 1 && !others.contains(result)) {
      scalars.insert(result);
    }
    if (!scalars.contains(result)) others.insert(op.inputs.begin(), op.inputs.end());
  }
  return scalars;
}

}  // namespace

Values backpropagate(Builder& builder, const Graph& forward, const Values& arguments, const Values& results,
                     const Values& resultGradients, const std::vector<bool>& wanted) {
  Backpropagation pass(builder);
  Values operands = arguments;
  std::set<ValueId> seen;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    // Parameters that share an argument still have a gradient each.
    if (!seen.insert(operands[i].id()).second) operands[i] = alias(operands[i]);
    if (wanted.at(i)) pass.want(operands[i]);
  }
  pass.pullBackThrough([&] { return pass.repeat(forward, operands); }, results, resultGradients);
  Values gradients;
  for (const Value operand : operands) gradients.push_back(pass.gradientOf(operand.id()));
  return gradients;
}

Values appendGradients(Builder& builder, Value loss, Value lossGradient, const Values& wanted, Value factor) {
  Backpropagation pass(builder);
  for (const Value value : wanted) {
    if (isDifferentiable(value.dtype()) || value.dtype() == loss.dtype()) pass.want(value);
  }
  const std::vector<Op> ops = pass.trace(0);
  pass.contribute(loss.id(), lossGradient);
  if (factor) {
    pass.pullBackScaling(ops, scalarsBefore(builder.graph(), ops, loss.id(), wanted), factor);
  } else {
    pass.pullBack(ops);
  }
  Values gradients;
  for (const Value value : wanted) {
    const Value gradient = pass.gradientOf(value.id());
    if (gradient) builder.context = pass.contextOfGradient(value.id());
    gradients.push_back(gradient ? alias(gradient) : Value{});
  }
  return gradients;
}

}  // namespace tilestep::passes
