#include "ir/ops/graphcore/families.h"

#include "ir/core/error.h"

namespace tilestep::ops::graphcore {

void define(OpTable& table, const char* name, std::vector<std::string> attributes, Composite::Expansion expand,
            Composite::Gradient gradient) {
  Composite composite;
  composite.name = std::string("ai.graphcore::") + name;
  composite.attributes = std::move(attributes);
  composite.expand = std::move(expand);
  composite.gradient = std::move(gradient);
  table.add(std::move(composite));
}

void defineOne(OpTable& table, const char* name, std::vector<std::string> attributes,
               Value (*expand)(const CompositeCall&), Composite::Gradient gradient) {
  define(
      table, name, std::move(attributes), [expand](const CompositeCall& call) { return Values{expand(call)}; },
      std::move(gradient));
}

void requireRank(Value x, std::int64_t rank, const char* what) {
  if (x.rank() != rank) throw Error("{} must have rank {}, but is {}", what, rank, x.type());
}

void requireShape(Value x, const Shape& shape, const char* what) {
  if (x.shape() != shape) throw Error("{} must have the shape {}, but is {}", what, toString(shape), x.type());
}

Value asIndices(Value x, const char* what) {
  if (!isInteger(x.dtype())) throw Error("{} must hold integers, but is {}", what, x.type());
  return convert(x, DType::Int32);
}

Value positions(Builder& builder, std::int64_t count) { return builder.iota({DType::Int32, {count}}, 0); }

Value withUnitAxis(Value x) {
  Shape shape = x.shape();
  shape.push_back(1);
  return reshape(x, shape);
}

Shape sizesOf(Value x, std::int64_t begin, std::int64_t end) {
  const Shape shape = x.shape();
  return {shape.begin() + begin, shape.begin() + end};
}

}  // namespace tilestep::ops::graphcore
