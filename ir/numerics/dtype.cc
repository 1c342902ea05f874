#include "ir/numerics/dtype.h"

#include <array>

#include "ir/base/error.h"

namespace tilestep {
namespace {

enum class Family : std::uint8_t { Bool, Signed, Unsigned, Float };

struct Traits {
  std::string_view name;
  std::int64_t bytes;
  Family family;
};

constexpr auto traits = std::to_array<Traits>({
    {"bool", 1, Family::Bool},           {"int8", 1, Family::Signed},           {"int16", 2, Family::Signed},
    {"int32", 4, Family::Signed},        {"int64", 8, Family::Signed},          {"uint8", 1, Family::Unsigned},
    {"uint16", 2, Family::Unsigned},     {"uint32", 4, Family::Unsigned},       {"uint64", 8, Family::Unsigned},
    {"float16", 2, Family::Float},       {"bfloat16", 2, Family::Float},        {"float32", 4, Family::Float},
    {"float64", 8, Family::Float},       {"float8_e4m3fn", 1, Family::Float},   {"float8_e4m3fnuz", 1, Family::Float},
    {"float8_e5m2", 1, Family::Float},   {"float8_e5m2fnuz", 1, Family::Float}, {"float8_e8m0fnu", 1, Family::Float},
    {"float4_e2m1fn", 1, Family::Float}, {"int4", 1, Family::Signed},           {"uint4", 1, Family::Unsigned},
    {"int2", 1, Family::Signed},         {"uint2", 1, Family::Unsigned},
});
static_assert(traits.size() == static_cast<std::size_t>(DType::UInt2) + 1);

const Traits& traitsOf(DType dtype) { return traits.at(static_cast<std::size_t>(dtype)); }

}  // namespace

std::int64_t bytesOf(DType dtype) { return traitsOf(dtype).bytes; }
bool isFloat(DType dtype) { return traitsOf(dtype).family == Family::Float; }
bool isInteger(DType dtype) { return !isFloat(dtype) && dtype != DType::Bool; }
bool isSigned(DType dtype) { return isFloat(dtype) || traitsOf(dtype).family == Family::Signed; }
bool isNarrow(DType dtype) { return dtype > DType::Float64; }
std::string_view nameOf(DType dtype) { return traitsOf(dtype).name; }

DType parseDType(std::string_view name) {
  std::vector<std::string> names;
  for (const Traits& entry : traits) {
    if (entry.name == name) return static_cast<DType>(names.size());
    names.emplace_back(entry.name);
  }
  throw Error("'{}' is not an element type that Tilestep has{}", name, didYouMean(name, names));
}

DType accumulatorOf(DType dtype) { return isFloat(dtype) && bytesOf(dtype) < 4 ? DType::Float32 : dtype; }

std::string_view nameOf(Partials partials) { return partials == Partials::Half ? "half" : "float"; }

Partials parsePartials(std::string_view name) {
  return static_cast<Partials>(positionOfChoice("type of partials", name, {"float", "half"}));
}

DType bitsTypeOf(DType dtype) {
  switch (bytesOf(dtype)) {
    case 1:
      return DType::UInt8;
    case 2:
      return DType::UInt16;
    case 4:
      return DType::UInt32;
    default:
      return DType::UInt64;
  }
}

}  // namespace tilestep
