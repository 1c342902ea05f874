#include "ir/core/annotations.h"

#include "ir/base/error.h"

namespace tilestep {
namespace {

constexpr const char* partialsName = "partials";
constexpr const char* memoryProportionName = "memory_proportion";
constexpr const char* retentionName = "__recompute_output_in_backward_pass";
constexpr const char* executionPhaseName = "__execution_phase";

std::optional<Retention> retentionOf(std::int64_t number) {
  constexpr std::int64_t undefined = 0, recomputed = 3;  // PopART gives the last to the repeats that it makes.
  if (number < undefined || number > recomputed) {
    throw Error("{} is {}, which is no RecomputeType", retentionName, number);
  }
  if (number == undefined) return std::nullopt;
  return number == recomputed ? Retention::Checkpoint : static_cast<Retention>(number);
}

}  // namespace

Annotations Annotations::over(const Annotations& weaker) const {
  const auto either = [](const auto& first, const auto& second) { return first ? first : second; };
  return {either(partials, weaker.partials), either(memoryProportion, weaker.memoryProportion),
          either(retention, weaker.retention), either(executionPhase, weaker.executionPhase)};
}

bool Annotations::set(std::string_view name, const Attribute& value) {
  const Attributes given{{std::string(name), value}};
  if (name == partialsName) {
    partials = parsePartials(given.text(name));
  } else if (name == memoryProportionName) {
    memoryProportion = given.real(name);
  } else if (name == retentionName) {
    retention = retentionOf(given.integer(name));
  } else if (name == executionPhaseName) {
    executionPhase = given.integer(name);
  } else {
    return false;
  }
  return true;
}

Attributes Annotations::named() const {
  Attributes all;
  if (partials) all.set(partialsName, std::string(nameOf(*partials)));
  if (memoryProportion) all.set(memoryProportionName, *memoryProportion);
  if (retention) all.set(retentionName, static_cast<std::int64_t>(*retention));
  if (executionPhase) all.set(executionPhaseName, *executionPhase);
  return all;
}

}  // namespace tilestep
