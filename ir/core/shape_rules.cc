// The shape rule of every primitive.

#include <algorithm>

#include "ir/base/error.h"
#include "ir/core/custom_op.h"
#include "ir/core/verifier.h"

namespace tilestep {
namespace {

using Types = std::vector<TensorType>;

void needOperands(const Types& operands, std::int64_t count) {
  if (std::ssize(operands) != count) throw Error("takes {} operands, not {}", count, operands.size());
}

const TensorType& onlyOperand(const Types& operands) {
  needOperands(operands, 1);
  return operands[0];
}

void needRank(const TensorType& type, std::int64_t rank) {
  if (type.rank() != rank) throw Error("needs an operand of rank {}, but has {}", rank, type);
}

void needSame(const TensorType& lhs, const TensorType& rhs) {
  if (lhs != rhs) throw Error("needs equal types, but has {} and {}", lhs, rhs);
}

void needSame(const Types& given, const Types& expected) {
  needOperands(given, std::ssize(expected));
  for (std::size_t i = 0; i < given.size(); ++i) needSame(given[i], expected[i]);
}

/// An attribute with one entry per axis, each at least `least`.
const Ints& perAxis(const Op& op, std::string_view name, std::int64_t axes, std::int64_t least) {
  const Ints& values = op.attributes.ints(name);
  if (std::ssize(values) != axes) throw Error("{} is {}, but needs {} entries", name, toString(values), axes);
  if (std::ranges::any_of(values, [&](auto value) { return value < least || value > maxElements; })) {
    throw Error("{} is {}, which is out of range", name, toString(values));
  }
  return values;
}

/// A product of sizes that user input decides, and that checkShape is yet to see.
std::int64_t times(std::int64_t lhs, std::int64_t rhs) {
  const std::int64_t result = product({lhs, rhs});
  if (result > maxElements || result < -maxElements) throw Error("a size of {} x {} is too large", lhs, rhs);
  return result;
}

bool accepts(OpKind kind, DType dtype) {
  using enum OpKind;
  if (kind == Select || kind == Convert) return true;
  if (isNarrow(dtype)) return false;
  if (kind == RandomBits) return dtype == DType::UInt32;
  if ((kind >= Exp && kind <= Round) || kind == Atan2) return isFloat(dtype);
  if (kind == Not || (kind >= And && kind <= Xor)) return !isFloat(dtype);
  if (kind == ShiftLeft || kind == ShiftRight) return isInteger(dtype);
  return kind == Max || kind == Min || kind >= Equal || dtype != DType::Bool;
}

void needAccepted(OpKind kind, DType dtype) {
  if (!accepts(kind, dtype)) throw Error("{} is not defined for {}", nameOf(kind), dtype);
}

void needCombiner(const Op& op, DType dtype) {
  using enum OpKind;
  const OpKind kind = op.combiner();
  if (kind != Add && kind != Mul && kind != Max && kind != Min && kind != And && kind != Or) {
    throw Error("cannot combine by {}", nameOf(kind));
  }
  needAccepted(kind, dtype);
}

TensorType elementwiseType(const Op& op, const Types& operands) {
  needOperands(operands, arityOf(op.kind));
  TensorType result = operands.back();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool isCondition = op.kind == OpKind::Select && i == 0;
    needSame(operands[i], {isCondition ? DType::Bool : result.dtype, result.shape});
  }
  needAccepted(op.kind, result.dtype);
  if (op.kind >= OpKind::Equal && op.kind <= OpKind::LessEqual) result.dtype = DType::Bool;
  if (op.kind == OpKind::Convert) result.dtype = parseDType(op.attributes.text("dtype"));
  return result;
}

Shape slicedShape(const Op& op, const TensorType& x) {
  const Ints& sizes = perAxis(op, "sizes", x.rank(), 0);
  const Ints& starts = perAxis(op, "starts", x.rank(), -1);
  const Ints& steps = perAxis(op, "steps", x.rank(), -maxElements);
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (sizes[axis] == 0) continue;
    const std::int64_t last = starts[axis] + times(sizes[axis] - 1, steps[axis]);
    if (steps[axis] == 0 || std::min(starts[axis], last) < 0 || std::max(starts[axis], last) >= x.shape[axis]) {
      throw Error("cannot take {} elements from {}, {} apart, of {}", toString(sizes), toString(starts),
                  toString(steps), x);
    }
  }
  return sizes;
}

