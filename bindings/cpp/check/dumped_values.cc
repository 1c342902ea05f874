#include "bindings/cpp/check/dumped_values.h"

#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/tolerances.h"
#include "bindings/cpp/host_tensors.h"

namespace tilestep {

DumpedValues::DumpedValues(const Trial& trial, const Tensors& arrays) : trial_(trial) {
  const Reference& reference = trial.reference;
  std::multimap<std::string_view, ProbeId> probes;
  for (const auto& [probe, count] : trial.probeCounts()) {
    if (count == trial.batches()) probes.emplace(reference[probe].value, probe);
  }
  const std::vector<std::string>& all = trial.step.valueNames();
  const std::set<std::string_view> known(all.begin(), all.end());
  const std::map<std::string, passes::Port>& anchors = trial.step.step().anchors;
  for (const auto& [name, array] : arrays) {
    if (!known.contains(name)) {
      throw Error("the tensors to check against include '{}', which the model does not have{}", name,
                  didYouMean(name, all));
    }
    const auto [first, last] = probes.equal_range(name);
    for (auto found = first; found != last; ++found) match(name, array, found->second, reference[found->second].type);
    if (first != last) continue;
    if (anchors.contains(name) && !anchors.at(name).isCarried) {
      match(name, array, anchors.at(name).stream, anchors.at(name).type);
    } else if (!trial.inputs.contains(name)) {
      ignored_.push_back(name);
    }
  }
  if (arrays_.empty()) {
    throw Error("none of the tensors to check against is a value that the model computes once per batch");
  }
}

void DumpedValues::match(const std::string& name, const Tensor& array, Source source, const TensorType& type) {
  const Shape& leading = trial_.step.leading();
  if (itemTypeOf(name, array.type(), leading).shape != type.shape) {
    throw Error("'{}' is {} among the tensors to check against, but the model makes it {}", name, array.type(),
                arrayTypeOf(name, type, leading));
  }
  names_[source] = name;
  arrays_[name] = array;
  if (!isArithmeticFloat(type.dtype) || coarser(type.dtype, array.dtype()) != type.dtype) return;
  // Dumps are often saved in a wider type than they were computed in.
  const Tensor narrowed = array.converted(type.dtype);
  if (compare(narrowed, array).mismatches == 0) {
    arrays_[name] = narrowed;
  } else {
    isWider_ = true;
  }
}

Tensor DumpedValues::itemOf(const std::string& name, std::int64_t index) const {
  const Tensor& array = arrays_.at(name);
  return tilestep::itemOf(array, itemTypeOf(name, array.type(), trial_.step.leading()), index);
}

Findings DumpedValues::judge(const Standard& standard, const Progress& progress) {
  const Program& program = trial_.reference.program();
  std::set<Source> offered;
  for (const auto& [source, name] : names_) offered.insert(source);
  HostArrays inputs = trial_.step.feed(trial_.inputs);
  Referee referee(trial_.reference, "main", offered, standard, trial_.memory(), inputs.hooks({.progress = progress}));
  for (const std::int64_t index : range(trial_.batches() * program.replicas)) {
    for (const auto& [source, name] : names_) referee.show(source, index % program.replicas, itemOf(name, index));
  }
  referee.conclude();
  return referee.findings();
}

CheckResult DumpedValues::verdict(Standard standard, const Progress& progress) {
  Findings findings = judge(standard, progress);
  bool skipsRoundings = false;
  if (isWider_ || (findings.differ() && bytesOf(trial_.reference.coarsest()) == 2)) {
    standard.leeway.skipsRoundings = true;
    standard.hasWiderSources = isWider_;
    Findings unrounded = judge(standard, progress ? [&](double /*done*/) { progress(1); } : Progress{});
    skipsRoundings = isWider_ || findings.isExplainedBetterBy(unrounded);
    if (skipsRoundings) {
      // The runtime may still round in places.
      unrounded.excuseBy(findings);
      findings = std::move(unrounded);
    }
  }
  CheckResult result = findings.result();
  result.dumpIsWider = isWider_;
  result.dumpSkipsRoundings = skipsRoundings;
  result.ignored = ignored_;
  return result;
}

Outputs DumpedValues::outputs() const {
  const std::int64_t replicas = trial_.reference.program().replicas;
  Outputs outputs;
  for (const auto& [name, port] : trial_.step.step().anchors) {
    for (std::int64_t index = 0; arrays_.contains(name) && index < trial_.batches() * replicas; ++index) {
      outputs[name][index % replicas].push_back(itemOf(name, index));
    }
  }
  return outputs;
}

Tensors DumpedValues::valuesOfBatch(std::int64_t batch, std::int64_t replica) {
  Tensors values;
  for (const auto& [name, array] : arrays_) {
    values[name] = itemOf(name, batch * trial_.reference.program().replicas + replica);
  }
  return values;
}

}  // namespace tilestep
