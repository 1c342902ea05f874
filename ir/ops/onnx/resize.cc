#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// How one axis is resized.
struct Stretch {
  std::int64_t axis;
  std::int64_t from;
  std::int64_t to;
  /// `from` times the scale. It is not rounded, so it can differ from `to`.
  double scaled;
  /// The region that tf_crop_and_resize reads, as shares of the axis.
  double regionStart = 0;
  double regionEnd = 1;
};

struct Method {
  std::string mode;
  std::string coordinates;
  std::string rounding;  ///< For the mode "nearest".
};

/// Where on the input's axis element `index` of the result lies.
double sourceOf(const std::string& coordinates, const Stretch& stretch, double index) {
  const double last = stretch.from - 1;
  const auto shrunk = [&](double position) { return position * stretch.from / stretch.scaled; };
  if (coordinates == "asymmetric") return shrunk(index);
  if (coordinates == "tf_half_pixel_for_nn") return shrunk(index + 0.5);
  if (coordinates == "align_corners") return stretch.to == 1 ? 0 : index * last / (stretch.to - 1);
  if (coordinates == "tf_crop_and_resize") {
    const double span = (stretch.regionEnd - stretch.regionStart) * last;
    return stretch.regionStart * last + (stretch.to == 1 ? span / 2 : index * span / (stretch.to - 1));
  }
  if (coordinates == "pytorch_half_pixel" && stretch.to == 1) return 0;
  if (coordinates == "unrounded_pytorch_half_pixel" && stretch.scaled <= 1) return 0;
  const double shift = coordinates == "half_pixel_symmetric" ? (stretch.from - shrunk(stretch.to)) / 2 : 0;
  return shift + shrunk(index + 0.5) - 0.5;
}

double nearestTo(const Method& method, const Stretch& stretch, double source) {
  // Scales are float32, so a source that is meant to be a whole or a half number is only so at that precision.
  const double half = std::round(2 * source) / 2;
  if (std::abs(source - half) <= 0x1p-24 * (std::abs(half) + 0.5)) source = half;
  if (method.rounding == "round_prefer_floor") return std::ceil(source - 0.5);
  if (method.rounding == "round_prefer_ceil") return std::floor(source + 0.5);
  const bool up = method.rounding == "ceil" || (method.rounding == "legacy" && stretch.scaled < stretch.from);
  return up ? std::ceil(source) : std::floor(source);
}

/// Keys' cubic convolution kernel.
double cubicWeight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

std::int64_t clampedIndex(double position, std::int64_t size) {
  return position > 0 ? static_cast<std::int64_t>(std::min<double>(position, size - 1)) : 0;
}

/// Up to this many neighbours, each is a view of its own, and one vertex adds them up.
constexpr std::int64_t mostSeparateTaps = 8;

template <class T>
std::vector<T> everyNth(const std::vector<T>& items, std::size_t first, std::size_t step) {
  std::vector<T> taken;
  for (std::size_t i = first; i < items.size(); i += step) taken.push_back(items[i]);
  return taken;
}

/// Each element along an axis of the result is a weighted sum of `taps` elements of the operand.
struct Filter {
  std::int64_t taps = 1;
  Ints indices;
  std::vector<double> weights;

