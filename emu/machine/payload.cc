#include "emu/machine/payload.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ir/base/interruption.h"

namespace tilestep::emu {
namespace {

Ints byAxis(const Tap& tap, const Ints& byLoop) {
  return tap.loopOfAxis.empty() ? byLoop : permuted(byLoop, tap.loopOfAxis);
}

void paste(const std::byte* block, const Box& box, Tensor& whole) {
  const Ints strides = stridesOf(whole.shape());
  const std::int64_t offset = std::inner_product(strides.begin(), strides.end(), box.start.begin(), std::int64_t{0});
  StridedCopy(bytesOf(whole.dtype()), box.size, stridesOf(box.size), strides)
      .run(block, whole.data() + offset * bytesOf(whole.dtype()));
}

/// Asks the host to cache the start of an operand: tiles lie too far apart for it to guess. Unless this is inlined, GCC
/// takes it for a function with no effect.
[[gnu::always_inline]] inline void prefetch(const SramWindow& sram, std::int64_t tile, const Buffer& buffer,
                                            Bytes offset) {
  const Bytes line{64}, end = std::min(buffer.bytes, offset + 8 * line);
  for (Bytes at = offset; at < end; at += line) __builtin_prefetch(sram.at(tile, buffer.address + at));
  __builtin_prefetch(sram.at(tile, buffer.address + end));
}

}  // namespace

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

void deliver(const DeviceProgram& device, const Transfer& transfer, const Windows& windows, ThreadTeam& team,
             const std::function<bool(std::int64_t)>& drops) {
  const TransferPlan& plan = *transfer.plan;
  const TransferAddresses addresses(device, transfer, windows, windows);
  const auto hear = [&](const Delivery& delivery, std::int64_t tile) {
    std::byte* const box = addresses.box(tile);
    const Message* const messages = plan.messages.data();
    const StridedCopy* const patterns = plan.patterns.data();
    const bool isFaulty = bool(drops);
    const std::int64_t ahead = 8, last = std::ssize(plan.messages) - 1;
    for (std::int64_t number = delivery.firstMessage, end = delivery.endMessage; number < end; ++number) {
      const Message& message = messages[number];
      __builtin_prefetch(addresses.source(messages[std::min(last, number + ahead)], tile));
      if (isFaulty && drops(number)) continue;
      patterns[message.pattern].run(addresses.source(message, tile), box + message.targetOffset);
    }
  };
  team.share(std::ssize(plan.deliveries), drops ? 0 : plan.receivedBytes.count() + 64 * std::ssize(plan.messages),
             [&](std::int64_t begin, std::int64_t end) {
               for (const Delivery& delivery : std::span(plan.deliveries).subspan(begin, end - begin)) {
                 const std::int64_t first = delivery.listeners.front();
                 hear(delivery, first);
                 for (const std::int64_t tile : std::span(delivery.listeners).subspan(1)) {
                   // Every listener to a multicast hears the same words, so the others' boxes are images of the
                   // first's.
                   if (plan.isLocal) {
                     hear(delivery, tile);
                   } else {
                     std::memcpy(addresses.box(tile), addresses.box(first), delivery.bytes.count());
                   }
                 }
               }
             });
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

std::vector<Tensor> runVertices(const DeviceProgram& device, const ComputeSet& set, const SramWindow& sram,
                                std::optional<std::uint64_t> roundingSeed, ThreadTeam& team) {
  std::vector<Tensor> tapped;
  for (const Tap& tap : set.taps) tapped.push_back(Tensor::uninitialized({tap.dtype, byAxis(tap, set.grid.shape)}));
  const TileRange tiles = set.grid.tiles();
  team.share(tiles.count, tiles.count * (product(set.grid.block) + 512), [&](std::int64_t begin, std::int64_t end) {
    Box box;
    const std::function<void(std::int64_t, const std::byte*)> look = [&](std::int64_t instruction,
                                                                         const std::byte* block) {
      const auto tap = std::ranges::find(set.taps, instruction, &Tap::instruction);
      if (tap != set.taps.end()) {
        paste(block, {byAxis(*tap, box.start), byAxis(*tap, box.size)}, tapped[tap - set.taps.begin()]);
      }
    };
    std::vector<const std::byte*> inputs(set.inputs.size());
    std::vector<std::byte*> outputs(set.outputs.size());
    for (std::int64_t tile = tiles.first + begin; tile < tiles.first + end; ++tile) {
      const std::int64_t next = std::min(tile + 1, tiles.end() - 1);
      for (const VertexOperand input : set.inputs) prefetch(sram, next, device[input.buffer], input.offset);
      for (const BufferId output : set.outputs) prefetch(sram, next, device[output], 0_bytes);
      set.grid.boxOn(tile, box);
      for (std::size_t loop = 0; loop < set.origin.size(); ++loop) box.start[loop] += set.origin[loop];
      std::ranges::transform(set.inputs, inputs.begin(), [&](VertexOperand input) {
        return sram.at(tile, device[input.buffer].address + input.offset);
      });
      std::ranges::transform(set.outputs, outputs.begin(),
                             [&](BufferId output) { return sram.at(tile, device[output].address); });
      std::uint64_t noise = roundingSeed.value_or(0) + (static_cast<std::uint64_t>(tile) << 40U);
      set.vertex->run({box, inputs, outputs, roundingSeed ? &noise : nullptr, set.taps.empty() ? nullptr : &look});
    }
  });
  return tapped;
}

}  // namespace tilestep::emu
