#include "ir/onnx/excerpt.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/onnx/node_order.h"
#include "ir/ops/onnx/standard.h"

namespace tilestep::onnx {
namespace {

bool computes(const NodeProto& node, const std::string& value, const Model& model) {
  // The values of a function, or of a trip that was unrolled, are named after the node.
  if (std::ranges::count(node.output(), value) > 0 || value.starts_with(contextOf(node, model, {}).origin.name + "/")) {
    return true;
  }
  return std::ranges::any_of(node.attribute(), [&](const AttributeProto& attribute) {
    return std::ranges::any_of(attribute.g().node(),
                               [&](const NodeProto& inner) { return computes(inner, value, model); });
  });
}

void declare(ValueInfoProto& value, const std::string& name, const TensorType& type) {
  value.set_name(name);
  auto& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(ops::onnxTypeOf(type.dtype));
  auto& shape = *tensor.mutable_shape();
  for (const std::int64_t size : type.shape) shape.add_dim()->set_dim_value(size);
}

}  // namespace

std::optional<Excerpt> excerptFor(const Model& model, const std::string& value, const std::set<std::string>& known,
                                  const std::map<std::string, TensorType>& types) {
  const tilestep_onnx::ModelProto& whole = model.proto();
  std::vector<const NodeProto*> nodes = inDependencyOrder(whole.graph(), [](const std::string&) { return false; });
  auto last =
      std::ranges::find_if(nodes, [&](const NodeProto* node) { return std::ranges::count(node->output(), value) > 0; });
  if (last == nodes.end()) {
    last = std::ranges::find_if(nodes, [&](const NodeProto* node) { return computes(*node, value, model); });
  }
  if (value.empty() || last == nodes.end()) return std::nullopt;
  nodes.erase(last + 1, nodes.end());

  std::set<std::string> needed;
  std::vector<const NodeProto*> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto isMissing = [&](const std::string& name) { return needed.contains(name) && !known.contains(name); };
    if (!kept.empty() && std::ranges::none_of((*node)->output(), isMissing)) continue;
    kept.push_back(*node);
    for (const std::string& name : (*node)->output()) needed.erase(name);
    for (const std::string* name : namesReadBy(**node)) needed.insert(*name);
    needed.erase("");
  }

  Excerpt excerpt;
  tilestep_onnx::ModelProto part;
  // Before version 4, every initializer had to be an input too.
  part.set_ir_version(std::max<std::int64_t>(whole.ir_version(), 4));
  *part.mutable_opset_import() = whole.opset_import();
  *part.mutable_functions() = whole.functions();
  GraphProto& graph = *part.mutable_graph();
  graph.set_name("excerpt");
  for (auto node = kept.rbegin(); node != kept.rend(); ++node) *graph.add_node() = **node;
  std::ranges::set_intersection(needed, known, std::back_inserter(excerpt.inputs));
  for (const std::string& name : excerpt.inputs) {
    declare(*graph.add_input(), name, types.at(name));
    needed.erase(name);
  }
  for (const std::string& name : kept.front()->output()) {
    if (name.empty() || !types.contains(name)) continue;
    declare(*graph.add_output(), name, types.at(name));
    excerpt.outputs.push_back(name);
  }
  for (const TensorProto& tensor : whole.graph().initializer()) {
    if (needed.contains(tensor.name())) *graph.add_initializer() = tensor;
  }
  for (const SparseTensorProto& tensor : whole.graph().sparse_initializer()) {
    if (needed.contains(tensor.values().name())) *graph.add_sparse_initializer() = tensor;
  }
  // The tensors are those of `part`, which is not const.
  for (const TensorProto* tensor : externalTensorsOf(part)) embed(const_cast<TensorProto&>(*tensor), model);
  if (!part.SerializeToString(&excerpt.bytes)) {
    throw Error("the op that computes '{}' has over 2 GiB of weights", value);
  }
  return excerpt;
}

}  // namespace tilestep::onnx
