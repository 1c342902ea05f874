#include "emu/machine/clocked/exchange_code.h"

#include <span>
#include <stdexcept>

namespace tilestep::emu {
namespace {

PortInstruction instructionFor(const Transfer& transfer, const Message& message) {
  const TransferPlan& plan = *transfer.plan;
  return {transfer.start + message.start, message.sender, &plan.patterns[message.pattern], plan.elementBytes,
          plan.portBytes};
}

}  // namespace

ExchangeCode exchangeCodeOf(Run& run, const Step& step, std::int64_t replica, const Buses& buses) {
  const DeviceProgram& device = run.device;
  ExchangeCode code(device.target.tile.count);
  for (const Transfer& transfer : step.as<Exchange>()->transfers) {
    const bool carriesData = run.carriesData(step) && run.carriesData(transfer);
    const TransferAddresses addresses(device, transfer, run.memoryOf(replica), run.memoryOf(replica));
    transfer.plan->forEachMessage([&](const Message& message, const auto& listeners) {
      if (message.sender != Message::self) {
        PortInstruction& send = code.sends[message.sender].emplace_back(instructionFor(transfer, message));
        if (carriesData) send.source = addresses.source(message, message.sender);
      }
      for (const std::int64_t tile : listeners) {
        PortInstruction& receive = code.receives[tile].emplace_back(instructionFor(transfer, message));
        receive.cycle += buses.stagesTo(tile);
        if (carriesData) receive.target = addresses.box(tile) + message.targetOffset;
        if (carriesData && message.sender == Message::self) receive.source = addresses.source(message, tile);
      }
    });
  }
  return code;
}

ExchangeCode linkCodeOf(const Run& run, const Step& step, std::int64_t ipu) {
  const DeviceProgram& device = run.device;
  ExchangeCode code(device.target.tile.count);
  for (const Transfer& transfer : step.as<LinkExchange>()->transfers) {
    transfer.plan->forEachMessage([&](const Message& message, const auto& listeners) {
      PortInstruction instruction = instructionFor(transfer, message);
      instruction.sender = PortInstruction::offChip;
      if (message.sender != Message::self && device[transfer.sources[message.source].buffer].place.ipu == ipu) {
        code.sends[message.sender].push_back(instruction);
      }
      if (device[transfer.target].place.ipu != ipu) return;
      for (const std::int64_t tile : listeners) code.receives[tile].push_back(instruction);
    });
  }
  return code;
}

ExchangeCode announcementCode(const Target& target, const Buses& buses) {
  static const StridedCopy oneByte(1, std::span<const StridedCopy::Loop>());
  ExchangeCode code(target.tile.count);
  PortInstruction instruction{.sender = 0, .pattern = &oneByte, .bytesPerCycle = target.exchange.bytesPerCycle};
  code.sends[0].push_back(instruction);
  for (const std::int64_t tile : range(target.tile.count)) {
    instruction.cycle = buses.stagesTo(tile);
    code.receives[tile].push_back(instruction);
  }
  return code;
}

void checkBounds(const DeviceProgram& device, const Step& step) {
  const auto check = [&](std::int64_t tile, BufferId buffer, Bytes offset, StridedCopy::Range reach) {
    const Buffer& held = device[buffer];
    if (held.tiles.contains(tile) && offset.count() + reach.first >= 0 && offset + Bytes{reach.second} <= held.bytes) {
      return;
    }
    throw std::logic_error(
        fmt::format("internal error: '{}' has tile {} reach outside its part of '{}'", step.name, tile, held.name));
  };
  if (const auto* const set = step.as<ComputeSet>()) {
    for (std::int64_t tile = set->grid.firstTile, end = set->grid.tiles().end(); tile < end; ++tile) {
      for (const VertexOperand& input : set->inputs) check(tile, input.buffer, input.offset, {0, 1});
      for (const BufferId output : set->outputs) check(tile, output, 0_bytes, {0, 1});
    }
    return;
  }
  for (const Transfer& transfer : *transfersOf(step)) {
    transfer.plan->forEachMessage([&](const Message& message, const auto& listeners) {
      const auto [read, written] = transfer.plan->patterns[message.pattern].reach();
      const Source& source = transfer.sources[message.source];
      for (const std::int64_t tile : listeners) {
        check(tile, transfer.target, transfer.targetOffset + Bytes{message.targetOffset}, written);
        if (!source.buffer) continue;
        check(message.sender == Message::self ? tile : message.sender, source.buffer,
              source.offset + Bytes{message.sourceOffset}, read);
      }
    });
  }
}

}  // namespace tilestep::emu
