#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ir/numerics/shape.h"

namespace tilestep {

/// A dense row-major array on the host. Copies share their bytes, so write only to a tensor that you just made.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;

  static Tensor uninitialized(TensorType type);
  static Tensor zeros(TensorType type);
  static Tensor fromBytes(TensorType type, std::span<const std::byte> bytes);
  /// Uses the bytes in place. They must be aligned, hold valid elements, and outlive the tensor and its copies.
  static Tensor borrowing(TensorType type, std::byte* bytes);
  /// Calls `load` when its bytes are first needed, which may be never. So do its views and conversions.
  static Tensor deferred(TensorType type, std::function<Tensor()> load);
  /// These three round or wrap their values to the dtype, as the Convert primitive does.
  static Tensor fromDoubles(TensorType type, const std::vector<double>& values);
  static Tensor fromInts(TensorType type, const Ints& values);
  static Tensor scalar(DType dtype, double value);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  std::int64_t rank() const { return type_.rank(); }
  std::int64_t elements() const { return type_.elements(); }

  bool isDeferred() const { return deferred_ != nullptr; }
  /// False if it is deferred and cannot be loaded.
  bool isAvailable() const;
  /// Whether its bytes are its own and no other tensor has them, so that it may be written to.
  bool isSoleOwner() const { return data_.use_count() == 1; }
  /// The same for tensors that share their bytes. It loads nothing.
  const void* identity() const { return deferred_ ? static_cast<const void*>(deferred_.get()) : data_.get(); }
  /// `function(*this)`, which is of `type`. It is deferred if this is.
  Tensor then(const TensorType& type, const std::function<Tensor(const Tensor&)>& function) const;

  std::byte* data() { return deferred_ ? load() : data_.get(); }
  const std::byte* data() const { return deferred_ ? load() : data_.get(); }
  std::span<const std::byte> bytes() const { return {data(), static_cast<std::size_t>(type_.bytes())}; }

  /// The elements as T, which must be as wide as the dtype.
  template <class T>
  std::span<T> as() {
    return {reinterpret_cast<T*>(data()), countOf(sizeof(T))};
  }
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data()), countOf(sizeof(T))};
  }

  std::vector<double> toDoubles() const;
  Ints toInts() const;
  /// The value of a one-element tensor; throws for any other.
  double item() const;

  /// The same bytes under another type of the same size.
  Tensor viewedAs(TensorType type) const;
  Tensor reshaped(Shape shape) const { return viewedAs({dtype(), std::move(shape)}); }
  /// Item `index` of the tensors of type `item` that lie back to back in this one. It shares their bytes.
  Tensor itemAt(const TensorType& item, std::int64_t index) const;
  Tensor converted(DType dtype) const;
  /// NumPy's broadcast_to. This is how a fill, which is stored as one element, is materialised.
  Tensor broadcastTo(const Shape& shape) const;

  /// Same type and same bits.
  bool operator==(const Tensor& other) const;

 private:
  struct Deferred;

  std::byte* load() const;
  std::size_t countOf(std::size_t elementBytes) const;

  TensorType type_{DType::Float32, {0}};
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<Deferred> deferred_;
};

/// The type and the first `limit` values, as in "float32[3] {1, 2, 3}".
std::string toString(const Tensor& tensor, std::int64_t limit = 8);

}  // namespace tilestep
