#pragma once

#include <vector>

#include "ir/core/engine.h"

namespace tilestep::interp {

/// One replica's way through a graph of primitives. It stops at each collective, for its caller to complete.
class Replica {
 public:
  /// What a replica reads and writes besides its values.
  struct World {
    const Program& program;
    const RunHooks& hooks;
    RemoteMemory& remote;
    std::vector<Tensor>& variables;
    std::int64_t index;
  };

  Replica(World world, GraphId graph, const std::vector<Tensor>& arguments);

  /// Runs up to the next collective and returns it, or to the end and returns null.
  const Op* advance();
  /// The operand of the collective that the replica waits at.
  const Tensor& contribution() const;
  void resume(const Tensor& result);

  const std::vector<Tensor>& results() const { return results_; }

 private:
  struct Frame {
    const Graph* graph;
    std::vector<Tensor> values;
    std::vector<std::size_t> lastUse;  ///< By value: the op after which its memory is given back.
    std::size_t next = 0;
    std::int64_t trips = 1;
    std::int64_t trip = 0;
    std::vector<Tensor> arguments;  ///< Of the current trip.

    const Op& op() const { return graph->ops[next]; }
    std::vector<Tensor> get(const std::vector<ValueId>& ids) const;
    void start();
  };

  void enter(GraphId graph, std::vector<Tensor> arguments, std::int64_t trips = 1);
  void leave();
  void execute(const Op& op);
  std::vector<Tensor> perform(const Op& op, const std::vector<Tensor>& operands);
  /// Gives the current op its results and moves on.
  void finish(const std::vector<Tensor>& results);
  double shareDone() const;

  World world_;
  std::vector<Frame> frames_;
  std::vector<Tensor> results_;
};

}  // namespace tilestep::interp
