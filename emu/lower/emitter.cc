#include "emu/lower/emitter.h"

#include <algorithm>
#include <set>
#include <utility>

#include "emu/device/timing_rules.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

std::string joined(std::string path, std::string_view part) {
  if (!path.empty() && !part.empty()) path += '/';
  return path.append(part);
}

bool isIdentity(const Transfer& transfer) {
  const auto& inPlace = transfer.plan->inPlace;
  return inPlace && inPlace->offset == 0_bytes && transfer.sources[inPlace->source].buffer == transfer.target;
}

/// Whether small packets would hold a link for longer than it takes to gather their bytes on fewer tiles first.
bool wastesLinks(const Target& target, const TransferPlan& plan) {
  LinkTraffic all;
  for (const LinkTraffic& traffic : plan.trafficBySource) all += traffic;
  if (all.payload >= all.packets * target.ipuLink.leastPacketBytes) return false;
  const Cycles gathering = barrierCycles(target, target.tile.count - 1) + longestFabricLatency(target) +
                           cyclesToMove(Bytes{2 * minBlockBytes}, target.exchange.bytesPerCycle);
  const Bytes gathered =
      packetsOf(target, Bytes{minBlockBytes}).wireBytes * ceilDiv(all.payload.count(), minBlockBytes);
  return occupancy(target, target.ipuLink.bytesPerSecond, all.wireBytes) >
         occupancy(target, target.ipuLink.bytesPerSecond, gathered) + gathering;
}

}  // namespace

std::int64_t Emitter::operationOf(const Op& op) {
  Origin origin = op.context.origin;
  if (origin.type.empty()) origin.type = nameOf(op.kind);
  const std::int64_t stage = op.context.stage.value_or(-1);
  std::vector<traces::Operation>& all = device.description.operations;
  const auto [entry, isNew] = operations_.try_emplace({origin, op.context.phase, stage}, std::ssize(all));
  if (isNew) {
    all.push_back({origin.type, origin.name, origin.scope, origin.file, origin.line,
                   std::string(nameOf(op.context.phase)), stage});
  }
  return entry->second;
}

void Emitter::beginOp(const Op& op) {
  place_ = op.context.place();
  if (tiles().count == 0) throw Error("{} is on IO tiles, but none are set aside; ask for some", describe(op));
  storage.operation = operationOf(op);
  shares_.clear();
  const traces::Operation& named = device.description.operations[storage.operation];
  name_ = joined(joined(named.scope, named.name), named.name == named.type ? "" : named.type);
  label = name_;
}

void Emitter::shareBetween(const std::vector<std::pair<const Op*, std::int64_t>>& ops) {
  for (const auto& [op, bytes] : ops) {
    if (ops.size() > 1) shares_.push_back({operationOf(*op), bytes});
  }
}

StepId Emitter::addStep(Step step) {
  device.steps.push_back(std::move(step));
  return {std::ssize(device.steps) - 1};
}

StepId Emitter::append(Step step, std::string_view what) {
  step.name = joined(name_, what);
  step.operation = storage.operation;
  step.shares = shares_;
  const StepId id = addStep(std::move(step));
  device[sequence_].children.push_back(id);
  return id;
}

StepId Emitter::sequence(std::string name, const std::function<void(StepId)>& emit) {
  const StepId outer = std::exchange(sequence_, addStep({.name = std::move(name)}));
  emit(sequence_);
  return std::exchange(sequence_, outer);
}

Transfer Emitter::plan(const View& settled, const Layout& grid, const Access& access, Place to) {
  Reach reach = Reach::SameGroup;
  for (const BufferId id : buffersOf(settled)) {
    const Place from = device[id].place;
    if (from != to) reach = std::max(reach, from.ipu == to.ipu ? Reach::SameIpu : Reach::OverLinks);
  }
  Transfer transfer = planner_.toTiles(settled, grid, access, reach);
  // A buffer that gives nothing need not stay live, so the pieces of a tensor die as turns use them up.
  const std::vector<Bytes>& sent = transfer.plan->sentBytesBySource;
  for (std::size_t i = 0; i < transfer.sources.size() && transfer.plan->receivedBytes > 0_bytes; ++i) {
    if (i >= sent.size() || sent[i] == 0_bytes) transfer.sources[i].buffer = {};
  }
  return transfer;
}

Transfer Emitter::prepare(Transfer& transfer) {
  const TransferPlan& copying = *transfer.plan->preparation;
  const Ints& patches = copying.messagesHeardByTile;
  const auto isBusy = [](std::int64_t count) { return count > 0; };
  const std::int64_t first = std::ranges::find_if(patches, isBusy) - patches.begin(),
                     end = patches.rend() - std::find_if(patches.rbegin(), patches.rend(), isBusy);
  const Buffer target = device[transfer.target];
  Transfer copy{transfer.plan->preparation, transfer.sources,
                storage.addBuffer(target.name + " (outgoing)", traces::BufferKind::Message, target.place,
                                  {first, end - first}, copying.largestBoxBytes)};
  for (Source& source : transfer.sources) {
    if (source.buffer) source.buffer = copy.target;
  }
  return copy;
}

