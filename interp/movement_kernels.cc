#include <algorithm>

#include "interp/kernels.h"
#include "interp/threads.h"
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

/// A strided copy, shared out along its first axis that has more than one element.
void copy(DType dtype, const Shape& counts, const std::byte* source, const Ints& sourceStrides, std::byte* target,
          const Ints& targetStrides) {
  const std::int64_t width = bytesOf(dtype), elements = product(counts);
  if (elements <= 1) {
    std::copy_n(source, elements * width, target);
    return;
  }
  const auto axis = std::ranges::find_if(counts, [](std::int64_t count) { return count > 1; }) - counts.begin();
  share(counts[axis], elements * width, [&](std::int64_t begin, std::int64_t end) {
    Shape part = counts;
    part[axis] = end - begin;
    StridedCopy(width, part, sourceStrides, targetStrides)
        .run(source + begin * sourceStrides[axis] * width, target + begin * targetStrides[axis] * width);
  });
}

void paste(const Tensor& part, Tensor& whole, const Ints& starts, const Ints& steps) {
  if (part.elements() == 0) return;
  const Window window(whole.type(), starts, steps);
  copy(part.dtype(), part.shape(), part.data(), stridesOf(part.shape()), whole.data() + window.byteOffset,
       window.strides);
}

constexpr std::int64_t noRow = -1;

/// The row of all the data that each index names, or noRow if it is out of range.
Ints rowsOf(const Tensor& data, const Tensor& indices, bool strict) {
  const std::int64_t size = data.shape()[1], perBatch = indices.shape()[1];
  Ints rows = indices.toInts();
  for (std::int64_t i = 0; std::int64_t& row : rows) {
    const bool isInRange = row >= 0 && row < size;
    if (!isInRange && strict) throw Error("index {} is out of range for an axis of size {}", row, size);
    row = isInRange ? i / perBatch * size + row : noRow;
    ++i;
  }
  return rows;
}

}  // namespace

Tensor pick(const Tensor& x, const Shape& shape, const Ints& strides) {
  Tensor result = Tensor::uninitialized({x.dtype(), shape});
  copy(x.dtype(), shape, x.data(), strides, result.data(), stridesOf(shape));
  return result;
}

Tensor transpose(const Tensor& x, const Ints& permutation) {
  return pick(x, permuted(x.shape(), permutation), permuted(stridesOf(x.shape()), permutation));
}

Tensor slice(const Tensor& x, const Ints& starts, const Ints& sizes, const Ints& steps) {
  Tensor result = Tensor::uninitialized({x.dtype(), sizes});
  if (result.elements() == 0) return result;
  const Window window(x.type(), starts, steps);
  copy(x.dtype(), sizes, x.data() + window.byteOffset, window.strides, result.data(), stridesOf(sizes));
  return result;
}

Tensor pad(const Tensor& x, const Tensor& value, const Ints& low, const Ints& interior, const Shape& result) {
  Tensor padded = Tensor::uninitialized({x.dtype(), result});
  copy(x.dtype(), {padded.elements()}, value.data(), {0}, padded.data(), {1});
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
  const Ints rows = rowsOf(data, indices, strict);
  Tensor result = Tensor::uninitialized({data.dtype(), {data.shape()[0], indices.shape()[1], data.shape()[2]}});
  const std::int64_t rowBytes = data.shape()[2] * bytesOf(data.dtype());
  const std::byte* const source = data.data();
  share(std::ssize(rows), result.type().bytes(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      std::byte* const target = result.data() + i * rowBytes;
      rows[i] == noRow ? std::fill_n(target, rowBytes, std::byte{})
                       : std::copy_n(source + rows[i] * rowBytes, rowBytes, target);
    }
  });
  return result;
}

Tensor scatter(Tensor data, const Tensor& indices, const Tensor& updates, std::optional<OpKind> combiner, bool strict) {
  if (const DType wide = accumulatorOf(data.dtype()); combiner && wide != data.dtype()) {
    return scatter(data.converted(wide), indices, updates.converted(wide), combiner, strict).converted(data.dtype());
  }
  if (!data.isSoleOwner()) data = Tensor::fromBytes(data.type(), data.bytes());
  const std::int64_t width = data.shape()[2], rowBytes = width * bytesOf(data.dtype());
  for (std::int64_t i = 0; const std::int64_t row : rowsOf(data, indices, strict)) {
    const std::byte* const update = updates.data() + i++ * rowBytes;
    if (row == noRow) continue;
    if (combiner) {
      combineInto(*combiner, data.dtype(), data.data() + row * rowBytes, update, width);
    } else {
      std::copy_n(update, rowBytes, data.data() + row * rowBytes);
    }
  }
  return data;
}

}  // namespace tilestep::interp
