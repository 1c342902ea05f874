#include <limits>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

std::optional<double> largestFloat8(DType dtype) {
  switch (dtype) {
    case DType::Float8E4M3FN:
      return 448;
    case DType::Float8E4M3FNUZ:
      return 240;
    case DType::Float8E5M2:
    case DType::Float8E5M2FNUZ:
      return 57344;
    default:
      return std::nullopt;
  }
}

Value atLeastFloat32(Value x) { return x.dtype() == DType::Float64 ? x : convert(x, DType::Float32); }

/// float8_e8m0fnu is the exponent field of a float32, so rounding is a carry into that field.
Value toPowerOfTwo(Value x, const std::string& rounding, bool saturate) {
  constexpr double mantissaBits = 23;
  constexpr double largest = 254;
  constexpr double notANumber = 255;
  const Value magnitude = abs(convert(x, DType::Float32));
  const double carry = rounding == "up" ? 0x7FFFFF : rounding == "nearest" ? 0x400000 : 0;
  const Value rounded = binary(OpKind::ShiftRight, bitcast(magnitude, DType::UInt32) + carry, mantissaBits);
  Value exponent = select(magnitude <= 0x1p-127, 0, minimum(rounded, largest));
  if (!saturate) exponent = select((magnitude < 0x1p-127) | (magnitude > 0x1p127), notANumber, exponent);
  return bitcast(convert(select(isNan(magnitude), notANumber, exponent), DType::UInt8), DType::Float8E8M0FNU);
}

Value castTo(const CompositeCall& call, DType dtype) {
  Value x = call.input(0);
  if (x.dtype() == dtype) return x;
  const bool saturate = call.attributes.flag("saturate", true);
  if (dtype == DType::Float8E8M0FNU) {
    return toPowerOfTwo(x, choice(call, "round_mode", {"up", "down", "nearest"}), saturate);
  }
  // Until opset 24, infinities do not saturate to the types that have no negative zero.
  if (call.version() < 24 && (dtype == DType::Float8E4M3FNUZ || dtype == DType::Float8E5M2FNUZ)) {
    x = atLeastFloat32(x);
    x = select(equal(abs(x), std::numeric_limits<double>::infinity()), std::numeric_limits<double>::quiet_NaN(), x);
  }
  return cast(x, dtype, saturate);
}

Value reinterpret(const CompositeCall& call) {
  const DType from = call.input(0).dtype();
  const DType to = dtypeOfOnnx(call.attributes.integer("to"));
  if (bitsOf(from) != bitsOf(to)) throw Error("{} has {} bits, but {} has {}", from, bitsOf(from), to, bitsOf(to));
  return bitcast(call.input(0), to);
}

}  // namespace

Value cast(Value x, DType dtype, bool saturate) {
  if (const auto largest = largestFloat8(dtype); largest && saturate) x = clamp(atLeastFloat32(x), -*largest, *largest);
  return convert(x, dtype);
}

void addCasts(OpTable& table) {
  for (const std::int64_t since : {6, 24}) {
    define(table, {"Cast", since, "input", "to saturate round_mode"},
           [](const CompositeCall& call) { return castTo(call, dtypeOfOnnx(call.attributes.integer("to"))); });
  }
  for (const std::int64_t since : {15, 24}) {
    define(table, {"CastLike", since, "input target_type", "saturate round_mode"},
           [](const CompositeCall& call) { return castTo(call, call.input(1).dtype()); });
  }
  define(table, {"BitCast", 26, "input", "to"}, reinterpret);
}

}  // namespace tilestep::ops::onnx
