#include "ir/ops/onnx/window.h"

#include <algorithm>

#include "ir/ops/definition.h"

namespace tilestep::ops::onnx {
namespace {

/// Far above real use, and low enough that no product of a size with one of these overflows.
constexpr std::int64_t maxSetting = std::int64_t{1} << 22;

Ints checked(std::string_view name, Ints values, std::size_t count, std::int64_t least) {
  if (values.size() != count ||
      std::ranges::any_of(values, [&](std::int64_t value) { return value < least || value > maxSetting; })) {
    throw Error("{} is {}, but must be {} numbers from {} to {}", name, toString(values), count, least, maxSetting);
  }
  return values;
}

Ints setting(const CompositeCall& call, std::string_view name, std::size_t count, std::int64_t least) {
  const Ints given = call.attributes.ints(name, {});
  return given.empty() ? Ints(count, least) : checked(name, given, count, least);
}

}  // namespace

Window Window::read(const CompositeCall& call, Shape kernel) {
  const std::size_t rank = kernel.size();
  checkShape(kernel);
  const Ints pads = setting(call, "pads", 2 * rank, 0);
  return {checked("the kernel's shape", std::move(kernel), rank, 1), setting(call, "strides", rank, 1),
          setting(call, "dilations", rank, 1), Ints(pads.begin(), pads.begin() + rank),
          Ints(pads.begin() + rank, pads.end())};
}

Window Window::over(const CompositeCall& call, Shape kernel, const Shape& input) {
  if (kernel.empty() || kernel.size() + 2 != input.size()) {
    throw Error("a kernel of shape {} does not suit an input of shape {}", toString(kernel), toString(input));
  }
  Window window = read(call, std::move(kernel));
  const std::string mode = choice(call, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
  if (mode == "NOTSET" || mode.empty()) return window;
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    const std::int64_t size = input[axis + 2];
    const std::int64_t spanned = (ceilDiv(size, window.strides[axis]) - 1) * window.strides[axis] + window.extent(axis);
    window.spread(axis, mode == "VALID" ? 0 : std::max<std::int64_t>(spanned - size, 0), mode == "SAME_LOWER");
  }
  return window;
}

Shape Window::stepsOver(const Shape& spatial) const {
  Shape steps;
  for (std::int64_t axis = 0; axis < rank(); ++axis) {
    const std::int64_t room = spatial[axis] + low[axis] + high[axis] - extent(axis);
    if (room < 0) {
      throw Error("a kernel of shape {} is larger than its padded input {}", toString(kernel), toString(spatial));
    }
    steps.push_back(room / strides[axis] + 1);
  }
  return steps;
}

void Window::spread(std::int64_t axis, std::int64_t total, bool oddFirst) {
  const std::int64_t half = total >> 1;  // Rounds down for a negative total too.
  low[axis] = oddFirst ? total - half : half;
  high[axis] = total - low[axis];
}

Value Window::padded(Value x, const Tensor& value) const {
  return pad(x, joined({0, 0}, low), joined({0, 0}, high), value);
}

}  // namespace tilestep::ops::onnx
