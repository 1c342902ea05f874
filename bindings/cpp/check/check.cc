#include "tilestep/check.h"

#include <algorithm>

#include "bindings/cpp/check/dumped_values.h"
#include "bindings/cpp/check/ranges.h"
#include "bindings/cpp/host_tensors.h"
#include "bindings/cpp/session_options.h"
#include "ir/onnx/excerpt.h"

namespace tilestep {
namespace {

/// The progress of one of `parts` equal parts of the work.
Progress part(const Progress& whole, int index, int parts) {
  if (!whole) return {};
  return [=](double done) { whole((index + done) / parts); };
}

/// The model just as it is written. Folding would hide its constants' arithmetic, and no value depends on placement.
Trial unfoldedTrial(const onnx::Model& model, const SessionOptions& options, const emu::Target& target,
                    const Tensors& given) {
  const SessionOptions plain{.dimensions = options.dimensions,
                             .seed = options.seed,
                             .batches = options.batches,
                             .innerBatches = options.innerBatches,
                             .replicas = options.replicas,
                             .precision = options.precision,
                             .keepFloat32 = options.keepFloat32,
                             .carry = options.carry,
                             .train = options.train,
                             .optimizer = options.optimizer,
                             .learningRate = options.learningRate,
                             .freeze = options.freeze,
                             .backend = Backend::Interpreter,
                             .ipus = options.ipus};
  return {ModelStep(model, plain, target, given, {.last = "merge"}, ModelStep::Folding::Off), given};
}

std::vector<ValueCheck> rankedByLoss(std::vector<ValueCheck> values) {
  std::erase_if(values, [](const ValueCheck& value) { return value.own.normwise == 0; });
  std::ranges::stable_sort(values, std::greater{}, [](const ValueCheck& value) { return value.own.normwise; });
  return values;
}

void requireEvidence(const CheckResult& result) {
  const auto tells = [](const ValueCheck& value) { return value.unbounded < value.own.elements; };
  if (std::ranges::any_of(result.values, tells)) return;
  throw Error("nothing could be compared: the values are empty, or rounding before them could make them anything");
}

std::optional<Site> culpritOf(const CheckResult& result) {
  if (result.firstDifference) return result.firstDifference->site;
  const auto ruinous =
      std::ranges::find_if(result.rangeLosses, [](const RangeLoss& loss) { return !loss.ruins.empty(); });
  if (ruinous != result.rangeLosses.end()) return ruinous->site;
  if (result.nonFiniteOutputs.empty()) return std::nullopt;
  return result.firstNan ? result.firstNan : result.firstInfinity;
}

std::optional<Culprit> capture(Site site, const onnx::Model& model, const Trial& trial, Subject& subject) {
  std::map<std::string, TensorType> types;
  for (const auto& [name, port] : trial.step.step().anchors) {
    if (site.value == onTheHost(name)) site.value = name;
    types[name] = port.type;
  }
  std::int64_t batch = site.occurrence;
  for (const auto& [probe, count] : trial.probeCounts()) {
    const Reference::Landmark& landmark = trial.reference[probe];
    types[landmark.value] = landmark.type;
    // A value in a loop has several occurrences to a batch.
    if (landmark.value == site.value) batch = static_cast<std::int64_t>(site.occurrence * trial.batches() / count);
  }
  Tensors values = subject.valuesOfBatch(batch, site.replica);
  for (const auto& [name, array] : trial.inputs) {
    types[name] = itemTypeOf(name, array.type(), trial.step.leadingOf(name));
    if (trial.step.leadingOf(name) != trial.step.leading() && batch > 0) continue;
    values[name] = itemOf(array, types[name], batch * trial.reference.program().replicas + site.replica);
  }
  std::set<std::string> known;
  for (const auto& [name, value] : values) known.insert(name);

  std::optional<onnx::Excerpt> excerpt = onnx::excerptFor(model, site.value, known, types);
  if (!excerpt) return std::nullopt;
  Culprit culprit{std::move(site), std::move(excerpt->bytes)};
  for (const std::string& name : excerpt->inputs) {
    culprit.inputs[name] = values.at(name).converted(types.at(name).dtype);
  }
  for (const std::string& name : excerpt->outputs) {
    if (values.contains(name)) culprit.results[name] = values.at(name);
  }
  return culprit;
}

}  // namespace

CheckResult check(const onnx::Model& model, const Tensors& inputs, const SessionOptions& options,
                  const CheckOptions& checkOptions, const Progress& progress) {
  SessionOptions machine = options;
  const bool narrows = options.precision != Precision::Float32, inFloat64 = checkOptions.float64 || narrows;
  if (checkOptions.against || machine.backend != Backend::Interpreter) {
    machine.backend = Backend::Check;
  } else if (!inFloat64) {
    throw Error("the interpreter cannot be checked against itself: use the emulator, --against or --float64");
  }
  if (options.timingOnly || !options.hostIo) {
    throw Error("a check needs values and host IO, but one of them is turned off");
  }
  const ExecutionOptions execution = executionOptionsOf(machine, model);
  const Interruptible preparing = preparingWith(progress);
  const Tensors given = convertInputs(model, inputs);
  const int parts = inFloat64 ? 3 : 1;
  Standard standard{Leeway::of(options), checkOptions.tolerance};
  standard.leeway.isForeign = checkOptions.against.has_value();

  const Trial trial = checkOptions.against ? unfoldedTrial(model, options, execution.target, given)
                                           : Trial(ModelStep(model, machine, execution.target, given), given);
  std::unique_ptr<Subject> subject;
  CheckResult result;
  if (checkOptions.against) {
    auto dump = std::make_unique<DumpedValues>(trial, *checkOptions.against);
    result = dump->verdict(standard, part(progress, 0, parts));
    subject = std::move(dump);
  } else {
    subject = makeRun(trial, execution);
    result = subject->judge(standard, part(progress, 0, parts)).result();
  }
  requireEvidence(result);

  if (inFloat64) {
    const Standard exact{.leeway = {.skipsRoundings = true}, .tolerance = Tolerance{}};
    result.precisionLosses = rankedByLoss(subject->judge(exact, part(progress, 1, parts)).result().values);
    SessionOptions asDeclared = options;
    asDeclared.precision = Precision::Float32;
    const auto original =
        narrows ? std::make_unique<Trial>(unfoldedTrial(model, asDeclared, execution.target, trial.inputs)) : nullptr;
    studyInFloat64(unfoldedTrial(model, options, execution.target, trial.inputs), original.get(), subject->outputs(),
                   part(progress, 2, parts), result);
  }
  if (const std::optional<Site> site = checkOptions.keepsCulprit ? culpritOf(result) : std::nullopt) {
    result.culprit = capture(*site, model, trial, *subject);
  }
  return result;
}

}  // namespace tilestep
