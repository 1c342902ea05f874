#include <gmock/gmock.h>

#include <set>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/passes/editing.h"
#include "tests/ir/passes/models.h"

namespace tilestep::test {
namespace {

using namespace passes;
using testing::StartsWith;

std::int64_t countOps(const Program& program, const std::function<bool(const Op&)>& matches) {
  std::int64_t count = 0;
  for (const Graph& graph : program.graphs) count += std::ranges::count_if(graph.ops, matches);
  return count;
}

StepOptions pipelined(std::int64_t batches, std::vector<Anchor> anchors, std::optional<Training> training = {}) {
  return {.batches = batches,
          .anchors = std::move(anchors),
          .sharding = Sharding::Manual,
          .pipelining = Pipelining::Implicit,
          .training = std::move(training),
          .strict = true};
}

TEST(Anchors, EachTypeReturnsItsMicroBatches) {
  Model model;
  const Value x = model.input("x", {});
  model.input("unused", {});
  for (const char* name : {"every", "final", "sum"}) alias(x).named(name);
  const Step step = model.build({.batches = 3,
                                 .innerBatches = 2,
                                 .anchors = {{"x"},
                                             {"every", AnchorType::EveryN, 3, {TileSet::Io}},
                                             {"final", AnchorType::Final},
                                             {"sum", AnchorType::Sum}}});
  EXPECT_EQ(step.inputs.size(), 1);
  EXPECT_EQ(step.anchors.at("every").transfers, 2);

  const Outcome outcome = interpretStep(step.program, 2);
  std::vector<Tensor> items;
  std::array<double, 2> sums{};
  for (const std::int64_t i : range(12)) {
    items.push_back(inputItem("x", x.type(), i));
    sums.at(i / 6) += items.back().item();
  }
  EXPECT_EQ(outcome.anchors.at("x"), items);
  EXPECT_EQ(outcome.anchors.at("every"), (std::vector{items[2], items[5], items[8], items[11]}));
  EXPECT_EQ(outcome.anchors.at("final"), (std::vector{items[5], items[11]}));
  for (const int run : {0, 1}) EXPECT_NEAR(outcome.anchors.at("sum").at(run).item(), sums.at(run), 1e-6);
}

TEST(Anchors, WithoutHostIoAreVariables) {
  Model model;
  (model.input("x", {2}) * 2).named("y");
  const Step step = model.build({.batches = 2, .anchors = {{"y"}}, .hostIo = false});
  EXPECT_TRUE(step.program.streams.empty());
  const auto engine = interp::makeInterpreter(step.program);
  engine->write(step.inputs.at("x").variable, 0, floats({2}, {1, 4}));
  engine->run("main", {});
  EXPECT_EQ(engine->read(step.anchors.at("y").variable, 0), floats({2}, {2, 8}));
}

/// loss = 3w, so each micro-batch adds 3 to the gradient.
void addLinearLoss(Model& model) {
  const VariableId w = model.program.add(Variable{"w", {DType::Float32, {}}, floats({}, {100})});
  (model.builder.read(w).named("w") * 3).named("loss");
}

std::vector<double> itemsOf(const std::vector<Tensor>& scalars) {
  std::vector<double> items;
  for (const Tensor& scalar : scalars) items.push_back(scalar.item());
  return items;
}

TEST(Anchors, AWeightIsReadAfterItsUpdateButBeforeThatOfItsBatch) {
  Model model;
  addLinearLoss(model);
  const auto weights = [&](std::int64_t inner) {
    const Step step = model.build({.batches = 2, .innerBatches = inner, .anchors = {{"w"}}, .training = sgd(1)});
    return itemsOf(interpretStep(step.program).anchors.at("w"));
  };
  EXPECT_EQ(weights(1), (std::vector<double>{97, 94}));
  EXPECT_EQ(weights(2), (std::vector<double>{100, 100, 94, 94}));
}

TEST(Anchors, OfTheUpdateHoldWhatTheLastOneComputed) {
  Model model;
  addLinearLoss(model);
  Training training = sgd(1);
  training.optimizer.defaults["lossScaling"] = {4, false};
  const Step step = model.build({.batches = 2,
                                 .innerBatches = 2,
                                 .replicas = 2,
                                 .anchors = {{"UpdatedVar___w"},
                                             {"FinalReducedGradient___w", AnchorType::Final},
                                             {"AcclIntoReduce___w", AnchorType::Sum},
                                             {"lossScaling_FLOAT", AnchorType::Final}},
                                 .training = training});
  Outcome outcome = interpretStep(step.program);
  EXPECT_EQ(itemsOf(outcome.anchors["UpdatedVar___w"]), (std::vector<double>{100, 100, 100, 100, 88, 88, 88, 88}));
  EXPECT_EQ(itemsOf(outcome.anchors["FinalReducedGradient___w"]), (std::vector<double>{48, 48}));
  EXPECT_EQ(outcome.anchors["AcclIntoReduce___w"][0].item(), 2 * (12 + 24));
  EXPECT_EQ(outcome.anchors["lossScaling_FLOAT"][0].item(), 4);
}

TEST(Training, ReducesOverMicroBatchesAndTheReplicasThatShareAWeight) {
  Model model;
  addLinearLoss(model);
  const auto trained = [&](GradientReduction reduction, std::int64_t sharers) {
    Training training = sgd(1);
    training.reduction = reduction;
    return interpretStep(
               model
                   .build(
                       {.innerBatches = 2, .replicas = 4, .weightGroups = {{"w", {sharers, 1}}}, .training = training})
                   .program)
        .weights["w"]
        .item();
  };
  EXPECT_EQ(trained(GradientReduction::Sum, 4), 76);
  EXPECT_EQ(trained(GradientReduction::Sum, 2), 88);
  EXPECT_EQ(trained(GradientReduction::Mean, 4), 97);
  EXPECT_EQ(trained(GradientReduction::RunningMean, 2), 97);
}

TEST(Training, ACombinedVelocityIsItsOwnAccumulator) {
  Model model;
  addLinearLoss(model);
  Training training = sgd(1);
  training.optimizer.defaults["momentum"] = {0.5};
  training.optimizer.defaults["velocityScaling"] = {2};
  training.optimizer.defaults["nesterov"] = {0};
  const Step step = model.build({.batches = 2, .innerBatches = 2, .anchors = {{"Accl___w"}}, .training = training});
  EXPECT_EQ(step.optimizerState.size(), 1);
  Outcome outcome = interpretStep(step.program);
  EXPECT_EQ(itemsOf(outcome.anchors["Accl___w"]), (std::vector<double>{6, 12, 12, 18}));
  EXPECT_EQ(outcome.weights["w"].item(), 100 - 6 - 9);
}

TEST(Training, EachGradientHasItsOwnAllReduceUnlessThoseOfAnIpuAreMerged) {
  for (const bool merges : {false, true}) {
    Model model;
    addChain(model, {0, 0, 0, 1, 1});
    StepOptions options{.replicas = 2, .sharding = Sharding::Manual, .training = sgd(1)};
    options.collectives = {.reorders = merges, .allReduces = merges};
    const auto isAllReduce = [](const Op& op) { return op.kind == OpKind::AllReduce; };
    EXPECT_EQ(countOps(model.build(options).program, isAllReduce), merges ? 2 : 5);
  }
}

TEST(Training, AccumulatesEachGradientBeforeTheNextLayersIsMade) {
  Model model;
  addChain(model, {0, 0});
  const Program program = model.build({.innerBatches = 2, .training = sgd(1)}).program;
  std::string order;
  for (const Op& op : std::ranges::find(program.graphs, "micro_batch", &Graph::name)->ops) {
    if (op.kind == OpKind::Dot && op.context.phase == Phase::Backward) order += "dot ";
    if (op.kind == OpKind::VariableWrite) order += program[op.variable()].name + " ";
  }
  EXPECT_EQ(order, "dot dot Accum___w1 dot Accum___w0 ");
}

TEST(Pipeline, StashesHoldOneEntryPerStageThatTheyWait) {
  Model model;
  addChain(model, {0, 1, 2});
  const Step step = model.build(pipelined(7, {{"h1"}, {"Restored___h1"}}, sgd(0.1)));
  EXPECT_EQ(step.stages, 5);
  EXPECT_EQ(step.types.at("Stashed___x").shape, (Shape{1, 5, 16}));
  EXPECT_EQ(step.types.at("Stashed___h1").shape, (Shape{1, 3, 16}));
  EXPECT_FALSE(step.types.contains("Stashed___w0"));
  const Outcome outcome = interpretStep(step.program, 2);
  EXPECT_EQ(outcome.anchors.at("Restored___h1"), outcome.anchors.at("h1"));
  EXPECT_EQ(interpretStep(step.reference, 2), outcome);
}

TEST(Pipeline, RecomputationStashesOnlyAStagesInputs) {
  Model model;
  addChain(model, {0, 0, 1});
  Training training = sgd(0.1);
  EXPECT_TRUE(model.build(pipelined(3, {}, training)).types.contains("Stashed___h0"));
  training.recomputation = Recomputation::Pipeline;
  const Step step = model.build(pipelined(3, {}, training));
  EXPECT_EQ(step.stages, 3) << "the two stages on IPU 0 merge";
  EXPECT_TRUE(step.types.contains("Stashed___x"));
  EXPECT_FALSE(step.types.contains("Stashed___h0"));
}

TEST(Pipeline, TheForwardOnlyEntryTrainsNothing) {
  Model model;
  addChain(model, {0, 1});
  StepOptions options = pipelined(2, {{"loss"}}, sgd(0.1));
  options.innerBatches = 4;
  options.training->forwardOnlyEntry = true;
  const Step inference = model.build({.batches = 8, .anchors = {{"loss"}}});
  EXPECT_EQ(interpretStep(model.build(options).program, 1, forwardOnlyEntryName), interpretStep(inference.program));
}

TEST(Recomputation, StandardRepeatsSomeOpsAndAllRepeatsMore) {
  Model model;
  addChain(model, Ints(8, 0));
  const auto repeats = [&](Recomputation mode) {
    Training training = sgd(0.1);
    training.recomputation = mode;
    return countOps(model.build({.training = training}).program,
                    [](const Op& op) { return op.context.phase == Phase::Recompute; });
  };
  EXPECT_EQ(repeats(Recomputation::Off), 0);
  EXPECT_GT(repeats(Recomputation::Standard), 0);
  EXPECT_GT(repeats(Recomputation::All), repeats(Recomputation::Standard));
}

TEST(Recomputation, FollowsTagsAndNormOnly) {
  const auto repeated = [](Recomputation mode, std::int64_t tagOfExp) {
    Model model;
    const Value scale = model.weight("w", {2});
    const Value normal =
        model.builder.composite("InstanceNormalization", 6, {model.input("x", {1, 2, 3}), scale, scale})[0];
    model.builder.context.annotations.set("__recompute_output_in_backward_pass", tagOfExp);
    const Value grown = exp(normal);
    model.builder.context.annotations = {};
    reduceSum(grown * normal, {0, 1, 2}).named("loss");
    Training training = sgd(1);
    training.recomputation = mode;
    const Program program = model.build({.training = training}).program;
    std::string kinds;
    for (const Op& op : program[program.entry("main")].ops) {
      if (op.context.phase == Phase::Recompute) kinds += fmt::format("{} ", nameOf(op.kind));
    }
    return kinds;
  };
  constexpr std::int64_t untagged = 0, checkpoint = 1, recompute = 2;
  EXPECT_EQ(repeated(Recomputation::Off, recompute), "exp ");
  EXPECT_EQ(repeated(Recomputation::NormOnly, untagged), "composite ");
  EXPECT_EQ(repeated(Recomputation::All, untagged), "composite exp ");
  EXPECT_EQ(repeated(Recomputation::All, checkpoint), "composite ");
}

TEST(Training, RunningStatisticsFollowEachMicroBatchInAPipelineToo) {
  Model model;
  const auto statistic = [&](const std::string& name, double initial) {
    return model.builder.read(model.program.add(Variable{name, {DType::Float32, {1}}, floats({1}, {initial})}));
  };
  model.on(0);
  const Value x = model.input("x", {2, 1});
  const Values operands{x, model.weight("w0", {1}), model.weight("w1", {1}), statistic("mean", 8),
                        statistic("variance", 1)};
  const Value y = tanh(tanh(model.builder.composite("BatchNormalization", 9, operands, {{"momentum", 0.5}}, 5)[0]));
  model.on(1);
  reduceSum(y, {0}).named("loss");
  StepOptions options = pipelined(1, {{"mean"}}, sgd(1));
  options.innerBatches = 4;
  options.training->recomputation = Recomputation::Pipeline;

  const std::vector<double> found = itemsOf(interpretStep(model.build(options).program).anchors.at("mean"));
  double mean = 8;
  for (const std::int64_t i : range(4)) {
    const std::vector<double> batch = inputItem("x", x.type(), i).toDoubles();
    mean = mean / 2 + (batch[0] + batch[1]) / 4;
    EXPECT_NEAR(found.at(i), mean, 1e-5);
  }
}

TEST(Pipeline, UpdatesASharedWeightOnceInItsLastBackwardStage) {
  // loss = w * w, with one factor in stage 0 and one in stage 2. Micro-batch m reads the first after m - 4 updates and
  // the second after m - 2; its gradient is their sum.
  Model model;
  model.on(0, 0);
  const Value w = model.builder.read(model.program.add(Variable{"w", {DType::Float32, {}}, floats({}, {64})}));
  const Value first = alias(w);
  model.on(1, 1);
  const Value relayed = alias(first);
  model.on(0, 2);
  (relayed * w).named("loss");
  const Outcome outcome = interpretStep(model.build(pipelined(7, {{"w"}}, sgd(0.125))).program);

  std::vector<double> history{64};
  for (int m = 0; m < 7; ++m) {
    history.push_back(history[m] - (history[std::max(m - 4, 0)] + history[std::max(m - 2, 0)]) / 8);
  }
  EXPECT_EQ(itemsOf(outcome.anchors.at("w")), std::vector(history.begin() + 1, history.end()));
}

TEST(Seed, IsFreshForEachMicroBatchAndReplicaAndRepeatable) {
  Model model;
  randomUniform(model.builder.parameter({DType::UInt32, {2}}), {}).named("draw");
  const Step step = model.build({.batches = 3, .replicas = 2, .anchors = {{"draw"}}, .takesSeed = true});
  const auto draws = [&](std::int64_t seed) {
    const auto engine = interp::makeInterpreter(step.program);
    for (const std::int64_t replica : {0, 1}) {
      engine->write(step.seed, replica, Tensor::fromInts({DType::UInt32, {2}}, {0, seed}));
    }
    return itemsOf(runOn(*engine, step.program, 2).anchors.at("draw"));
  };
  EXPECT_EQ(draws(1), draws(1));
  std::set<double> distinct;
  for (const std::int64_t seed : {1, 2}) std::ranges::copy(draws(seed), std::inserter(distinct, distinct.end()));
  EXPECT_EQ(distinct.size(), 24);
}

TEST(AutoSharding, BalancesTimeAndAcceptsGivenCuts) {
  Model model;
  Value x = model.input("x", {1, 256, 256});
  for (int layer = 0; layer < 8; ++layer) x = dot(x, model.builder.fill(x.type(), 1));
  x.named("y");
  StepOptions options{.anchors = {{"y"}}, .sharding = Sharding::Auto, .ipus = 4, .tilesPerIpu = 16};
  EXPECT_EQ(model.build(options).cuts, (Ints{2, 4, 6}));
  options.splitRatios = {5, 1, 1, 1};
  EXPECT_EQ(model.build(options).cuts, (Ints{5, 6, 7}));
  options.cuts = {1, 7};
  EXPECT_EQ(ipusPerReplica(model.build(options).program), 3);
  options.cuts = {3, 8};
  EXPECT_THAT(errorOf([&] { model.build(options); }), testing::HasSubstr("at most 7"));
  EXPECT_EQ(model.build({.anchors = {{"y"}}, .sharding = Sharding::Auto, .ipus = 64}).cuts.size(), 7);
}

TEST(AutoSharding, APipelineIsNotCutBetweenTheUsersOfAWeight) {
  Model model;
  const Value shared = model.weight("w", {1, 64, 64});
  Value x = model.input("x", {1, 64, 64});
  for (int layer = 0; layer < 5; ++layer) x = dot(x, shared);
  tanh(x).named("y");
  const StepOptions options{
      .anchors = {{"y"}}, .sharding = Sharding::Auto, .ipus = 2, .pipelining = Pipelining::Implicit};
  EXPECT_EQ(model.build(options).cuts, Ints{5});
}

std::string refusalOf(const Ints& ipus, const std::function<void(Model&, StepOptions&)>& spoil) {
  Model model;
  addChain(model, ipus);
  StepOptions options = pipelined(5, {{"loss"}}, sgd(1));
  spoil(model, options);
  return errorOf([&] { model.build(options); });
}

/// Changes the context of each op from the `first` on.
auto editing(std::size_t first, const std::function<void(OpContext&)>& edit) {
  return [=](Model& model, StepOptions&) {
    std::vector<Op>& ops = model.builder.graph().ops;
    for (std::size_t i = first; i < ops.size(); ++i) edit(ops[i].context);
  };
}

TEST(Refusals, OfAnnotations) {
  const auto noIpu = [](OpContext& context) { context.ipu.reset(); };
  const auto noStage = [](OpContext& context) { context.stage.reset(); };
  const auto tag = [](OpContext& context) { context.annotations.retention = Retention::Recompute; };
  EXPECT_THAT(refusalOf({0, 1}, editing(3, noIpu)), StartsWith("all ops or none must be annotated with an IPU"));
  EXPECT_THAT(refusalOf({0, 1}, editing(0, noIpu)), StartsWith("no op is annotated with an IPU"));
  EXPECT_THAT(refusalOf({0, 1}, editing(3, noStage)),
              StartsWith("all ops or none must be annotated with a pipeline stage"));
  EXPECT_THAT(refusalOf({0, 1}, editing(5, [](OpContext& context) { context.ipu = 2; })),
              testing::HasSubstr("are all in stage 1, but on the IPUs 1 and 2"));
  EXPECT_THAT(refusalOf({0, 1, 0}, editing(0, noStage)), StartsWith("'h1' is used before it is made"));
  EXPECT_THAT(refusalOf({0, 1}, editing(3, [](OpContext& context) { context.stage = 2; })),
              StartsWith("The set of pipeline stages for all Ops contains"));
  EXPECT_THAT(refusalOf({0, 1}, editing(1, tag)), StartsWith("When pipelining is enabled, user annotation"));
}

TEST(Refusals, OfOptions) {
  const auto refusal = [](const std::function<void(StepOptions&)>& spoil) {
    return refusalOf({0, 1, 2}, [&](Model&, StepOptions& options) { spoil(options); });
  };
  EXPECT_THAT(refusal([](StepOptions& o) { o.training->loss = "lose"; }), StartsWith("the model has no value 'lose'"));
  EXPECT_THAT(refusal([](StepOptions& o) { o.training->loss = "h0"; }), StartsWith("the loss 'h0' must be one float"));
  EXPECT_THAT(
      refusal([](StepOptions& o) { o.batches = 4; }),
      StartsWith("For pipelining, depth (batchesPerStep) must equal at least the number of pipeline stages (5)"));
  EXPECT_THAT(refusal([](StepOptions& o) { o.innerBatches = 4; }),
              StartsWith("For pipelining, depth (gradient accumulation factor)"));
  EXPECT_THAT(refusal([](StepOptions& o) { o.anchors = {{"h7"}}; }), StartsWith("no op makes the output 'h7'"));
  EXPECT_THAT(refusal([](StepOptions& o) { o = pipelined(5, {{"x"}}); }),
              StartsWith("All operations in the main graph"));
  EXPECT_THAT(refusal([](StepOptions& o) { o.training->optimizer.clipping = {{}}; }),
              StartsWith("cannot clip 'w0' and"));
  EXPECT_THAT(refusal([](StepOptions& o) {
                o.training->recomputation = Recomputation::Pipeline;
                o.anchors = {{"x"}};
              }),
              StartsWith("A recompute Op consumes a stashed Tensor"));
  EXPECT_THAT(refusal([](StepOptions& o) { o.replicas = 0; }), StartsWith("the number of replicas must be"));
}

TEST(Refusals, OfAWeightOnTwoIpusOfAPipeline) {
  const auto reuse = [](Model& model, StepOptions& options) {
    exp(model.builder.value(findValue(model.builder.graph(), "w0"))).named("again");
    options.anchors = {{"again"}};
  };
  EXPECT_THAT(refusalOf({0, 1}, reuse), StartsWith("a pipeline cannot share the weight 'w0'"));
}

}  // namespace
}  // namespace tilestep::test
