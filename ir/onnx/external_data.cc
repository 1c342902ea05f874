#include "ir/onnx/external_data.h"

#include <set>

#include "ir/base/error.h"
#include "ir/onnx/protos.h"

namespace tilestep::onnx {
namespace {

namespace fs = std::filesystem;

bool isWithin(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

fs::path fileOf(const std::string& folder, const std::string& name) { return folder / fs::path(name).filename(); }

/// Finds the tensors whose data is external, wherever ONNX lets a tensor stand.
struct ExternalTensors {
  std::vector<const TensorProto*> found;

  template <class Message>
  void add(const google::protobuf::RepeatedPtrField<Message>& messages) {
    for (const Message& message : messages) add(message);
  }

  void add(const TensorProto& tensor) {
    if (tensor.data_location() == TensorProto::EXTERNAL) found.push_back(&tensor);
  }

  void add(const SparseTensorProto& tensor) {
    add(tensor.values());
    add(tensor.indices());
  }

  void add(const AttributeProto& attribute) {
    add(attribute.t());
    add(attribute.tensors());
    add(attribute.sparse_tensor());
    add(attribute.sparse_tensors());
    add(attribute.g());
    add(attribute.graphs());
  }

  void add(const NodeProto& node) { add(node.attribute()); }

  void add(const GraphProto& graph) {
    add(graph.initializer());
    add(graph.sparse_initializer());
    add(graph.node());
  }

  void add(const FunctionProto& function) {
    add(function.attribute_proto());
    add(function.node());
  }

  void add(const tilestep_onnx::TrainingInfoProto& training) {
    add(training.initialization());
    add(training.algorithm());
  }
};

}  // namespace

fs::path externalFile(const std::string& location, const fs::path& modelFile) {
  std::error_code failure;
  const fs::path folder = fs::canonical(modelFile.parent_path() / ".", failure);
  if (failure) throw Error("cannot read {}: {}", modelFile.parent_path().string(), failure.message());
  const fs::path named = folder / location;
  const auto outside = [&] { return Error("its data is in '{}', which is outside the model's folder", location); };
  fs::path file = fs::canonical(named, failure);
  if (!failure && isWithin(file, folder)) return file;
  if (!isWithin(named.lexically_normal(), folder)) throw outside();
  if (failure) throw Error("cannot read its data from {}: {}", named.string(), failure.message());
  const bool besideTarget =
      fs::is_symlink(modelFile, failure) && file.parent_path() == fs::canonical(modelFile, failure).parent_path();
  if (!besideTarget) throw outside();
  return file;
}

fs::path externalFile(const std::string& location, const Model& model) {
  const std::optional<std::string>& folder = model.folder();
  if (!folder) throw Error("its data is in the file '{}', so load the model from its path", location);
  return externalFile(location, fileOf(*folder, model.name()));
}

std::vector<const TensorProto*> externalTensorsOf(const tilestep_onnx::ModelProto& model) {
  ExternalTensors tensors;
  tensors.add(model.graph());
  tensors.add(model.functions());
  tensors.add(model.training_info());
  return std::move(tensors.found);
}

std::vector<fs::path> filesOf(const Model& model) {
  const std::optional<std::string>& folder = model.folder();
  if (!folder) return {};
  std::set<std::string> locations;
  for (const TensorProto* tensor : externalTensorsOf(model.proto())) {
    for (const auto& entry : tensor->external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  }
  std::vector<fs::path> files{fileOf(*folder, model.name())};
  for (const std::string& location : locations) files.push_back(fs::path(*folder) / location);
  return files;
}

std::vector<std::string> absentIndicesOf(const Model& model) {
  std::vector<std::string> names;
  for (const TensorProto* tensor : externalTensorsOf(model.proto())) {
    const bool isInteger = tensor->data_type() == TensorProto::INT32 || tensor->data_type() == TensorProto::INT64;
    if (isInteger && !tensorOf(*tensor, model.withDeferredWeights()).isAvailable()) names.push_back(tensor->name());
  }
  return names;
}

}  // namespace tilestep::onnx
