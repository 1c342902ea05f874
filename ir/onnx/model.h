#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/numerics/shape.h"

namespace tilestep_onnx {
class ModelProto;
}

namespace tilestep::onnx {

/// A size, or the name of a symbolic one. An empty name stands for a size that the model leaves open.
using Dimension = std::variant<std::int64_t, std::string>;

/// What a model says about one of its inputs or outputs. Either part may be left open.
struct Declaration {
  std::string name;
  std::optional<DType> dtype;  ///< Also unset for what Tilestep cannot hold, such as strings.
  std::optional<std::vector<Dimension>> shape;
};

/// A parsed ONNX file. Copies share it, and it can be imported any number of times.
class Model {
 public:
  static Model load(const std::string& path);
  /// `name` stands for the model in messages. External data is looked for in `folder`, and refused without one.
  static Model parse(std::string_view bytes, std::string name = "the model", std::optional<std::string> folder = {});

  /// The inputs that must be fed: those without an initializer.
  std::vector<Declaration> inputs() const;
  /// The inputs whose initializer is only a default.
  std::vector<Declaration> optionalInputs() const;
  std::vector<Declaration> outputs() const;

  /// The same model, but its large tensors are read only when they are needed. Their files may then be absent.
  Model withDeferredWeights() const;
  bool defersWeights() const { return defersWeights_; }

  const std::string& name() const { return name_; }
  const std::optional<std::string>& folder() const { return folder_; }
  const tilestep_onnx::ModelProto& proto() const { return *proto_; }

 private:
  Model() = default;

  std::shared_ptr<const tilestep_onnx::ModelProto> proto_;
  std::string name_;
  std::optional<std::string> folder_;
  bool defersWeights_ = false;
};

}  // namespace tilestep::onnx
