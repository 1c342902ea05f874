#include "profile.pb.h"
#include "traces/format.h"

namespace tilestep::traces {
namespace {

void encode(const Machine& machine, pb::Machine& message) {
  message.set_name(machine.name);
  message.set_description(machine.description);
  message.set_clock_hz(machine.clockHz);
  message.set_tiles_per_ipu(machine.tilesPerIpu);
  message.set_io_tiles(machine.ioTiles);
  message.set_bytes_per_tile(machine.bytesPerTile);
  message.set_ipus_per_replica(machine.ipusPerReplica);
  message.set_replicas(machine.replicas);
}

void encode(const Network& network, pb::Network& message) {
  message.set_topology(network.topology);
  message.set_ipus_per_rack(network.ipusPerRack);
  message.set_ipus_per_gateway(network.ipusPerGateway);
  for (const Network::Node& node : network.nodes) {
    pb::Network::Node& stored = *message.add_nodes();
    stored.set_name(node.name);
    stored.set_rack(node.rack);
  }
  for (const Network::Link& link : network.links) {
    pb::Network::Link& stored = *message.add_links();
    stored.set_from(link.from);
    stored.set_to(link.to);
    stored.set_bytes_per_second(link.bytesPerSecond);
  }
}

void encode(const Operation& operation, pb::Operation& message) {
  message.set_type(operation.type);
  message.set_name(operation.name);
  message.set_scope(operation.scope);
  message.set_file(operation.file);
  message.set_line(operation.line);
  message.set_phase(operation.phase);
  message.set_stage(operation.stage);
}

void encode(const TileTable& table, pb::TileTable& message) {
  message.set_first_tile(table.firstTile);
  for (std::size_t first = 0, end = 0; first < table.values.size(); first = end) {
    while (end < table.values.size() && table.values[end] == table.values[first]) ++end;
    message.add_values(table.values[first]);
    message.add_repeats(static_cast<std::int64_t>(end - first));
  }
}

void encode(const Step& step, pb::Step& message) {
  message.set_kind(static_cast<pb::Step::Kind>(step.kind));
  message.set_name(step.name);
  message.set_operation(step.operation);
  message.set_vertex(step.vertex);
  for (const StepPart& part : step.parts) {
    pb::StepPart& stored = *message.add_parts();
    stored.set_ipu(part.ipu);
    stored.set_on_io_tiles(part.onIoTiles);
    stored.set_cycles_by_tile(part.cyclesByTile);
    stored.set_bytes_in(part.bytesIn);
    stored.set_bytes_out(part.bytesOut);
  }
  message.mutable_children()->Add(step.children.begin(), step.children.end());
  message.set_trips(step.trips);
  message.set_flops(step.flops);
  message.set_lower_bound(step.lowerBound);
  for (const Share& share : step.shares) {
    pb::Share& stored = *message.add_shares();
    stored.set_operation(share.operation);
    stored.set_bytes(share.bytes);
  }
}

void encode(const Buffer& buffer, pb::Buffer& message) {
  message.set_name(buffer.name);
  message.set_kind(static_cast<pb::Buffer::Kind>(buffer.kind));
  message.set_operation(buffer.operation);
  message.set_ipu(buffer.ipu);
  message.set_bytes_by_tile(buffer.bytesByTile);
  message.set_address(buffer.address);
  for (const auto& [start, end] : buffer.live) {
    message.add_live(start);
    message.add_live(end);
  }
}

void encode(const IpuMemory& memory, pb::IpuMemory& message) {
  message.mutable_including_gaps()->Add(memory.includingGaps.begin(), memory.includingGaps.end());
  message.mutable_excluding_gaps()->Add(memory.excludingGaps.begin(), memory.excludingGaps.end());
}

}  // namespace

void encode(const StaticProgram& program, pb::Program& message) {
  encode(program.machine, *message.mutable_machine());
  encode(program.network, *message.mutable_network());
  for (const auto& [key, value] : program.options) {
    pb::Option& option = *message.add_options();
    option.set_key(key);
    option.set_value(value);
  }
  for (const auto& [name, step] : program.entries) {
    pb::Entry& entry = *message.add_entries();
    entry.set_name(name);
    entry.set_step(step);
  }
  for (const Operation& operation : program.operations) encode(operation, *message.add_operations());
  for (const TileTable& table : program.tables) encode(table, *message.add_tables());
  for (const Step& step : program.steps) encode(step, *message.add_steps());
  for (const Buffer& buffer : program.buffers) encode(buffer, *message.add_buffers());
  for (const IpuMemory& memory : program.memory) encode(memory, *message.add_memory());
  for (const OffChipBuffer& buffer : program.offChip) {
    pb::OffChipBuffer& stored = *message.add_off_chip();
    stored.set_name(buffer.name);
    stored.set_ipu(buffer.ipu);
    stored.set_bytes(buffer.bytes);
  }
  message.mutable_liveness()->Add(program.liveness.begin(), program.liveness.end());
}

void encode(const std::vector<Event>& events, pb::Events& message) {
  std::int64_t lastEnd = 0;
  for (const Event& event : events) {
    message.add_step(event.step);
    message.add_group(groupOf(event));
    message.add_end_delta(event.end - lastEnd);
    message.add_duration(event.end - event.start);
    lastEnd = event.end;
  }
}

void encode(const std::vector<LinkLoad>& loads, pb::LinkLoads& message) {
  for (const LinkLoad& load : loads) {
    message.add_bytes(load.bytes);
    message.add_packets(load.packets);
    message.add_busy_cycles(load.busyCycles);
  }
}

}  // namespace tilestep::traces
