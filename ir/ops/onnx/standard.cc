#include "ir/ops/onnx/standard.h"

#include <algorithm>
#include <array>

#include "ir/base/error.h"

namespace tilestep::ops {
namespace {

constexpr auto onnxTypes = std::to_array<std::pair<std::int64_t, DType>>({
    {1, DType::Float32},
    {2, DType::UInt8},
    {3, DType::Int8},
    {4, DType::UInt16},
    {5, DType::Int16},
    {6, DType::Int32},
    {7, DType::Int64},
    {9, DType::Bool},
    {10, DType::Float16},
    {11, DType::Float64},
    {12, DType::UInt32},
    {13, DType::UInt64},
    {16, DType::BFloat16},
    {17, DType::Float8E4M3FN},
    {18, DType::Float8E4M3FNUZ},
    {19, DType::Float8E5M2},
    {20, DType::Float8E5M2FNUZ},
    {21, DType::UInt4},
    {22, DType::Int4},
    {23, DType::Float4E2M1FN},
    {24, DType::Float8E8M0FNU},
    {25, DType::UInt2},
    {26, DType::Int2},
});

}  // namespace

std::int64_t bitsOf(DType dtype) {
  if (dtype == DType::Int2 || dtype == DType::UInt2) return 2;
  if (dtype == DType::Int4 || dtype == DType::UInt4 || dtype == DType::Float4E2M1FN) return 4;
  return 8 * bytesOf(dtype);
}

std::optional<DType> findDType(std::int64_t onnxType) {
  for (const auto& [number, dtype] : onnxTypes) {
    if (number == onnxType) return dtype;
  }
  return std::nullopt;
}

std::int64_t onnxTypeOf(DType dtype) {
  return std::ranges::find(onnxTypes, dtype, &std::pair<std::int64_t, DType>::second)->first;
}

DType dtypeOfOnnx(std::int64_t onnxType) {
  if (const auto dtype = findDType(onnxType)) return *dtype;
  if (onnxType == 8) throw Error("strings are not supported");
  if (onnxType == 14 || onnxType == 15) throw Error("complex numbers are not supported");
  if (onnxType == 27 || onnxType == 28) throw Error("float6{} is not supported", onnxType == 27 ? "e2m3" : "e3m2");
  throw Error("{} is not an element type of ONNX", onnxType);
}

}  // namespace tilestep::ops
