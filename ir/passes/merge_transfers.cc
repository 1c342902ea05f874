#include "ir/passes/merge_transfers.h"

#include <algorithm>
#include <iterator>

#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

bool isRemote(const Op& op) { return op.kind == OpKind::RemoteLoad || op.kind == OpKind::RemoteStore; }

bool conflicts(const Op& member, const Op& next) {
  if (member.context.tileSet != next.context.tileSet) return true;
  if (std::ranges::find_first_of(next.inputs, member.outputs) != next.inputs.end()) return true;
  if (isRemote(member) != isRemote(next)) return false;
  if (!isRemote(next)) return member.stream() == next.stream();
  return member.remoteBuffer() == next.remoteBuffer() &&
         (member.kind == OpKind::RemoteStore || next.kind == OpKind::RemoteStore);
}

}  // namespace

void mergeTransfers(Graph& graph) {
  std::vector<Op> ops, run;
  const auto endRun = [&] {
    std::ranges::move(run, std::back_inserter(ops));
    run.clear();
  };
  for (Op& op : graph.ops) {
    if (!isTransfer(op.kind)) {
      if (!isSource(op)) endRun();
      ops.push_back(std::move(op));
      continue;
    }
    if (std::ranges::any_of(run, [&](const Op& member) { return conflicts(member, op); })) endRun();
    if (!run.empty()) op.attributes.set("merged", std::int64_t{1});
    run.push_back(std::move(op));
  }
  endRun();
  graph.ops = std::move(ops);
}

}  // namespace tilestep::passes
