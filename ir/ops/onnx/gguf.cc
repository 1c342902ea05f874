// DequantizePacked: the block formats of GGUF files.

#include <algorithm>
#include <array>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

Value shiftedRight(Value x, Operand bits) { return binary(OpKind::ShiftRight, x, bits); }
Value real(Value x) { return convert(x, DType::Float32); }

/// Reads the fields of all blocks at once. Each is a matrix with a row for each block.
class Blocks {
 public:
  explicit Blocks(Value bytes) : bytes_(bytes) {}

  Value bytes(std::int64_t offset, std::int64_t count) const { return sliceAxis(bytes_, 1, offset, count); }
  Value signedBytes(std::int64_t offset, std::int64_t count) const {
    return real(bitcast(bytes(offset, count), DType::Int8));
  }

  /// A little-endian float.
  Value number(std::int64_t offset, DType dtype = DType::Float16) const {
    const DType bits = bitsTypeOf(dtype);
    const Value places = integers(bytes_.builder(), part({1, 1 << 8, 1 << 16, 1 << 24}, 0, bytesOf(dtype)), bits);
    return real(bitcast(reduceSum(convert(bytes(offset, bytesOf(dtype)), bits) * places, {1}), dtype));
  }

  /// The codes of `bits` each in `count` bytes. Each run of `run` bytes gives all its lowest codes, then all the next.
  Value codes(std::int64_t offset, std::int64_t count, std::int64_t bits, std::int64_t run) const {
    const std::int64_t perByte = 8 / bits;
    const Value shifts = convert(positions(bytes_.builder(), {perByte, 1}, 0) * bits, DType::UInt8);
    const Value runs = reshape(bytes(offset, count), {bytes_.dim(0), count / run, 1, run});
    return reshape(shiftedRight(runs, shifts) & ((1 << bits) - 1), {bytes_.dim(0), count * perByte});
  }

  /// The first `digits` base-3 digits of bytes that are fractions of 256, in the order of one run of codes().
  Value ternaryDigits(std::int64_t offset, std::int64_t count, std::int64_t digits) const {
    const Value powers = integers(bytes_.builder(), part({1, 3, 9, 27, 81}, 0, digits), DType::UInt8);
    const Value fractions = unsqueeze(bytes(offset, count), 1) * unsqueeze(powers, 1);  // Wraps around.
    return reshape(convert(fractions, DType::Int32) * 3 / 256, {bytes_.dim(0), digits * count});
  }

 private:
  Value bytes_;
};

/// Each of a row's `scales` is for an equal share of its `values`.
Value scaled(Value scales, Value values) { return repeatEach(scales, 1, values.dim(1) / scales.dim(1)) * real(values); }

/// The same, less `minima`, which are laid out like the scales.
Value scaledLess(Value scales, Value values, Value minima) {
  return scaled(scales, values) - repeatEach(minima, 1, values.dim(1) / minima.dim(1));
}

Value lookUp(const std::vector<double>& levels, Value codes) {
  return take(reals(codes.builder(), levels, DType::Float32), convert(codes, DType::Int32), 0);
}

