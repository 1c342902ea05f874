#include "bindings/cpp/traffic.h"

#include "emu/lower/lower.h"
#include "ir/core/builder.h"
#include "ir/core/emit.h"

namespace tilestep {
namespace {

Program collectiveProgram(OpKind kind, std::int64_t bytes, std::int64_t replicas) {
  constexpr DType dtype = DType::Float16;
  const std::int64_t width = ceilDiv(bytes, bytesOf(dtype) * replicas);
  Program program;
  program.replicas = replicas;
  Builder main(program, program.entries["main"] = program.addGraph("main"));
  main.context.origin = {.type = "Traffic", .name = std::string(nameOf(kind))};
  const auto variable = [&](std::string name, Shape shape) {
    return program.add(Variable{std::move(name), {dtype, std::move(shape)}, Tensor::zeros({dtype, {}})});
  };
  const ReplicaGroups all{replicas};
  const Value x = main.read(variable("operand", kind == OpKind::AllGather ? Shape{width} : Shape{replicas, width}));
  const Value y = kind == OpKind::AllReduce       ? allReduce(OpKind::Add, x, all)
                  : kind == OpKind::ReduceScatter ? reduceScatter(OpKind::Add, x, all)
                  : kind == OpKind::AllGather     ? allGather(x, all)
                                                  : allToAll(x, all);
  main.write(variable("result", y.shape()), y);
  return program;
}

}  // namespace

traces::Profile timeCollective(OpKind kind, std::int64_t bytes, const ExecutionOptions& options) {
  Executable executable(collectiveProgram(kind, bytes, options.run.replicas), options);
  executable.run("main", {});
  return executable.profile();
}

traces::Profile timeMessages(const emu::Traffic& traffic, const ExecutionOptions& options) {
  Executable executable(emu::lower(traffic, options.target, emu::ticks(options.run)), options);
  executable.run("main", {});
  return executable.profile();
}

}  // namespace tilestep
