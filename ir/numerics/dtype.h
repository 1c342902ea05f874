#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace tilestep {

/// Element types. Those after Float64 are narrow: they take a byte each, and can only be moved, selected,
/// bitcast and converted.
enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
  Float4E2M1FN,
  Int4,
  UInt4,
  Int2,
  UInt2,
};

std::int64_t bytesOf(DType dtype);
bool isFloat(DType dtype);
bool isInteger(DType dtype);
bool isSigned(DType dtype);
bool isNarrow(DType dtype);

/// NumPy's and ml_dtypes' name, such as "float32" or "float8_e4m3fn".
std::string_view nameOf(DType dtype);
DType parseDType(std::string_view name);

/// The type that sums of `dtype` are kept in: float32 for floats narrower than that, otherwise `dtype`.
DType accumulatorOf(DType dtype);

/// What a matrix unit keeps the sums of float16 products in: that accumulator, or float16 itself.
enum class Partials : std::uint8_t { Float, Half };

/// "float" or "half".
std::string_view nameOf(Partials partials);
Partials parsePartials(std::string_view name);

/// The unsigned integer type of the same width.
DType bitsTypeOf(DType dtype);

}  // namespace tilestep

template <>
struct fmt::formatter<tilestep::DType> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(tilestep::DType dtype, format_context& context) {
    return fmt::format_to(context.out(), "{}", nameOf(dtype));
  }
};
