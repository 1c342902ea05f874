#include "ir/passes/training/update_rules.h"

#include <optional>

#include "ir/base/error.h"
#include "ir/ops/optimizer_math.h"
#include "ir/passes/editing.h"
#include "ir/passes/reserved_names.h"

namespace tilestep::passes {
namespace {

using ops::Term;

/// Whether a hyper-parameter is, or may become, other than 0.
bool isOn(const Optimizer& optimizer, const std::string& name, const std::string& weight) {
  const HyperParameter& setting = optimizer.get(name, weight);
  return !setting.isConstant || setting.value != 0;
}

/// The update of one weight. It computes in float32 or wider, and rounds once into each variable.
class WeightUpdate {
 public:
  WeightUpdate(Builder& builder, OptimizerVariables& variables, VariableId weight)
      : builder_(builder),
        variables_(variables),
        optimizer_(variables.optimizer()),
        id_(weight),
        weight_(builder.program()[weight]),
        dtype_(accumulatorOf(weight_.type.dtype)) {}

  PendingUpdate begin(const ReducedGradient& gradient) const {
    const Term given(convert(gradient.value, dtype_));
    if (gradient.isVelocity) return momentumSgd(0, given);
    const Term scale = hyper("lossScaling") * gradient.divisor;
    if (optimizer_.rule == UpdateRule::Sgd && !isOn(optimizer_, "momentum", weight_.name)) {
      // PopART folds the loss scale and a mean's divisor into the learning rate, so it clips the sum.
      exposeSgdScalars(scale);
      return pending(given, [scale](const WeightUpdate& self, Term clipped) { self.plainSgd(clipped / scale); });
    }
    const Term g = given / scale;
    if (optimizer_.rule == UpdateRule::Sgd) {
      return momentumSgd(g, optimizer_.combinedVelocity ? std::optional(read(velocity())) : std::nullopt);
    }
    const UpdateRule rule = optimizer_.rule;
    const bool isAdam = rule == UpdateRule::Adam || rule == UpdateRule::AdaMax || rule == UpdateRule::Lamb;
    return pending(g + regularization() * read(id_), isAdam ? &WeightUpdate::adam : &WeightUpdate::adaptive);
  }

  Term velocityGain(double share) const { return gradientGain() * share / hyper("lossScaling"); }

  /// Velocities are stored multiplied by the velocity scaling.
  VariableId velocity() const {
    const DType dtype = optimizer_.stateTypes[0].value_or(weight_.type.dtype);
    if (optimizer_.combinedVelocity) return state(prefix::velocity, dtype, firstDecayTerm(dtype));
    return state(prefix::firstState, dtype, Tensor::scalar(dtype, 0));
  }

 private:
  PendingUpdate pending(Term clippable, std::function<void(const WeightUpdate&, Term)> rest) const {
    return {valueOf(clippable), [self = *this, rest = std::move(rest)](Value clipped) { rest(self, Term(clipped)); }};
  }

  void plainSgd(Term g) const {
    const Term w = read(id_);
    const Term rate = hyper("learningRate") * (1 - hyper("dampening"));
    writeWeight(w - rate * (g + hyper("weightDecay") * w));
  }

  /// PopART's two scalars of an update without momentum, which programs anchor.
  void exposeSgdScalars(Term scale) const {
    const bool isSpecific = optimizer_.specific.contains(weight_.name);
    const std::string type = weight_.type.dtype == DType::Float16 ? "FLOAT16" : "FLOAT";
    const std::string ending = isSpecific ? "___specific___" + weight_.name : "___default___" + type;
    const auto scalar = [&](Term term) {
      return term.isNumber() ? builder_.scalar(dtype_, term.operand.number) : term.operand.value;
    };
    const Term rate = hyper("learningRate") * (1 - hyper("dampening"));
    expose(scalar(rate / scale), "scaledLearningRate0" + ending);
    expose(scalar(1 - rate * hyper("weightDecay")), "weightDecayScaleFactor0" + ending);
  }

  Term gradientGain() const { return hyper("velocityScaling") * (1 - hyper("dampening")); }

  /// 1 for any value but 0.
  Term flag(const std::string& name) const {
    const Term given = hyper(name);
    if (given.isNumber()) return given.is(0) ? 0 : 1;
    return Term(convert(~equal(given.operand, 0), dtype_));
  }

  /// A `combined` velocity holds this step's momentum and weight decay already.
  PendingUpdate momentumSgd(Term g, std::optional<Term> combined) const {
    const Term mm = hyper("momentum"), wd = hyper("weightDecay"), vs = hyper("velocityScaling");
    const Term gain = gradientGain(), nesterov = flag("nesterov");
    const VariableId stored = velocity();
    const Term w = read(id_);
    const Term decayed = g + wd * w;
    const Term v = combined ? *combined + gain * g : mm * read(stored) + gain * decayed;
    expose(valueOf(v), prefix::appliedVelocity + weight_.name);
    const Term applied = nesterov.is(0) ? v : nesterov * (vs * decayed + mm * v) + (1 - nesterov) * v;
    return pending(applied, [=](const WeightUpdate& self, Term clipped) {
      const Term updated = w - self.hyper("learningRate") / vs * clipped;
      self.writeWeight(updated);
      expose(self.write(stored, combined ? mm * v + gain * wd * updated : v), prefix::keptVelocity + self.weight_.name);
    });
  }

