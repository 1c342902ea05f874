#include <algorithm>

#include "emu/lower/primitives/primitives.h"

namespace tilestep::emu {

Fusion::Term Fusion::operand(const View& view, DType dtype, bool isExpendable) {
  if (view->kind == ViewNode::Kind::Fill) {
    program_.immediates.push_back({dtype, {}});
    std::ranges::copy(view->value.bytes(), program_.immediates.back().bits.begin());
    return {Term::Kind::Immediate, std::ssize(program_.immediates) - 1};
  }
  // Along an axis that repeats, one element is fetched and the vertex broadcasts it.
  const std::vector<bool> repeats = repeatingAxes(view);
  Shape distinct = view->shape;
  Ints loops = range(view->rank());
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    if (!repeats[axis]) continue;
    distinct[axis] = 1;
    loops[axis] = AxisAccess::none;
  }
  if (isExpendable) kernel_.expendable.push_back(std::ssize(kernel_.inputs));
  kernel_.inputs.push_back(
      {slice(view, Ints(loops.size(), 0), distinct, Ints(loops.size(), 1)), Access::byLoops(loops)});
  program_.inputs.push_back({dtype, repeats});
  return {Term::Kind::Input, std::ssize(program_.inputs) - 1};
}

Fusion::Term Fusion::apply(ElementwiseFunction function, const std::vector<Term>& operands, FusedProgram::Rate rate) {
  program_.instructions.push_back({function, {}, std::move(rate)});
  operands_.push_back(operands);
  return {Term::Kind::Instruction, std::ssize(operands_) - 1};
}

Fusion::Term Fusion::converted(Term x, DType from, DType to) {
  return from == to ? x : apply({OpKind::Convert, from, to}, {x});
}

Fusion::Term Fusion::scaled(OpKind kind, Term x, DType dtype, double number) {
  if (number == 1) return x;
  return apply({kind, dtype, dtype}, {x, operand(constantView(Tensor::scalar(dtype, number), {}), dtype)});
}

void Fusion::tap(ProbeId probe) {
  kernel_.taps.push_back({std::ssize(operands_) - 1, probe, program_.instructions.back().function.resultType});
}

void Fusion::link() {
  const std::array<std::int64_t, 3> firstOfKind{0, std::ssize(program_.inputs),
                                                std::ssize(program_.inputs) + std::ssize(program_.immediates)};
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    std::ranges::transform(operands_[i], program_.instructions[i].operands.begin(),
                           [&](Term term) { return firstOfKind.at(static_cast<std::size_t>(term.kind)) + term.index; });
  }
}

std::shared_ptr<const Vertex> Fusion::vertex() {
  link();
  return elementwiseVertex(std::move(program_));
}

View Fusion::emit(KernelLowering& kernels, const Shape& shape) {
  // A variable's buffer is the best to reuse: that saves writing the result back.
  Emitter& emitter = kernels.emitter;
  std::ranges::stable_partition(kernel_.expendable, [&](std::int64_t input) {
    return emitter.device[underRearrangements(kernel_.inputs[input].view)->buffer].isAlwaysLive();
  });
  const std::int64_t elementBytes = bytesOf(program_.instructions.back().function.resultType);
  kernel_.loops = shape;
  kernel_.grains.assign(shape.size(), 1);
  kernel_.outputBytes = {elementBytes};
  kernel_.vertex = vertex();
  return kernels.emit(kernel_, emitter.storage.spread(shape, elementBytes, emitter.place())).outputs[0];
}

View converted(KernelLowering& kernels, const View& x, DType from, DType to) {
  if (from == to) return x;
  Fusion fusion;
  fusion.converted(fusion.operand(x, from), from, to);
  return fusion.emit(kernels, x->shape);
}

}  // namespace tilestep::emu
