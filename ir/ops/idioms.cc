#include "ir/ops/idioms.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tilestep::ops {
namespace {

constexpr std::int64_t maxTableElements = std::int64_t{1} << 26;

/// With more runs than this, one gather stands for the slices. It is still a static exchange on the device.
constexpr std::size_t maxRuns = 8;

struct Run {
  std::int64_t start;
  std::int64_t size;
  std::int64_t step;
};

/// Cuts indices into arithmetic progressions, giving up after `maxRuns` + 1.
std::vector<Run> runsOf(const Ints& indices) {
  std::vector<Run> runs;
  for (const std::int64_t index : indices) {
    if (!runs.empty() && runs.back().size == 1) runs.back().step = index - runs.back().start;
    if (!runs.empty() && index == runs.back().start + runs.back().size * runs.back().step) {
      ++runs.back().size;
    } else {
      runs.push_back({index, 1, 1});
      if (runs.size() > maxRuns) break;
    }
  }
  return runs;
}

bool repeatsEach(const Ints& indices, std::int64_t size) {
  const std::int64_t count = std::ssize(indices);
  if (count % size != 0) return false;
  for (std::int64_t i = 0; i < count; ++i) {
    if (indices[i] != i / (count / size)) return false;
  }
  return true;
}

DType indexTypeFor(std::int64_t size) {
  return size <= std::numeric_limits<std::int32_t>::max() ? DType::Int32 : DType::Int64;
}

void expectIndices(Value indices) {
  if (!isInteger(indices.dtype())) throw Error("indices must be integers, but are {}", indices.type());
}

/// In two passes: the mean of squares less the squared mean would cancel.
Statistics statisticsOf(Value x, const Ints& axes, Operand epsilon, bool centered) {
  Statistics found;
  if (centered) {
    found.mean = reduceMean(x, axes);
    x = x - found.mean;
  }
  found.variance = reduceMean(x * x, axes);
  found.inverseDeviation = 1 / sqrt(found.variance + epsilon);
  found.standard = x * found.inverseDeviation;
  return found;
}

}  // namespace

Ints axesBetween(std::int64_t first, std::int64_t last) {
  Ints axes(std::max<std::int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape part(const Shape& shape, std::int64_t first, std::int64_t last) {
  last = std::min(last, std::ssize(shape));
  return {shape.begin() + std::min(first, last), shape.begin() + last};
}

Ints joined(Ints head, const Ints& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

void checkTableSize(const Shape& shape) {
  checkShape(shape);
  if (product(shape) > maxTableElements) {
    throw Error("it needs a table of shape {}, past the limit of {} elements", toString(shape), maxTableElements);
  }
}

Value integers(Builder& builder, const Ints& values, DType dtype) {
  return builder.constant(Tensor::fromInts({dtype, {std::ssize(values)}}, values));
}

Value reals(Builder& builder, const std::vector<double>& values, DType dtype) {
  return builder.constant(Tensor::fromDoubles({dtype, {std::ssize(values)}}, values));
}

Value positions(Builder& builder, const Shape& shape, std::int64_t axis) {
  axis = normalizeAxis(axis, std::ssize(shape));
  checkTableSize({shape[axis]});
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return builder.iota({DType::Int32, line}, axis);
}

Value floorMod(Value x, Value divisor) {
  const Value remainder = x % divisor;
  if (isInteger(x.dtype()) && !isSigned(x.dtype())) return remainder;
  const Value signsDiffer = ~equal(remainder, 0) & ((remainder < 0) ^ (divisor < 0));
  const Value result = select(signsDiffer, remainder + divisor, remainder);
  // A float's zero has the divisor's sign too.
  return isFloat(x.dtype()) ? select(equal(result, 0), sign(divisor) * abs(result), result) : result;
}

Value unsqueeze(Value x, std::int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalizeAxis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value pick(Value x, std::int64_t axis, std::int64_t index) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + normalizeAxis(axis, x.rank()));
  return reshape(sliceAxis(x, axis, index, 1), shape);
}

Value stack(const Values& parts, std::int64_t axis) {
  Values layers;
  for (const Value layer : parts) layers.push_back(unsqueeze(layer, axis));
  return concat(layers, axis);
}

Value alongAxis(Value vector, std::int64_t axis, std::int64_t rank) {
  Shape shape(rank, 1);
  shape[normalizeAxis(axis, rank)] = vector.elements();
  return reshape(vector, shape);
}

Value repeatEach(Value x, std::int64_t axis, std::int64_t times) {
  if (times == 1) return x;
  axis = normalizeAxis(axis, x.rank());
  Shape shape = x.shape();
  Shape spread = shape;
  spread.insert(spread.begin() + axis + 1, times);
  const Value repeated = broadcastTo(unsqueeze(x, axis + 1), spread);
  shape[axis] *= times;
  return reshape(repeated, shape);
}

Value takeKnown(Value x, const Ints& indices, std::int64_t axis) {
  const std::int64_t size = x.dim(axis);
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= size) throw Error("index {} is out of range for axis {} of {}", index, axis, x.type());
  }
  if (indices.empty()) return sliceAxis(x, axis, 0, 0);
  if (repeatsEach(indices, size)) return repeatEach(x, axis, std::ssize(indices) / size);
  const std::vector<Run> runs = runsOf(indices);
  if (runs.size() > maxRuns) return take(x, integers(x.builder(), indices, indexTypeFor(size)), axis);
  Values parts;
  for (const Run& run : runs) {
    parts.push_back(run.step == 0 ? repeatEach(sliceAxis(x, axis, run.start, 1), axis, run.size)
                                  : sliceAxis(x, axis, run.start, run.size, run.step));
  }
  return concat(parts, axis);
}

