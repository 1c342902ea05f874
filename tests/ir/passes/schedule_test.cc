#include <gmock/gmock.h>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/passes/merge_transfers.h"
#include "tests/ir/passes/models.h"

namespace tilestep::test {
namespace {

using namespace passes;

/// The ops that a run executes, with the count of each so far: L and S for transfers, I and O for hand-overs, X for
/// link copies and a letter from A for each stage. A '+' joins merged transfers.
class Timeline {
 public:
  explicit Timeline(const Program& program) : program_(program) { visit(program[program.entry("main")]); }

  std::string text;

 private:
  void visit(const Graph& graph) {
    for (const Op& op : graph.ops) {
      if (isControlFlow(op.kind)) {
        for (std::int64_t trip = 0; trip < op.attributes.integer("trips", 1); ++trip) visit(program_[op.graphs[0]]);
      } else if (const char letter = letterOf(op)) {
        if (!text.empty()) text += op.attributes.flag("merged") ? '+' : ' ';
        text += letter + std::to_string(counts_[letter]++);
      }
    }
  }

  static char letterOf(const Op& op) {
    if (isTransfer(op.kind)) return op.kind == OpKind::HostLoad ? 'L' : 'S';
    if (op.kind == OpKind::Tanh) return op.context.stage ? static_cast<char>('A' + *op.context.stage) : 'C';
    if (op.kind != OpKind::Copy) return 0;
    if (op.context.origin.type == "IpuCopy") return 'X';
    return op.context.tileSet == TileSet::Io ? 'O' : 'I';
  }

  const Program& program_;
  std::map<char, int> counts_;
};

std::string timelineOf(const Ints& ipus, HostExchange exchange, StepOptions options) {
  Model model;
  addChain(model, ipus);
  options.anchors = {{.name = "loss", .exchange = exchange}};
  options.inputs["x"] = exchange;
  options.sharding = Sharding::Manual;
  return Timeline(model.build(options).program).text;
}

const HostExchange innerLoop{TileSet::Io, ExchangeStrategy::OverlapInnerLoop};
const HostExchange bothLoops{TileSet::Io, ExchangeStrategy::OverlapLoops};

TEST(Schedule, JustInTimeDoesNotPeel) {
  EXPECT_EQ(timelineOf({0}, {TileSet::Io}, {.batches = 2}), "L0 I0 C0 O0 S0 L1 I1 C1 O1 S1");
}

TEST(Schedule, ComputeTilesIgnoreTheStrategy) {
  EXPECT_EQ(timelineOf({0}, {TileSet::Compute, ExchangeStrategy::OverlapLoops}, {.batches = 2}), "L0 C0 S0 L1 C1 S1");
}

TEST(Schedule, OverlapIssuesTransfersJustBeforeTheComputeThatHidesThem) {
  EXPECT_EQ(timelineOf({0}, innerLoop, {.batches = 1}), "L0 I0 C0 O0 S0");
  EXPECT_EQ(timelineOf({0}, innerLoop, {.batches = 2}), "L0 I0 L1 C0 I1 O0 S0 C1 O1 S1");
  EXPECT_EQ(timelineOf({0}, innerLoop, {.batches = 4}), "L0 I0 L1 C0 I1 O0 S0+L2 C1 I2 O1 S1+L3 C2 I3 O2 S2 C3 O3 S3");
}

TEST(Schedule, OverlapLoopsLeavesNoSeamBetweenBatches) {
  for (const std::int64_t inner : {2, 3, 5}) {
    EXPECT_EQ(timelineOf({0}, bothLoops, {.batches = 4, .innerBatches = inner}),
              timelineOf({0}, innerLoop, {.batches = 4 * inner}));
  }
}

TEST(Schedule, PipelineFillsAndFlushes) {
  EXPECT_EQ(timelineOf({0, 1}, {}, {.batches = 3, .pipelining = Pipelining::Implicit}),
            "L0 A0 X0 L1 A1 B0 S0 X1 L2 A2 B1 S1 X2 B2 S2");
}

TEST(Schedule, PipelineLoadsACycleEarlyAndStoresACycleLate) {
  EXPECT_EQ(timelineOf({0, 1}, innerLoop, {.batches = 4, .pipelining = Pipelining::Explicit}),
            "L0 I0 L1 A0 I1 X0 L2 A1 B0 I2 O0 X1 S0+L3 A2 B1 I3 O1 X2 S1 A3 B2 O2 X3 S2 B3 O3 S3");
}

TEST(Schedule, LoopsStayLoops) {
  const auto opCount = [](std::int64_t trips) {
    Model model;
    addChain(model, {0, 1, 2});
    std::size_t count = 0;
    for (const Graph& graph : model
                                  .build({.batches = trips,
                                          .innerBatches = trips,
                                          .anchors = {{.name = "loss", .exchange = bothLoops}},
                                          .sharding = Sharding::Manual,
                                          .pipelining = Pipelining::Explicit,
                                          .training = sgd(1)})
                                  .program.graphs) {
      count += graph.ops.size();
    }
    return count;
  };
  EXPECT_EQ(opCount(10), opCount(100000));
}

TEST(MergeTransfers, StopsAtWorkDependenciesAndOtherTiles) {
  Program program;
  const TensorType type{DType::Float32, {2}};
  const StreamId in = program.add(Stream{"in", type}), other = program.add(Stream{"other", type});
  const StreamId out = program.add(Stream{"out", type, Direction::ToHost});
  const RemoteBufferId buffer = program.add(RemoteBuffer{"buffer", type, 2});
  Builder builder(program, program.addGraph("main"));
  const Value x = builder.load(in);
  builder.load(buffer, builder.scalar(DType::Int32, 0));  // Joins: the constant moves out of the way.
  builder.store(out, x);                                  // Needs a member.
  builder.store(buffer, builder.scalar(DType::Int32, 1), x);
  builder.load(buffer, builder.scalar(DType::Int32, 1));  // Follows a store to its buffer.
  exp(x);
  builder.load(in);
  builder.context.tileSet = TileSet::Io;
  builder.load(other);

  mergeTransfers(builder.graph());
  std::vector<bool> merged;
  for (const Op& op : builder.graph().ops) {
    if (isTransfer(op.kind)) merged.push_back(op.attributes.flag("merged"));
  }
  EXPECT_EQ(merged, (std::vector{false, true, false, true, false, false, false}));
  EXPECT_EQ(builder.graph().ops[0].kind, OpKind::Constant);
}

}  // namespace
}  // namespace tilestep::test
