// Weights of a few bits, with a scale for each block. They stay packed, and are widened by the op that reads them.

#include "ir/ops/microsoft/families.h"

namespace tilestep::ops::microsoft {
namespace {

std::int64_t bitsIn(const CompositeCall& call) {
  const std::int64_t bits = call.attributes.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw Error("bits is {}, but must be 2, 4 or 8", bits);
  return bits;
}

/// The first `count` codes along the last axis, as float32.
Value codesOf(Value bytes, std::int64_t bits, std::int64_t count) {
  if (bytes.dtype() != DType::UInt8) throw Error("packed codes must be uint8, not {}", bytes.type());
  Shape shape = bytes.shape();
  shape.back() *= 8 / bits;
  return convert(sliceAxis(reshape(unpackBits(bytes, bits), shape), -1, 0, count), DType::Float32);
}

Value matMulNBits(const CompositeCall& call) {
  refuseOperand(call, 4, "g_idx");
  refuseAttribute(call, "weight_prepacked");
  const Value a = call.input(0);
  const std::int64_t bits = bitsIn(call), inner = positive(call, "K"), columns = positive(call, "N");
  const std::int64_t block = positive(call, "block_size"), blocks = ceilDiv(inner, block);
  const Shape packed{columns, blocks, divideEvenly(block * bits, 8, "bits of a block")},
      perBlock{columns, blocks, 1, 1};
  expectShape("B", call.input(1), packed);
  if (call.input(1).dtype() != DType::UInt8) throw Error("B must be uint8, not {}", call.input(1).type());

  Operand zero = 1 << (bits - 1);
  if (const Value given = optional(call, 3)) {
    const Value rows = reshape(given, {columns, -1});
    zero = reshape(isFloat(given.dtype()) ? convert(rows, DType::Float32) : codesOf(rows, bits, blocks), perBlock);
  }
  const Value scales = convert(reshape(call.input(2), perBlock), DType::Float32);
  const Value weights = convert((convert(unpackBits(call.input(1), bits), DType::Float32) - zero) * scales, a.dtype());
  const Value b = moveAxis(sliceAxis(reshape(weights, {columns, blocks * block}), 1, 0, inner), 0, 1);
  if (call.has(5)) expectShape("bias", call.input(5), {columns});
  return matmul(a, b, {.addend = optional(call, 5)});
}

/// It looks up the rows first, so that only those are widened.
Value gatherBlockQuantized(const CompositeCall& call) {
  const Value data = inputOfLeastRank(call, 0, 1), scales = inputOfRank(call, 2, data.rank());
  const std::int64_t axis = normalizeAxis(call.attributes.integer("gather_axis", 0), data.rank());
  const std::int64_t along = normalizeAxis(call.attributes.integer("quantize_axis", 1), data.rank());
  const bool isPacked = data.dtype() == DType::UInt8;
  const std::int64_t bits = isPacked ? bitsIn(call) : 8;
  if (bits < 8 && (along != data.rank() - 1 || axis == along)) {
    throw Error("packed data must be quantised along its last axis, and gathered along another");
  }
  const std::int64_t size = data.dim(along) * 8 / bits;
  const std::int64_t block = call.attributes.integer("block_size", 128) == 0 ? size : positive(call, "block_size", 128);
  const Value indices = wrapIndices(call.input(1), data.dim(axis));
  const std::int64_t taken = along > axis ? along + indices.rank() - 1 : along;

  const auto rowsOf = [&](Value table, bool isPerBlock) {
    const Value rows =
        take(table, isPerBlock && axis == along ? floorMod(indices, fullLike(indices, size)) / block : indices, axis);
    const Value real = table.dtype() == DType::UInt8 && bits < 8
                           ? codesOf(rows, bits, isPerBlock ? scales.dim(along) : size)
                           : convert(rows, DType::Float32);
    return isPerBlock && axis != along ? sliceAxis(repeatEach(real, taken, block), taken, 0, size) : real;
  };
  Shape blocks = data.shape();
  blocks[along] = ceilDiv(size, block);
  const Value codes = rowsOf(data, false);
  const Operand zero = call.has(3) ? Operand(rowsOf(call.input(3), true)) : Operand(isPacked ? 1 << (bits - 1) : 0);
  const Value y = (codes - zero) * rowsOf(broadcastTo(scales, blocks), true);
  const Value isValid = take(call.builder.fill({DType::Bool, {data.dim(axis)}}, 1), indices, 0);
  return convert(select(reshape(isValid, joined(indices.shape(), Shape(data.rank() - 1 - axis, 1))), y, 0),
                 scales.dtype());
}

}  // namespace

void addBlockQuantized(OpTable& table) {
  define(table,
         {"com.microsoft::MatMulNBits", 1, "A B scales zero_points g_idx bias",
          "K N accuracy_level bits block_size weight_prepacked"},
         matMulNBits);
  define(table,
         {"com.microsoft::GatherBlockQuantized", 1, "data indices scales zero_points",
          "bits block_size gather_axis quantize_axis"},
         gatherBlockQuantized);
}

}  // namespace tilestep::ops::microsoft