BufferId Emitter::addBufferLike(BufferId other, std::string_view purpose) {
  const Buffer model = device[other];
  return storage.addBuffer(fmt::format("{} ({})", model.name, purpose), traces::BufferKind::Message, model.place,
                           model.tiles, model.bytes);
}

void Emitter::carryOut(std::vector<Transfer> transfers) {
  std::map<std::int64_t, Step> exchanges;
  Step acrossLinks{.action = LinkExchange{}};
  std::map<Place, LocalCopy> preparations, copies;
  for (Transfer& transfer : transfers) {
    const Place to = device[transfer.target].place;
    if (transfer.plan->isLocal) {
      copies[to].transfers.push_back(std::move(transfer));
      continue;
    }
    if (transfer.plan->preparation) preparations[to].transfers.push_back(prepare(transfer));
    if (transfer.plan->rearrangement) {
      const BufferId packed = addBufferLike(transfer.target, "packed");
      copies[to].transfers.push_back({transfer.plan->rearrangement, {{.buffer = packed}}, transfer.target});
      transfer.target = packed;
    }
    std::set<Place> places{to};
    for (const Source& source : transfer.sources) {
      if (source.buffer) places.insert(device[source.buffer].place);
    }
    const bool crossesLinks = places.begin()->ipu != places.rbegin()->ipu;
    Step& step = crossesLinks ? acrossLinks : exchanges.try_emplace(to.ipu, Step{.action = Exchange{}}).first->second;
    places.insert(step.places.begin(), step.places.end());
    step.places.assign(places.begin(), places.end());
    (crossesLinks ? std::get<LinkExchange>(step.action).transfers : std::get<Exchange>(step.action).transfers)
        .push_back(std::move(transfer));
  }

  for (auto& [place, copy] : preparations) append({.action = std::move(copy), .places = {place}}, "copy");
  for (auto& [ipu, step] : exchanges) {
    const bool handsOver = step.places.size() > 1;
    append(std::move(step), handsOver ? "hand-over" : "exchange");
  }
  if (!acrossLinks.places.empty()) {
    exchangeOverLinks(std::get<LinkExchange>(std::move(acrossLinks.action)),
                      {acrossLinks.places.begin(), acrossLinks.places.end()});
  }
  for (auto& [place, copy] : copies) append({.action = std::move(copy), .places = {place}}, "copy");
}

std::vector<VertexOperand> Emitter::fetch(const std::vector<Read>& operands, const Layout& grid) {
  std::vector<VertexOperand> fetched;
  std::vector<Transfer> transfers;
  for (const auto& [view, access] : operands) {
    Transfer transfer = plan(storage.settle(view, place_), grid, access, place_);
    if (const auto& inPlace = transfer.plan->inPlace) {
      fetched.push_back({transfer.sources[inPlace->source].buffer, inPlace->offset});
      continue;
    }
    transfer.target =
        storage.addBuffer(fmt::format("{} (operand {})", label, fetched.size()), traces::BufferKind::Message, place_,
                          grid.tiles(), transfer.plan->largestBoxBytes);
    fetched.push_back({transfer.target});
    transfers.push_back(std::move(transfer));
  }
  carryOut(std::move(transfers));
  return fetched;
}

View Emitter::copyInto(const View& view, Layout layout) {
  View copy = storage.addBlocks(label, place_, std::move(layout), view->elementBytes);
  copyInto(view, copy);
  return copy;
}

void Emitter::copyInto(const View& view, const View& blocks) {
  Transfer transfer = plan(storage.settle(view, place_), blocks->layout, Access::byLoops(range(view->rank())), place_);
  transfer.target = blocks->buffer;
  carryOut({transfer});
}

Transfer Emitter::overLinks(const View& blocks) {
  return planner_.toTiles(blocks, blocks->layout, Access::byLoops(range(blocks->rank())), Reach::OverLinks);
}

void Emitter::exchangeOverLinks(LinkExchange exchange, std::set<Place> places) {
  for (const std::int64_t ipu : range(device.ipusPerReplica)) places.insert({ipu, TileSet::Compute});
  const std::string what = exchange.algorithm + (exchange.algorithm.empty() ? "" : " ") + "link exchange";
  append({.action = std::move(exchange), .places = {places.begin(), places.end()}}, what);
}

void Emitter::assign(std::vector<Assignment> assignments, std::string_view what) {
  std::erase_if(assignments, [](const Assignment& assignment) { return assignment.target->elements() == 0; });
  if (assignments.empty()) return;
  const Context context{joined(name_, what), storage.operation, place_, storage.routine, shares_};
  openAssignments_.push_back({append({}, what), context, std::move(assignments)});
}

View Emitter::copyOf(const View& view, std::optional<Place> place, std::string_view what) {
  View copy = storage.addUnlaid(label, traces::BufferKind::Activation, place, view->shape, view->elementBytes);
  assign({{copy, view}}, what);
  return copy;
}