  /// The elements move in their own type, and are summed in a wider one.
  Value applied(Value x, std::int64_t axis) const {
    const DType wide = x.dtype() == DType::Float32 || bytesOf(x.dtype()) < 4 ? DType::Float32 : DType::Float64;
    Builder& builder = x.builder();
    if (taps > mostSeparateTaps) {
      Shape shape(x.rank() + 1 - axis, 1);
      shape[0] = std::ssize(indices) / taps;
      shape[1] = taps;
      const Value neighbours = take(x, reshape(integers(builder, indices), part(shape, 0, 2)), axis);
      return reduceSum(convert(neighbours, wide) * reshape(reals(builder, weights, wide), shape), {axis + 1}, false);
    }
    Value sum;
    for (const std::int64_t tap : range(taps)) {
      const Value factors = alongAxis(reals(builder, everyNth(weights, tap, taps), wide), axis, x.rank());
      const Value term = convert(takeKnown(x, everyNth(indices, tap, taps), axis), wide) * factors;
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  /// The filter that takes the gradient of the result, with one zero after it, to that of an operand of `size`.
  Filter transposed(std::int64_t size, const Ints& inside) const {
    std::vector<std::map<std::int64_t, double>> readers(size);
    for (const std::int64_t i : range(std::ssize(indices))) {
      if (inside[i / taps] != 0 && weights[i] != 0) readers[indices[i]][i / taps] += weights[i];
    }
    Filter back;
    for (const auto& each : readers) back.taps = std::max(back.taps, std::ssize(each));
    checkTableSize({size, back.taps});
    for (const auto& each : readers) {
      for (const auto& [index, weight] : each) {
        back.indices.push_back(index);
        back.weights.push_back(weight);
      }
      back.indices.resize(back.indices.size() + back.taps - each.size(), std::ssize(inside));
      back.weights.resize(back.indices.size(), 0);
    }
    return back;
  }
};

/// The neighbours of each source. Antialiasing widens the kernel when the axis shrinks.
Filter interpolation(const CompositeCall& call, bool cubic, const Stretch& stretch,
                     const std::vector<double>& sources) {
  const double width = call.attributes.flag("antialias") ? std::max(stretch.from / stretch.scaled, 1.0) : 1;
  const auto reach = static_cast<std::int64_t>(std::ceil((cubic ? 2 : 1) * width));
  const double a = call.attributes.real("cubic_coeff_a", -0.75);
  const bool excludeOutside = call.attributes.flag("exclude_outside");
  checkTableSize({stretch.to, 2 * reach});
  Filter filter{.taps = 2 * reach};
  for (const double source : sources) {
    for (std::int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double position = std::floor(source) + tap;
      const double distance = std::abs(position - source) / width;
      const bool excluded = excludeOutside && (position < 0 || position >= stretch.from);
      filter.indices.push_back(clampedIndex(position, stretch.from));
      filter.weights.push_back(excluded ? 0 : cubic ? cubicWeight(distance, a) : std::max(1 - distance, 0.0));
    }
    const std::span latest = std::span(filter.weights).last(filter.taps);
    const double sum = std::accumulate(latest.begin(), latest.end(), 0.0);
    for (double& weight : latest) weight /= sum != 0 ? sum : 1;
  }
  return filter;
}

struct Sampling {
  Filter filter;
  Ints inside;  ///< For each element of the result, 0 if it is extrapolated and otherwise 1.
};

Sampling samplingOf(const CompositeCall& call, const Method& method, const Stretch& stretch) {
  checkTableSize({stretch.to, 4});  // The taps of a cubic, checked before any work is done.
  std::vector<double> sources;
  Sampling sampling;
  for (std::int64_t index = 0; index < stretch.to; ++index) {
    sources.push_back(sourceOf(method.coordinates, stretch, index));
    sampling.filter.indices.push_back(clampedIndex(nearestTo(method, stretch, sources.back()), stretch.from));
    const bool isInside = sources.back() >= 0 && sources.back() <= stretch.from - 1;
    sampling.inside.push_back(isInside || method.coordinates != "tf_crop_and_resize" ? 1 : 0);
  }
  sampling.filter.weights.assign(stretch.to, 1);
  if (method.mode != "nearest") sampling.filter = interpolation(call, method.mode == "cubic", stretch, sources);
  return sampling;
}

bool changesNothing(const Stretch& stretch) {
  return stretch.to == stretch.from && stretch.scaled == stretch.from && stretch.regionStart == 0 &&
         stretch.regionEnd == 1;
}

Value stretched(const CompositeCall& call, const Method& method, Value x, const Stretch& stretch) {
  if (changesNothing(stretch)) return x;
  if (stretch.to == 0) return sliceAxis(x, stretch.axis, 0, 0);
  if (stretch.from == 0) throw Error("cannot resize the empty axis {} of {}", stretch.axis, x.type());
  const auto [filter, inside] = samplingOf(call, method, stretch);
  x = method.mode == "nearest" ? takeKnown(x, filter.indices, stretch.axis) : filter.applied(x, stretch.axis);
  if (method.coordinates != "tf_crop_and_resize") return x;
  // Interpolating along the other axes keeps this value, since their weights add up to 1.
  return select(alongAxis(integers(call.builder, inside, DType::Bool), stretch.axis, x.rank()), x,
                call.attributes.real("extrapolation_value", 0));
}

struct Resizing {
  Method method;
  std::vector<Stretch> stretches;
};

Value resized(const CompositeCall& call, const Resizing& resizing) {
  const DType dtype = call.input(0).dtype();
  Value x = call.input(0);
  for (const Stretch& stretch : resizing.stretches) x = stretched(call, resizing.method, x, stretch);
  return convert(x.dtype() == dtype || isFloat(dtype) ? x : roundToEven(x), dtype);
}

/// That of the expansion would scatter. This reads the gradient through views, as the operator does its operand.
Value gradientOf(const CompositeCall& call, const Resizing& resizing, Value g) {
  if (g.elements() == 0) return fullLike(call.input(0), 0);
  for (const Stretch& stretch : resizing.stretches) {
    if (changesNothing(stretch)) continue;
    const auto [filter, inside] = samplingOf(call, resizing.method, stretch);
    Ints after(g.rank(), 0);
    after[stretch.axis] = 1;
    g = filter.transposed(stretch.from, inside).applied(pad(g, Ints(g.rank(), 0), after), stretch.axis);
  }
  return convert(g, call.input(0).dtype());
}

void expectOneEach(std::string_view what, std::size_t found, const Ints& axes) {
  if (found != axes.size()) throw Error("found {} {} for {} axes", found, what, axes.size());
}

std::vector<Stretch> byScales(Value x, const Ints& axes, const std::vector<double>& scales) {
  expectOneEach("scales", scales.size(), axes);
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const double scaled = x.dim(axes[i]) * scales[i];
    const bool usable = scales[i] > 0 && scaled <= maxElements;
    if (!usable) throw Error("cannot scale axis {} of {} by {}", axes[i], x.type(), scales[i]);
    // In float32, like the scale: 10 * 0.7f is 7.
    stretches.push_back({axes[i], x.dim(axes[i]), static_cast<std::int64_t>(static_cast<float>(scaled)), scaled});
    if (scaled == std::floor(scaled)) stretches.back().to = static_cast<std::int64_t>(scaled);
  }
  return stretches;
}

std::vector<Stretch> bySizes(const CompositeCall& call, const Ints& axes, const Shape& sizes) {
  expectOneEach("sizes", sizes.size(), axes);
  checkShape(sizes);
  std::vector<Stretch> stretches;
  std::vector<double> scales;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    stretches.push_back({axes[i], call.input(0).dim(axes[i]), sizes[i], static_cast<double>(sizes[i])});
    scales.push_back(stretches.back().scaled / std::max<std::int64_t>(stretches.back().from, 1));
  }
  const std::string policy = choice(call, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return stretches;
  for (Stretch& stretch : stretches) {
    stretch.scaled = stretch.from * (policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
    stretch.to = std::llround(stretch.scaled);
  }
  return stretches;
}

Resizing resizeRounding(const CompositeCall& call, const std::string& rounding) {
  const Value x = call.input(0);
  const Method method{choice(call, "mode", {"nearest", "linear", "cubic"}),
                      choice(call, "coordinate_transformation_mode",
                             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                              "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
                      rounding};
  const Ints axes = normalizeAxes(call.attributes.ints("axes", range(x.rank())), x.rank());
  // Before opset 13 an empty tensor stands for an omitted operand.
  const auto given = [&](std::int64_t operand) { return call.has(operand) ? call.constant(operand) : Tensor(); };
  const Tensor scales = given(2);
  const Tensor sizes = given(3);
  if ((scales.elements() > 0) == (sizes.elements() > 0)) throw Error("it needs either scales or sizes");
  std::vector<Stretch> stretches =
      sizes.elements() > 0 ? bySizes(call, axes, sizes.toInts()) : byScales(x, axes, scales.toDoubles());
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<double> region = given(1).toDoubles();
    expectOneEach("pairs of bounds in roi", region.size() / 2, axes);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      stretches[i].regionStart = region[i];
      stretches[i].regionEnd = region[i + axes.size()];
    }
  }
  return {method, stretches};
}

Resizing resize(const CompositeCall& call) {
  return resizeRounding(call,
                        choice(call, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
}

/// Upsample, and Resize in opset 10.
Resizing upsample(const CompositeCall& call) {
  const Value x = call.input(0);
  std::vector<double> scales;
  if (call.version() < 7) {
    scales = {1, 1, call.attributes.real("height_scale"), call.attributes.real("width_scale")};
  } else {
    scales = call.version() < 9 ? call.attributes.reals("scales") : call.constant(1).toDoubles();
  }
  return {{choice(call, "mode", {"nearest", "linear", "bilinear"}), "asymmetric", "legacy"},
          byScales(x, range(x.rank()), scales)};
}

/// PyTorch's nearest: element i reads element floor(i / scale), and an axis that keeps its length is left alone.
Resizing nearestAsPytorch(std::vector<Stretch> stretches) {
  std::erase_if(stretches, [](const Stretch& stretch) { return stretch.to == stretch.from; });
  return {{"nearest", "asymmetric", "floor"}, std::move(stretches)};
}

Resizing upsampleInPopart(const CompositeCall& call) {
  Resizing resizing = upsample(call);
  if (resizing.method.mode == "nearest") return nearestAsPytorch(resizing.stretches);
  resizing.method.coordinates = "half_pixel";
  return resizing;
}

Resizing resizeInPopart(const CompositeCall& call) {
  const bool isPytorch = call.attributes.text("nearest_mode", "") == "pytorch";
  Resizing resizing = isPytorch ? resizeRounding(call, "floor") : resize(call);
  if (isPytorch && resizing.method.mode == "nearest") return nearestAsPytorch(resizing.stretches);
  if (resizing.method.coordinates == "pytorch_half_pixel") resizing.method.coordinates = "unrounded_pytorch_half_pixel";
  return resizing;
}

void defineResize(OpTable& table, const Signature& signature, Resizing (*read)(const CompositeCall&)) {
  define(
      table, signature, [read](const CompositeCall& call) { return resized(call, read(call)); },
      [read](const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) -> Values {
        return {gradientOf(call, read(call), gradients[0])};
      });
}

}  // namespace

void addResize(OpTable& table) {
  defineResize(table, {"Upsample", 1, "X", "height_scale mode width_scale"}, upsample);
  defineResize(table, {"Upsample", 7, "X", "mode scales"}, upsample);
  defineResize(table, {"Upsample", 9, "X scales", "mode"}, upsample);
  defineResize(table, {"Resize", 10, "X scales", "mode"}, upsample);
  defineResize(table, {"popart::Resize", 10, "X scales", "mode"}, upsampleInPopart);
  const std::string attributes =
      "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
      "keep_aspect_ratio_policy mode nearest_mode";
  defineResize(table, {"Resize", 11, "X roi scales sizes", attributes}, resize);
  defineResize(table, {"popart::Resize", 11, "X roi scales sizes", attributes}, resizeInPopart);
}

}  // namespace tilestep::ops::onnx
