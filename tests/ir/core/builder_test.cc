#include <gmock/gmock.h>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/printer.h"
#include "ir/core/rewrite.h"
#include "ir/core/verifier.h"
#include "ir/ops/registry.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

using testing::HasSubstr;

class Building : public testing::Test {
 protected:
  Program program{.operators = ops::registered()};
  GraphId graph = program.addGraph("g");
  Builder builder{program, graph, interp::evaluate};
  Value x = builder.parameter({DType::Float32, {2, 3}}, "x");
};

TEST_F(Building, ShapeFaultsSayWhatWasFound) {
  EXPECT_THAT(errorOf([&] { matmul(x, x); }), HasSubstr("cannot multiply [2,3] by [2,3]"));
  EXPECT_THAT(errorOf([&] { reshape(x, {4, -1}); }), HasSubstr("cannot reshape [2,3] to [4,-1]"));
  EXPECT_THAT(errorOf([&] { x + convert(x, DType::Int32); }), HasSubstr("float32[2,3] and int32[2,3]"));
  EXPECT_THAT(errorOf([&] { sliceAxis(x, 1, 2, 2); }), HasSubstr("cannot take"));
  EXPECT_THAT(errorOf([&] { broadcastTo(x, {1 << 30, 1 << 30, 2, 3}); }), HasSubstr("more than 2^40"));
}

TEST_F(Building, UnknownNamesSuggestTheNearest) {
  EXPECT_THAT(errorOf([&] { builder.composite("Softmx", 13, {x}); }), HasSubstr("did you mean 'Softmax'"));
  EXPECT_THAT(errorOf([&] { builder.composite("Softmax", 13, {x}, {{"axes", 1}}); }), HasSubstr("did you mean 'axis'"));
}

TEST_F(Building, ACompositeKeepsTheConstantsThatDecideItsShape) {
  const Value shape = reverse(builder.composite("Shape", 13, {x})[0], {0});
  const Value reshaped = builder.composite("Reshape", 13, {x, shape})[0].named("y");
  EXPECT_EQ(reshaped.shape(), (Shape{3, 2}));
  builder.setResults({reshaped});
  decompose(program, {graph});
  ASSERT_EQ(program[graph].ops.size(), 1);
  EXPECT_THAT(toText(program), HasSubstr("'y': float32[3,2] = reshape(%0)"));
}

TEST_F(Building, OnlyAShapeSpecialisesAGraphToItsInputs) {
  const Value size = builder.parameter({DType::Int64, {1}});
  builder.knownParameter = [](ValueId) { return Tensor::fromInts({DType::Int64, {1}}, {3}); };
  EXPECT_FALSE(builder.known(size * 2));
  EXPECT_EQ(builder.composite("Reshape", 13, {x, size * 2})[0].shape(), Shape{6});
}

TEST_F(Building, WhatPrintsIsNeverDead) {
  builder.composite("ai.graphcore::PrintTensor", 1, {exp(x)});
  log(x);
  removeDeadOps(program, graph);
  EXPECT_EQ(program[graph].ops.size(), 2);
}

TEST_F(Building, TheVerifierFindsUseBeforeDefinitionAndWrongTypes) {
  builder.setResults({exp(log(x))});
  verify(program);
  Program swapped = program, retyped = program;
  std::swap(swapped[graph].ops[0], swapped[graph].ops[1]);
  retyped[graph].values.back().type.dtype = DType::Float16;
  EXPECT_THAT(errorOf([&] { verify(swapped); }), HasSubstr("%1 is used before it is defined"));
  EXPECT_THAT(errorOf([&] { verify(retyped); }), HasSubstr("results of other types"));
}

}  // namespace
}  // namespace tilestep::test
