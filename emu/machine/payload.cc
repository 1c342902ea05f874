#include "emu/machine/payload.h"

#include <algorithm>

#include "ir/base/interruption.h"

namespace tilestep::emu {

TransferAddresses::TransferAddresses(const DeviceProgram& device, const Transfer& transfer, const Windows& from,
                                     const Windows& to) {
  const auto windowAt = [&](const Windows& windows, BufferId buffer, Bytes offset) {
    const SramWindow whole = windows(device[buffer].place);
    return SramWindow{whole.at(0, device[buffer].address + offset), whole.tileStride};
  };
  for (const Source& source : transfer.sources) {
    sources_.push_back(source.buffer ? windowAt(from, source.buffer, source.offset)
                                     : SramWindow{const_cast<std::byte*>(source.fill.data()), 0});
  }
  if (transfer.target) target_ = windowAt(to, transfer.target, transfer.targetOffset);
}

void Multicast::reachAll(ThreadTeam& team) const {
  team.share(std::ssize(plan->images), plan->imageBytes.count(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t tile = begin; tile < end; ++tile) reach(tile);
  });
}

std::optional<Multicast> deliver(const DeviceProgram& device, const Transfer& transfer, Hardware& hardware,
                                 std::int64_t ipu, ThreadTeam& team, const std::function<bool(std::int64_t)>& drops) {
  const SramWindow& sram = hardware.sram(ipu);
  const Windows own = [&](Place) { return sram; };
  const TransferAddresses addresses(device, transfer, own, own);
  const std::shared_ptr<const HostPlan> plan = drops
                                                   ? std::make_shared<HostPlan>(*transfer.plan, sram.tileStride, drops)
                                                   : hardware.hostPlanOf(*transfer.plan, sram);
  const Bytes effort = transfer.plan->receivedBytes - plan->imageBytes + 64_bytes * transfer.plan->messages.size();
  team.share(std::ssize(plan->hearings), effort.count(), [&](std::int64_t begin, std::int64_t end) {
    const HostPlan::Copy* const copies = plan->copies.data();
    const StridedCopy* const patterns = plan->patterns.data();
    const std::int64_t ahead = 4, last = std::ssize(plan->copies) - 1;
    for (const auto [tile, firstCopy, endCopy] : std::span(plan->hearings).subspan(begin, end - begin)) {
      std::byte* const box = addresses.box(tile);
      for (std::int64_t i = firstCopy; i < endCopy; ++i) {
        __builtin_prefetch(addresses.source(copies[std::min(last, i + ahead)], tile));
        patterns[copies[i].pattern].run(addresses.source(copies[i], tile), box + copies[i].targetOffset);
      }
    }
  });
  if (plan->images.empty()) return {};
  return Multicast{plan, transfer.target, {addresses.box(0), sram.tileStride}};
}

Tensor pack(const DeviceProgram& device, const Consignment& consignment, const Windows& sender) {
  const TransferPlan& plan = *consignment.transfer->plan;
  const TransferAddresses addresses(device, *consignment.transfer, sender, sender);
  std::vector<StridedCopy> outward;
  for (const StridedCopy& pattern : plan.patterns) outward.push_back(pattern.packing());
  Tensor packed = Tensor::uninitialized({DType::UInt8, {consignment.traffic.payload.count()}});
  std::byte* next = packed.data();
  plan.forEachMessage([&](const Message& message, const auto& /*listeners*/) {
    if (!consignment.holds(device, message)) return;
    outward[message.pattern].run(addresses.source(message, 0), next);
    next += outward[message.pattern].bytes();
  });
  return packed;
}

void unpack(const DeviceProgram& device, const Consignment& consignment, const Tensor& packed,
            const Windows& receiver) {
  const TransferPlan& plan = *consignment.transfer->plan;
  const TransferAddresses addresses(device, *consignment.transfer, receiver, receiver);
  std::vector<StridedCopy> inward;
  for (const StridedCopy& pattern : plan.patterns) inward.push_back(pattern.reversed().packing().reversed());
  const std::byte* next = packed.data();
  plan.forEachMessage([&](const Message& message, const auto& listeners) {
    if (!consignment.holds(device, message)) return;
    for (const std::int64_t tile : listeners) {
      inward[message.pattern].run(next, addresses.box(tile) + message.targetOffset);
    }
    next += inward[message.pattern].bytes();
  });
}

void deliverFills(const DeviceProgram& device, const Transfer& transfer, const Windows& receiver) {
  if (std::ranges::all_of(transfer.sources, [](const Source& source) { return bool(source.buffer); })) return;
  const TransferAddresses addresses(device, transfer, receiver, receiver);
  transfer.plan->forEachMessage([&](const Message& message, const auto& listeners) {
    if (message.sender != Message::self) return;
    for (const std::int64_t tile : listeners) {
      transfer.plan->patterns[message.pattern].run(addresses.source(message, tile),
                                                   addresses.box(tile) + message.targetOffset);
    }
  });
}

Tensor copyToHost(const DeviceProgram& device, const HostView& view, const Windows& windows) {
  const TransferPlan& plan = *view.transfer.plan;
  const TransferAddresses addresses(device, view.transfer, windows, windows);
  Tensor value = Tensor::uninitialized(view.type);
  for (const Message& message : plan.messages) {
    plan.patterns[message.pattern].run(addresses.source(message, 0), value.data() + message.targetOffset);
  }
  // Whatever bits a fault left there, the host's bools are 0 or 1.
  return view.type.dtype == DType::Bool ? Tensor::fromBytes(view.type, value.bytes()) : value;
}

void copyFromHost(const DeviceProgram& device, const HostView& view, const Tensor& value, const Windows& windows) {
  const TransferPlan& plan = *view.transfer.plan;
  const TransferAddresses addresses(device, view.transfer, windows, windows);
  std::vector<StridedCopy> inward;
  for (const StridedCopy& pattern : plan.patterns) inward.push_back(pattern.reversed());
  // The first copy to each tile also makes the host clear its memory, which takes a second for a full chip.
  constexpr std::int64_t messagesBetweenPolls = 64;
  for (std::int64_t done = 0; const Message& message : plan.messages) {
    inward[message.pattern].run(value.data() + message.targetOffset, addresses.source(message, 0));
    if (++done % messagesBetweenPolls == 0) interruptionPoint();
  }
}

}  // namespace tilestep::emu
