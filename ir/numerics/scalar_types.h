#pragma once

#include <cstdint>

#include "ir/base/error.h"
#include "ir/numerics/dtype.h"

namespace tilestep {

/// Whether C++ has a type that holds and computes the dtype. The others are computed as float32.
constexpr bool isNative(DType dtype) {
  return dtype <= DType::UInt64 || dtype == DType::Float32 || dtype == DType::Float64;
}

/// Calls `visit.operator()<T>()` with the C++ type of a native dtype. A bool is a uint8 that holds 0 or 1.
template <class Visitor>
auto visitNative(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::Int8:
      return visit.template operator()<std::int8_t>();
    case DType::Int16:
      return visit.template operator()<std::int16_t>();
    case DType::Int32:
      return visit.template operator()<std::int32_t>();
    case DType::Int64:
      return visit.template operator()<std::int64_t>();
    case DType::Bool:
    case DType::UInt8:
      return visit.template operator()<std::uint8_t>();
    case DType::UInt16:
      return visit.template operator()<std::uint16_t>();
    case DType::UInt32:
      return visit.template operator()<std::uint32_t>();
    case DType::UInt64:
      return visit.template operator()<std::uint64_t>();
    case DType::Float32:
      return visit.template operator()<float>();
    default:
      ensure(dtype == DType::Float64, "arithmetic is done in a native type");
      return visit.template operator()<double>();
  }
}

/// Calls `visit.operator()<T>()` with the unsigned type of that many bytes.
template <class Visitor>
auto visitWidth(std::int64_t bytes, const Visitor& visit) {
  switch (bytes) {
    case 1:
      return visit.template operator()<std::uint8_t>();
    case 2:
      return visit.template operator()<std::uint16_t>();
    case 4:
      return visit.template operator()<std::uint32_t>();
    default:
      return visit.template operator()<std::uint64_t>();
  }
}

}  // namespace tilestep