Shape paddedShape(const Op& op, const TensorType& x) {
  needSame(op.attributes.tensor("value").type(), {x.dtype, {}});
  const Ints& low = perAxis(op, "low", x.rank(), 0);
  const Ints& high = perAxis(op, "high", x.rank(), 0);
  const Ints& interior = perAxis(op, "interior", x.rank(), 0);
  Shape shape = x.shape;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    shape[axis] += low[axis] + high[axis] + times(std::max<std::int64_t>(shape[axis] - 1, 0), interior[axis]);
  }
  return shape;
}

TensorType concatType(const Op& op, const Types& parts) {
  if (parts.empty()) throw Error("has nothing to join");
  TensorType result = parts[0];
  const std::int64_t axis = op.attributes.integer("axis");
  if (axis < 0 || axis >= result.rank()) throw Error("axis {} is out of range for {}", axis, result);
  result.shape[axis] = 0;
  for (const TensorType& part : parts) {
    TensorType aligned = part;
    if (part.rank() == result.rank()) aligned.shape[axis] = result.shape[axis];
    if (aligned != result) throw Error("cannot join {} and {} along axis {}", parts[0], part, axis);
    result.shape[axis] += part.shape[axis];
  }
  return result;
}

TensorType movementType(const Op& op, const Types& operands) {
  if (op.kind == OpKind::Concat) return concatType(op, operands);
  const TensorType& x = onlyOperand(operands);
  switch (op.kind) {
    case OpKind::Bitcast: {
      const DType dtype = parseDType(op.attributes.text("dtype"));
      if (bytesOf(dtype) != bytesOf(x.dtype)) throw Error("cannot bitcast {} to {}: widths differ", x.dtype, dtype);
      return {dtype, x.shape};
    }
    case OpKind::Reshape: {
      const Shape& shape = op.attributes.ints("shape");
      if (product(shape) != x.elements()) throw Error("cannot reshape {} to {}", toString(x.shape), toString(shape));
      return {x.dtype, shape};
    }
    case OpKind::Transpose: {
      const Ints& order = op.attributes.ints("permutation");
      if (!std::ranges::is_permutation(order, range(x.rank()))) {
        throw Error("{} is not a permutation of the axes of {}", toString(order), x);
      }
      return {x.dtype, permuted(x.shape, order)};
    }
    case OpKind::Broadcast: {
      const Shape& shape = perAxis(op, "shape", x.rank(), 0);
      if (broadcastShapes(x.shape, shape) != shape) throw Error("cannot broadcast {} to {}", x, toString(shape));
      return {x.dtype, shape};
    }
    case OpKind::Slice:
      return {x.dtype, slicedShape(op, x)};
    default:
      return {x.dtype, paddedShape(op, x)};
  }
}

/// How many positions a window takes along each axis of `field`.
Shape windowPositions(const Op& op, const Shape& field, const Shape& window) {
  const Ints& strides = perAxis(op, "strides", std::ssize(field), 1);
  const Ints& dilations = perAxis(op, "dilations", std::ssize(field), 1);
  Shape positions;
  for (std::size_t axis = 0; axis < field.size(); ++axis) {
    const std::int64_t reach = times(window[axis] - 1, dilations[axis]) + 1;
    if (window[axis] < 1 || (reach > field[axis] && field[axis] > 0)) {
      throw Error("a window of {}, dilated by {}, does not fit in {}", toString(window), toString(dilations),
                  toString(field));
    }
    positions.push_back(field[axis] == 0 ? 0 : (field[axis] - reach) / strides[axis] + 1);
  }
  return positions;
}

/// The type of a product's sums, once rounded. Factors of one byte may be floats of two kinds, and give float16.
std::optional<DType> productOf(DType lhs, DType rhs) {
  const auto isByteFloat = [](DType dtype) { return isFloat(dtype) && bytesOf(dtype) == 1; };
  if (isByteFloat(lhs) && isByteFloat(rhs)) return DType::Float16;
  needAccepted(OpKind::Mul, lhs);
  return lhs == rhs ? std::optional(lhs) : std::nullopt;
}

TensorType dotType(const Types& operands) {
  const TensorType &lhs = operands[0], &rhs = operands[1];
  needRank(lhs, 3);
  needRank(rhs, 3);
  const std::optional<DType> dtype = productOf(lhs.dtype, rhs.dtype);
  if (!dtype || lhs.shape[0] != rhs.shape[0] || lhs.shape[2] != rhs.shape[1]) {
    throw Error("cannot multiply {} by {}", lhs, rhs);
  }
  return {*dtype, {lhs.shape[0], lhs.shape[1], rhs.shape[2]}};
}

