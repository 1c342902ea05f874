#include <cstring>

#include "interp/kernels.h"
#include "ir/base/error.h"
#include "ir/numerics/elementwise.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::interp {
namespace {

/// The elements of an array that start at `starts` and lie `steps` apart.
struct Window {
  Window(const TensorType& type, const Ints& starts, const Ints& steps) : strides(stridesOf(type.shape)) {
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      byteOffset += starts[axis] * strides[axis] * bytesOf(type.dtype);
      strides[axis] *= steps[axis];
    }
  }

  std::int64_t byteOffset = 0;
  Ints strides;
};

void paste(const Tensor& part, Tensor& whole, const Ints& starts, const Ints& steps) {
  if (part.elements() == 0) return;
  const Window window(whole.type(), starts, steps);
  StridedCopy(bytesOf(part.dtype()), part.shape(), stridesOf(part.shape()), window.strides)
      .run(part.data(), whole.data() + window.byteOffset);
}

/// Calls `visit(row of the data, row of the gathered or scattered values)` for each index that is in range.
template <class Visitor>
void forEachIndex(const Tensor& data, const Tensor& indices, bool strict, const Visitor& visit) {
  const std::int64_t size = data.shape()[1], perBatch = indices.shape()[1];
  const Ints values = indices.toInts();
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] >= 0 && values[i] < size) {
      visit(i / perBatch * size + values[i], i);
    } else if (strict) {
      throw Error("index {} is out of range for an axis of size {}", values[i], size);
    }
  }
}

}  // namespace

Tensor transpose(const Tensor& x, const Ints& permutation) {
  Tensor result = Tensor::uninitialized({x.dtype(), permuted(x.shape(), permutation)});
  StridedCopy(bytesOf(x.dtype()), result.shape(), permuted(stridesOf(x.shape()), permutation),
              stridesOf(result.shape()))
      .run(x.data(), result.data());
  return result;
}

Tensor slice(const Tensor& x, const Ints& starts, const Ints& sizes, const Ints& steps) {
  Tensor result = Tensor::uninitialized({x.dtype(), sizes});
  if (result.elements() == 0) return result;
  const Window window(x.type(), starts, steps);
  StridedCopy(bytesOf(x.dtype()), sizes, window.strides, stridesOf(sizes))
      .run(x.data() + window.byteOffset, result.data());
  return result;
}

Tensor pad(const Tensor& x, const Tensor& value, const Ints& low, const Ints& interior, const Shape& result) {
  Tensor padded = Tensor::uninitialized({x.dtype(), result});
  StridedCopy(bytesOf(x.dtype()), {padded.elements()}, {0}, {1}).run(value.data(), padded.data());
  Ints steps = interior;
  for (std::int64_t& step : steps) ++step;
  paste(x, padded, low, steps);
  return padded;
}

Tensor concat(const std::vector<Tensor>& parts, std::int64_t axis, const Shape& result) {
  Tensor whole = Tensor::uninitialized({parts[0].dtype(), result});
  Ints starts(result.size(), 0);
  for (const Tensor& part : parts) {
    paste(part, whole, starts, Ints(result.size(), 1));
    starts[axis] += part.shape()[axis];
  }
  return whole;
}

Tensor gather(const Tensor& data, const Tensor& indices, bool strict) {
  Tensor result = Tensor::zeros({data.dtype(), {data.shape()[0], indices.shape()[1], data.shape()[2]}});
  const std::int64_t rowBytes = data.shape()[2] * bytesOf(data.dtype());
  forEachIndex(data, indices, strict, [&](std::int64_t from, std::int64_t to) {
    std::memcpy(result.data() + to * rowBytes, data.data() + from * rowBytes, rowBytes);
  });
  return result;
}

Tensor scatter(const Tensor& data, const Tensor& indices, const Tensor& updates, std::optional<OpKind> combiner,
               bool strict) {
  if (const DType wide = accumulatorOf(data.dtype()); combiner && wide != data.dtype()) {
    return scatter(data.converted(wide), indices, updates.converted(wide), combiner, strict).converted(data.dtype());
  }
  Tensor result = Tensor::fromBytes(data.type(), data.bytes());
  const std::int64_t width = data.shape()[2], rowBytes = width * bytesOf(data.dtype());
  forEachIndex(data, indices, strict, [&](std::int64_t to, std::int64_t from) {
    if (combiner) {
      combineInto(*combiner, data.dtype(), result.data() + to * rowBytes, updates.data() + from * rowBytes, width);
    } else {
      std::memcpy(result.data() + to * rowBytes, updates.data() + from * rowBytes, rowBytes);
    }
  });
  return result;
}

}  // namespace tilestep::interp
