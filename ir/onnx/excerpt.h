#pragma once

#include <map>
#include <set>

#include "ir/onnx/model.h"

namespace tilestep::onnx {

/// Part of a model, as a model of its own that holds all its weights.
struct Excerpt {
  std::string bytes;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// The node that computes `value`, itself or in a subgraph or function, and those that lead to it from `known` values.
/// `types` has the types of those, and of the node's outputs that are of interest. Unset if there is no such node.
std::optional<Excerpt> excerptFor(const Model& model, const std::string& value, const std::set<std::string>& known,
                                  const std::map<std::string, TensorType>& types);

}  // namespace tilestep::onnx
