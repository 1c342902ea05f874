#include "bindings/cpp/check/recording.h"

#include <algorithm>

#include "bindings/cpp/check/probes.h"
#include "bindings/cpp/host_tensors.h"

namespace tilestep {

Recording::Recording(const ModelStep& step, Engine& engine, const Tensors& inputs, const Progress& progress) {
  RunHooks hooks{.progress = progress, .print = [](const std::string&) {}};
  hooks.observe = [&](const std::string& name, const Origin& origin, std::int64_t replica, const Tensor& value) {
    add(name, describe(origin), replica, value);
  };
  const Program& program = step.step().program;
  for (const auto& [name, array] : step.run(engine, inputs, hooks)) {
    const passes::Port& port = step.step().anchors.at(name);
    addArray(outputKey(program[port.stream]), array, port.type.shape, port.transfers * program.replicas,
             program.replicas);
  }
}

void Recording::add(const std::string& name, const std::string& op, std::int64_t replica, Tensor value) {
  std::vector<Tensor>& occurrences = values_[name][replica];
  sites_.push_back({name, op, replica, std::ssize(occurrences)});
  occurrences.push_back(std::move(value));
}

void Recording::addArray(const std::string& name, const Tensor& array, const Shape& item, std::int64_t items,
                         std::int64_t replicas) {
  for (std::int64_t i = 0; i < items; ++i) add(name, "", i % replicas, itemOf(array, {array.dtype(), item}, i));
}

const Tensor& Recording::at(const Site& site) const {
  const std::vector<Tensor>& occurrences = values_.at(site.value).at(site.replica);
  if (site.occurrence >= std::ssize(occurrences)) throw Error("'{}' is computed more often than it was", site.value);
  return occurrences[site.occurrence];
}

const Tensor* Recording::firstOf(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second.begin()->second.front();
}

bool Recording::pairsWith(const Recording& other, const std::string& name) const {
  if (!values_.contains(name) || !other.values_.contains(name)) return false;
  return std::ranges::equal(values_.at(name), other.values_.at(name), [](const auto& ours, const auto& theirs) {
    return ours.first == theirs.first &&
           std::ranges::equal(ours.second, theirs.second, {}, &Tensor::shape, &Tensor::shape);
  });
}

}  // namespace tilestep