  /// What a combined velocity holds before the first update.
  Tensor firstDecayTerm(DType dtype) const {
    const auto value = [&](const char* name) { return optimizer_.get(name, weight_.name).value; };
    const double factor = value("velocityScaling") * (1 - value("dampening")) * value("weightDecay");
    if (factor == 0) return Tensor::scalar(dtype, 0);
    std::vector<double> terms = weight_.initial.toDoubles();
    for (double& term : terms) term *= factor;
    return Tensor::fromDoubles({dtype, weight_.initial.shape()}, terms);
  }

  void adam(Term g) const {
    const Term w = read(id_), b1 = hyper("beta1"), b2 = hyper("beta2"), eps = hyper("eps");
    const VariableId step = variables_.state({prefix::step + weight_.name, {DType::Float32, {}}, Tensor::zeros({})});
    const Term t = advance(step, [](Term old) { return old + 1; });
    ops::Adam rule{.epsilon = eps, .isAdaMax = optimizer_.rule == UpdateRule::AdaMax};
    if (optimizer_.biasCorrection) rule.correction = {valueOf(t), b1, b2};
    const Term m = advance(moment(0), [&](Term old) { return movingAverage(old, g, b1); });
    const Term v = advance(moment(1), [&](Term old) {
      return rule.isAdaMax ? Term(maximum((b2 * old).operand, abs(valueOf(g)))) : movingAverage(old, g * g, b2);
    });
    const Term u = rule.update(m, Term(valueOf(v)), decay() * w);
    expose(valueOf(u), prefix::adamUpdater + weight_.name);
    const Term trust = optimizer_.rule == UpdateRule::Lamb ? trustRatio(w, u) : 1;
    writeWeight(w - hyper("learningRate") * trust * u);
  }

  Term trustRatio(Term w, Term u) const {
    const Value weightSquares = squaredNorm(valueOf(w)).named(prefix::squaredWeightNorm + weight_.name);
    const Value updateSquares = squaredNorm(valueOf(u)).named(prefix::squaredUpdateNorm + weight_.name);
    return ops::trustRatio(weightSquares, updateSquares, hyper("maxWeightNorm"));
  }

  void adaptive(Term g) const {
    const UpdateRule rule = optimizer_.rule;
    const Term w = read(id_), a = hyper("alpha"), eps = hyper("eps"), lr = hyper("learningRate");
    const bool tensorFlow = optimizer_.tensorFlowVariant;
    const auto average = [&](VariableId variable, Term x) {
      return advance(variable, [&](Term old) { return movingAverage(old, x, a); });
    };
    const VariableId squares = moment(0, tensorFlow ? 1 : 0);
    Term s =
        rule == UpdateRule::AdaGrad ? advance(squares, [&](Term old) { return old + g * g; }) : average(squares, g * g);
    if (rule == UpdateRule::CenteredRmsProp) {
      const Term c = average(moment(1), g);
      s = s - c * c;
    }
    Term u = g / (tensorFlow || rule == UpdateRule::AdaDelta ? root(s + eps) : root(s) + eps);
    if (rule == UpdateRule::AdaDelta) {
      const VariableId deltas = moment(1);
      u = u * root(read(deltas) + eps);
      average(deltas, u * u);
    }
    Term rate = lr;
    if (isOn(optimizer_, "momentum", weight_.name)) {
      if (tensorFlow) {  // The learning rate goes inside the momentum.
        u = lr * u;
        rate = 1;
      }
      u = advance(momentum(), [&](Term old) { return hyper("momentum") * old + u; });
    }
    writeWeight((1 - rate * decay()) * w - rate * u);
  }

  Term regularization() const { return optimizer_.l2Regularization ? hyper("weightDecay") : 0; }
  Term decay() const { return optimizer_.l2Regularization ? 0 : hyper("weightDecay"); }
  Term hyper(const std::string& name) const {
    return Term(variables_.hyperParameter(builder_, name, weight_.name, dtype_));
  }

  VariableId state(const std::string& namePrefix, DType dtype, Tensor initial) const {
    return variables_.state({namePrefix + weight_.name, {dtype, weight_.type.shape}, std::move(initial)});
  }
  VariableId moment(std::size_t index, double initial = 0) const {
    const std::array prefixes{prefix::firstState, prefix::secondState};
    const DType dtype = optimizer_.stateTypes.at(index).value_or(dtype_);
    return state(prefixes.at(index), dtype, Tensor::scalar(dtype, initial));
  }

  /// Unless its type is chosen it has the weight's, but a checkpoint that holds it wider keeps it so.
  VariableId momentum() const {
    const VariableId saved = variables_.find(prefix::thirdState + weight_.name);
    const bool isSavedWide = saved && builder_.program()[saved].type.dtype == dtype_;
    const DType dtype = optimizer_.stateTypes[2].value_or(isSavedWide ? dtype_ : weight_.type.dtype);
    return state(prefix::thirdState, dtype, Tensor::scalar(dtype, 0));
  }

