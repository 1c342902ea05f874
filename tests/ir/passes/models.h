#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/core/engine.h"
#include "ir/ops/registry.h"
#include "ir/passes/pipeline.h"
#include "tests/support/tensors.h"

namespace tilestep::test {

/// A forward graph under construction, with seeded weights.
class Model {
 public:
  explicit Model(unsigned seed = 0) : builder(program, program.addGraph("forward")), random(seed) {}

  Value input(const std::string& name, const Shape& shape) { return builder.parameter({DType::Float32, shape}, name); }
  Value weight(const std::string& name, const Shape& shape);
  /// Annotates the ops that follow.
  void on(std::int64_t ipu, std::optional<std::int64_t> stage = {});

  /// Verifies the program after every pass, and at the end that it is placed as the emulator needs.
  passes::Step build(const passes::StepOptions& options) const;

  Program program{.operators = ops::registered()};
  Builder builder;
  std::mt19937 random;
};

/// x -> h0 -> h1 -> ... -> loss: one dense layer for each entry of `ipus`, which is also a stage.
void addChain(Model& model, const Ints& ipus, std::int64_t width = 4);

passes::Training sgd(double learningRate);

/// What the host sees of some runs.
struct Outcome {
  std::map<std::string, std::vector<Tensor>> anchors;  ///< By transfer, then by replica.
  std::map<std::string, Tensor> weights;  ///< Of the last replica: the variables whose names start with 'w'.

  bool operator==(const Outcome&) const = default;
};

/// What the host sends: it depends only on the input's name and type, the transfer and the replica.
Tensor inputItem(const std::string& name, const TensorType& type, std::int64_t transfer, std::int64_t replica = 0);

Outcome runOn(Engine& engine, const Program& program, int runs = 1, const std::string& entry = "main");
Outcome interpretStep(const Program& program, int runs = 1, const std::string& entry = "main");

}  // namespace tilestep::test
