#include "bindings/cpp/check/referee.h"

#include <algorithm>
#include <cmath>

#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/probes.h"
#include "bindings/cpp/check/tolerances.h"
#include "interp/interpreter.h"
#include "ir/core/rewrite.h"

namespace tilestep {
namespace {

/// Keeps one ValueCheck for each value.
class Findings {
 public:
  void add(const ValueCheck& check) {
    if (check.own.mismatches > 0 && !result_.firstDifference) result_.firstDifference = check;
    const auto [position, isNew] = positions_.try_emplace(check.site.value, result_.values.size());
    if (isNew) result_.values.push_back(check);
    ValueCheck& kept = result_.values[position->second];
    if (kept.own.mismatches == 0 && (check.own.mismatches > 0 || check.own.normwise > kept.own.normwise)) kept = check;
  }

  bool differ() const { return result_.firstDifference.has_value(); }
  CheckResult take() { return std::move(result_); }

 private:
  CheckResult result_;
  std::map<std::string, std::size_t> positions_;
};

void traceNonFinite(const Site& site, const Tensor& value, CheckResult& result) {
  if (!isFloat(value.dtype()) || (result.firstNan && result.firstInfinity)) return;
  for (const double element : value.toDoubles()) {
    if (std::isfinite(element)) continue;
    std::optional<Site>& first = std::isnan(element) ? result.firstNan : result.firstInfinity;
    if (!first) first = site;
  }
}

/// Weights are not computed, so they need no checking, and are not worth keeping twice.
void unnameConstants(Program& program) {
  for (Graph& graph : program.graphs) {
    for (const Op& op : graph.ops) {
      if (op.kind == OpKind::Constant) graph[op.outputs[0]].name.clear();
    }
  }
}

}  // namespace

Referee::Referee(const ModelStep& step, Tensors inputs, bool inFloat64, const Progress& progress)
    : step_(step), inputs_(std::move(inputs)), program_(step.step().reference) {
  decompose(program_);
  unnameConstants(program_);
  if (inFloat64) widenToFloat64(program_);
  expected_ = Recording(step_, *interp::makeInterpreter(program_), inputs_, progress);
}

CheckResult Referee::judge(const Recording& actual, const std::optional<Tolerance>& tolerance, Partials partials,
                           const Progress& progress) const {
  std::set<std::string> seen;
  std::set<std::string> paired;
  for (const Site& site : expected_.sites()) {
    if (seen.insert(site.value).second && actual.pairsWith(expected_, site.value)) paired.insert(site.value);
  }
  Program probed = program_;
  const std::map<StreamId, Probe> probes = insertProbes(probed, paired, partials == Partials::Half);

  Findings findings;
  std::map<std::pair<std::string, std::int64_t>, std::int64_t> occurrences;
  // A replica stores a probe's term scale, stores its value and loads its substitute, with nothing in between.
  std::map<std::pair<StreamId, std::int64_t>, Tensor> handed;
  RunHooks hooks{.progress = progress, .print = [](const std::string&) {}};
  hooks.load = [&](StreamId stream, std::int64_t replica) { return handed.at({stream, replica}); };
  hooks.store = [&](StreamId stream, std::int64_t replica, const Tensor& own) {
    if (!probes.contains(stream)) {
      handed[{stream, replica}] = own;
      return;
    }
    const Probe& probe = probes.at(stream);
    const Site site{probe.name, probe.op, replica, occurrences[{probe.name, replica}]++};
    const Tensor& value = actual.at(site);
    if (probe.substitute) handed[{probe.substitute, replica}] = value.converted(own.dtype());

    const double termScale = probe.termScale ? largestMagnitude(handed.at({probe.termScale, replica})) : 0;
    const Tolerance allowed = tolerance.value_or(
        toleranceOfOp(coarser(own.dtype(), value.dtype()), probe.variance, std::max(largestMagnitude(own), termScale)));
    findings.add({site, compare(value, own, allowed), compare(value, expected_.at(site), allowed), allowed});
  };
  try {
    step_.run(*interp::makeInterpreter(std::move(probed)), inputs_, hooks);
  } catch (const Error&) {
    // A wrong value may lead the interpreter astray, to a stray index or another branch. It has been found by then.
    if (!findings.differ()) throw;
  }

  CheckResult result = findings.take();
  for (const Site& site : expected_.sites()) {
    traceNonFinite(site, (paired.contains(site.value) ? actual : expected_).at(site), result);
  }
  for (const std::string& name : step_.valueNames()) {
    if (seen.contains(name) && paired.insert(name).second) result.unobserved.push_back(name);
  }
  return result;
}

}  // namespace tilestep
