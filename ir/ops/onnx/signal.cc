#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// Longer transforms are split in two, so that the tables stay small.
constexpr std::int64_t longestDirectTransform = 512;

struct Complex {
  Value real;
  Value imaginary;

  template <class Function>
  Complex map(const Function& function) const {
    return {function(real), function(imaginary)};
  }
};

/// The product of complex numbers under a bilinear `multiply`.
template <class Multiply>
Complex times(const Complex& a, const Complex& b, const Multiply& multiply) {
  return {multiply(a.real, b.real) - multiply(a.imaginary, b.imaginary),
          multiply(a.real, b.imaginary) + multiply(a.imaginary, b.real)};
}

/// exp(sign * 2 pi i * row * column / period).
Complex rootsOfUnity(Value like, const Shape& shape, std::int64_t period, double sign) {
  checkTableSize(shape);
  std::vector<double> cosines;
  std::vector<double> sines;
  for (std::int64_t i = 0; i < product(shape); ++i) {
    const double angle = sign * 2 * std::numbers::pi * (i / shape[1] * (i % shape[1]) % period) / period;
    cosines.push_back(std::cos(angle));
    sines.push_back(std::sin(angle));
  }
  return {reshape(reals(like.builder(), cosines, like.dtype()), shape),
          reshape(reals(like.builder(), sines, like.dtype()), shape)};
}

/// The unscaled transform of each row of a matrix, by Cooley and Tukey's splitting.
Complex transformRows(const Complex& x, double sign) {
  const std::int64_t count = x.real.dim(0);
  const std::int64_t length = x.real.dim(1);
  auto outer = static_cast<std::int64_t>(length > longestDirectTransform ? std::sqrt(length) : 1);
  while (length % outer != 0) --outer;
  if (outer == 1) {
    return times(x, rootsOfUnity(x.real, {length, length}, length, sign),
                 [](Value a, Value b) { return matmul(a, b); });
  }

  const std::int64_t inner = length / outer;
  const auto transposed = [&](std::int64_t rows, std::int64_t columns, const Shape& shape) {
    return [=](Value v) { return reshape(moveAxis(reshape(v, {count, rows, columns}), 2, 1), shape); };
  };
  const Complex coarse = transformRows(x.map(transposed(outer, inner, {count * inner, outer})), sign);
  const Complex turned =
      times(coarse.map(transposed(inner, outer, {count, outer, inner})),
            rootsOfUnity(x.real, {outer, inner}, length, sign), [](Value a, Value b) { return a * b; });
  const Complex fine = transformRows(turned.map([&](Value v) { return reshape(v, {count * outer, inner}); }), sign);
  return fine.map(transposed(outer, inner, {count, length}));
}

/// Transforms `axis` of a tensor whose last axis holds a real part and perhaps an imaginary one. The signal is cut
/// or padded to `length`. A one-sided spectrum has only the frequencies that determine a real signal.
Value transform(Value signal, std::int64_t axis, std::int64_t length, bool inverse, bool oneSided) {
  if (axis == signal.rank() - 1 || (signal.dim(-1) != 1 && signal.dim(-1) != 2)) {
    throw Error("the last axis of {} must hold one or two parts of a number, and cannot be transformed", signal.type());
  }
  if (length < 1) throw Error("the transform's length is {}, but must be at least 1", length);
  checkTableSize({length});
  const Value lines = moveAxis(widen(signal), axis, -2);
  const Shape batch = part(lines.shape(), 0, lines.rank() - 2);
  const std::int64_t bins = length / 2 + 1;
  Value rows = reshape(lines, {product(batch), lines.dim(-2), lines.dim(-1)});
  const double headroom = headroomFor(signal.dtype(), 2 * length);
  rows = pad(scaledBy(rows, headroom), {0, 0, 0}, {0, length - rows.dim(1), 2 - rows.dim(2)});
  if (inverse && oneSided) {
    // The real part of the result counts each frequency that has a mirror image twice.
    std::vector<double> counts(length, 0);
    for (std::int64_t bin = 0; bin < bins; ++bin) counts[bin] = bin == 0 || 2 * bin == length ? 1 : 2;
    rows = rows * alongAxis(reals(signal.builder(), counts, rows.dtype()), 1, 3);
  }
  const Complex result = transformRows({pick(rows, 2, 0), pick(rows, 2, 1)}, inverse ? 1 : -1);
  Value y = inverse && oneSided ? unsqueeze(result.real, 2) : stack({result.real, result.imaginary}, 2);
  y = inverse ? y / (length * headroom) : scaledBy(y, 1 / headroom);
  if (oneSided && !inverse) y = sliceAxis(y, 1, 0, bins);
  return convert(moveAxis(reshape(y, joined(batch, {y.dim(1), y.dim(2)})), -2, axis), signal.dtype());
}