TensorType convType(const Op& op, const Types& operands) {
  const TensorType &x = operands[0], &weights = operands[1];
  const std::int64_t groups = op.attributes.integer("groups");
  const std::optional<DType> dtype = productOf(x.dtype, weights.dtype);
  if (x.rank() < 2 || weights.rank() != x.rank() || !dtype || groups < 1 ||
      times(weights.shape[1], groups) != x.shape[1] || weights.shape[0] % groups != 0) {
    throw Error("cannot convolve {} with the weights {} in {} group(s)", x, weights, groups);
  }
  Shape shape =
      windowPositions(op, {x.shape.begin() + 2, x.shape.end()}, {weights.shape.begin() + 2, weights.shape.end()});
  shape.insert(shape.begin(), {x.shape[0], weights.shape[0]});
  return {*dtype, shape};
}

TensorType contractionType(const Op& op, const Types& operands) {
  const bool adds = operands.size() == 3;
  if (!adds) needOperands(operands, 2);
  TensorType result = op.kind == OpKind::Dot ? dotType(operands) : convType(op, operands);
  const DType wide = accumulatorOf(result.dtype);
  if (wide == result.dtype && (adds || op.attributes.real("scale", 1) != 1)) {
    throw Error("scales and adds to sums of 16-bit floats only, not of {}", result.dtype);
  }
  if (adds) {
    const TensorType& addend = operands[2];
    bool fits = (addend.dtype == result.dtype || addend.dtype == wide) && addend.rank() == result.rank();
    for (std::int64_t axis = 0; fits && axis < result.rank(); ++axis) {
      const bool mayVary = op.kind == OpKind::Dot || axis == 1;
      fits = addend.shape[axis] == 1 || (mayVary && addend.shape[axis] == result.shape[axis]);
    }
    if (!fits) throw Error("cannot add {} to a product of {}", addend, result);
  }
  if (op.attributes.flag("wide")) result.dtype = wide;
  return result;
}

TensorType reducedType(const Op& op, TensorType x) {
  needCombiner(op, x.dtype);
  if (op.kind == OpKind::WindowReduce) {
    return {x.dtype, windowPositions(op, x.shape, perAxis(op, "window", x.rank(), 1))};
  }
  std::int64_t previous = -1;
  for (const std::int64_t axis : op.attributes.ints("axes")) {
    if (axis <= previous || axis >= x.rank()) {
      throw Error("cannot reduce {} over {}", x, toString(op.attributes.ints("axes")));
    }
    x.shape[axis] = 1;
    previous = axis;
  }
  return x;
}

/// The type of what a gather reads, or a scatter writes.
TensorType indexedType(const TensorType& data, const TensorType& indices) {
  needRank(data, 3);
  needRank(indices, 2);
  if (!isInteger(indices.dtype) || isNarrow(indices.dtype) || indices.shape[0] != data.shape[0]) {
    throw Error("cannot index {} by {}", data, indices);
  }
  return {data.dtype, {data.shape[0], indices.shape[1], data.shape[2]}};
}

TensorType scatteredType(const Op& op, const Types& operands) {
  needOperands(operands, 3);
  TensorType updates = indexedType(operands[0], operands[1]);
  if (op.attributes.has("combiner")) {
    needCombiner(op, updates.dtype);
    if (op.combiner() == OpKind::Add && operands[2].dtype == accumulatorOf(updates.dtype)) {
      updates.dtype = operands[2].dtype;
    }
  }
  needSame(operands[2], updates);
  return operands[0];
}

TensorType collectiveType(const Program& program, const Op& op, const TensorType& x) {
  const ReplicaGroups groups = ReplicaGroups::of(op);
  if (groups.size < 1 || groups.stride < 1 || program.replicas % times(groups.size, groups.stride) != 0) {
    throw Error("{} replicas do not form groups of {} that are {} apart", program.replicas, groups.size, groups.stride);
  }
  if (op.kind == OpKind::AllGather) {
    needRank(x, 1);
    return {x.dtype, {groups.size, x.shape[0]}};
  }
  if (op.kind != OpKind::AllToAll) needCombiner(op, x.dtype);
  if (op.attributes.flag("mean") && (op.combiner() != OpKind::Add || !isFloat(x.dtype))) {
    throw Error("only a sum of floats has a mean");
  }
  if (op.kind == OpKind::AllReduce) return x;
  needRank(x, 2);
  if (x.shape[0] != groups.size) throw Error("cannot scatter {} over {} replicas", x, groups.size);
  return op.kind == OpKind::AllToAll ? x : TensorType{x.dtype, {x.shape[1]}};
}

