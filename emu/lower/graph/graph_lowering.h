#pragma once

#include "emu/lower/collectives/collectives.h"
#include "emu/lower/graph/graph_analysis.h"
#include "emu/lower/primitives/primitives.h"
#include "ir/core/run_options.h"

namespace tilestep::emu {

class GraphLowering;

/// What all the graphs of a program share while they are lowered.
struct ProgramLowering {
  const Program& program;
  const RunOptions& options;
  Emitter& emitter;
  KernelLowering& kernels;
  const std::map<GraphId, GraphAnalysis>& analyses;
  /// The size on a tile of each graph whose code is loaded, by name, as the last attempt found it.
  const std::map<std::string, Bytes>& codeBytes;

  bool isObserved() const {
    return options.backend == Backend::Check || (options.floatingPointChecks && !options.timingOnly);
  }

  /// A graph that is lowered once and called from several places.
  struct Routine {
    StepId body;
    std::vector<View> parameters;
    std::vector<View> results;
  };
  std::map<GraphId, Routine> routines;
  std::map<std::string, std::pair<View, RemoteBufferId>> loadedCode;  ///< Its place on the tiles, and off them.

  std::map<VariableId, View> variables;
  std::map<BufferId, VariableId> variableOfBuffer;
  /// Variables whose own buffers carry values round the loops under way.
  std::set<BufferId> carriedInPlace;
  /// The graphs under way, outermost first.
  std::vector<GraphLowering*> stack;
  Circuits circuits;
};

/// One walk through one graph, which binds each value to a view.
class GraphLowering {
 public:
  /// Emits the graph into the current sequence, and returns its results. An inlined graph runs once, and its
  /// caller then goes straight on.
  static std::vector<View> lower(ProgramLowering& whole, GraphId graph, const std::vector<View>& arguments,
                                 bool isInlined = false);

 private:
  GraphLowering(ProgramLowering& whole, GraphId graph);

  // graph_lowering.cc: values, and ops that compute.
  void lowerOp(const Op& op);
  std::vector<View> compute(const Op& op);
  View move(const Op& op, const std::vector<View>& operands);
  std::vector<View> sort(const Op& op, const View& x);
  std::vector<View> viewsOf(const std::vector<ValueId>& ids) const;
  void bind(ValueId id, const View& view);
  void release(ValueId id);
  /// Releases the values that nothing after the current op reads.
  void releaseDying(const std::vector<ValueId>& ids);
  /// Whether the current op may overwrite the buffer behind a view.
  bool isExpendable(const View& view) const;
  void probe(const Op& op);
  std::string labelOf(ValueId id) const;

  // fused_ops.cc
  View fuse(const Op& root);
  View emitFused(const Op& root, const Ints& members, const std::map<ValueId, View>& operands);
  /// Lets the copy that a reduction fetched stand for a value, so that the steps after it move only statistics.
  void keepFetched(ValueId id, const View& fetched);

  // effects.cc: variables, copies and transfers.
  const View& variableOf(const Op& op);
  void writeVariable(const Op& op);
  /// Copies away every live value that a write to the variable would destroy.
  void preserveReadersOf(VariableId variable);
  /// Adjacent copies, and merged transfers, wait in a batch until an op comes that cannot join it.
  bool joinsBatch(const Op& op) const;
  void addCopy(const Op& op);
  void addTransfer(const Op& op);
  void flushBatch();
  void loadCode(const Op& op);

  // control_flow.cc
  std::vector<View> lowerControlFlow(const Op& op);
  std::vector<View> lowerCall(const Op& op, const std::vector<View>& arguments);
  std::vector<View> lowerLoop(const Op& op, std::vector<View> arguments);
  std::vector<View> lowerIf(const Op& op, const std::vector<View>& operands);
  /// Unlaid buffers for values of a graph, each where its counterpart among `beside` is.
  std::vector<View> buffersFor(const Graph& graph, const std::vector<ValueId>& ids, const std::vector<View>& beside);

  ProgramLowering& whole_;
  Emitter& emitter_;
  const Graph& graph_;
  const GraphAnalysis& analysis_;
  std::vector<View> views_;  ///< By value; null unless it is live.
  bool isInlined_ = false;
  std::size_t position_ = 0;
  std::map<std::size_t, Ints> awaitingRoot_;  ///< The positions of the ops that are fused into a later one.

  /// What several ops move in one step, which is named after the op that moves the most.
  template <class Item>
  struct Merged {
    std::vector<std::pair<const Op*, std::int64_t>> bytesByOp;
    std::vector<Item> items;

    void add(const Op& op, std::int64_t bytes, Item item) {
      bytesByOp.emplace_back(&op, bytes);
      items.push_back(std::move(item));
    }
    void begin(Emitter& emitter) const {
      emitter.beginOp(*std::ranges::max(bytesByOp, {}, [](const auto& each) { return each.second; }).first);
      emitter.shareBetween(bytesByOp);
    }
  };

  struct Batch {
    const Op* first = nullptr;
    std::set<BufferId> written;
    Merged<Assignment> handOvers;
    Merged<Assignment> linkCopies;
    std::map<Place, Merged<OpenTransfer>> transfers;  ///< Each tile group has a stream copy of its own.
  } batch_;
};

}  // namespace tilestep::emu
