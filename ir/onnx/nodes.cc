#include <algorithm>
#include <charconv>

#include "ir/base/error.h"
#include "ir/onnx/protos.h"

namespace tilestep::onnx {
namespace {

bool isAnnotation(const AttributeProto& attribute) { return attribute.name().starts_with("__"); }

std::optional<Attribute> valueOf(const AttributeProto& attribute, const Model& model) {
  switch (attribute.type()) {
    case AttributeProto::INT:
      return std::int64_t{attribute.i()};
    case AttributeProto::FLOAT:
      return double{attribute.f()};
    case AttributeProto::STRING:
      return attribute.s();
    case AttributeProto::TENSOR:
      return tensorOf(attribute.t(), model);
    case AttributeProto::SPARSE_TENSOR:
      return tensorOf(attribute.sparse_tensor(), model);
    case AttributeProto::INTS:
      return Ints(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
    case AttributeProto::GRAPH:
    case AttributeProto::TYPE_PROTO:
      return std::nullopt;
    default:
      throw Error("the attribute '{}' has no type that an operator takes", attribute.name());
  }
}

/// PyTorch's exporter records a Python traceback, whose last frame reads: File "model.py", line 12.
void locateFromTraceback(std::string_view traceback, Origin& origin) {
  constexpr std::string_view beforeFile = "File \"";
  constexpr std::string_view beforeLine = "\", line ";
  const std::size_t file = traceback.rfind(beforeFile);
  const std::size_t line = traceback.find(beforeLine, file);
  if (line == std::string_view::npos || line < file + beforeFile.size()) return;
  origin.file = traceback.substr(file + beforeFile.size(), line - file - beforeFile.size());
  traceback.remove_prefix(line + beforeLine.size());
  std::from_chars(traceback.data(), traceback.data() + traceback.size(), origin.line);
}

/// It also lists the modules around a node, and then the node: ['', 'layers.0', 'layers.0.mlp', 'linear']. This gives
/// the innermost as "layers.0/mlp".
std::string scopeOfModules(std::string_view list) {
  const std::size_t end = list.rfind("', '"),
                    start = end == 0 || end == list.npos ? list.npos : list.rfind('\'', end - 1);
  if (start == std::string_view::npos) return "";
  std::string scope(list.substr(start + 1, end - start - 1));
  for (std::size_t i = 0; i + 1 < scope.size(); ++i) {
    if (scope[i] == '.' && (scope[i + 1] < '0' || scope[i + 1] > '9')) scope[i] = '/';
  }
  return scope;
}

/// A node without a name goes by its first output.
Origin originOf(const NodeProto& node, Origin origin) {
  origin.type = node.op_type();
  const std::size_t slash = node.name().rfind('/');
  origin.name = node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name().substr(slash + 1);
  if (slash != std::string::npos && slash > 0) {
    const std::size_t start = node.name().starts_with('/') ? 1 : 0;
    origin.scope += (origin.scope.empty() ? "" : "/") + node.name().substr(start, slash - start);
  }
  for (const auto& entry : node.metadata_props()) {
    if (entry.key() == "pkg.torch.onnx.stack_trace") locateFromTraceback(entry.value(), origin);
    if (entry.key() == "pkg.torch.onnx.name_scopes" && origin.scope.empty()) {
      origin.scope = scopeOfModules(entry.value());
    }
  }
  return origin;
}

template <class Attributes>
const AttributeProto* attributeNamed(const Attributes& attributes, std::string_view name) {
  const auto found =
      std::find_if(attributes.begin(), attributes.end(), [&](const AttributeProto& one) { return one.name() == name; });
  return found == attributes.end() ? nullptr : &*found;
}

void resolveReferences(GraphProto& graph, const FunctionProto& function, const NodeProto& call) {
  for (NodeProto& node : *graph.mutable_node()) {
    google::protobuf::RepeatedPtrField<AttributeProto> written;
    written.Swap(node.mutable_attribute());
    for (AttributeProto& attribute : written) {
      if (attribute.has_g()) resolveReferences(*attribute.mutable_g(), function, call);
      const AttributeProto* value = &attribute;
      if (const std::string& name = attribute.ref_attr_name(); !name.empty()) {
        value = attributeNamed(call.attribute(), name);
        if (value == nullptr) value = attributeNamed(function.attribute_proto(), name);
      }
      if (value == nullptr) continue;
      AttributeProto& resolved = *node.add_attribute() = *value;
      resolved.set_name(attribute.name());
    }
  }
}

/// Turns PopART's pair of a CommGroupType and a size into a collective's attributes.
void setGroups(Attributes& attributes, const AttributeProto& group) {
  enum Type : std::uint8_t { All, Consecutive, Orthogonal, Ungrouped };
  if (group.ints_size() != 2 || group.ints(0) < All || group.ints(0) > Ungrouped) {
    throw Error("{} must be a type of group from 0 to 3, and a size", group.name());
  }
  if (group.ints(0) == All) return;
  attributes.set("group_size", group.ints(0) == Ungrouped ? std::int64_t{1} : group.ints(1));
  attributes.set("group_stride", std::int64_t{group.ints(0) == Orthogonal ? 0 : 1});
}

}  // namespace

std::string domainOf(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string operatorOf(const NodeProto& node) {
  return domainOf(node.domain()).empty() ? node.op_type() : node.domain() + "::" + node.op_type();
}

Attributes attributesOf(const NodeProto& node, const Model& model) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    if (isAnnotation(attribute)) continue;
    if (auto value = valueOf(attribute, model)) attributes.set(attribute.name(), std::move(*value));
  }
  const AttributeProto* const group = attributeNamed(node.attribute(), "__collectiveCommGroup");
  if (group != nullptr && operatorOf(node).starts_with("ai.graphcore::Replicated")) setGroups(attributes, *group);
  return attributes;
}

const GraphProto& graphOf(const NodeProto& node, std::string_view attribute) {
  const AttributeProto* const found = attributeNamed(node.attribute(), attribute);
  if (found == nullptr || !found->has_g()) throw Error("it needs the graph attribute '{}'", attribute);
  return found->g();
}

OpContext contextOf(const NodeProto& node, const Model& model, OpContext enclosing) {
  OpContext context = std::move(enclosing);
  context.origin = originOf(node, std::move(context.origin));
  try {
    for (const AttributeProto& attribute : node.attribute()) {
      if (!isAnnotation(attribute)) continue;
      if (const auto value = valueOf(attribute, model)) annotate(context, node, attribute, *value);
    }
  } catch (const Error& error) {
    throw Error("{}: {}", describe(context.origin), error.what());
  }
  return context;
}

GraphProto instantiate(const FunctionProto& function, const NodeProto& call) {
  GraphProto graph;
  graph.set_name(function.name());
  *graph.mutable_node() = function.node();
  for (const std::string& name : function.input()) graph.add_input()->set_name(name);
  for (const std::string& name : function.output()) graph.add_output()->set_name(name);
  resolveReferences(graph, function, call);
  return graph;
}

}  // namespace tilestep::onnx
