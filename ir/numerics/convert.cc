#include "ir/numerics/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "ir/numerics/minifloat.h"
#include "ir/numerics/scalar_types.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

template <class From, class To, class Function>
void map(const void* source, void* target, std::int64_t count, Function function) {
  const auto* const in = static_cast<const From*>(source);
  auto* const out = static_cast<To*>(target);
  for (std::int64_t i = 0; i < count; ++i) out[i] = function(in[i]);
}

template <class To, class From>
To convertNumber(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

// The next four are encodeMinifloat and decodeMinifloat for the common types, in a form that vectorises.

float widenFloat16(std::uint16_t half) {
  const std::uint32_t magnitude = (half & 0x7fffU) << 13U;
  // As a float32 these bits have the right mantissa, and an exponent that is 112 too low.
  const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude + 0x38000000U));
  const auto subnormal = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude + 0x38800000U) - 0x1p-14F);
  std::uint32_t bits = magnitude < 0x00800000U ? subnormal : finite;
  bits = magnitude >= 0x0f800000U ? magnitude | 0x7f800000U : bits;
  bits = magnitude > 0x0f800000U ? bits | 0x00400000U : bits;  // A NaN becomes a quiet one.
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16U);
}

std::uint16_t narrowToFloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  const std::uint32_t normal = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13U & 1U)) >> 13U;
  // Adding 0.5 leaves a last place of 2^-24, so the hardware rounds a subnormal for us.
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
  std::uint32_t half = magnitude < 0x38800000U ? subnormal : normal;
  half = magnitude >= 0x47800000U ? 0x7c00U : half;
  half = magnitude > 0x7f800000U ? 0x7e00U : half;
  return half | (bits >> 16U & 0x8000U);
}

float widenBFloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

std::uint16_t narrowToBFloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? (bits >> 16U & 0x8000U) | 0x7fc0U : (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
}

#ifdef __x86_64__
// Float16 by the processor's own instructions, which come with AVX2. There must be a vector of them, and the last
// vector may overlap the one before.

bool hasHalfVector(std::int64_t count) { return count >= 8 && __builtin_cpu_supports("avx2"); }
bool hasWideHalfVector(std::int64_t count) { return count >= 16 && __builtin_cpu_supports("avx512f"); }

/// With these bits cleared and its lowest one set, a NaN stays one when it loses its payload.
constexpr std::int32_t nanPayload = 0x003fe000;

[[gnu::target("avx2,f16c")]] void widenByEights(const std::uint16_t* source, float* target, std::int64_t count) {
  for (std::int64_t done = 0; done < count; done += 8) {
    const std::int64_t i = std::min(done, count - 8);
    _mm256_storeu_ps(target + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source + i))));
  }
}

[[gnu::target("avx512f")]] void widenBySixteens(const std::uint16_t* source, float* target, std::int64_t count) {
  for (std::int64_t done = 0; done < count; done += 16) {
    const std::int64_t i = std::min(done, count - 16);
    _mm512_storeu_ps(target + i,
                     _mm512_maskz_cvtph_ps(-1, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source + i))));
  }
}

[[gnu::target("avx2,f16c")]] void narrowByEights(const float* source, std::uint16_t* target, std::int64_t count) {
  const __m256 payload = _mm256_castsi256_ps(_mm256_set1_epi32(nanPayload));
  for (std::int64_t done = 0; done < count; done += 8) {
    const std::int64_t i = std::min(done, count - 8);
    const __m256 given = _mm256_loadu_ps(source + i), isNan = _mm256_cmp_ps(given, given, _CMP_UNORD_Q);
    const __m256 lowest = _mm256_and_ps(isNan, _mm256_castsi256_ps(_mm256_set1_epi32(1)));
    const __m256 plain = _mm256_or_ps(_mm256_andnot_ps(_mm256_and_ps(isNan, payload), given), lowest);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target + i), _mm256_cvtps_ph(plain, _MM_FROUND_TO_NEAREST_INT));
  }
}

[[gnu::target("avx512f")]] void narrowBySixteens(const float* source, std::uint16_t* target, std::int64_t count) {
  for (std::int64_t done = 0; done < count; done += 16) {
    const std::int64_t i = std::min(done, count - 16);
    const __m512 given = _mm512_loadu_ps(source + i);
    const __m512i bits = _mm512_castps_si512(given);
    const __m512i plain =
        _mm512_mask_or_epi32(bits, _mm512_cmp_ps_mask(given, given, _CMP_UNORD_Q),
                             _mm512_and_si512(bits, _mm512_set1_epi32(~nanPayload)), _mm512_set1_epi32(1));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(target + i),
                        _mm512_maskz_cvtps_ph(-1, _mm512_castsi512_ps(plain), _MM_FROUND_TO_NEAREST_INT));
  }
}
#endif