Value fourier(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 2);
  std::int64_t axis = call.version() < 20 ? call.attributes.integer("axis", 1) : -2;
  axis = normalizeAxis(call.has(2) ? constantInteger(call, 2) : axis, x.rank());
  const bool inverse = call.attributes.flag("inverse");
  const bool oneSided = call.attributes.flag("onesided");
  const std::int64_t implied = inverse && oneSided ? 2 * (x.dim(axis) - 1) : x.dim(axis);
  return transform(x, axis, call.has(1) ? constantInteger(call, 1) : implied, inverse, oneSided);
}

Value shortTimeFourier(const CompositeCall& call) {
  const Value x = widen(call.input(0).rank() == 2 ? unsqueeze(call.input(0), 2) : inputOfRank(call, 0, 3));
  const std::int64_t hop = constantInteger(call, 1);
  const std::int64_t length = call.has(3)   ? constantInteger(call, 3)
                              : call.has(2) ? inputOfRank(call, 2, 1).dim(0)
                                            : x.dim(1);
  if (hop < 1 || length < 1 || length > x.dim(1)) {
    throw Error("cannot cut {} into frames of {} that are {} apart", x.type(), length, hop);
  }
  const Shape frames{(x.dim(1) - length) / hop + 1, length};
  const Value samples =
      positions(call.builder, frames, 0) * std::min(hop, x.dim(1)) + positions(call.builder, frames, 1);
  Value framed = take(x, samples, 1);
  if (call.has(2)) framed = framed * reshape(widen(call.input(2)), {length, 1});
  return convert(transform(framed, 2, length, false, call.attributes.flag("onesided", true)), call.input(0).dtype());
}

/// A window that is a sum of cosines of 0, 1, 2... periods.
Value cosineWindow(const CompositeCall& call, const std::vector<double>& amplitudes) {
  const std::int64_t size = constantInteger(call, 0);
  checkTableSize({size});
  const std::int64_t period = std::max<std::int64_t>(call.attributes.flag("periodic", true) ? size : size - 1, 1);
  std::vector<double> values(size, 0);
  for (std::int64_t i = 0; i < size; ++i) {
    for (std::size_t k = 0; k < amplitudes.size(); ++k) {
      values[i] += amplitudes[k] * std::cos(2 * std::numbers::pi * k * i / period);
    }
  }
  return reals(call.builder, values, dtypeAttribute(call, "output_datatype", DType::Float32));
}

void defineWindow(OpTable& table, std::string_view name, const std::vector<double>& amplitudes) {
  define(table, {name, 17, "size", "output_datatype periodic"},
         [amplitudes](const CompositeCall& call) { return cosineWindow(call, amplitudes); });
}

/// Triangles whose corners are evenly spaced in mels, and rounded down to bins of the spectrum.
Value melWeightMatrix(const CompositeCall& call) {
  const std::int64_t length = constantInteger(call, 1);
  const Shape shape{length / 2 + 1, constantInteger(call, 0)};
  checkTableSize(shape);
  const auto mels = [&](std::int64_t operand) { return 2595 * std::log10(1 + call.constant(operand).item() / 700); };
  const double lowest = mels(3);
  const double step = (mels(4) - lowest) / (shape[1] + 2);
  const double binsPerHertz = (length + 1) / call.constant(2).item();
  const auto corner = [&](std::int64_t index) {
    return std::floor(700 * (std::pow(10, (lowest + index * step) / 2595) - 1) * binsPerHertz);
  };
  std::vector<double> weights(product(shape));
  for (std::int64_t band = 0; band < shape[1]; ++band) {
    const double low = corner(band);
    const double peak = corner(band + 1);
    const double high = corner(band + 2);
    for (std::int64_t bin = 0; bin < shape[0]; ++bin) {
      const double height = bin == peak ? 1 : bin < peak ? (bin - low) / (peak - low) : (high - bin) / (high - peak);
      weights[bin * shape[1] + band] = std::max(height, 0.0);
    }
  }
  return reshape(reals(call.builder, weights, dtypeAttribute(call, "output_datatype", DType::Float32)), shape);
}

}  // namespace

void addSignal(OpTable& table) {
  define(table, {"DFT", 17, "input dft_length", "axis inverse onesided"}, fourier);
  define(table, {"DFT", 20, "input dft_length axis", "inverse onesided"}, fourier);
  define(table, {"STFT", 17, "signal frame_step window frame_length", "onesided"}, shortTimeFourier);
  defineWindow(table, "HannWindow", {0.5, -0.5});
  defineWindow(table, "HammingWindow", {25.0 / 46, -21.0 / 46});
  define(table, {"HammingWindow", 29, "size", "alpha beta output_datatype periodic"}, [](const CompositeCall& call) {
    return cosineWindow(call, {call.attributes.real("alpha", 0.54F), -call.attributes.real("beta", 0.46F)});
  });
  defineWindow(table, "BlackmanWindow", {0.42, -0.5, 0.08});
  define(table,
         {"MelWeightMatrix", 17, "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz",
          "output_datatype"},
         melWeightMatrix);
}

}  // namespace tilestep::ops::onnx
