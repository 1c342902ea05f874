#pragma once

#include <map>
#include <set>
#include <variant>

#include "ir/core/program.h"
#include "tilestep/check.h"

namespace tilestep {

/// Where a value under test is seen.
using Source = std::variant<ProbeId, StreamId, VariableId, RemoteBufferId>;

/// What a referee has seen: one ValueCheck for each source.
class Findings {
 public:
  struct Finding {
    ValueCheck check;
    bool isListed = true;      ///< Otherwise it is only of interest if it is wrong.
    std::int64_t inexact = 0;  ///< The elements that are not just what the referee's round to, over all occurrences.
    std::int64_t order = 0;

    bool isWrong() const { return check.own.mismatches > 0; }
  };

  void add(Source source, Finding finding);
  /// Notes the first NaN and the first infinity.
  void trace(const Site& site, const Tensor& value);
  void noteOutput(const std::string& name, const Tensor& value);
  void noteUnobserved(const std::string& name);

  bool differ() const { return differ_; }
  /// Whether `other` reproduces some value that is wrong here to the last bit, or at least twice as nearly.
  bool isExplainedBetterBy(const Findings& other) const;
  /// Takes the word of `other` for each value that is wrong here and right there.
  void excuseBy(const Findings& other);

  CheckResult result() const;

 private:
  std::vector<Finding> findings_;
  std::map<Source, std::size_t> positions_;
  std::int64_t added_ = 0;
  bool differ_ = false;
  std::set<std::string> unobserved_;
  CheckResult notes_;
};

}  // namespace tilestep
