#include "tilestep/check.h"

#include <algorithm>

#include "bindings/cpp/check/probes.h"
#include "bindings/cpp/check/referee.h"
#include "bindings/cpp/host_tensors.h"
#include "bindings/cpp/session_options.h"

namespace tilestep {
namespace {

/// The progress of one of `parts` equal parts of the work.
Progress part(const Progress& whole, int index, int parts) {
  if (!whole) return {};
  return [=](double done) { whole((index + done) / parts); };
}

/// A dump's arrays have the leading dimensions of host arrays, so it holds one occurrence for each batch.
Recording recordingOfDump(const Tensors& dump, const ModelStep& step, const Recording& expected,
                          const SessionOptions& options) {
  const Shape leading = leadingDimensions(options);
  const std::vector<std::string>& names = step.valueNames();
  Recording recording;
  bool anyPairs = false;
  for (const auto& [name, array] : dump) {
    if (std::ranges::find(names, name) == names.end()) {
      throw Error("the tensors to check against include '{}', which the model does not have{}", name,
                  didYouMean(name, names));
    }
    const auto output = step.step().anchors.find(name);
    const bool onlyOnHost = output != step.step().anchors.end() && expected.firstOf(name) == nullptr;
    const std::string key = onlyOnHost ? outputKey(step.step().program[output->second.stream]) : name;
    const Tensor* computed = expected.firstOf(key);
    if (computed == nullptr) continue;  // A weight, or a value that was folded or is never needed.
    if (itemTypeOf(name, array.type(), leading).shape != computed->shape()) {
      throw Error("'{}' is {} among the tensors to check against, but the model makes it {}", name, array.type(),
                  arrayTypeOf(name, computed->type(), leading));
    }
    recording.addArray(key, array, computed->shape(), product(leading), options.replicas);
    anyPairs = anyPairs || recording.pairsWith(expected, key);
  }
  if (!anyPairs) throw Error("none of the tensors to check against is a value that the model computes once per batch");
  return recording;
}

std::vector<ValueCheck> rankedByLoss(std::vector<ValueCheck> values) {
  std::erase_if(values, [](const ValueCheck& value) { return value.own.normwise == 0; });
  std::ranges::stable_sort(values, std::greater{}, [](const ValueCheck& value) { return value.own.normwise; });
  return values;
}

}  // namespace

CheckResult check(const onnx::Model& model, const Tensors& inputs, const SessionOptions& options,
                  const CheckOptions& checkOptions, const Progress& progress) {
  SessionOptions subject = options;
  if (checkOptions.against) {
    subject.backend = Backend::Interpreter;
    subject.partials = Partials::Float;  // It only widens the tolerances.
  } else if (subject.backend == Backend::Check) {
    subject.backend = Backend::Emulator;
  } else if (subject.backend == Backend::Interpreter && !checkOptions.float64) {
    throw Error("the interpreter cannot be checked against itself: use the emulator, --against or --float64");
  }
  if (options.timingOnly || !options.hostIo) {
    throw Error("a check needs values and host IO, but one of them is turned off");
  }
  ExecutionOptions execution = executionOptionsOf(subject, model);
  execution.emulator.observable = true;

  const Interruptible preparing = preparingWith(progress);
  const Tensors given = convertInputs(model, inputs);
  const ModelStep step(model, subject, execution.target, given);
  const int parts = checkOptions.float64 ? 5 : 3;
  std::optional<Executable> executable;
  if (!checkOptions.against) executable.emplace(step.step().program, execution).checkFits();
  const Tensors all = step.withRandomInputs(given);

  const Referee referee(step, all, /*inFloat64=*/false, part(progress, 0, parts));
  const Recording actual = executable ? Recording(step, *executable, all, part(progress, 1, parts))
                                      : recordingOfDump(*checkOptions.against, step, referee.expected(), options);
  CheckResult result = referee.judge(actual, checkOptions.tolerance, options.partials, part(progress, 2, parts));
  if (checkOptions.float64) {
    const Referee precise(step, all, /*inFloat64=*/true, part(progress, 3, parts));
    result.precisionLosses = rankedByLoss(precise.judge(actual, {}, options.partials, part(progress, 4, parts)).values);
  }
  return result;
}

}  // namespace tilestep
