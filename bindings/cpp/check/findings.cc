#include "bindings/cpp/check/findings.h"

#include <algorithm>
#include <cmath>

namespace tilestep {
namespace {

struct NonFinite {
  bool nan = false;
  bool infinity = false;
};

NonFinite nonFiniteIn(const Tensor& value) {
  if (!isFloat(value.dtype())) return {};
  const auto scan = [](auto elements) {
    std::int64_t nans = 0, infinities = 0;
    for (const auto element : elements) {
      nans += std::isnan(element);
      infinities += std::isinf(element);
    }
    return NonFinite{nans > 0, infinities > 0};
  };
  const Tensor wide = value.converted(accumulatorOf(value.dtype()));
  return wide.dtype() == DType::Float64 ? scan(wide.as<double>()) : scan(wide.as<float>());
}

}  // namespace

void Findings::add(Source source, Finding finding) {
  finding.order = added_++;
  differ_ = differ_ || finding.isWrong();
  const auto [position, isNew] = positions_.try_emplace(source, findings_.size());
  if (isNew) {
    findings_.push_back(std::move(finding));
    return;
  }
  Finding& kept = findings_[position->second];
  finding.inexact = kept.inexact += finding.inexact;
  if (!kept.isWrong() && (finding.isWrong() || finding.check.own.normwise > kept.check.own.normwise)) {
    kept = std::move(finding);
  }
}

void Findings::trace(const Site& site, const Tensor& value) {
  if (notes_.firstNan && notes_.firstInfinity) return;
  const NonFinite found = nonFiniteIn(value);
  if (found.nan && !notes_.firstNan) notes_.firstNan = site;
  if (found.infinity && !notes_.firstInfinity) notes_.firstInfinity = site;
}

void Findings::noteOutput(const std::string& name, const Tensor& value) {
  const NonFinite found = nonFiniteIn(value);
  if ((found.nan || found.infinity) && std::ranges::count(notes_.nonFiniteOutputs, name) == 0) {
    notes_.nonFiniteOutputs.push_back(name);
  }
}

void Findings::noteUnobserved(const std::string& name) {
  if (unobserved_.insert(name).second) notes_.unobserved.push_back(name);
}

bool Findings::isExplainedBetterBy(const Findings& other) const {
  return std::ranges::any_of(positions_, [&](const auto& entry) {
    const Finding& ours = findings_[entry.second];
    const auto theirs = other.positions_.find(entry.first);
    return ours.isWrong() && theirs != other.positions_.end() &&
           2 * other.findings_[theirs->second].inexact <= ours.inexact;
  });
}

void Findings::excuseBy(const Findings& other) {
  for (const auto& [source, position] : positions_) {
    const auto theirs = other.positions_.find(source);
    if (findings_[position].isWrong() && theirs != other.positions_.end() &&
        !other.findings_[theirs->second].isWrong()) {
      findings_[position] = other.findings_[theirs->second];
    }
  }
  differ_ = std::ranges::any_of(findings_, &Finding::isWrong);
}

CheckResult Findings::result() const {
  CheckResult result = notes_;
  const Finding* first = nullptr;
  for (const Finding& finding : findings_) {
    if (finding.isListed || finding.isWrong()) result.values.push_back(finding.check);
    if (finding.isWrong() && (first == nullptr || finding.order < first->order)) first = &finding;
  }
  if (first != nullptr) result.firstDifference = first->check;
  return result;
}

}  // namespace tilestep
