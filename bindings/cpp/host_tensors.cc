#include "bindings/cpp/host_tensors.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "ir/base/error.h"
#include "ir/base/interruption.h"

namespace tilestep {
namespace {

Tensor convertInput(const std::string& name, const Tensor& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  Tensor converted = array.converted(dtype);
  const std::vector<double> before = array.toDoubles();
  const std::vector<double> after = converted.toDoubles();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (isFloat(dtype) ? std::isfinite(before[i]) != std::isfinite(after[i]) : before[i] != after[i]) {
      throw Error("input '{}' is {} and holds {}, but the model wants {}, which has no such value", name, array.dtype(),
                  before[i], dtype);
    }
  }
  return converted;
}

}  // namespace

Shape leadingDimensions(const SessionOptions& options) {
  Shape leading{options.replicas};
  if (options.hostIo) leading.insert(leading.begin(), {options.batches, options.innerBatches});
  std::erase(leading, 1);
  return leading;
}

TensorType itemTypeOf(const std::string& name, const TensorType& array, const Shape& leading) {
  if (array.shape.size() < leading.size() || !std::equal(leading.begin(), leading.end(), array.shape.begin())) {
    throw Error("'{}' has the shape {}, but with these batches, inner batches and replicas it must start with {}", name,
                toString(array.shape), toString(leading));
  }
  return {array.dtype, Shape(array.shape.begin() + std::ssize(leading), array.shape.end())};
}

TensorType arrayTypeOf(const std::string& name, const TensorType& item, const Shape& leading) {
  TensorType array{item.dtype, leading};
  array.shape.insert(array.shape.end(), item.shape.begin(), item.shape.end());
  const double needed = static_cast<double>(item.bytes()) * product(leading);
  const std::int64_t available = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  if (needed > available) {
    throw Error("the host array for '{}', {}, needs {:.0f} bytes and this computer has {}; --timing-only needs none",
                name, array, needed, available);
  }
  return array;
}

Tensor itemOf(const Tensor& array, const TensorType& item, std::int64_t index) {
  return Tensor::fromBytes(item, array.bytes().subspan(index * item.bytes(), item.bytes()));
}

Tensors convertInputs(const onnx::Model& model, const Tensors& inputs) {
  std::vector<onnx::Declaration> declared = model.inputs();
  std::ranges::copy(model.optionalInputs(), std::back_inserter(declared));
  Tensors converted;
  for (const auto& [name, array] : inputs) {
    const auto found = std::ranges::find(declared, name, &onnx::Declaration::name);
    if (found == declared.end()) {
      std::vector<std::string> names;
      std::string required;
      for (const onnx::Declaration& input : declared) names.push_back(input.name);
      for (const onnx::Declaration& input : model.inputs()) required += fmt::format(" '{}'", input.name);
      throw Error("{} has no input '{}' (it takes{}){}", model.name(), name, required.empty() ? " none" : required,
                  didYouMean(name, names));
    }
    converted[name] = convertInput(name, array, found->dtype.value_or(array.dtype()));
  }
  return converted;
}

Tensor randomInput(const std::string& name, const TensorType& type, std::uint64_t seed) {
  std::vector<std::uint32_t> words{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)};
  for (const char letter : name) words.push_back(static_cast<unsigned char>(letter));
  std::seed_seq sequence(words.begin(), words.end());
  std::mt19937 generator(sequence);

  // The standard fixes what its generators give, but not what its distributions do.
  const auto uniform = [&] { return (static_cast<double>(generator()) + 0.5) * 0x1p-32; };
  const auto normal = [&] {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  };
  Tensor draws = Tensor::uninitialized({DType::Float32, type.shape});
  const bool continuous = isFloat(type.dtype);
  constexpr std::size_t drawsPerPoll = 1 << 16;
  const std::span<float> elements = draws.as<float>();
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (i % drawsPerPoll == 0) interruptionPoint();
    elements[i] = static_cast<float>(continuous ? normal() : std::round(uniform()));
  }
  return draws.converted(type.dtype);
}

}  // namespace tilestep
