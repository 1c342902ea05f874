#include "interp/evaluation.h"

#include "interp/kernels.h"
#include "ir/core/custom_op.h"

namespace tilestep::interp {

std::vector<Tensor> compute(const Visit& at, std::vector<Tensor> operands) {
  if (at.op.kind != OpKind::Custom) return compute(at.op, std::move(operands), at.graph[at.op.outputs[0]].type);
  std::vector<Tensor> results = referenceOf(at, operands);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = results[i].converted(at.graph[at.op.outputs[i]].type.dtype);
  }
  return results;
}

std::vector<Tensor> referenceOf(const Visit& at, const std::vector<Tensor>& operands) {
  try {
    return CustomOp(at.program, at.op).reference(operands, at.graph.typesOf(at.op.outputs));
  } catch (const Error& error) {
    throw Error("{}: {}", describe(at.op), error.what());
  }
}

Memory::Memory(const Program& program) : remote(program.remoteBuffers) {
  variables.resize(program.replicas);
  for (const Variable& variable : program.variables) {
    remote.start(variable, program.replicas);
    for (const std::int64_t replica : range(program.replicas)) {
      variables[replica].push_back(variable.location.buffer ? Tensor() : initialOn(variable, replica));
    }
  }
}

std::vector<Tensor> Evaluation::perform(const Visit& at, std::vector<Tensor> operands) {
  const Op& op = at.op;
  switch (op.kind) {
    case OpKind::ReplicaIndex:
      return {Tensor::fromInts({DType::Int32, {}}, {at.replica})};
    case OpKind::VariableRead: {
      Tensor& value = memory_.variables[at.replica][op.variable().index];
      value = value.broadcastTo(program_[op.variable()].type.shape);
      return {value};
    }
    case OpKind::VariableWrite:
      memory_.variables[at.replica][op.variable().index] = operands[0];
      return {};
    case OpKind::HostLoad: {
      const Stream& stream = program_[op.stream()];
      const Tensor item = hooks_.load(op.stream(), at.replica);
      checkHostValue(stream.name, stream.type, item);
      return {item};
    }
    case OpKind::HostStore:
      hooks_.store(op.stream(), at.replica, operands[0]);
      return {};
    case OpKind::RemoteLoad:
      return {memory_.remote.read(op.remoteBuffer(), at.replica, operands[0].toInts()[0])};
    case OpKind::RemoteStore:
      memory_.remote.write(op.remoteBuffer(), at.replica, operands[0].toInts()[0], operands[1]);
      return {};
    case OpKind::CodeLoad:
      return {};
    case OpKind::Print:
      printValue(hooks_, op.attributes, operands[0]);
      return {};
    default:
      return compute(at, std::move(operands));
  }
}

void Evaluation::review(const Visit& at, std::vector<Tensor>& results) {
  for (std::size_t i = 0; hooks_.observe && i < at.op.outputs.size(); ++i) {
    if (const ProbeId probe = at.graph[at.op.outputs[i]].probe) hooks_.observe(probe, at.replica, results[i]);
  }
}

}  // namespace tilestep::interp
