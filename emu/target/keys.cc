#include "emu/target/keys.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "emu/target/topology.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

/// Stores what a user wrote in a field of any kind.
struct Assigner {
  const Key& key;
  std::optional<double> number;
  std::string_view text;

  template <class Field>
  void operator()(Field* field) const {
    constexpr bool isWhole = !std::is_floating_point_v<Field>;
    *field = Field{static_cast<std::conditional_t<isWhole, std::int64_t, double>>(inRange(isWhole, ""))};
  }

  void operator()(std::optional<Bytes>* field) const {
    *field = text == "auto" ? std::nullopt : std::optional(Bytes{std::llround(inRange(true, "\"auto\" or "))});
  }

  void operator()(bool* field) const {
    const bool isOn = text == "true" || text == "True" || number == 1;
    if (!isOn && text != "false" && text != "False" && number != 0) refuse("true or false");
    *field = isOn;
  }

  /// Users can add algorithms, schedules and modules, so their names are checked where those are known.
  void operator()(std::string* field) const {
    if (key.name == "ipu_link.topology" && text.starts_with('[')) {
      *field = toToml(parseLinks(text));
      return;
    }
    if (key.name == "ipu_link.topology") {
      const std::vector<std::string> names{"ladder", "torus", "switch"};
      if (std::ranges::count(names, text) == 0) {
        refuse(fmt::format("{} or a list of links such as [[0, 1], [1, 2]]", fmt::join(names, ", ")),
               didYouMean(text, names));
      }
    }
    const auto isPlain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
    };
    if (text.empty() || number || !std::ranges::all_of(text, isPlain)) refuse("a name");
    *field = text;
  }

  double inRange(bool isWhole, std::string_view otherwise) const {
    const bool isWithin = number && *number >= key.least && *number <= key.most;
    if (!isWithin || (isWhole && *number != std::floor(*number))) {
      refuse(fmt::format("{}a {}number from {} to {}", otherwise, isWhole ? "whole " : "", key.least, key.most));
    }
    return *number;
  }

  [[noreturn]] void refuse(std::string_view wanted, std::string_view hint = "") const {
    throw Error("{} must be {}, but is '{}'{}", key.name, wanted, text, hint);
  }
};

}  // namespace