Value wrapIndices(Value indices, std::int64_t size) {
  expectIndices(indices);
  if (!isSigned(indices.dtype())) return indices;
  if (bytesOf(indices.dtype()) < bytesOf(indexTypeFor(size))) indices = convert(indices, indexTypeFor(size));
  return select((indices < 0) & (indices >= -size), indices + size, indices);
}

Value flatIndices(const Values& indices, const Shape& shape) {
  ensure(!indices.empty() && indices.size() == shape.size(), "there are indices for each axis");
  if (indices.size() == 1) return indices.front();
  Value flat;
  Value inside;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Value here = (indices[axis] >= 0) & (indices[axis] < shape[axis]);
    const Value index = convert(indices[axis], indexTypeFor(product(shape)));
    flat = flat ? flat * shape[axis] + index : index;
    inside = inside ? inside & here : here;
  }
  return select(inside, flat, -1);
}

Value takeAlongAxis(Value data, Value indices, std::int64_t axis) {
  expectIndices(indices);
  const Value lines = moveAxis(indices, axis, -1);
  const std::int64_t rows = product(part(lines.shape(), 0, lines.rank() - 1));
  const Value taken = gather(reshape(moveAxis(data, axis, -1), {rows, data.dim(axis), 1}),
                             reshape(lines, {rows, lines.dim(-1)}), StrayIndex::Refuse);
  return moveAxis(reshape(taken, lines.shape()), -1, axis);
}

Value argExtreme(OpKind combiner, Value x, std::int64_t axis, bool last) {
  if (x.dim(axis) == 0) throw Error("axis {} of {} is empty, so it has no extreme element", axis, x.type());
  Value hit = equal(x, reduce(combiner, x, {axis}));
  if (isFloat(x.dtype())) hit = hit | isNan(x);
  const Value candidates = select(hit, positions(x.builder(), x.shape(), axis), last ? -1 : x.dim(axis));
  return reduce(last ? OpKind::Max : OpKind::Min, candidates, {axis});
}

Value unitOf(Value x, const Ints& axes) {
  const bool isDouble = x.dtype() == DType::Float64;
  const double least = isDouble ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  const DType bits = bitsTypeOf(x.dtype());
  // Infinity has every bit of the exponent, and no other.
  const Value exponentBits = bitcast(x.builder().scalar(x.dtype(), std::numeric_limits<double>::infinity()), bits);
  return clamp(bitcast(bitcast(reduceMax(abs(x), axes), bits) & exponentBits, x.dtype()), least, 1 / least);
}

Statistics standardize(Value x, const Ints& axes, double epsilon, bool centered) {
  if (x.dtype() != DType::BFloat16) return statisticsOf(widen(x), axes, epsilon, centered);

  // Elements far below the root of epsilon do not matter, and must not scale epsilon out of range.
  const Value wide = widen(x);
  const Value unit = maximum(unitOf(wide, axes), std::exp2(std::floor(std::log2(std::abs(epsilon)) / 2)));
  const Value scale = 1 / unit;
  const Value scaledEpsilon = maximum(epsilon * scale * scale, std::numeric_limits<float>::min());
  const Statistics scaled = statisticsOf(wide * scale, axes, scaledEpsilon, centered);
  return {centered ? scaled.mean * unit : Value{}, scaled.variance * unit * unit,
          select(equal(scaled.variance, 0), 1 / std::sqrt(epsilon), scaled.inverseDeviation * scale), scaled.standard};
}

Value logOfPowers(Value shifted, const Ints& axes) {
  const Value peaks = select(equal(shifted, 0), fullLike(shifted, 1), 0);
  return unary(OpKind::Log1p, reduceSum(exp(shifted) - peaks, axes) + (reduceSum(peaks, axes) - 1));
}

Value unpackBits(Value bytes, std::int64_t bits) {
  bytes = unsqueeze(bytes, bytes.rank());
  if (bits == 8) return bytes;
  Ints shifts = range(8 / bits);
  for (std::int64_t& shift : shifts) shift *= bits;
  return binary(OpKind::ShiftRight, bytes, integers(bytes.builder(), shifts, DType::UInt8)) & ((1 << bits) - 1);
}

Value softmax(Value x, const Ints& axes) {
  const Value powers = exp(x - reduceMax(x, axes));
  // One division for each row, not each element. The sum is at least 1, so its reciprocal is in range.
  return powers * (1 / reduceSum(powers, axes));
}

Value logSoftmax(Value x, const Ints& axes) {
  const Value shifted = x - reduceMax(x, axes);
  return shifted - logOfPowers(shifted, axes);
}

}  // namespace tilestep::ops