template <class Table, class IdType>
const typename Table::value_type& lookUp(const Table& table, IdType id, std::string_view what) {
  if (!id || id.index >= std::ssize(table)) throw Error("the program has no {} {}", what, id.index);
  return table[id.index];
}

Types effectTypes(const Program& program, const Op& op, Types operands) {
  using enum OpKind;
  TensorType item;
  if (op.kind == CodeLoad) {
    needSame(operands, Types{});
    return {};
  }
  if (op.kind == Print) {
    item = onlyOperand(operands);
  } else if (op.kind == VariableRead || op.kind == VariableWrite) {
    const Variable& variable = lookUp(program.variables, op.variable(), "variable");
    if (variable.location.buffer) throw Error("the variable '{}' is off the chip: use its buffer", variable.name);
    item = variable.type;
  } else if (op.kind == HostLoad || op.kind == HostStore) {
    const Stream& stream = lookUp(program.streams, op.stream(), "stream");
    if ((stream.direction == Direction::ToDevice) != (op.kind == HostLoad)) {
      throw Error("the stream '{}' runs the other way", stream.name);
    }
    item = stream.type;
  } else {
    item = lookUp(program.remoteBuffers, op.remoteBuffer(), "remote buffer").type;
    if (operands.empty() || operands[0].elements() != 1 || !isInteger(operands[0].dtype)) {
      throw Error("needs one integer as its offset");
    }
    operands.erase(operands.begin());
  }
  const bool reads = op.kind == VariableRead || op.kind == HostLoad || op.kind == RemoteLoad;
  needSame(operands, reads ? Types{} : Types{item});
  return reads ? Types{item} : Types{};
}

Types controlFlowTypes(const Program& program, const Op& op, Types operands) {
  if (op.graphs.size() != (op.kind == OpKind::If ? 2U : 1U)) throw Error("has {} graphs", op.graphs.size());
  if (op.kind == OpKind::If) {
    if (operands.empty() || operands[0].dtype != DType::Bool || operands[0].elements() != 1) {
      throw Error("needs one bool as its condition");
    }
    operands.erase(operands.begin());
  }
  const Graph& first = lookUp(program.graphs, op.graphs[0], "graph");
  Types results = first.typesOf(first.results);
  for (const GraphId id : op.graphs) {
    const Graph& graph = lookUp(program.graphs, id, "graph");
    needSame(operands, graph.typesOf(graph.parameters));
    needSame(graph.typesOf(graph.results), results);
  }
  if (op.kind == OpKind::Loop) {
    if (op.attributes.integer("trips") < 0) throw Error("has a negative trip count");
    operands.resize(std::min(operands.size(), results.size()));
    needSame(operands, results);
  }
  return results;
}

}  // namespace

Types inferResultTypes(const Program& program, const Op& op, const Types& operands) {
  if (isElementwise(op.kind)) return {elementwiseType(op, operands)};
  if (isMovement(op.kind)) return {movementType(op, operands)};
  if (isCollective(op.kind)) return {collectiveType(program, op, onlyOperand(operands))};
  if (isEffect(op.kind)) return effectTypes(program, op, operands);
  if (isControlFlow(op.kind)) return controlFlowTypes(program, op, operands);
  switch (op.kind) {
    case OpKind::Constant: {
      needOperands(operands, 0);
      const Tensor& value = op.attributes.tensor("value");
      const TensorType type{value.dtype(), op.attributes.ints("shape")};
      if (value.rank() > 0) needSame(value.type(), type);
      return {type};
    }
    case OpKind::Dot:
    case OpKind::Conv:
      return {contractionType(op, operands)};
    case OpKind::Reduce:
    case OpKind::WindowReduce:
      return {reducedType(op, onlyOperand(operands))};
    case OpKind::Scan:
      needRank(onlyOperand(operands), 2);
      needCombiner(op, operands[0].dtype);
      return operands;
    case OpKind::Sort:
      needRank(onlyOperand(operands), 2);
      needAccepted(OpKind::Less, operands[0].dtype);
      return {operands[0], {DType::Int32, operands[0].shape}};
    case OpKind::Gather:
      needOperands(operands, 2);
      return {indexedType(operands[0], operands[1])};
    case OpKind::Scatter:
      return {scatteredType(op, operands)};
    case OpKind::Custom:
      return CustomOp(program, op).resultTypes(operands);
    case OpKind::Copy:
      return {onlyOperand(operands)};
    case OpKind::ReplicaIndex:
      needOperands(operands, 0);
      return {{DType::Int32, {}}};
    default:
      throw Error("{} is not a primitive", nameOf(op.kind));
  }
}

}  // namespace tilestep
