#include "ir/numerics/minifloat.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/base/error.h"

namespace tilestep {
namespace {

/// What a format does with its highest codes.
enum class Specials : std::uint8_t {
  Ieee,      ///< The top exponent is infinity and NaN.
  TopIsNan,  ///< Only the all-ones magnitude is NaN.
  NegativeZeroIsNan,
  None,
};

struct Format {
  int exponentBits;
  int mantissaBits;
  int bias;
  Specials specials;

  unsigned signBit() const { return 1U << (exponentBits + mantissaBits); }
  unsigned infinity() const { return signBit() - (1U << mantissaBits); }

  unsigned largest() const {
    if (specials == Specials::Ieee) return infinity() - 1;
    return signBit() - (specials == Specials::TopIsNan ? 2 : 1);
  }

  unsigned nan(unsigned sign) const {
    if (specials == Specials::Ieee) return sign | infinity() | (1U << (mantissaBits - 1));
    if (specials == Specials::TopIsNan) return sign | (signBit() - 1);
    return specials == Specials::None ? sign ^ signBit() : signBit();
  }

  unsigned overflow(unsigned sign) const {
    if (specials == Specials::Ieee) return sign | infinity();
    return specials == Specials::None ? sign | largest() : nan(sign);
  }
};

Format formatOf(DType dtype) {
  switch (dtype) {
    case DType::Float16:
      return {5, 10, 15, Specials::Ieee};
    case DType::BFloat16:
      return {8, 7, 127, Specials::Ieee};
    case DType::Float8E4M3FN:
      return {4, 3, 7, Specials::TopIsNan};
    case DType::Float8E4M3FNUZ:
      return {4, 3, 8, Specials::NegativeZeroIsNan};
    case DType::Float8E5M2:
      return {5, 2, 15, Specials::Ieee};
    case DType::Float8E5M2FNUZ:
      return {5, 2, 16, Specials::NegativeZeroIsNan};
    default:
      ensure(dtype == DType::Float4E2M1FN, "a minifloat has a format");
      return {2, 1, 1, Specials::None};
  }
}

// float8_e8m0fnu is a bare exponent: no sign, no mantissa and no zero.
constexpr int exponentOnlyBias = 127;
constexpr int exponentOnlyNan = 255;

std::uint16_t encodeExponentOnly(double value) {
  if (!std::isfinite(value) || value <= 0) return exponentOnlyNan;
  const int below = std::ilogb(value);
  const int nearest = value >= std::ldexp(1.5, below) ? below + 1 : below;
  return std::clamp(nearest + exponentOnlyBias, 0, exponentOnlyNan);
}

}  // namespace

std::uint16_t encodeMinifloat(DType dtype, double value) {
  if (dtype == DType::Float8E8M0FNU) return encodeExponentOnly(value);
  const Format format = formatOf(dtype);
  const unsigned sign = std::signbit(value) ? format.signBit() : 0;
  if (std::isnan(value)) return format.nan(sign);
  if (std::isinf(value)) return format.overflow(sign);

  // Counting in units of the last place lets a carry out of the mantissa raise the exponent by itself.
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const auto units = static_cast<unsigned>(std::nearbyint(std::ldexp(std::abs(value), format.mantissaBits - exponent)));
  const unsigned magnitude = (static_cast<unsigned>(exponent + format.bias - 1) << format.mantissaBits) + units;
  if (magnitude > format.largest()) return format.overflow(sign);
  return magnitude == 0 && format.specials == Specials::NegativeZeroIsNan ? 0 : sign | magnitude;
}

double decodeMinifloat(DType dtype, std::uint16_t bits) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  if (dtype == DType::Float8E8M0FNU) return bits == exponentOnlyNan ? nan : std::ldexp(1.0, bits - exponentOnlyBias);
  const Format format = formatOf(dtype);
  const unsigned magnitude = bits & (format.signBit() - 1);
  const double sign = (bits & format.signBit()) != 0 ? -1 : 1;
  if (format.specials == Specials::NegativeZeroIsNan && bits == format.signBit()) return nan;
  if (format.specials == Specials::Ieee && magnitude == format.infinity()) {
    return sign * std::numeric_limits<double>::infinity();
  }
  if (magnitude > format.largest()) return std::copysign(nan, sign);

  const int field = std::max(static_cast<int>(magnitude >> format.mantissaBits), 1);
  const unsigned units = magnitude - (static_cast<unsigned>(field - 1) << format.mantissaBits);
  return sign * std::ldexp(units, field - format.bias - format.mantissaBits);
}

}  // namespace tilestep
