#include "emu/device/listing.h"

#include <fmt/format.h>

#include <numeric>
#include <set>
#include <utility>

namespace tilestep::emu {
namespace {

std::string placesOf(const Step& step) {
  std::vector<std::string> names;
  for (const Place place : step.places) {
    names.push_back(fmt::format("IPU {}{}", place.ipu, place.tileSet == TileSet::Io ? " IO" : ""));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string workOf(const Step& step) {
  if (const auto* set = step.as<ComputeSet>()) {
    return fmt::format("{} cycles, {} in blocks of {} on {} tiles", step.cycles, toString(set->grid.shape),
                       toString(set->grid.block), set->grid.tiles().count);
  }
  if (const auto* copy = step.as<StreamCopy>()) {
    Bytes onWire;
    for (const HostTransfer& transfer : copy->transfers) onWire += transfer.traffic.wireBytes;
    return fmt::format("{} transfers, {} bytes on the link", copy->transfers.size(), onWire);
  }
  Bytes bytes;
  std::int64_t messages = 0;
  for (const Transfer& transfer : *transfersOf(step)) {
    bytes += transfer.plan->receivedBytes;
    messages += std::reduce(transfer.plan->messagesHeardByTile.begin(), transfer.plan->messagesHeardByTile.end());
  }
  return step.is<LinkExchange>() ? fmt::format("{} bytes", bytes)
                                 : fmt::format("{} cycles, {} bytes in {} pieces", step.cycles, bytes, messages);
}

class Listing {
 public:
  explicit Listing(const DeviceProgram& device) : device_(device) {}

  std::string text;

  void addRoutine(std::string_view kind, StepId body) {
    if (!listed_.insert(body).second) return;
    text += fmt::format("{} '{}'\n", kind, device_[body].name);
    add(body, 1);
    for (const StepId callee : std::exchange(callees_, {})) addRoutine("\nroutine", callee);
  }

 private:
  void line(std::int64_t depth, const std::string& content) { text += std::string(2 * depth, ' ') + content + "\n"; }

  void add(StepId id, std::int64_t depth) {
    const Step& step = device_[id];
    if (step.is<Sequence>()) {
      for (const StepId child : step.children) add(child, depth);
    } else if (const auto* repeat = step.as<Repeat>()) {
      line(depth, fmt::format("repeat {} times", repeat->trips));
      add(step.children[0], depth + 1);
    } else if (step.is<Branch>()) {
      line(depth, fmt::format("if '{}'", step.name));
      add(step.children[0], depth + 1);
      line(depth, "else");
      add(step.children[1], depth + 1);
    } else if (step.is<Call>()) {
      line(depth, fmt::format("call '{}'", device_[step.children[0]].name));
      callees_.push_back(step.children[0]);
    } else if (!step.is<Probe>()) {
      line(depth, fmt::format("{}  [{}] {}", step.name, placesOf(step), workOf(step)));
    }
  }

  const DeviceProgram& device_;
  std::set<StepId> listed_;
  std::vector<StepId> callees_;
};

}  // namespace

std::string toText(const DeviceProgram& device) {
  Listing listing(device);
  for (const auto& [name, root] : device.entries) listing.addRoutine("entry", root);
  return listing.text;
}

}  // namespace tilestep::emu
