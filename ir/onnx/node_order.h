#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/onnx/protos.h"

namespace tilestep::onnx {

/// A node's inputs, and what its subgraphs take from around them.
std::vector<const std::string*> namesReadBy(const NodeProto& node);

/// The graph's nodes, each after those whose outputs it or its subgraphs read. The file's order is the schedule, so a
/// node moves only if it is needed before its turn, and then to just before its first reader.
/// `isBound` tells the names that have a value before any node runs. Throws if nodes form a cycle.
std::vector<const NodeProto*> inDependencyOrder(const GraphProto& graph,
                                                const std::function<bool(const std::string&)>& isBound);

}  // namespace tilestep::onnx
