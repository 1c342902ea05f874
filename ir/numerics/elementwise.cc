#include "ir/numerics/elementwise.h"

#include <algorithm>

#include "ir/numerics/convert.h"
#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

/// The arrays of one call. Each method runs a function of that many operands over them.
template <class T>
struct Arrays {
  const std::array<const void*, 3>& operands;
  void* result;
  std::int64_t count;

  template <class Function>
  void unary(Function function) const {
    const T* const x = static_cast<const T*>(operands[0]);
    T* const out = static_cast<T*>(result);
    for (std::int64_t i = 0, end = count; i < end; ++i) out[i] = static_cast<T>(function(x[i]));
  }

  template <class Result = T, class Function>
  void binary(Function function) const {
    const T *const a = static_cast<const T*>(operands[0]), *const b = static_cast<const T*>(operands[1]);
    auto* const out = static_cast<Result*>(result);
    for (std::int64_t i = 0, end = count; i < end; ++i) out[i] = static_cast<Result>(function(a[i], b[i]));
  }

  template <class First, class Function>
  void ternary(Function function) const {
    const auto* const first = static_cast<const First*>(operands[0]);
    const T *const a = static_cast<const T*>(operands[1]), *const b = static_cast<const T*>(operands[2]);
    T* const out = static_cast<T*>(result);
    for (std::int64_t i = 0, end = count; i < end; ++i) out[i] = function(first[i], a[i], b[i]);
  }
};

// NOLINTBEGIN(readability-avoid-return-with-void-value): one line to a primitive reads best.
// clang-format off
template <class T>
void applyToFloats(OpKind kind, const Arrays<T>& arrays) {
  using enum OpKind;
  switch (kind) {
    case Exp: return arrays.unary([](T x) { return std::exp(x); });
    case Expm1: return arrays.unary([](T x) { return std::expm1(x); });
    case Log: return arrays.unary([](T x) { return std::log(x); });
    case Log1p: return arrays.unary([](T x) { return std::log1p(x); });
    case Sqrt: return arrays.unary([](T x) { return std::sqrt(x); });
    case Sin: return arrays.unary([](T x) { return std::sin(x); });
    case Cos: return arrays.unary([](T x) { return std::cos(x); });
    case Tan: return arrays.unary([](T x) { return std::tan(x); });
    case Asin: return arrays.unary([](T x) { return std::asin(x); });
    case Acos: return arrays.unary([](T x) { return std::acos(x); });
    case Atan: return arrays.unary([](T x) { return std::atan(x); });
    case Sinh: return arrays.unary([](T x) { return std::sinh(x); });
    case Cosh: return arrays.unary([](T x) { return std::cosh(x); });
    case Tanh: return arrays.unary([](T x) { return std::tanh(x); });
    case Asinh: return arrays.unary([](T x) { return std::asinh(x); });
    case Acosh: return arrays.unary([](T x) { return std::acosh(x); });
    case Atanh: return arrays.unary([](T x) { return std::atanh(x); });
    case Erf: return arrays.unary([](T x) { return std::erf(x); });
    case Sigmoid: return arrays.unary([](T x) { return 1 / (1 + std::exp(-static_cast<double>(x))); });
    case Floor: return arrays.unary([](T x) { return std::floor(x); });
    case Ceil: return arrays.unary([](T x) { return std::ceil(x); });
    case Round: return arrays.unary([](T x) { return std::nearbyint(x); });
    case Atan2: return arrays.binary([](T a, T b) { return std::atan2(a, b); });
    default: return scalar::visitCombiner<T>(kind, [&](auto combine) { arrays.binary(combine); });
  }
}

template <class T>
void applyToIntegers(OpKind kind, bool isBool, const Arrays<T>& arrays) {
  using enum OpKind;
  switch (kind) {
    case Not: return arrays.unary([mask = static_cast<T>(isBool ? 1 : -1)](T x) { return x ^ mask; });
    case Xor: return arrays.binary([](T a, T b) { return a ^ b; });
    case ShiftLeft: return arrays.binary([](T a, T b) { return scalar::shiftLeft(a, b); });
    case ShiftRight: return arrays.binary([](T a, T b) { return scalar::shiftRight(a, b); });
    default: return scalar::visitCombiner<T>(kind, [&](auto combine) { arrays.binary(combine); });
  }
}