  Value valueOf(Term term) const {
    return term.isNumber() ? builder_.fill({dtype_, weight_.type.shape}, term.operand.number) : term.operand.value;
  }
  Term root(Term term) const { return Term(sqrt(valueOf(term))); }
  Term read(VariableId variable) const { return Term(convert(builder_.read(variable), dtype_)); }
  Value write(VariableId variable, Term term) const {
    const Value stored = convert(valueOf(term), builder_.program()[variable].type.dtype);
    builder_.write(variable, stored);
    return stored;
  }
  void writeWeight(Term term) const { write(id_, term).named(prefix::updated + weight_.name); }
  /// Replaces a variable's content by a function of it, and returns the new content before it is rounded.
  Term advance(VariableId variable, const std::function<Term(Term)>& next) const {
    const Term term = next(read(variable));
    write(variable, term);
    return term;
  }

  Builder& builder_;
  OptimizerVariables& variables_;
  const Optimizer& optimizer_;
  VariableId id_;
  Variable weight_;
  DType dtype_;
};

}  // namespace

const HyperParameter& Optimizer::get(const std::string& name, const std::string& weight) const {
  const auto overrides = specific.find(weight);
  const bool isOverridden = overrides != specific.end() && overrides->second.contains(name);
  const HyperParameters& settings = isOverridden ? overrides->second : defaults;
  if (!settings.contains(name)) throw Error("the optimizer needs a value for '{}'", name);
  return settings.at(name);
}

OptimizerVariables::OptimizerVariables(Step& step, const Optimizer& optimizer, bool adaptsLossScale)
    : step_(step), optimizer_(optimizer), adaptsLossScale_(adaptsLossScale) {
  for (const std::int64_t index : range(std::ssize(step.program.variables))) {
    named_.try_emplace(step.program.variables[index].name, VariableId{index});
  }
}

VariableId OptimizerVariables::find(const std::string& name) const {
  const auto found = named_.find(name);
  return found == named_.end() ? VariableId{} : found->second;
}

Operand OptimizerVariables::hyperParameter(Builder& builder, const std::string& name, const std::string& weight,
                                           DType dtype) {
  const HyperParameter& setting = optimizer_.get(name, weight);
  if (setting.isConstant) return setting.value;
  const std::string owner = optimizer_.specific.contains(weight) ? weight : "";
  const std::int64_t ipu = builder.context.place().ipu;
  VariableId& variable = hyperParameters_[{name, owner, ipu}];
  if (!variable) {
    variable = step_.program.add(Variable{fmt::format("{}___{}_ipu{}", name, owner.empty() ? "default" : owner, ipu),
                                          {DType::Float32, {}},
                                          Tensor::scalar(DType::Float32, setting.value)});
    step_.hyperParameters.push_back({name, owner, variable});
  }
  const Value value = builder.read(variable);
  return convert(name == "lossScaling" && adaptsLossScale_ ? value * readScaleFactor(builder) : value, dtype);
}

Value OptimizerVariables::readScaleFactor(Builder& builder) {
  if (!scaleFactor_.variable) {
    const Variable factor{prefix::lossScaleFactor, {DType::Float32, {}}, Tensor::scalar(DType::Float32, 1)};
    scaleFactor_ = {state(factor), builder.context};
  }
  const OpContext user = builder.context;
  builder.context.ipu = scaleFactor_.home.ipu;
  builder.context.stage = scaleFactor_.home.stage;
  builder.context.tileSet = TileSet::Compute;
  const Value factor = builder.read(scaleFactor_.variable);
  builder.context = user;
  return factor;
}

VariableId OptimizerVariables::state(Variable variable) {
  VariableId& id = named_[variable.name];
  if (!id) {
    id = step_.program.add(std::move(variable));
  } else if (step_.program[id].type != variable.type) {
    throw Error("the model holds the optimizer state '{}' as {}, but this optimizer keeps it as {}", variable.name,
                step_.program[id].type, variable.type);
  }
  if (listed_.insert(id).second) step_.optimizerState.push_back(id);
  return id;
}

bool accumulatesInVelocity(const Optimizer& optimizer, const std::string& weight) {
  // Nesterov's update needs the gradient by itself.
  return optimizer.rule == UpdateRule::Sgd && optimizer.combinedVelocity && isOn(optimizer, "momentum", weight) &&
         !isOn(optimizer, "nesterov", weight);
}

Operand velocityGain(Builder& builder, OptimizerVariables& variables, VariableId weight, double share) {
  return WeightUpdate(builder, variables, weight).velocityGain(share).operand;
}

VariableId velocityOf(Builder& builder, OptimizerVariables& variables, VariableId weight) {
  return WeightUpdate(builder, variables, weight).velocity();
}

PendingUpdate beginUpdate(Builder& builder, OptimizerVariables& variables, VariableId weight,
                          const ReducedGradient& gradient) {
  return WeightUpdate(builder, variables, weight).begin(gradient);
}

Value squaredNorm(Value x) { return reduceSum(x * x, range(x.rank()), false); }

}  // namespace tilestep::passes
