// Which operators a model may use, and in which opsets.

#include <array>
#include <set>

#include "ir/base/error.h"
#include "ir/core/composite.h"
#include "ir/onnx/scope.h"
#include "ir/ops/onnx/standard.h"
#include "ir/ops/registry.h"

namespace tilestep::onnx {
namespace {

std::array<std::span<const Form>, 4> allForms() {
  return {controlFlowForms(), graphcoreForms(), loopForms(), sequenceForms()};
}

/// The OpTable also has domains that are internal to PopART and PopXL.
bool isImportable(std::string_view name) { return !name.starts_with("popart::") && !name.starts_with("popxl::"); }

std::string adviceOn(const std::string& name, std::int64_t version) {
  if (name.starts_with("com.microsoft.nchwc::")) {
    return "; it is laid out for one processor, so optimise the model at the level 'extended' and not 'all'";
  }
  const std::map<std::string, Ints> supported = supportedOperators();
  if (const auto found = supported.find(name); found != supported.end()) {
    return fmt::format("; it needs opset {} or later, but the model has opset {}", found->second.front(), version);
  }
  std::vector<std::string> names;
  for (const auto& [known, versions] : supported) names.push_back(known);
  const std::shared_ptr<const OpTable> table = ops::registered();
  for (const auto& [known, definitions] : table->all()) {
    if (definitions.front().isUsers && known != name) names.push_back(known);
  }
  return didYouMean(name, names);
}

class Survey {
 public:
  explicit Survey(const Import& import) : import_(import) {
    visit(import.model.proto().graph().node(), import.opsets);
    while (!pending_.empty()) {
      const FunctionProto& function = *pending_.back();
      pending_.pop_back();
      visit(function.node(), import.opsetsOf(function));
    }
  }

  /// A line of advice for each operator that cannot be imported.
  std::map<std::string, std::string> unknown;

 private:
  void visit(const google::protobuf::RepeatedPtrField<NodeProto>& nodes, const Opsets& opsets) {
    for (const NodeProto& node : nodes) {
      for (const AttributeProto& attribute : node.attribute()) visit(attribute.g().node(), opsets);
      if (const FunctionProto* function = import_.functionOf(node)) {
        if (seen_.insert(function).second) pending_.push_back(function);
        continue;
      }
      const std::string name = operatorOf(node);
      const std::int64_t version = versionOf(node, opsets);
      const bool known = findForm(name, version) != nullptr ||
                         (isImportable(name) && ops::registered()->find(name, version) != nullptr);
      if (known || unknown.contains(name)) continue;
      const std::string& user = node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
      unknown[name] = fmt::format("{}, first at '{}'{}", name, user, adviceOn(name, version));
    }
  }

  const Import& import_;
  std::set<const FunctionProto*> seen_;
  std::vector<const FunctionProto*> pending_;
};

}  // namespace

std::int64_t versionOf(const NodeProto& node, const Opsets& opsets) {
  const std::string domain = domainOf(node.domain());
  const auto found = opsets.find(domain);
  if (!domain.empty()) return found == opsets.end() ? 1 : found->second;
  if (found == opsets.end()) throw Error("it does not say which opset it uses; is the file cut short?");
  if (found->second > ops::newestOpset) {
    throw Error("it uses opset {}, but the newest that Tilestep knows is {}; export it for an older one", found->second,
                ops::newestOpset);
  }
  return found->second;
}

const Form* findForm(std::string_view name, std::int64_t version) {
  const Form* latest = nullptr;
  for (const std::span<const Form> forms : allForms()) {
    for (const Form& form : forms) {
      if (form.name == name && form.since <= version) latest = &form;
    }
  }
  return latest;
}

void checkOperators(const Import& import) {
  const Survey survey(import);
  if (survey.unknown.empty()) return;
  std::string lines;
  for (const auto& [name, line] : survey.unknown) lines += "\n  " + line;
  throw Error(
      "it uses operators that Tilestep does not have:{}\n"
      "To define one, use tilestep.operator in Python or tilestep::registerOperator in C++: see "
      "docs/adding-an-operator.md",
      lines);
}

std::map<std::string, Ints> supportedOperators() {
  std::map<std::string, Ints> supported;
  const std::shared_ptr<const OpTable> table = ops::registered();
  for (const auto& [name, definitions] : table->all()) {
    if (!isImportable(name) || definitions.front().isUsers) continue;
    for (const Composite& definition : definitions) supported[name].push_back(definition.since);
  }
  for (const std::span<const Form> forms : allForms()) {
    for (const Form& form : forms) supported[std::string(form.name)].push_back(form.since);
  }
  return supported;
}

}  // namespace tilestep::onnx