template <class T>
void applyToNumbers(OpKind kind, bool isBool, const Arrays<T>& arrays) {
  using enum OpKind;
  switch (kind) {
    case Neg: return arrays.unary([](T x) { return scalar::negate(x); });
    case Abs: return arrays.unary([](T x) { return scalar::absolute(x); });
    case Sign: return arrays.unary([](T x) { return scalar::sign(x); });
    case Sub: return arrays.binary([](T a, T b) { return scalar::subtract(a, b); });
    case Div: return arrays.binary([](T a, T b) { return scalar::divide(a, b); });
    case Rem: return arrays.binary([](T a, T b) { return scalar::remainder(a, b); });
    case Pow: return arrays.binary([](T a, T b) { return scalar::power(a, b); });
    case Equal: return arrays.template binary<std::uint8_t>([](T a, T b) { return a == b; });
    case Less: return arrays.template binary<std::uint8_t>([](T a, T b) { return a < b; });
    case LessEqual: return arrays.template binary<std::uint8_t>([](T a, T b) { return a <= b; });
    default:
      if constexpr (std::is_floating_point_v<T>) {
        return applyToFloats(kind, arrays);
      } else {
        return applyToIntegers(kind, isBool, arrays);
      }
  }
}
// clang-format on
// NOLINTEND(readability-avoid-return-with-void-value)

TILESTEP_FOR_EACH_VECTOR_WIDTH
void applyToFloat32(OpKind kind, const Arrays<float>& arrays) { applyToNumbers(kind, false, arrays); }

/// Null for a function that has none.
FunctionKernels::Function simdKernelOf(OpKind kind) {
  const FunctionKernels& kernels = hostKernels().functions;
  if (kind == OpKind::Exp) return kernels.exp;
  if (kind == OpKind::Sigmoid) return kernels.sigmoid;
  if (kind == OpKind::Tanh) return kernels.tanh;
  return kind == OpKind::Erf ? kernels.erf : nullptr;
}

/// float16 and bfloat16 are computed as float32, a few elements at a time, and rounded once.
void applyWidened(const ElementwiseFunction& function, const std::array<const void*, 3>& operands, void* result,
                  std::int64_t count) {
  constexpr std::int64_t chunk = 512;
  std::array<std::array<float, chunk>, 2> wide;
  const ElementwiseFunction widened{function.kind, DType::Float32, accumulatorOf(function.resultType)};
  for (std::int64_t done = 0; done < count; done += chunk) {
    const std::int64_t part = std::min(chunk, count - done);
    for (int i = 0; i < arityOf(function.kind); ++i) {
      convertElements(function.operandType, static_cast<const std::uint16_t*>(operands[i]) + done, DType::Float32,
                      wide[i].data(), part);
    }
    widened.apply({wide[0].data(), wide[1].data()}, wide[0].data(), part);
    convertElements(widened.resultType, wide[0].data(), function.resultType,
                    static_cast<std::byte*>(result) + done * bytesOf(function.resultType), part);
  }
}

}  // namespace

void ElementwiseFunction::apply(const std::array<const void*, 3>& operands, void* result, std::int64_t count) const {
  if (kind == OpKind::Convert) {
    convertElements(operandType, operands[0], resultType, result, count);
  } else if (kind == OpKind::Select) {
    visitWidth(bytesOf(operandType), [&]<class T> {
      Arrays<T>{operands, result, count}.template ternary<std::uint8_t>(
          [](std::uint8_t first, T a, T b) { return first != 0 ? a : b; });
    });
  } else if (kind == OpKind::RandomBits) {
    Arrays<std::uint32_t>{operands, result, count}.ternary<std::uint32_t>(
        [](auto... words) { return scalar::randomBits(words...); });
  } else if (operandType == DType::Float32) {
    if (const FunctionKernels::Function kernel = simdKernelOf(kind)) {
      kernel(static_cast<const float*>(operands[0]), static_cast<float*>(result), count);
    } else {
      applyToFloat32(kind, {operands, result, count});
    }
  } else if (isNative(operandType)) {
    visitNative(operandType,
                [&]<class T> { applyToNumbers<T>(kind, operandType == DType::Bool, {operands, result, count}); });
  } else {
    applyWidened(*this, operands, result, count);
  }
}

}  // namespace tilestep
