#include "ir/core/custom_op.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/core/composite.h"

namespace tilestep {
namespace {

constexpr const char* operatorAttribute = "custom.operator";

/// Minutes of a tile's time. Far more would overflow the simulation's clock.
constexpr std::int64_t mostCycles = std::int64_t{1} << 38;

/// `member` is the CustomVertex's function that `work` calls.
template <class Work>
auto guarded(std::string_view member, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error("in its vertex's `{}`: {}", member, error.what());
  } catch (...) {
    throw Error("its vertex's `{}` threw something that is no std::exception", member);
  }
}

std::vector<Tensor> callKernel(const CustomVertex::Kernel& kernel, std::string_view member, DType (*widened)(DType),
                               std::vector<Tensor> inputs, const CustomOp::Types& results,
                               const Attributes& attributes) {
  for (Tensor& input : inputs) input = input.converted(widened(input.dtype()));
  std::vector<Tensor> outputs;
  for (const TensorType& type : results) outputs.push_back(Tensor::zeros({widened(type.dtype), type.shape}));
  if (outputs[0].elements() > 0) guarded(member, [&] { kernel(KernelCall(inputs, outputs, attributes)); });
  return outputs;
}

const TensorType& typeAmong(const std::vector<Tensor>& tensors, std::string_view role, std::size_t index) {
  if (index >= tensors.size()) throw Error("it asks for {} {}, but the op has only {}", role, index, tensors.size());
  return tensors[index].type();
}

}  // namespace

const TensorType& KernelCall::inputType(std::size_t index) const { return typeAmong(inputs_, "input", index); }
const TensorType& KernelCall::outputType(std::size_t index) const { return typeAmong(outputs_, "output", index); }

void KernelCall::expect(const char* role, std::size_t index, const TensorType& type, std::int64_t bytes, bool asFloat,
                        bool asSigned) {
  const DType dtype = type.dtype;
  if (bytes == bytesOf(dtype) && asFloat == isFloat(dtype) && (asFloat || asSigned == isSigned(dtype))) return;
  const char* const integer = asSigned ? "int" : "uint";
  throw Error("it takes {} {} as {}{}, but that is {} here", role, index, asFloat ? "float" : integer, 8 * bytes, type);
}

Values CustomOp::emit(const std::string& name, const Values& inputs, Attributes attributes) {
  if (const auto omitted = std::ranges::find(inputs, ValueId{}, &Value::id); omitted != inputs.end()) {
    throw Error("input {} is omitted, but a vertex needs all that come before its last", omitted - inputs.begin());
  }
  attributes.set(operatorAttribute, name);
  return inputs.at(0).builder().primitive(OpKind::Custom, inputs, std::move(attributes));
}

const std::string& CustomOp::operatorOf(const Op& op) { return op.attributes.text(operatorAttribute); }

CustomOp::CustomOp(const Program& program, const Op& op) : name_(operatorOf(op)), attributes_(op.attributes) {
  const Composite* const definition = program.operators ? program.operators->find(name_, 1) : nullptr;
  if (definition == nullptr || !definition->vertex) throw Error("'{}' is not registered as a vertex", name_);
  vertex_ = definition->vertex;
}

std::int64_t CustomOp::cutAxesOf(const Shape& shape) const {
  return std::max<std::int64_t>(0, std::ssize(shape) - vertex_->wholeAxes);
}

CustomOp::Types CustomOp::resultTypes(const Types& operands) const {
  if (operands.empty()) throw Error("a vertex needs an input");
  Types results = vertex_->outputTypes
                      ? guarded("outputTypes", [&] { return vertex_->outputTypes(operands, attributes_); })
                      : Types{operands[0]};
  if (results.empty()) throw Error("its vertex's `outputTypes` gives no output");
  const Shape& shape = results[0].shape;
  checkShape(shape);
  if (std::ssize(shape) < vertex_->wholeAxes) {
    throw Error("its vertex takes {} whole axes, but its output is {}", vertex_->wholeAxes, results[0]);
  }
  for (const TensorType& other : results) {
    if (other.shape != shape) {
      throw Error("a vertex's outputs have one shape, but it gives {} and {}", results[0], other);
    }
  }
  const auto cutPartOf = [&](const Shape& whole) { return Shape(whole.begin(), whole.begin() + cutAxesOf(whole)); };
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Shape cut = cutPartOf(operands[i].shape);
    if (!cut.empty() && cut != cutPartOf(shape)) {
      throw Error(
          "input {} is {} and the output {}, which differ before the vertex's {} whole axes; broadcast it first", i,
          operands[i], results[0], vertex_->wholeAxes);
    }
    if (operands[i].elements() == 0 && product(shape) > 0) {
      throw Error("input {} is {}, but a vertex cannot make {} from an empty input", i, operands[i], results[0]);
    }
  }
  return results;
}

std::vector<Tensor> CustomOp::reference(std::vector<Tensor> operands, const Types& results) const {
  const auto widened = [](DType dtype) { return isFloat(dtype) ? DType::Float64 : dtype; };
  return callKernel(vertex_->reference, "reference", widened, std::move(operands), results, attributes_);
}

std::vector<Tensor> CustomOp::run(std::vector<Tensor> blocks, const Types& results) const {
  return callKernel(vertex_->run, "run", accumulatorOf, std::move(blocks), results, attributes_);
}

std::int64_t CustomOp::cycles(Types blocks, Types results, std::int64_t workers) const {
  const VertexWork work{std::move(blocks), std::move(results), attributes_, workers};
  const std::int64_t count = guarded("cycles", [&] { return vertex_->cycles(work); });
  if (count < 0 || count > mostCycles) {
    throw Error("its vertex's `cycles` gives {} for a block of {}, but must give from 0 to {}", count, work.outputs[0],
                mostCycles);
  }
  return count;
}

}  // namespace tilestep
