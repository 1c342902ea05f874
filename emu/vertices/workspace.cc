#include "emu/vertices/workspace.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "ir/numerics/convert.h"
#include "ir/numerics/elementwise.h"
#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/simd_kernels.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::emu {
namespace {

/// One of the two float16 numbers beside `value`, as a float32. It has no branch, so that loops of it are vectorised.
float roundedAtRandom(float value, std::uint32_t draw) {
  constexpr std::uint32_t droppedBits = 13, signBit = 1U << 31U, infinity = 0x7F800000, smallestNormal = 0x38800000;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t size = bits & ~signBit;
  const std::uint32_t normal = (size + (draw >> (32 - droppedBits))) >> droppedBits << droppedBits;
  // Float16's subnormals are the multiples of 2^-24. This counts in 2^-20 of one.
  const auto steps = static_cast<std::int32_t>(std::bit_cast<float>(std::min(size, smallestNormal)) * 0x1p44F);
  const std::int32_t multiple = (steps + static_cast<std::int32_t>(draw >> 12U)) / (1 << 20);
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(multiple) * 0x1p-24F);
  return std::bit_cast<float>(size >= infinity ? bits
                                               : (size < smallestNormal ? subnormal : normal) | (bits & signBit));
}

TILESTEP_FOR_EACH_VECTOR_WIDTH
void roundAtRandom(const float* values, float* rounded, std::int64_t count, std::uint64_t key, std::int64_t firstDraw) {
  for (std::int64_t i = 0; i < count; ++i) {
    rounded[i] = roundedAtRandom(values[i], scalar::randomBits(firstDraw + i, key >> 32U, key));
  }
}

TILESTEP_FOR_EACH_VECTOR_WIDTH
void addAtRandom(float* sums, const float* terms, std::int64_t count, std::uint64_t key) {
  for (std::int64_t i = 0; i < count; ++i) {
    const float sum = roundedAtRandom(sums[i] + terms[i], scalar::randomBits(i, key >> 32U, key));
    sums[i] = std::abs(sum) > largestFloat16 ? sum * std::numeric_limits<float>::infinity() : sum;
  }
}

}  // namespace

struct Workspace::Pool {
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<std::vector<Line>> arrays;

  static Pool& ofThisThread() {
    thread_local Pool pool;
    return pool;
  }
};

Workspace::Workspace() : pool_(Pool::ofThisThread()) {}

std::byte* Workspace::take(DType dtype, std::int64_t count) {
  if (taken_ == pool_.arrays.size()) pool_.arrays.emplace_back();
  std::vector<Pool::Line>& array = pool_.arrays[taken_++];
  const std::size_t lines = static_cast<std::size_t>(count * bytesOf(dtype)) / sizeof(Pool::Line) + 1;
  if (array.size() < lines) array.resize(lines);
  return reinterpret_cast<std::byte*>(array.data());
}

const std::byte* Workspace::converted(DType from, const std::byte* source, DType to, std::int64_t count) {
  if (from == to) return source;
  std::byte* const array = take(to, count);
  convertElements(from, source, to, array, count);
  return array;
}

const std::byte* Workspace::repeated(DType dtype, const std::byte* element, std::int64_t count) {
  std::byte* const array = take(dtype, count);
  fillElements(bytesOf(dtype), element, array, count);
  return array;
}

const std::byte* Workspace::input(const VertexCall& call, std::size_t index, DType dtype, std::int64_t count) {
  if (call.tiles() == 1) return call.inputs[index];
  std::byte* const array = take(dtype, count * call.tiles());
  const StridedCopy copy(count * bytesOf(dtype), {});
  for (std::int64_t i = 0; i < call.tiles(); ++i) {
    copy.run(call.inputs[index] + call.gang[i] * call.tileStride, array + i * copy.runBytes());
  }
  return array;
}

const std::byte* Workspace::input(const VertexCall& call, std::size_t index, DType dtype,
                                  const std::vector<bool>& repeats, std::span<const std::int64_t> block) {
  std::array<StridedCopy::Loop, maxRank + 2> loops;  // A convolution's groups take one more axis than its result has.
  std::int64_t stored = 1, count = 1;
  for (std::size_t axis = block.size(); axis-- > 0;) {
    loops.at(1 + axis) = {block[axis], repeats[axis] ? 0 : stored, count};
    stored *= repeats[axis] ? 1 : block[axis];
    count *= block[axis];
  }
  const std::byte* const source = input(call, index, dtype, stored);
  if (stored == count) return source;
  if (stored * call.tiles() == 1) return repeated(dtype, source, count);
  loops[0] = {call.tiles(), stored, count};
  std::byte* const array = take(dtype, count * call.tiles());
  StridedCopy(bytesOf(dtype), std::span(loops).first(1 + block.size())).run(source, array);
  return array;
}

std::byte* Workspace::output(const VertexCall& call, DType dtype, std::int64_t count) {
  return call.tiles() == 1 ? call.outputs[0] : take(dtype, count * call.tiles());
}

void Workspace::storeOutput(const VertexCall& call, DType from, const std::byte* values, DType to, std::int64_t count) {
  if (call.tiles() == 1) {
    if (values != call.outputs[0] || from != to) storeRounded(call, from, values, to, call.outputs[0], count);
    return;
  }
  const std::byte* rounded = values;
  if (from != to) {
    std::byte* const array = take(to, count * call.tiles());
    storeRounded(call, from, values, to, array, count);
    rounded = array;
  }
  const StridedCopy copy(count * bytesOf(to), {});
  for (std::int64_t i = 0; i < call.tiles(); ++i) {
    copy.run(rounded + i * copy.runBytes(), call.outputs[0] + call.gang[i] * call.tileStride);
  }
}

void storeRounded(const VertexCall& call, DType from, const std::byte* source, DType to, std::byte* target,
                  std::int64_t count) {
  if (call.noise == nullptr || from != DType::Float32 || to != DType::Float16) {
    convertElements(from, source, to, target, count * call.tiles());
    return;
  }
  const std::uint64_t firstKey = (*call.noise)++;
  const auto* values = reinterpret_cast<const float*>(source);
  std::array<float, 256> rounded;
  std::int64_t held = 0;
  const auto flush = [&] {
    convertElements(from, rounded.data(), to, target, held);
    target += std::exchange(held, 0) * bytesOf(to);
  };
  for (const std::int64_t tile : call.gang) {
    const std::uint64_t key = firstKey + tile * VertexCall::noisePerTile;
    for (std::int64_t done = 0, part = 0; done < count; done += part, values += part) {
      if (held == std::ssize(rounded)) flush();
      part = std::min(count - done, std::ssize(rounded) - held);
      roundAtRandom(values, rounded.data() + held, part, key, done);
      held += part;
    }
  }
  flush();
}

void addAsFloat16(const VertexCall& call, std::byte* sums, std::byte* terms, std::int64_t count) {
  if (call.noise != nullptr) {
    addAtRandom(reinterpret_cast<float*>(sums), reinterpret_cast<float*>(terms), count, (*call.noise)++);
    return;
  }
  combineInto(OpKind::Add, DType::Float32, sums, terms, count);
  convertElements(DType::Float32, sums, DType::Float16, terms, count);
  convertElements(DType::Float16, terms, DType::Float32, sums, count);
}

}  // namespace tilestep::emu