void widenHalves(DType from, const void* source, void* target, std::int64_t count) {
  if (from != DType::Float16) {
    map<std::uint16_t, float>(source, target, count, [](auto bits) { return widenBFloat16(bits); });
#ifdef __x86_64__
  } else if (hasHalfVector(count)) {
    (hasWideHalfVector(count) ? widenBySixteens : widenByEights)(static_cast<const std::uint16_t*>(source),
                                                                 static_cast<float*>(target), count);
#endif
  } else {
    map<std::uint16_t, float>(source, target, count, [](auto bits) { return widenFloat16(bits); });
  }
}

void narrowToHalves(const void* source, DType to, void* target, std::int64_t count) {
  if (to != DType::Float16) {
    map<float, std::uint16_t>(source, target, count, [](float value) { return narrowToBFloat16(value); });
#ifdef __x86_64__
  } else if (hasHalfVector(count)) {
    (hasWideHalfVector(count) ? narrowBySixteens : narrowByEights)(static_cast<const float*>(source),
                                                                   static_cast<std::uint16_t*>(target), count);
#endif
  } else {
    map<float, std::uint16_t>(source, target, count, [](float value) { return narrowToFloat16(value); });
  }
}

int valueBits(DType narrowInteger) { return narrowInteger == DType::Int4 || narrowInteger == DType::UInt4 ? 4 : 2; }

/// The native type through which `dtype` is converted to or from `other`, without a second rounding.
DType carrierOf(DType dtype, DType other) {
  if (isInteger(dtype)) return DType::Int32;
  const bool fitsFloat32 = other == DType::Float32 || bytesOf(other) < 4;
  return bytesOf(dtype) == 2 && fitsFloat32 ? DType::Float32 : DType::Float64;
}

void unpack(DType from, const void* source, DType carrier, void* target, std::int64_t count) {
  if (carrier == DType::Float32) {
    widenHalves(from, source, target, count);
  } else if (carrier == DType::Int32) {
    const int span = 1 << valueBits(from), offset = isSigned(from) ? span / 2 : 0;
    map<std::uint8_t, std::int32_t>(source, target, count, [&](int bits) { return (bits + offset) % span - offset; });
  } else {
    visitWidth(bytesOf(from), [&]<class Bits> {
      map<Bits, double>(source, target, count, [&](Bits bits) { return decodeMinifloat(from, bits); });
    });
  }
}

void pack(DType carrier, const void* source, DType to, void* target, std::int64_t count) {
  if (carrier == DType::Float32) {
    narrowToHalves(source, to, target, count);
  } else if (carrier == DType::Int32) {
    const unsigned mask = (1U << valueBits(to)) - 1;
    map<std::uint32_t, std::uint8_t>(source, target, count, [&](std::uint32_t value) { return value & mask; });
  } else {
    visitWidth(bytesOf(to), [&]<class Bits> {
      map<double, Bits>(source, target, count, [&](double value) { return encodeMinifloat(to, value); });
    });
  }
}

void convertNative(DType from, const void* source, DType to, void* target, std::int64_t count) {
  visitNative(from, [&]<class From> {
    if (to == DType::Bool) {
      map<From, std::uint8_t>(source, target, count, [](From value) { return value != 0; });
    } else {
      visitNative(to, [&]<class To> {
        map<From, To>(source, target, count, [](From value) { return convertNumber<To>(value); });
      });
    }
  });
}

}  // namespace

void convertElements(DType from, const void* source, DType to, void* target, std::int64_t count) {
  if (count == 0) return;
  // These two are asked for most, and often for a few elements.
  if (from == DType::Float16 && to == DType::Float32) return widenHalves(from, source, target, count);
  if (from == DType::Float32 && to == DType::Float16) return narrowToHalves(source, to, target, count);
  const DType carrier = isNative(from) ? carrierOf(to, from) : carrierOf(from, bytesOf(from) == 2 ? from : to);
  if (from == to) {
    std::memmove(target, source, count * bytesOf(from));
  } else if (isNative(from) && isNative(to)) {
    convertNative(from, source, to, target, count);
  } else if (carrier == from) {
    pack(carrier, source, to, target, count);
  } else if (carrier == to) {
    unpack(from, source, carrier, target, count);
  } else {
    std::array<double, 256> carried;
    for (std::int64_t done = 0; done < count; done += std::ssize(carried)) {
      const std::int64_t part = std::min(count - done, std::ssize(carried));
      convertElements(from, static_cast<const std::byte*>(source) + done * bytesOf(from), carrier, carried.data(),
                      part);
      convertElements(carrier, carried.data(), to, static_cast<std::byte*>(target) + done * bytesOf(to), part);
    }
  }
}

TILESTEP_FOR_EACH_VECTOR_WIDTH
bool anyFiniteBeyond(std::span<const float> values, float limit) {
  constexpr float largest = std::numeric_limits<float>::max();
  int found = 0;
  for (const float value : values) found |= std::abs(value) > limit && std::abs(value) <= largest ? 1 : 0;
  return found != 0;
}

}  // namespace tilestep
