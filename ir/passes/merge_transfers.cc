#include "ir/passes/merge_transfers.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

/// Transfers that can share one exchange.
struct Run {
  std::vector<Op> ops;
  std::set<ValueId> results;
  std::set<StreamId> streams;
  std::set<RemoteBufferId> accessed;
  std::set<RemoteBufferId> stored;

  bool conflictsWith(const Op& next) const {
    if (!next.attributes.flag("merged", true)) return true;
    if (!ops.empty() && ops.front().context.tileSet != next.context.tileSet) return true;
    if (std::ranges::any_of(next.inputs, [&](ValueId input) { return results.contains(input); })) return true;
    if (!isRemote(next)) return streams.contains(next.stream());
    return (next.kind == OpKind::RemoteStore ? accessed : stored).contains(next.remoteBuffer());
  }

  void add(Op op) {
    results.insert(op.outputs.begin(), op.outputs.end());
    if (isRemote(op)) {
      accessed.insert(op.remoteBuffer());
      if (op.kind == OpKind::RemoteStore) stored.insert(op.remoteBuffer());
    } else {
      streams.insert(op.stream());
    }
    if (!ops.empty()) op.attributes.set("merged", std::int64_t{1});
    ops.push_back(std::move(op));
  }
};

}  // namespace

void mergeTransfers(Graph& graph) {
  std::vector<Op> ops;
  Run run;
  const auto endRun = [&] {
    std::ranges::move(run.ops, std::back_inserter(ops));
    run = {};
  };
  for (Op& op : graph.ops) {
    if (!isTransfer(op.kind)) {
      if (!isSource(op)) endRun();
      ops.push_back(std::move(op));
      continue;
    }
    if (run.conflictsWith(op)) endRun();
    run.add(std::move(op));
  }
  endRun();
  graph.ops = std::move(ops);
}

}  // namespace tilestep::passes
