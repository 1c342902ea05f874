#include "emu/machine/payload.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ir/base/interruption.h"

namespace tilestep::emu {
namespace {

/// A transfer's sources as host addresses.
class SourceAddresses {
 public:
  SourceAddresses(const DeviceProgram& device, const Transfer& transfer, const Windows& windows) {
    for (const Source& source : transfer.sources) {
      if (source.buffer) {
        const SramWindow window = windows(device[source.buffer].place);
        origins_.push_back({window.at(0, device[source.buffer].address), window.tileStride});
      } else {
        origins_.push_back({const_cast<std::byte*>(source.fill.data()), 0});
      }
    }
  }

  std::byte* of(const Message& message, std::int64_t listener) const {
    const auto [onTileZero, tileStride] = origins_[message.source];
    return onTileZero + (message.sender == Message::self ? listener : message.sender) * tileStride +
           message.sourceOffset;
  }

 private:
  std::vector<std::pair<std::byte*, std::int64_t>> origins_;
};

Ints byAxis(const Tap& tap, const Ints& byLoop) {
  return tap.loopOfAxis.empty() ? byLoop : permuted(byLoop, tap.loopOfAxis);
}

void paste(const std::byte* block, const Box& box, Tensor& whole) {
  const Ints strides = stridesOf(whole.shape());
  const std::int64_t offset = std::inner_product(strides.begin(), strides.end(), box.start.begin(), std::int64_t{0});
  StridedCopy(bytesOf(whole.dtype()), box.size, stridesOf(box.size), strides)
      .run(block, whole.data() + offset * bytesOf(whole.dtype()));
}

}  // namespace

void deliver(const DeviceProgram& device, const Transfer& transfer, const Windows& from, const Windows& to,
             ThreadTeam& team, const std::function<bool(std::int64_t)>& drops) {
  const TransferPlan& plan = *transfer.plan;
  const SourceAddresses sources(device, transfer, from);
  const Buffer& target = device[transfer.target];
  const SramWindow window = to(target.place);
  const auto hear = [&](const Delivery& delivery, std::int64_t tile) {
    std::byte* const box = window.at(tile, target.address);
    for (std::int64_t number = delivery.firstMessage; number < delivery.endMessage; ++number) {
      const Message& message = plan.messages[number];
      if (!drops || !drops(number)) {
        plan.patterns[message.pattern].run(sources.of(message, tile), box + message.targetOffset);
      }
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
                     std::memcpy(window.at(tile, target.address), window.at(first, target.address),
                                 delivery.bytes.count());
                   }
                 }
               }
             });
}

Tensor copyToHost(const DeviceProgram& device, const HostView& view, const Windows& windows) {
  const TransferPlan& plan = *view.transfer.plan;
  const SourceAddresses sources(device, view.transfer, windows);
  Tensor value = Tensor::uninitialized(view.type);
  for (const Message& message : plan.messages) {
    plan.patterns[message.pattern].run(sources.of(message, 0), value.data() + message.targetOffset);
  }
  // Whatever bits a fault left there, the host's bools are 0 or 1.
  return view.type.dtype == DType::Bool ? Tensor::fromBytes(view.type, value.bytes()) : value;
}

void copyFromHost(const DeviceProgram& device, const HostView& view, const Tensor& value, const Windows& windows) {
  const TransferPlan& plan = *view.transfer.plan;
  const SourceAddresses sources(device, view.transfer, windows);
  std::vector<StridedCopy> inward;
  for (const StridedCopy& pattern : plan.patterns) inward.push_back(pattern.reversed());
  // The first copy to each tile also makes the host clear its memory, which takes a second for a full chip.
  constexpr std::int64_t messagesBetweenPolls = 64;
  for (std::int64_t done = 0; const Message& message : plan.messages) {
    inward[message.pattern].run(value.data() + message.targetOffset, sources.of(message, 0));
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
      if (tap != set.taps.end())
        paste(block, {byAxis(*tap, box.start), byAxis(*tap, box.size)}, tapped[tap - set.taps.begin()]);
    };
    std::vector<const std::byte*> inputs(set.inputs.size());
    std::vector<std::byte*> outputs(set.outputs.size());
    for (std::int64_t tile = tiles.first + begin; tile < tiles.first + end; ++tile) {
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
