// Operators that move elements: by their attributes, or by offsets known only at run time.

#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

/// Undefined contents are zeros too.
Value init(const CompositeCall& call) {
  return call.builder.fill({dtypeOfOnnx(call.attributes.integer("data_type")), call.attributes.ints("shape", {})}, 0);
}

/// A size of 0 keeps the operand's, as in ONNX.
Value reshapeByAttribute(const CompositeCall& call) {
  Shape shape = call.attributes.ints("shape", {});
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) shape[axis] = call.input(0).dim(axis);
  }
  return reshape(call.input(0), shape);
}

Value reverseAxes(const CompositeCall& call) {
  return reverse(call.input(0), normalizeAxes(call.attributes.ints("dimensions", {}), call.input(0).rank()));
}

Value subsample(const CompositeCall& call) {
  const Value x = call.input(0);
  Ints strides = call.attributes.ints("strides", {});
  if (std::ssize(strides) > x.rank()) throw Error("there are {} strides for {}", strides.size(), x.type());
  strides.resize(x.rank(), 1);
  Shape sizes = x.shape();
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (strides[axis] < 1) throw Error("Strides invalid. They must be positive, but are {}", toString(strides));
    sizes[axis] = ceilDiv(sizes[axis], strides[axis]);
  }
  return slice(x, Ints(x.rank()), sizes, strides);
}

/// The part of operand 0 that starts at the offsets in operand 1. It wraps around the end of an axis.
class Window {
 public:
  explicit Window(const CompositeCall& call) : shape_(call.input(0).shape()) {
    const Ints& axes = call.attributes.ints("axes");
    const Ints& sizes = call.attributes.ints("sizes");
    const Value offsets = reshape(asIndices(call.input(1), "the index"), {call.input(1).elements()});
    if (axes.empty() || sizes.size() != axes.size() || offsets.elements() != std::ssize(axes)) {
      throw Error("each axis needs one size and one offset, but there are {} axes, {} sizes and {} offsets",
                  axes.size(), sizes.size(), offsets.elements());
    }
    for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
      const std::int64_t axis = normalizeAxis(axes[i], std::ssize(shape_));
      if (sizes[i] < 1 || sizes[i] > shape_[axis]) {
        throw Error("a window of {} does not fit in axis {} of {}", sizes[i], axis, call.input(0).type());
      }
      const Value start = sliceAxis(offsets, 0, i, 1);
      cuts_.push_back({axis, (start + positions(call.builder, {sizes[i]}, 0)) % static_cast<double>(shape_[axis])});
      shape_[axis] = sizes[i];
    }
  }

  const Shape& shape() const { return shape_; }

  Value read(Value x) const {
    for (const Cut& cut : cuts_) x = take(x, cut.indices, cut.axis);
    return x;
  }

  /// `x` with `content` in the window, or combined with what is there. `content` may lack axes of size 1.
  Value write(Value x, Value content, std::optional<OpKind> combiner = {}) const {
    if (content.elements() != product(shape_)) {
      throw Error("the slice is {}, but its window has the shape {}", content.type(), toString(shape_));
    }
    Values enclosing = {x};
    for (std::size_t i = 0; i + 1 < cuts_.size(); ++i) {
      enclosing.push_back(take(enclosing.back(), cuts_[i].indices, cuts_[i].axis));
    }
    content = reshape(content, shape_);
    for (std::size_t i = cuts_.size(); i-- > 0; combiner.reset()) {
      content = put(enclosing[i], cuts_[i].indices, content, cuts_[i].axis, combiner);
    }
    return content;
  }

  Value clear(Value x) const { return write(x, x.builder().fill({x.dtype(), shape_}, 0)); }

 private:
  struct Cut {
    std::int64_t axis;
    Value indices;
  };

  Shape shape_;
  std::vector<Cut> cuts_;
};

/// A third operand gives the result its shape.
Value dynamicSlice(const CompositeCall& call) {
  const Value content = Window(call).read(call.input(0));
  return call.has(2) ? reshape(content, call.input(2).shape()) : content;
}

Value dynamicUpdate(const CompositeCall& call) { return Window(call).write(call.input(0), call.input(2)); }

Value dynamicAdd(const CompositeCall& call) { return Window(call).write(call.input(0), call.input(2), OpKind::Add); }

Value dynamicZero(const CompositeCall& call) { return Window(call).clear(call.input(0)); }

// A window never covers an element twice, so its gradients are plain reads and writes.

Values dynamicSliceGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  return {Window(call).write(fullLike(call.input(0), 0), gradients[0])};
}

Values dynamicUpdateGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Window window(call);
  return {window.clear(gradients[0]), {}, reshape(window.read(gradients[0]), call.input(2).shape())};
}

Values dynamicAddGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  return {gradients[0], {}, reshape(Window(call).read(gradients[0]), call.input(2).shape())};
}

Values dynamicZeroGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  return {Window(call).clear(gradients[0])};
}

/// Copies runs of rows from the source over rows of the destination.
Value sequenceSlice(const CompositeCall& call) {
  const Value destination = call.input(1);
  const auto perRun = [&](std::int64_t operand, const char* what) {
    return unsqueeze(asIndices(inputOfRank(call, operand, 1), what), -1);
  };
  const Value lengths = perRun(2, "the lengths");
  const Value sourceOffsets = perRun(3, "the source offsets");
  const Value destinationOffsets = perRun(4, "the destination offsets");

  const Value intoRun = positions(call.builder, {destination.dim(0)}, 0) - destinationOffsets;  // [runs, rows]
  const Value started = intoRun >= 0.0;
  const Value covered = started & (intoRun < lengths);
  const Value sourceRows = reduceMax(select(covered, intoRun + sourceOffsets, -1.0), {0}, /*keepDims=*/false);
  const Value copied = take(call.input(0), sourceRows, 0);
  expectShape("the destination", destination, copied.shape());
  if (call.attributes.flag("zeroUnused")) return copied;
  return select(alongAxis(sourceRows < 0.0, 0, destination.rank()), destination, copied);
}

}  // namespace

void addMovement(OpTable& table) {
  define(table, {"ai.graphcore::Init", 1, "", "shape data_type init_type batch_axis"}, init);
  define(table, {"ai.graphcore::Reshape", 1, "x", "shape"}, reshapeByAttribute);
  define(table, {"ai.graphcore::Reverse", 1, "x", "dimensions"}, reverseAxes);
  define(table, {"ai.graphcore::Subsample", 1, "x", "strides"}, subsample);
  define(table, {"ai.graphcore::Slice", 1, "x", "starts ends axes"}, asOnnx("Slice", 9));
  define(table, {"ai.graphcore::DepthToSpace", 1, "x", "blocksize mode"}, asOnnx("DepthToSpace", 11));

  const std::string window = "axes sizes noOverlap";
  define(table, {"ai.graphcore::DynamicSlice", 1, "x index like", window}, dynamicSlice, dynamicSliceGradient);
  define(table, {"ai.graphcore::DynamicUpdate", 1, "x index slice", window}, dynamicUpdate, dynamicUpdateGradient);
  define(table, {"ai.graphcore::DynamicAdd", 1, "x index slice", window}, dynamicAdd, dynamicAddGradient);
  define(table, {"ai.graphcore::DynamicZero", 1, "x index", window}, dynamicZero, dynamicZeroGradient);
  define(
      table,
      {"ai.graphcore::SequenceSlice", 1, "source destination lengths sourceOffsets destinationOffsets", "zeroUnused"},
      sequenceSlice);
}

}  // namespace tilestep::ops::graphcore
