#include "ir/onnx/model.h"

#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>

#include "ir/base/error.h"
#include "ir/onnx/protos.h"
#include "ir/ops/onnx/standard.h"

namespace tilestep::onnx {
namespace {

void checkSize(const std::string& name, std::uintmax_t bytes) {
  if (bytes > std::numeric_limits<int>::max()) {
    throw Error("{} is over 2 GiB, which no ONNX file can be; save large models with external data", name);
  }
}

/// `start` is the first of the stream's bytes.
std::shared_ptr<const tilestep_onnx::ModelProto> parsed(google::protobuf::io::ZeroCopyInputStream& stream,
                                                        std::string_view start, const std::string& name) {
  if (start.empty()) throw Error("{} is empty, not an ONNX model", name);
  if (start.starts_with("version https://git-lfs")) {
    throw Error("{} is a Git LFS pointer, not an ONNX model; fetch the model with git lfs pull", name);
  }
  auto proto = std::make_shared<tilestep_onnx::ModelProto>();
  if (!proto->ParseFromZeroCopyStream(&stream) || !proto->has_graph()) {
    throw Error("{} is not an ONNX model, or is cut short", name);
  }
  return proto;
}

Dimension dimensionOf(const tilestep_onnx::TensorShapeProto::Dimension& dimension) {
  if (dimension.has_dim_value() && dimension.dim_value() >= 0) return dimension.dim_value();
  // Some exporters give every open size the same placeholder.
  const std::string& symbol = dimension.dim_param();
  return symbol == "?" || symbol == "None" ? "" : symbol;
}

std::vector<Declaration> declaredInputs(const GraphProto& graph, bool initialized) {
  std::set<std::string_view> stored;
  for (const TensorProto& tensor : graph.initializer()) stored.insert(tensor.name());
  for (const SparseTensorProto& tensor : graph.sparse_initializer()) stored.insert(tensor.values().name());
  std::vector<Declaration> found;
  for (const ValueInfoProto& input : graph.input()) {
    if (stored.contains(input.name()) == initialized) found.push_back(declarationOf(input));
  }
  return found;
}

}  // namespace

Declaration declarationOf(const ValueInfoProto& value) {
  const auto& type = value.type().tensor_type();
  Declaration declaration{value.name(), ops::findDType(type.elem_type())};
  if (type.has_shape()) {
    declaration.shape.emplace();
    for (const auto& dimension : type.shape().dim()) declaration.shape->push_back(dimensionOf(dimension));
  }
  return declaration;
}

Model Model::load(const std::string& path) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure) throw Error("cannot read {}: {}", path, failure.message());
  checkSize(path, size);
  constexpr int blockBytes = 1 << 18;
  std::ifstream file(path, std::ios::binary);
  std::string start(std::min<std::uintmax_t>(size, 64), '\0');
  if (!file.read(start.data(), std::ssize(start)).seekg(0)) {
    throw Error("cannot read {}: {}", path, std::strerror(errno));
  }
  google::protobuf::io::IstreamInputStream stream(&file, blockBytes);
  Model model;
  model.proto_ = parsed(stream, start, path);
  model.name_ = path;
  model.folder_ = std::filesystem::absolute(path).parent_path().string();
  return model;
}

Model Model::parse(std::string_view bytes, std::string name, std::optional<std::string> folder) {
  checkSize(name, bytes.size());
  google::protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()));
  Model model;
  model.proto_ = parsed(stream, bytes, name);
  model.name_ = std::move(name);
  model.folder_ = std::move(folder);
  return model;
}

Model Model::withDeferredWeights() const {
  Model model = *this;
  model.defersWeights_ = true;
  return model;
}

std::vector<Declaration> Model::inputs() const { return declaredInputs(proto_->graph(), false); }
std::vector<Declaration> Model::optionalInputs() const { return declaredInputs(proto_->graph(), true); }

std::vector<Declaration> Model::outputs() const {
  std::vector<Declaration> found;
  for (const ValueInfoProto& output : proto_->graph().output()) found.push_back(declarationOf(output));
  return found;
}

}  // namespace tilestep::onnx
