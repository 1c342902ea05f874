#include "ir/numerics/tensor.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "ir/base/block_cache.h"
#include "ir/base/error.h"
#include "ir/base/host_memory.h"
#include "ir/numerics/convert.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep {
namespace {

template <class T>
Tensor fromValues(TensorType type, DType source, const std::vector<T>& values) {
  Tensor tensor = Tensor::uninitialized(std::move(type));
  if (tensor.elements() != std::ssize(values)) throw Error("{} values do not fill {}", values.size(), tensor.type());
  convertElements(source, values.data(), tensor.dtype(), tensor.data(), tensor.elements());
  return tensor;
}

template <class T>
std::vector<T> toValues(const Tensor& tensor, DType target) {
  std::vector<T> values(tensor.elements());
  convertElements(tensor.dtype(), tensor.data(), target, values.data(), tensor.elements());
  return values;
}

}  // namespace

struct Tensor::Deferred {
  std::function<Tensor()> load;  ///< Unset once it has given `content`.
  Tensor content;
  std::mutex mutex;
};

Tensor Tensor::deferred(TensorType type, std::function<Tensor()> load) {
  checkShape(type.shape);
  Tensor tensor;
  tensor.type_ = std::move(type);
  tensor.deferred_ = std::make_shared<Deferred>();
  tensor.deferred_->load = std::move(load);
  return tensor;
}

std::byte* Tensor::load() const {
  const std::scoped_lock lock(deferred_->mutex);
  if (deferred_->load) deferred_->content = deferred_->load().viewedAs(type_);
  deferred_->load = nullptr;
  return deferred_->content.data();
}

bool Tensor::isAvailable() const {
  try {
    data();
    return true;
  } catch (const Error&) {
    return false;
  }
}

Tensor Tensor::then(const TensorType& type, const std::function<Tensor(const Tensor&)>& function) const {
  if (!deferred_) return function(*this);
  return deferred(type, [source = *this, function] { return function(source.itemAt(source.type_, 0)); });
}

Tensor Tensor::itemAt(const TensorType& item, std::int64_t index) const {
  ensure(index >= 0 && (index + 1) * item.bytes() <= type_.bytes(), "an item lies within its tensor");
  Tensor whole = *this, part;
  std::byte* const start = whole.data() + index * item.bytes();
  part.data_ = deferred_ ? std::shared_ptr<std::byte>(deferred_, start) : std::shared_ptr<std::byte>(data_, start);
  part.type_ = item;
  return part;
}

Tensor Tensor::uninitialized(TensorType type) {
  checkShape(type.shape);
  Tensor tensor;
  tensor.data_ = allocateBlock(type.bytes());
  if (!tensor.data_) throw HostOutOfMemory(type.bytes(), fmt::format("a tensor {}", type));
  tensor.type_ = std::move(type);
  return tensor;
}

Tensor Tensor::borrowing(TensorType type, std::byte* bytes) {
  checkShape(type.shape);
  Tensor tensor;
  tensor.data_ = {std::shared_ptr<void>(), bytes};  // It has no owner.
  tensor.type_ = std::move(type);
  return tensor;
}

Tensor Tensor::zeros(TensorType type) {
  Tensor tensor = uninitialized(std::move(type));
  std::fill_n(tensor.data(), tensor.type().bytes(), std::byte{0});
  return tensor;
}

Tensor Tensor::fromBytes(TensorType type, std::span<const std::byte> bytes) {
  checkShape(type.shape);
  if (type.bytes() != std::ssize(bytes)) throw Error("{} takes {} bytes, not {}", type, type.bytes(), bytes.size());
  Tensor tensor = uninitialized(std::move(type));
  if (tensor.dtype() == DType::Bool) {
    // Kernels rely on a bool being 0 or 1.
    convertElements(DType::UInt8, bytes.data(), DType::Bool, tensor.data(), tensor.elements());
  } else {
    std::copy_n(bytes.data(), bytes.size(), tensor.data());
  }
  return tensor;
}

Tensor Tensor::fromDoubles(TensorType type, const std::vector<double>& values) {
  return fromValues(std::move(type), DType::Float64, values);
}

Tensor Tensor::fromInts(TensorType type, const Ints& values) {
  return fromValues(std::move(type), DType::Int64, values);
}

Tensor Tensor::scalar(DType dtype, double value) { return fromDoubles({dtype, {}}, {value}); }

std::vector<double> Tensor::toDoubles() const { return toValues<double>(*this, DType::Float64); }

Ints Tensor::toInts() const { return toValues<std::int64_t>(*this, DType::Int64); }

double Tensor::item() const {
  if (elements() != 1) throw Error("expected a single value, but found {}", type_);
  return toDoubles()[0];
}

Tensor Tensor::viewedAs(TensorType type) const {
  if (type.bytes() != type_.bytes()) throw Error("cannot view {} as {}", type_, type);
  Tensor view = *this;
  view.type_ = std::move(type);
  return view;
}

Tensor Tensor::converted(DType dtype) const {
  if (dtype == type_.dtype) return *this;
  if (deferred_) return then({dtype, shape()}, [dtype](const Tensor& loaded) { return loaded.converted(dtype); });
  Tensor result = uninitialized({dtype, shape()});
  convertElements(type_.dtype, data(), dtype, result.data(), elements());
  return result;
}

Tensor Tensor::broadcastTo(const Shape& shape) const {
  if (broadcastShapes(type_.shape, shape) != shape) throw Error("cannot broadcast {} to {}", type_, toString(shape));
  if (product(shape) == elements()) return reshaped(shape);
  if (deferred_) return then({dtype(), shape}, [shape](const Tensor& loaded) { return loaded.broadcastTo(shape); });
  Shape aligned = type_.shape;
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  Ints strides = stridesOf(aligned);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (aligned[axis] == 1) strides[axis] = 0;
  }
  Tensor result = uninitialized({dtype(), shape});
  StridedCopy(bytesOf(dtype()), shape, strides, stridesOf(shape)).run(data(), result.data());
  return result;
}

bool Tensor::operator==(const Tensor& other) const {
  return type_ == other.type_ && (identity() == other.identity() || type_.bytes() == 0 ||
                                  std::memcmp(data(), other.data(), type_.bytes()) == 0);
}

std::size_t Tensor::countOf(std::size_t elementBytes) const {
  ensure(std::cmp_equal(elementBytes, bytesOf(dtype())), "a tensor is read at its own element width");
  return elements();
}

std::string toString(const Tensor& tensor, std::int64_t limit) {
  if (tensor.isDeferred()) return fmt::format("{} {{not read}}", tensor.type());
  const std::int64_t shown = std::min(limit, tensor.elements());
  const Tensor head =
      Tensor::fromBytes({tensor.dtype(), {shown}}, tensor.bytes().first(shown * bytesOf(tensor.dtype())));
  const std::vector<double> reals = head.toDoubles();
  const Ints integers = head.toInts();
  std::string text = fmt::format("{} {{", tensor.type());
  for (std::int64_t i = 0; i < shown; ++i) {
    if (i > 0) text += ", ";
    if (tensor.dtype() == DType::UInt64) {
      text += std::to_string(head.as<std::uint64_t>()[i]);
    } else {
      text += isFloat(tensor.dtype()) ? fmt::format("{:.7g}", reals[i]) : std::to_string(integers[i]);
    }
  }
  return text + (shown < tensor.elements() ? ", ...}" : "}");
}

}  // namespace tilestep
