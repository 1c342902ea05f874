#include "traces/perfetto.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <ostream>

#include "perfetto.pb.h"

namespace tilestep::traces {
namespace {

using perfetto::TrackEvent;

constexpr int packetsPerWrite = 4096;
constexpr std::array categories = {"compute",  "exchange", "ipu_link", "host_begin", "host_mid",
                                   "host_end", "sequence", "repeat",   "branch",     "call"};

void annotate(TrackEvent& slice, const char* name, std::int64_t value) {
  perfetto::DebugAnnotation& annotation = *slice.add_debug_annotations();
  annotation.set_name(name);
  annotation.set_int_value(value);
}

void annotate(TrackEvent& slice, const char* name, const std::string& value) {
  perfetto::DebugAnnotation& annotation = *slice.add_debug_annotations();
  annotation.set_name(name);
  annotation.set_string_value(value);
}

class Exporter final : public Recorder {
 public:
  Exporter(const StaticProgram& program, std::ostream& stream) : program_(program), stream_(stream) {
    addTrack(runsTrack, "Runs");
    for (std::int64_t ipu = 0; ipu < program.machine.ipusPerReplica * program.machine.replicas; ++ipu) {
      addTrack(ipuTrack(ipu), fmt::format("IPU {}", ipu));
      addTrack(groupTrack(ipu, false), "Compute tiles").set_parent_uuid(ipuTrack(ipu));
      if (program.machine.ioTiles > 0) addTrack(groupTrack(ipu, true), "IO tiles").set_parent_uuid(ipuTrack(ipu));
    }
  }

  void beginRun(const std::string& entry) override {
    addEdge(TrackEvent::TYPE_SLICE_BEGIN, runsTrack, 0).set_name(entry);
  }

  void record(const Event& event) override {
    const Step& step = program_.steps[event.step];
    const std::uint64_t track = groupTrack(event.ipu, event.onIoTiles);
    TrackEvent& slice = addEdge(TrackEvent::TYPE_SLICE_BEGIN, track, event.start);
    slice.set_name(step.name);
    slice.add_categories(categories[static_cast<int>(step.kind)]);
    annotate(slice, "start_cycle", event.start);
    annotate(slice, "cycles", event.end - event.start);
    if (step.operation >= 0) {
      const Operation& operation = program_.operations[step.operation];
      annotate(slice, "phase", operation.phase);
      if (operation.stage >= 0) annotate(slice, "stage", operation.stage);
      if (!operation.file.empty()) annotate(slice, "source", fmt::format("{}:{}", operation.file, operation.line));
    }
    addEdge(TrackEvent::TYPE_SLICE_END, track, event.end);
    if (trace_.packet_size() >= packetsPerWrite) write();
  }

  void endRun(std::int64_t cycles) override {
    addEdge(TrackEvent::TYPE_SLICE_END, runsTrack, cycles);
    runStart_ += cycles;
  }

  /// Traces that are written one after another read as one.
  void write() {
    stream_ << trace_.SerializeAsString();
    trace_.Clear();
  }

 private:
  static constexpr std::uint64_t runsTrack = 1;
  static std::uint64_t ipuTrack(std::int64_t ipu) { return 2 + 3 * ipu; }
  static std::uint64_t groupTrack(std::int64_t ipu, bool ioTiles) { return ipuTrack(ipu) + (ioTiles ? 2 : 1); }

  perfetto::TracePacket& addPacket() {
    perfetto::TracePacket& packet = *trace_.add_packet();
    packet.set_trusted_packet_sequence_id(1);
    return packet;
  }

  perfetto::TrackDescriptor& addTrack(std::uint64_t uuid, const std::string& name) {
    perfetto::TrackDescriptor& track = *addPacket().mutable_track_descriptor();
    track.set_uuid(uuid);
    track.set_name(name);
    return track;
  }

  TrackEvent& addEdge(TrackEvent::Type type, std::uint64_t track, std::int64_t cycle) {
    perfetto::TracePacket& packet = addPacket();
    packet.set_timestamp(std::llround((runStart_ + cycle) * (1e9 / program_.machine.clockHz)));
    TrackEvent& edge = *packet.mutable_track_event();
    edge.set_type(type);
    edge.set_track_uuid(track);
    return edge;
  }

  const StaticProgram& program_;
  std::ostream& stream_;
  perfetto::Trace trace_;
  std::int64_t runStart_ = 0;
};

}  // namespace

void writePerfetto(const Profile& profile, std::ostream& stream) {
  Exporter exporter(profile.program(), stream);
  for (std::size_t run = 0; run < profile.runs().size(); ++run) profile.replay(run, exporter);
  exporter.write();
}

}  // namespace tilestep::traces
