#include "emu/machine/clocked_chip.h"

#include "emu/device/timing_rules.h"
#include "ir/base/error.h"

namespace tilestep::emu {

ClockedChip::ClockedChip(const sc_core::sc_module_name& name, Run& run)
    : sc_module(name), run_(run), buses_(run.device.target) {
  for (const std::int64_t index : range(run.device.target.tile.count)) {
    tiles_.push_back(std::make_unique<Tile>(fmt::format("tile{}", index).c_str(), run, clock_, buses_, index));
  }
}

void ClockedChip::checkAccess(const Step& step, std::int64_t tile, BufferId buffer, Bytes offset, Bytes bytes) const {
  const Buffer& held = run_.device[buffer];
  if (held.tiles.contains(tile) && offset >= 0_bytes && offset + bytes <= held.bytes) return;
  throw std::logic_error(
      fmt::format("internal error: '{}' has tile {} reach outside its part of '{}'", step.name, tile, held.name));
}

void ClockedChip::checkMessage(const Step& step, const Transfer& transfer, const Message& message,
                               std::int64_t listener) const {
  const auto [source, target] = transfer.plan->patterns[message.pattern].reach();
  checkAccess(step, listener, transfer.target, Bytes{message.targetOffset + target.first},
              Bytes{target.second - target.first});
  if (const BufferId buffer = transfer.sources[message.source].buffer) {
    const std::int64_t sender = message.sender == Message::self ? listener : message.sender;
    checkAccess(step, sender, buffer, Bytes{message.sourceOffset + source.first}, Bytes{source.second - source.first});
  }
}

namespace {

template <class Visitor>
void forEachMessage(const Transfer& transfer, const Visitor& visit) {
  const TransferPlan& plan = *transfer.plan;
  for (const Delivery& delivery : plan.deliveries) {
    for (std::int64_t number = delivery.firstMessage; number < delivery.endMessage; ++number) {
      visit(plan.messages[number], delivery.listeners);
    }
  }
}

}  // namespace

void ClockedChip::compute(const Step& step, Completion& completion) {
  const Target& target = run_.device.target;
  if (const auto* copy = step.as<LocalCopy>()) {
    for (const Transfer& transfer : copy->transfers) {
      forEachMessage(transfer, [&](const Message& message, const auto& listeners) {
        for (const std::int64_t tile : listeners) checkMessage(step, transfer, message, tile);
      });
    }
    for (const std::int64_t tile : range(target.tile.count)) {
      if (const std::optional<VertexCost> cost = copyCostOn(target, *copy, tile)) {
        tiles_[tile]->compute(*cost, completion);
      }
    }
    return;
  }
  const ComputeSet& set = *step.as<ComputeSet>();
  Box box;
  for (std::int64_t tile = set.grid.firstTile, end = set.grid.tiles().end(); tile < end; ++tile) {
    set.grid.boxOn(tile, box);
    for (const VertexOperand& input : set.inputs) checkAccess(step, tile, input.buffer, input.offset, 1_bytes);
    for (const BufferId output : set.outputs) checkAccess(step, tile, output, 0_bytes, 1_bytes);
    tiles_[tile]->compute(set.cost(target, box.size), completion);
  }
}

void ClockedChip::exchange(const Step& step, Cycles start, Completion& completion) {
  std::vector<std::vector<PortInstruction>> sends(tiles_.size()), receives(tiles_.size());
  const Exchange& exchange = *step.as<Exchange>();
  for (const Transfer& transfer : exchange.transfers) {
    forEachMessage(transfer, [&](const Message& message, const auto& listeners) {
      const Cycles leaves = transfer.start + message.start;
      if (message.sender != Message::self) sends[message.sender].push_back({leaves, &message});
      for (const std::int64_t tile : listeners) {
        checkMessage(step, transfer, message, tile);
        receives[tile].push_back({leaves + fabricLatency(run_.device.target, tile), &message});
      }
    });
  }
  for (const Place place : step.places) {
    const TileRange tiles = run_.device.tilesOf(place.tileSet);
    for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile) {
      tiles_[tile]->exchange(start, exchange.barrier, std::move(sends[tile]), std::move(receives[tile]), completion);
    }
  }
}

}  // namespace tilestep::emu
