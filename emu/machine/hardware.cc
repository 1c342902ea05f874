#include "emu/machine/hardware.h"

#include <sys/mman.h>

#include <algorithm>

#include "emu/machine/payload.h"
#include "ir/base/host_memory.h"

namespace tilestep::emu {
namespace {

constexpr Bytes cacheLine{64};

}  // namespace

bool isOnTiles(const DeviceProgram& device, const DeviceVariable& variable, bool timingOnly) {
  return variable.view && (!timingOnly || device[variable.view->transfer.sources[0].buffer].steersControl);
}

Sram::Sram(std::int64_t tiles, Bytes endAddress)
    // An odd number of cache lines keeps one address of all the tiles from falling into one cache set.
    : window_{nullptr, (roundUp(endAddress, 2 * cacheLine) + cacheLine).count()}, bytes_(tiles * window_.tileStride) {
  void* const mapping =
      mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw HostOutOfMemory(static_cast<std::int64_t>(bytes_), "an emulated IPU");
  window_.base = static_cast<std::byte*>(mapping);
}

Sram::~Sram() { munmap(window_.base, bytes_); }

Hardware::Hardware(const DeviceProgram& device, bool timingOnly)
    : remote(device.remoteBuffers),
      computeSetsRun(2 * device.replicas * device.ipusPerReplica),
      device_(device),
      timingOnly_(timingOnly) {
  for (const std::int64_t ipu : range(device.replicas * device.ipusPerReplica)) {
    Bytes end;
    for (const Buffer& buffer : device.buffers) {
      const bool holdsData = buffer.place.ipu == ipu % device.ipusPerReplica && (!timingOnly || buffer.steersControl);
      if (holdsData) end = std::max(end, buffer.address + buffer.bytes);
    }
    srams_.emplace_back(device.target.tile.count, end);
#ifdef MADV_HUGEPAGE
    // Every step strides across all the tiles, which small pages make slow.
    if (!timingOnly) madvise(sram(ipu).base, device.target.tile.count * sram(ipu).tileStride, MADV_HUGEPAGE);
#endif
  }
  for (const InitialValue& initial : device.initialValues) {
    if (timingOnly && !device[initial.buffer].steersControl) continue;
    for (const std::int64_t replica : range(device.replicas)) {
      const Tensor& value = initial.byReplica[initial.byReplica.size() == 1 ? 0 : replica];
      const bool isFill = value.elements() != initial.view.type.elements();
      copyFromHost(device, initial.view, isFill ? value.broadcastTo(initial.view.type.shape) : value,
                   [&](Place place) { return sram(replica * device.ipusPerReplica + place.ipu); });
    }
  }
}

std::shared_ptr<const HostPlan> Hardware::hostPlanOf(const TransferPlan& plan, const SramWindow& sram) {
  std::shared_ptr<const HostPlan>& known = hostPlans_[{&plan, sram.tileStride}];
  if (!known) known = std::make_shared<HostPlan>(plan, sram.tileStride);
  return known;
}

Tensor Hardware::read(VariableId variable, std::int64_t replica) const {
  const DeviceVariable& held = device_.variables.at(variable.index);
  if (isOnTiles(device_, held, timingOnly_)) {
    return copyToHost(device_, *held.view,
                      [&](Place place) { return srams_.at(replica * device_.ipusPerReplica + place.ipu).window(); });
  }
  const auto written = hostCopies_.find({variable, replica});
  return written != hostCopies_.end() ? written->second
                                      : held.declaration.initial.broadcastTo(held.declaration.type.shape);
}

void Hardware::write(VariableId variable, std::int64_t replica, const Tensor& value) {
  const DeviceVariable& held = device_.variables.at(variable.index);
  checkHostValue(held.declaration.name, held.declaration.type, value);
  if (isOnTiles(device_, held, timingOnly_)) {
    copyFromHost(device_, *held.view, value,
                 [&](Place place) { return srams_.at(replica * device_.ipusPerReplica + place.ipu).window(); });
  } else {
    hostCopies_[{variable, replica}] = value;
  }
}

}  // namespace tilestep::emu
