#include <algorithm>

#include "interp/kernels.h"
#include "interp/threads.h"
#include "ir/numerics/elementwise.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::interp {
namespace {

/// Elements at a time, so few that repeated operands and all the steps' values stay within the first-level cache.
constexpr std::int64_t chunk = 512;

/// An operand at the result's shape, read a chunk at a time. Along its last axes it is either dense or one value.
class Reader {
 public:
  Reader(Tensor operand, const Shape& result) : operand_(std::move(operand)), outer_(result) {
    Shape own = operand_.shape();
    own.insert(own.begin(), result.size() - own.size(), 1);
    for (; !own.empty() && outer_.back() == 1; own.pop_back()) outer_.pop_back();
    repeats_ = !own.empty() && own.back() == 1;
    for (; !own.empty() && own.back() == (repeats_ ? 1 : outer_.back()); own.pop_back(), outer_.pop_back()) {
      run_ *= outer_.back();
    }
    strides_ = stridesOf(own);
    for (std::size_t axis = 0; axis < own.size(); ++axis) strides_[axis] *= own[axis] == 1 ? 0 : (repeats_ ? 1 : run_);
    // Finding each of many shorter ones would take longer than spelling them out.
    constexpr std::int64_t shortestRun = 16;
    if (!outer_.empty() && run_ < shortestRun) *this = Reader(operand_.broadcastTo(result), result);
  }

  /// In place if it can be, and otherwise in `room`, which must be the same in each call but the `isFirst`.
  const std::byte* read(std::int64_t first, std::int64_t count, std::byte* room, bool isFirst) const {
    const std::int64_t width = bytesOf(operand_.dtype());
    if (!repeats_ && outer_.empty()) return operand_.data() + first * width;
    if (!repeats_ && first % run_ + count <= run_) {
      return operand_.data() + (startOf(first / run_) + first % run_) * width;
    }
    if (outer_.empty() && !isFirst) return room;
    for (std::int64_t done = 0, run = first / run_, within = first % run_; done < count; ++run, within = 0) {
      const std::int64_t part = std::min(count - done, run_ - within);
      const std::byte* const from = operand_.data() + startOf(run) * width;
      if (repeats_) {
        fillElements(width, from, room + done * width, part);
      } else {
        std::copy_n(from + within * width, part * width, room + done * width);
      }
      done += part;
    }
    return room;
  }

 private:
  std::int64_t startOf(std::int64_t run) const {
    std::int64_t offset = 0;
    for (std::size_t axis = outer_.size(); axis-- > 0 && run > 0; run /= outer_[axis]) {
      offset += run % outer_[axis] * strides_[axis];
    }
    return offset;
  }

  Tensor operand_;
  Shape outer_;  ///< The result's axes before those of a run.
  Ints strides_;
  std::int64_t run_ = 1;
  bool repeats_ = false;
};

}  // namespace

Tensor elementwise(const Formula& formula, std::vector<Tensor> operands, const Shape& shape) {
  const TensorType type{formula.steps.back().function.resultType, shape};
  const auto spare =
      std::ranges::find_if(operands, [&](const Tensor& x) { return x.isSoleOwner() && x.type() == type; });
  Tensor result = spare != operands.end() ? *spare : Tensor::uninitialized(type);
  const std::int64_t count = result.elements(), steps = std::ssize(formula.steps);
  if (count == 0) return result;
  std::vector<Reader> readers;
  readers.reserve(operands.size());
  for (Tensor& operand : operands) readers.emplace_back(std::move(operand), shape);
  share(ceilDiv(count, chunk), steps * result.type().bytes(), [&](std::int64_t begin, std::int64_t end) {
    // A room for each step and each operand.
    struct alignas(64) Room {
      std::array<std::byte, chunk * sizeof(double) + 64> bytes;
    };
    thread_local std::vector<Room> ofThisThread;
    ofThisThread.resize(std::max(ofThisThread.size(), steps + readers.size()));
    Room* const rooms = ofThisThread.data();
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t first = index * chunk, part = std::min(chunk, count - first);
      for (std::int64_t step = 0; step < steps; ++step) {
        const auto& [function, sources] = formula.steps[step];
        std::array<const void*, 3> arrays{};
        for (int i = 0; i < arityOf(function.kind); ++i) {
          const std::int64_t source = sources.at(i);
          arrays.at(i) = source < 0
                             ? rooms[-1 - source].bytes.data()
                             : readers[source].read(first, part, rooms[steps + source].bytes.data(), index == begin);
        }
        std::byte* const last = result.data() + first * bytesOf(result.dtype());
        function.apply(arrays, step + 1 < steps ? rooms[step].bytes.data() : last, part);
      }
    }
  });
  return result;
}

Tensor elementwise(OpKind kind, const std::vector<Tensor>& operands, const TensorType& result) {
  return elementwise({{{{kind, operands.back().dtype(), result.dtype}}}}, operands, result.shape);
}

Tensor converted(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : elementwise(OpKind::Convert, {x}, {dtype, x.shape()});
}

}  // namespace tilestep::interp
