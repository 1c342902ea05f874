#pragma once

// The IR's counterparts of ONNX's messages. Only the importer's own files include this.

#include "ir/core/program.h"
#include "ir/onnx/model.h"
#include "tilestep_onnx.pb.h"

namespace tilestep::onnx {

using tilestep_onnx::AttributeProto;
using tilestep_onnx::FunctionProto;
using tilestep_onnx::GraphProto;
using tilestep_onnx::NodeProto;
using tilestep_onnx::SparseTensorProto;
using tilestep_onnx::TensorProto;
using tilestep_onnx::ValueInfoProto;

Declaration declarationOf(const ValueInfoProto& value);

/// These read external data from beside `model`.
Tensor tensorOf(const TensorProto& tensor, const Model& model);
/// The same for a tensor that is part of the model's own proto, so that it need not be copied to be deferred.
Tensor initializerOf(const TensorProto& tensor, const Model& model);
Tensor tensorOf(const SparseTensorProto& tensor, const Model& model);
/// Moves a tensor's external data into it.
void embed(TensorProto& tensor, const Model& model);
std::vector<const TensorProto*> externalTensorsOf(const tilestep_onnx::ModelProto& model);

/// "" for ONNX's own domain, under either of its names.
std::string domainOf(const std::string& domain);
/// The node's operator, as the OpTable names it.
std::string operatorOf(const NodeProto& node);
/// The node's attributes, but for annotations, graphs and types.
Attributes attributesOf(const NodeProto& node, const Model& model);
/// Throws if the node has no such graph attribute.
const GraphProto& graphOf(const NodeProto& node, std::string_view attribute);
/// The context of the node's op: its origin and its annotations, over those of the node that encloses it.
OpContext contextOf(const NodeProto& node, const Model& model, OpContext enclosing);
/// Applies one of the node's annotations. Throws if it is unknown or refused.
void annotate(OpContext& context, const NodeProto& node, const AttributeProto& annotation, const Attribute& value);

/// A function's body as a graph, with the attributes of `call` in place of the references to them.
GraphProto instantiate(const FunctionProto& function, const NodeProto& call);

}  // namespace tilestep::onnx
