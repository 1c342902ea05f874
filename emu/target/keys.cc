#include "emu/target/keys.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ir/base/error.h"

namespace tilestep::emu {

std::vector<Key> keysOf(Target& target) {
  constexpr double longest = 1e9, widest = 1 << 16, fastest = 1e15;
  auto& [name, clockHz, tile, amp, exchange, sync, host, link] = target;
  return {
      {"clock_hz", &clockHz, 1e3, 1e11},
      {"tile.count", &tile.count, 1, 16384},
      {"tile.memory_bytes", &tile.memoryBytes, 64, 1 << 30},
      {"tile.reserved_bytes", &tile.reservedBytes, 0, 1 << 30},
      {"tile.workers", &tile.workers, 1, 16},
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
      {"ipu_link.bytes_per_second", &link.bytesPerSecond, 1e5, fastest},
      {"ipu_link.rail_cycles", &link.railCycles, 0, longest},
      {"ipu_link.rung_cycles", &link.rungCycles, 0, longest},
      {"ipu_link.hop_cycles", &link.hopCycles, 0, longest},
  };
}

void assign(Target& target, std::string_view name, std::optional<double> value, std::string_view written) {
  const std::vector<Key> keys = keysOf(target);
  const auto key = std::ranges::find(keys, name, &Key::name);
  if (key == keys.end()) throw Error("'{}' is not a target key{}", name, didYouMean(name, targetKeys()));
  const bool isWhole = !std::holds_alternative<double*>(key->field);
  const bool inRange = value && *value >= key->least && *value <= key->most;
  if (!inRange || (isWhole && *value != std::floor(*value))) {
    throw Error("{} must be a {}number from {} to {}, but is {}", name, isWhole ? "whole " : "", key->least, key->most,
                written);
  }
  std::visit(
      [&]<class T>(T* field) {
        using Number = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;
        *field = T{static_cast<Number>(*value)};
      },
      key->field);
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
  assign(target, key, isNumber ? std::optional(number) : std::nullopt, fmt::format("'{}'", value));
}

}  // namespace tilestep::emu