std::vector<Key> keysOf(Target& target) {
  constexpr double longest = 1e9, widest = 1 << 16, fastest = 1e15;
  auto& [name, clockHz, tile, amp, exchange, sync, host, remote, link, gateway, collective] = target;
  return {
      {"clock_hz", &clockHz, 1e3, 1e11},
      {"tile.count", &tile.count, 1, 16384},
      {"tile.memory_bytes", &tile.memoryBytes, 64, 1 << 30},
      {"tile.reserved_bytes", &tile.reservedBytes, 0, 1 << 30},
      {"tile.workers", &tile.workers, 1, 16},
      {"tile.barrel_slots", &tile.barrelSlots, 0, 16, 2},
      {"tile.dispatch_cycles", &tile.dispatchCycles, 0, longest},
      {"tile.copy_bytes_per_cycle", &tile.copyBytesPerCycle, 1, widest},
      {"amp.float8_macs_per_cycle", &amp.float8MacsPerCycle, 0, widest, 2},
      {"amp.float16_macs_per_cycle", &amp.float16MacsPerCycle, 1, widest},
      {"amp.mixed_macs_per_cycle", &amp.mixedMacsPerCycle, 1, widest},
      {"amp.float32_macs_per_cycle", &amp.float32MacsPerCycle, 1, widest},
      {"amp.weight_bytes_per_cycle", &amp.weightBytesPerCycle, 1, widest},
      {"amp.regrouping_cycles", &amp.regroupingCycles, 0, longest, 2},
      {"exchange.bytes_per_cycle", &exchange.bytesPerCycle, 1, widest},
      {"exchange.paired_bytes_per_cycle", &exchange.pairedBytesPerCycle, 0, widest},
      {"exchange.latency_cycles", &exchange.latencyCycles, 1, longest},
      {"exchange.cycles_per_row", &exchange.cyclesPerRow, 0, 1e4},
      {"exchange.cycles_per_column", &exchange.cyclesPerColumn, 0, 1e4},
      {"exchange.tiles_per_row", &exchange.tilesPerRow, 1, widest},
      {.name = "exchange.schedule", .field = &exchange.schedule, .sinceFormat = 2},
      {.name = "exchange.multicast", .field = &exchange.multicast, .sinceFormat = 2},
      {.name = "exchange.pairing", .field = &exchange.pairing, .sinceFormat = 2},
      {"sync.internal_cycles", &sync.internalCycles, 0, longest},
      {"sync.cycles_per_row", &sync.cyclesPerRow, 0, 1e4, 2},
      {"sync.external_cycles", &sync.externalCycles, 0, longest},
      {"host_link.bytes_per_second", &host.bytesPerSecond, 1e5, fastest},
      {"host_link.ipus", &host.ipus, 1, 1024},
      {"host_link.latency_cycles", &host.latencyCycles, 0, longest},
      {"host_link.begin_cycles", &host.beginCycles, 0, longest},
      {"host_link.end_cycles", &host.endCycles, 0, longest},
      {"host_link.turnaround_cycles", &host.turnaroundCycles, 0, longest},
      {"host_link.refill_bytes_per_second", &host.refillBytesPerSecond, 1e5, fastest},
      {"host_link.contexts", &host.contexts, 1, widest},
      {"host_link.packet_header_bytes", &host.packetHeaderBytes, 0, 1024},
      {"host_link.read_packet_bytes", &host.readPacketBytes, 4, longest},
      {"host_link.write_packet_bytes", &host.writePacketBytes, 4, longest},
      {"host_link.rearrange_bytes_per_second", &host.rearrangeBytesPerSecond, 1e5, fastest, 2},
      {.name = "host_link.module", .field = &host.module, .sinceFormat = 2},
      {"remote_memory.bytes_per_second", &remote.bytesPerSecond, 1e5, fastest, 2},
      {"remote_memory.latency_cycles", &remote.latencyCycles, 0, longest, 2},
      {"remote_memory.capacity_bytes", &remote.capacityBytes, 0, 0x1p50, 2},
      {"remote_memory.ipus", &remote.ipus, 1, 1024, 2},
      {"remote_memory.packet_bytes", &remote.packetBytes, 4, longest, 2},
      {"remote_memory.packet_overhead_bytes", &remote.packetOverheadBytes, 0, widest, 2},
      {.name = "remote_memory.module", .field = &remote.module, .sinceFormat = 2},
      {"ipu_link.bytes_per_second", &link.bytesPerSecond, 1e5, fastest},
      {"ipu_link.rail_cycles", &link.railCycles, 0, longest},
      {"ipu_link.rung_cycles", &link.rungCycles, 0, longest},
      {"ipu_link.hop_cycles", &link.hopCycles, 0, longest},
      {.name = "ipu_link.topology", .field = &link.topology, .sinceFormat = 2},
      {"ipu_link.packet_bytes", &link.packetBytes, 4, longest, 2},
      {"ipu_link.packet_header_bytes", &link.packetHeaderBytes, 0, 1024, 2},
      {"ipu_link.least_packet_bytes", &link.leastPacketBytes, 0, widest, 2},
      {.name = "ipu_link.module", .field = &link.module, .sinceFormat = 2},
      {"gateway_link.ipus_per_rack", &gateway.ipusPerRack, 1, 1024, 2},
      {"gateway_link.ipus", &gateway.ipus, 1, 1024, 2},
      {"gateway_link.bytes_per_second", &gateway.bytesPerSecond, 1e5, fastest, 2},
      {"gateway_link.latency_cycles", &gateway.latencyCycles, 0, longest, 2},
      {.name = "collective.algorithm", .field = &collective.algorithm, .sinceFormat = 2},
  };
}

void assign(Target& target, std::string_view name, std::optional<double> number, std::string_view text) {
  const std::vector<Key> keys = keysOf(target);
  const auto key = std::ranges::find(keys, name, &Key::name);
  if (key == keys.end()) throw Error("'{}' is not a target key{}", name, didYouMean(name, targetKeys()));
  std::visit(Assigner{*key, number, text}, key->field);
}

std::vector<std::string> targetKeys() {
  Target any;
  std::vector<std::string> names;
  for (const Key& key : keysOf(any)) names.emplace_back(key.name);
  return names;
}

void setKey(Target& target, std::string_view key, std::string_view value) {
  std::string digits(value);
  std::erase_if(digits, [](char letter) { return letter == '_' || letter == ' '; });
  double number = 0;
  const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const bool isNumber = fault == std::errc{} && end == digits.data() + digits.size();
  assign(target, key, isNumber ? std::optional(number) : std::nullopt, value);
}

}  // namespace tilestep::emu
