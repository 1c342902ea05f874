// Pack and Unpack: small codes in a stream of bits. Everything is least significant first.

#include <bit>
#include <limits>
#include <numeric>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// A number written as `count` digits.
struct Digits {
  std::int64_t radix;
  std::int64_t count;

  Value placeValues(Value like) const {
    Ints values{1};
    while (std::ssize(values) < count) values.push_back(values.back() * radix);
    return integers(like.builder(), values, like.dtype());
  }

  /// The numbers whose digits lie along the rows of a matrix. The last of a row may lack some.
  Value join(Value digits) const {
    const std::int64_t numbers = ceilDiv(digits.dim(1), count);
    const Value filled = pad(digits, {0, 0}, {0, numbers * count - digits.dim(1)});
    return reduceSum(reshape(filled, {digits.dim(0), numbers, count}) * placeValues(digits), {2}, false);
  }

  /// A tile has no instruction that divides integers, so a power of two shifts.
  Value digitsOf(Value numbers) const {
    const auto base = static_cast<std::uint64_t>(radix);
    if (!std::has_single_bit(base)) return numbers / placeValues(numbers) % radix;
    Ints shifts = range(count);
    for (std::int64_t& shift : shifts) shift *= std::countr_zero(base);
    return binary(OpKind::ShiftRight, numbers, integers(numbers.builder(), shifts, numbers.dtype())) & (radix - 1);
  }

  /// The first `kept` digits of each row of numbers.
  Value split(Value numbers, std::int64_t kept) const {
    const Value digits = digitsOf(unsqueeze(numbers, 2));
    return sliceAxis(reshape(digits, {numbers.dim(0), numbers.dim(1) * count}), 1, 0, kept);
  }
};

/// Codes are the digits of a group, and the bits of the groups are cut into words, as many at once as divide both.
struct Packing {
  Digits codes;
  Digits groupBits;
  Digits wordBits;
  DType dtype;  ///< Holds a group, and a word.
};

Digits codesOf(const CompositeCall& call) {
  const Attributes& given = call.attributes;
  if (given.has("bits") == given.has("radix") || given.has("radix") != given.has("group_size")) {
    throw Error("it needs either bits, or both radix and group_size");
  }
  const std::string_view name = given.has("bits") ? "bits" : "radix";
  const auto [least, most] = given.has("bits") ? std::pair(1, 8) : std::pair(2, 256);
  const std::int64_t value = given.integer(name);
  if (value < least || value > most) throw Error("{} is {}, but must be from {} to {}", name, value, least, most);
  return given.has("bits") ? Digits{std::int64_t{1} << value, 1} : Digits{value, positive(call, "group_size")};
}

Packing packingOf(const CompositeCall& call, DType word) {
  if (word != DType::UInt8 && word != DType::UInt32) throw Error("words must be uint8 or uint32, but are {}", word);
  const Digits codes = codesOf(call);
  std::int64_t groups = 1;
  for (std::int64_t i = 0; i < codes.count; ++i) {
    if (groups > std::numeric_limits<std::int64_t>::max() / codes.radix) {
      throw Error("{} codes of radix {} do not fit in 63 bits", codes.count, codes.radix);
    }
    groups *= codes.radix;
  }
  const auto width = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(groups - 1)));
  const std::int64_t atOnce = std::gcd(width, 8 * bytesOf(word)), radix = std::int64_t{1} << atOnce;
  return {
      codes, {radix, width / atOnce}, {radix, 8 * bytesOf(word) / atOnce}, width > 32 ? DType::UInt64 : DType::UInt32};
}

/// Applies a function of matrices to the rows along the operator's axis.
Value alongRows(const CompositeCall& call, const std::function<Value(Value)>& function) {
  const std::int64_t axis = call.attributes.integer("axis", -1);
  const Value lines = moveAxis(inputOfLeastRank(call, 0, 1), axis, -1);
  const Shape others = part(lines.shape(), 0, lines.rank() - 1);
  const Value rows = function(reshape(lines, {product(others), lines.dim(-1)}));
  return moveAxis(reshape(rows, joined(others, {rows.dim(1)})), -1, axis);
}

Value pack(const CompositeCall& call) {
  if (call.input(0).dtype() != DType::UInt8) throw Error("codes must be uint8, but are {}", call.input(0).type());
  const DType word = dtypeAttribute(call, "output_type", DType::UInt8);
  const Packing packing = packingOf(call, word);
  return alongRows(call, [&](Value codes) {
    const Value groups = packing.codes.join(convert(codes, packing.dtype));
    const Value bits = packing.groupBits.split(groups, groups.dim(1) * packing.groupBits.count);
    return convert(packing.wordBits.join(bits), word);
  });
}

Value unpack(const CompositeCall& call) {
  const Packing packing = packingOf(call, call.input(0).dtype());
  const std::int64_t count = constantInteger(call, 1);
  checkShape({count});
  const std::int64_t used = ceilDiv(count, packing.codes.count) * packing.groupBits.count;
  return alongRows(call, [&](Value words) {
    if (const std::int64_t needed = ceilDiv(used, packing.wordBits.count); words.dim(1) != needed) {
      throw Error("{} codes take {} words, but the axis has {}", count, needed, words.dim(1));
    }
    const Value bits = packing.wordBits.split(convert(words, packing.dtype), used);
    return convert(packing.codes.split(packing.groupBits.join(bits), count), DType::UInt8);
  });
}

}  // namespace

void addPacking(OpTable& table) {
  define(table, {"Pack", 29, "X", "axis bits group_size output_type radix"}, pack);
  define(table, {"Unpack", 29, "X count", "axis bits group_size radix"}, unpack);
}

}  // namespace tilestep::ops::onnx