bool Emitter::holds(const View& target, const View& source) {
  if (target->kind != Kind::Unlaid || !storage.blocksOf(target->buffer)) return source == target;
  const View stored = storage.asStoredIn(target, storage.current(source));
  return stored->kind == Kind::Blocks && stored->buffer == target->buffer &&
         stored->layout == storage.blocksOf(target->buffer)->layout;
}

View Emitter::readable(const View& view) {
  const bool isWholeBuffer = static_cast<bool>(underRearrangements(view)->buffer);
  if (view->elements() == 0 || (isWholeBuffer && storage.placeOf(view) == place_)) return view;
  return copyOf(view, place_, "gather for the host");
}

void Emitter::streamCopy(std::vector<OpenTransfer> transfers) {
  const std::string what =
      transfers.size() == 1 ? "stream copy" : fmt::format("stream copy, merged with {} more", transfers.size() - 1);
  const StepId step = append({.action = StreamCopy{}, .places = {place_}}, what);
  openCopies_.push_back({step, {name_, storage.operation, place_, storage.routine, shares_}, std::move(transfers)});
}

HostView Emitter::hostView(const View& view, DType dtype, Place consumer) {
  return {{dtype, view->shape}, planner_.toHost(storage.settle(view, consumer))};
}

void Emitter::restore(const Context& context) {
  name_ = context.name;
  storage.operation = context.operation;
  place_ = context.place;
  storage.routine = context.routine;
  shares_ = context.shares;
}

/// An assignment is cheapest between equal layouts, so an unlaid side takes the other's.
void Emitter::shareLayouts() {
  for (bool changed = true; changed;) {
    changed = false;
    for (const Open<Assignment>& open : openAssignments_) {
      for (const auto& [target, given] : open.items) {
        const View source = storage.current(given);
        const View leaf = underRearrangements(source);
        if (const View& blocks = storage.blocksOf(target->buffer)) {
          changed |= storage.layOut(storage.asStoredIn(target, source), *storage.placeOf(target), blocks->layout);
        } else if (leaf->kind == Kind::Blocks) {
          changed |= storage.layOut(undoRearrangements(source, target), *storage.placeOf(leaf), leaf->layout);
        }
      }
    }
  }
}

void Emitter::complete(const std::vector<Assignment>& assignments) {
  std::vector<Transfer> gatherings, transfers;
  for (const auto& [target, source] : assignments) {
    storage.settle(target, storage.placeOf(source).value_or(place_));
    const View& blocks = storage.blocksOf(target->buffer);
    const Place to = device[blocks->buffer].place;
    const View stored = storage.withConstantsAt(storage.asStoredIn(target, source), to);
    storage.layOut(stored, to, blocks->layout);
    const View settled = storage.settle(stored, to);
    const Access whole = Access::byLoops(range(blocks->rank()));
    Transfer transfer = plan(settled, blocks->layout, whole, to);
    if (wastesLinks(device.target, *transfer.plan)) {
      const Place from = storage.placeOf(settled).value();
      const View dense =
          storage.addBlocks(device[blocks->buffer].name + " (outgoing)", from,
                            storage.spread(settled->shape, settled->elementBytes, from), settled->elementBytes);
      gatherings.push_back(plan(settled, dense->layout, whole, from));
      gatherings.back().target = dense->buffer;
      transfer = plan(dense, blocks->layout, whole, to);
    }
    transfer.target = blocks->buffer;
    if (!isIdentity(transfer)) transfers.push_back(std::move(transfer));
  }

  // A target that is also read is written last, from a temporary.
  std::set<BufferId> read;
  for (const Transfer& transfer : transfers) {
    for (const Source& source : transfer.sources) read.insert(source.buffer);
  }
  std::vector<Transfer> afterwards;
  for (Transfer& transfer : transfers) {
    if (!read.contains(transfer.target)) continue;
    const View& blocks = storage.blocksOf(transfer.target);
    const BufferId temporary = addBufferLike(transfer.target, "next");
    afterwards.push_back(planner_.toTiles(blocksView(temporary, blocks->layout, blocks->elementBytes), blocks->layout,
                                          Access::byLoops(range(blocks->rank())), Reach::SameGroup));
    afterwards.back().target = std::exchange(transfer.target, temporary);
  }
  carryOut(std::move(gatherings));
  carryOut(std::move(transfers));
  carryOut(std::move(afterwards));
}

void Emitter::finish() {
  shareLayouts();
  for (const Open<Assignment>& open : openAssignments_) {
    restore(open.context);
    sequence_ = open.step;
    complete(open.items);
  }
  for (const Open<OpenTransfer>& open : openCopies_) {
    StreamCopy copy;
    for (auto [transfer, data, entry] : open.items) {
      transfer.data = hostView(data, transfer.data.type.dtype, open.context.place);
      if (entry) transfer.entry = hostView(entry, transfer.entry.type.dtype, open.context.place);
      copy.transfers.push_back(std::move(transfer));
    }
    device[open.step].action = std::move(copy);
  }
  for (const auto& [view, byReplica] : storage.constants()) {
    device.initialValues.push_back(
        {view->buffer, hostView(view, byReplica[0].dtype(), device[view->buffer].place), byReplica});
  }
}

}  // namespace tilestep::emu
