#include "interp/kernels.h"
#include "ir/base/error.h"

namespace tilestep::interp {
namespace {

/// What each member of a group gets from a collective, given what each brought.
std::vector<Tensor> collect(const Op& op, std::vector<Tensor> brought) {
  const Shape shape = brought[0].shape();
  const std::int64_t members = std::ssize(brought), width = brought[0].elements();
  for (Tensor& part : brought) part = part.reshaped({1, width});
  Tensor all = concat(brought, 0, {members, width});
  if (op.kind == OpKind::AllReduce || op.kind == OpKind::ReduceScatter) {
    all = (op.attributes.flag("mean") ? meanOfRows(all) : reduce(op.combiner(), all, {0})).reshaped(shape);
  }

  std::vector<Tensor> results(members, all);
  for (const std::int64_t rank : range(members)) {
    if (op.kind == OpKind::ReduceScatter) {
      results[rank] = slice(all, {rank, 0}, {1, shape[1]}, {1, 1}).reshaped({shape[1]});
    } else if (op.kind == OpKind::AllToAll) {
      results[rank] = slice(all, {0, rank * shape[1]}, shape, {1, 1});
    }
  }
  return results;
}

std::vector<Tensor> dispatch(const Op& op, std::vector<Tensor> operands, const TensorType& result) {
  if (isCollective(op.kind)) return collect(op, std::move(operands));
  if (isElementwise(op.kind)) {
    const Formula formula = formulaOf(op, operands.back().dtype(), result.dtype);
    return {elementwise(formula, std::move(operands), result.shape)};
  }
  const Attributes& attributes = op.attributes;
  const auto ints = [&](std::string_view name) { return attributes.ints(name); };
  switch (op.kind) {
    case OpKind::Bitcast:
    case OpKind::Reshape:
    case OpKind::Copy:
      return {operands[0].viewedAs(result)};
    case OpKind::Transpose:
      return {transpose(operands[0], ints("permutation"))};
    case OpKind::Broadcast:
      return {operands[0].broadcastTo(result.shape)};
    case OpKind::Slice:
      return {slice(operands[0], ints("starts"), result.shape, ints("steps"))};
    case OpKind::Pad:
      return {pad(operands[0], attributes.tensor("value").converted(result.dtype), ints("low"), ints("interior"),
                  result.shape)};
    case OpKind::Concat:
      return {concat(operands, attributes.integer("axis"), result.shape)};
    case OpKind::Constant:
      return {attributes.tensor("value").broadcastTo(result.shape)};
    case OpKind::Dot:
      return {finishProduct(op, operands, dot(operands[0], operands[1]), result.dtype)};
    case OpKind::Conv:
      return {finishProduct(op, operands,
                            conv(operands[0], operands[1], ints("strides"), ints("dilations"),
                                 attributes.integer("groups"), result.shape),
                            result.dtype)};
    case OpKind::Reduce:
      return {reduce(op.combiner(), operands[0], ints("axes"))};
    case OpKind::WindowReduce:
      return {
          windowReduce(op.combiner(), operands[0], ints("window"), ints("strides"), ints("dilations"), result.shape)};
    case OpKind::Scan:
      return {scan(op.combiner(), operands[0])};
    case OpKind::Sort:
      return sort(operands[0], attributes.flag("descending"));
    case OpKind::Gather:
      return {gather(operands[0], operands[1], attributes.flag("strict"))};
    default:
      ensure(op.kind == OpKind::Scatter, "every primitive has a kernel");
      return {scatter(std::move(operands[0]), operands[1], operands[2],
                      attributes.has("combiner") ? std::optional(op.combiner()) : std::nullopt,
                      attributes.flag("strict"))};
  }
}

}  // namespace

std::vector<Tensor> compute(const Op& op, std::vector<Tensor> operands, const TensorType& result) {
  try {
    return dispatch(op, std::move(operands), result);
  } catch (const Error& error) {
    throw Error("{}: {}", describe(op), error.what());
  }
}

}  // namespace tilestep::interp