Value nonlinearLevels(Value codes) {
  return lookUp({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

/// These formats have no negative zero.
Value float4Levels(Value codes) { return real(bitcast(select(equal(codes, 8), 0, codes), DType::Float4E2M1FN)); }

Value fiveBitCodes(const Blocks& b, std::int64_t offset) {
  return b.codes(offset + 4, 16, 4, 16) + b.codes(offset, 4, 1, 1) * 16;
}

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits. The last four of each borrow the top bits of the first.
Value withSixBitScales(const Blocks& b, Value codes) {
  const auto field = [&](std::int64_t offset, std::int64_t shift) {
    const Value first = b.bytes(offset, 4);
    return real(concat({first & 63, (shiftedRight(b.bytes(12, 4), shift) & 15) + shiftedRight(first, 6) * 16}, 1));
  };
  return scaledLess(b.number(0) * field(4, 0), codes, b.number(2) * field(8, 4));
}

Value q2K(const Blocks& b) {
  const Value fields = b.bytes(0, 16);
  return scaledLess(b.number(80) * real(fields & 15), b.codes(16, 64, 2, 32),
                    b.number(82) * real(shiftedRight(fields, 4)));
}

Value q3K(const Blocks& b) {
  const Value scales = real(b.codes(96, 8, 4, 8) + b.codes(104, 4, 2, 4) * 16) - 32;
  return scaled(b.number(108) * scales, real(b.codes(32, 64, 2, 32) + b.codes(0, 32, 1, 32) * 4) - 4);
}

Value q6K(const Blocks& b) {
  return scaled(b.number(208) * b.signedBytes(192, 16),
                real(b.codes(0, 128, 4, 64) + b.codes(128, 64, 2, 32) * 16) - 32);
}

Value iq4Xs(const Blocks& b) {
  const Value scales = real(b.codes(4, 4, 4, 1) + b.codes(2, 2, 2, 1) * 16) - 32;
  return scaled(b.number(0) * scales, nonlinearLevels(b.codes(8, 128, 4, 16)));
}

Value tq1(const Blocks& b) {
  const Value digits = concat({b.ternaryDigits(0, 32, 5), b.ternaryDigits(32, 16, 5), b.ternaryDigits(48, 4, 4)}, 1);
  return b.number(52) * real(digits - 1);
}

/// The scale is a power of two, and its largest code is one too, not NaN. Float32 holds only half of that one.
Value mxFloat4(const Blocks& b) {
  const Value exponent = convert(b.bytes(0, 1), DType::UInt32);
  const Value halfScale = select(exponent < 2, (exponent + 1) * (1 << 21), (exponent - 1) * (1 << 23));
  return bitcast(halfScale, DType::Float32) * (float4Levels(b.codes(1, 16, 4, 16)) * 2);
}

/// The scales are float8 without a sign or a NaN: that code is 0, or with the top bit set the number after 448.
Value nvFloat4(const Blocks& b) {
  const Value fields = b.bytes(0, 4);
  const Value ordinary = real(bitcast(fields & 127, DType::Float8E4M3FN));
  const Value scales = select(equal(fields, 127), 0, select(equal(fields, 255), 480, ordinary));
  return scaled(scales, float4Levels(b.codes(4, 32, 4, 8)));
}

struct Format {
  std::string_view name;
  std::int64_t elements;  ///< Of a block.
  std::int64_t bytes;
  Value (*decode)(const Blocks&);
};

constexpr auto formats = std::to_array<Format>({
    {"gguf:q1_0", 128, 18, [](const Blocks& b) { return b.number(0) * (real(b.codes(2, 16, 1, 1)) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](const Blocks& b) { return b.number(0) * (real(b.codes(2, 16, 2, 1)) - 1); }},
    {"gguf:q4_0", 32, 18, [](const Blocks& b) { return b.number(0) * (real(b.codes(2, 16, 4, 16)) - 8); }},
    {"gguf:q4_1", 32, 20, [](const Blocks& b) { return b.number(0) * real(b.codes(4, 16, 4, 16)) + b.number(2); }},
    {"gguf:q5_0", 32, 22, [](const Blocks& b) { return b.number(0) * (real(fiveBitCodes(b, 2)) - 16); }},
    {"gguf:q5_1", 32, 24, [](const Blocks& b) { return b.number(0) * real(fiveBitCodes(b, 4)) + b.number(2); }},
    {"gguf:q8_0", 32, 34, [](const Blocks& b) { return b.number(0) * b.signedBytes(2, 32); }},
    {"gguf:q8_1", 32, 36, [](const Blocks& b) { return b.number(0) * b.signedBytes(4, 32); }},
    {"gguf:q2_k", 256, 84, q2K},
    {"gguf:q3_k", 256, 110, q3K},
    {"gguf:q4_k", 256, 144, [](const Blocks& b) { return withSixBitScales(b, b.codes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const Blocks& b) { return withSixBitScales(b, b.codes(48, 128, 4, 32) + b.codes(16, 32, 1, 32) * 16); }},
    {"gguf:q6_k", 256, 210, q6K},
    {"gguf:q8_k", 256, 292, [](const Blocks& b) { return b.number(0, DType::Float32) * b.signedBytes(4, 256); }},
    {"gguf:iq4_nl", 32, 18, [](const Blocks& b) { return b.number(0) * nonlinearLevels(b.codes(2, 16, 4, 16)); }},
    {"gguf:iq4_xs", 256, 136, iq4Xs},
    {"gguf:tq1_0", 256, 54, tq1},
    {"gguf:tq2_0", 256, 66, [](const Blocks& b) { return b.number(64) * (real(b.codes(0, 64, 2, 32)) - 1); }},
    {"gguf:mxfp4", 32, 17, mxFloat4},
    {"gguf:nvfp4", 64, 36, nvFloat4},
});

const Format& formatNamed(const std::string& name) {
  if (const auto* found = std::ranges::find(formats, name, &Format::name); found != formats.end()) return *found;
  std::string list;
  for (const Format& format : formats) list += fmt::format("{}{}", list.empty() ? "" : ", ", format.name);
  throw Error("the format '{}' is not supported; quantise the tensor as one of {}", name, list);
}

Value dequantizePacked(const CompositeCall& call) {
  const Format& format = formatNamed(call.attributes.text("format"));
  const Shape shape = call.attributes.ints("shape");
  checkShape(shape);
  if (shape.empty() || shape.back() % format.elements != 0) {
    throw Error("shape is {}, but must end in a multiple of {} for {}", toString(shape), format.elements, format.name);
  }
  const std::int64_t blocks = product(shape) / format.elements;
  const TensorType needed{DType::UInt8, {blocks * format.bytes}};
  if (call.input(0).type() != needed) {
    throw Error("{} of shape {} takes {}, but x is {}", format.name, toString(shape), needed, call.input(0).type());
  }
  const DType dtype = dtypeAttribute(call, "output_dtype", DType::Float32);
  if (!isFloat(dtype) || isNarrow(dtype)) {
    throw Error("output_dtype is {}, but must be a float of 16 bits or more", dtype);
  }
  return convert(reshape(format.decode(Blocks(reshape(call.input(0), {blocks, format.bytes}))), shape), dtype);
}

}  // namespace

void addGguf(OpTable& table) {
  define(table, {"DequantizePacked", 29, "x", "format output_dtype shape"}, dequantizePacked);
}

}  // namespace tilestep::ops::onnx
