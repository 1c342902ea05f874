#define SC_INCLUDE_DYNAMIC_PROCESSES
#include "emu/machine/tlm_channel.h"

#include <tlm_utils/passthrough_target_socket.h>
#include <tlm_utils/simple_initiator_socket.h>

#include <algorithm>
#include <limits>

#include "emu/device/timing_rules.h"
#include "emu/machine/platform.h"

namespace tilestep::emu {
namespace {

using sc_core::sc_time;
using sc_core::sc_time_stamp;

/// The built-in module. It carries one burst at a time at a fixed rate, and cuts through.
class Link : public sc_core::sc_module {
 public:
  Link(const sc_core::sc_module_name& name, const Run& run, const ChannelSpec& spec)
      : sc_module(name), run_(run), spec_(spec) {
    in.register_b_transport(this, &Link::transport);
  }

  tlm_utils::passthrough_target_socket<Link> in{"in"};
  tlm_utils::simple_initiator_socket<Link> out{"out"};

  Cycles freeAt() const { return freeAt_; }

 private:
  void transport(tlm::tlm_generic_payload& payload, sc_time& delay) {
    const Timebase& time = run_.time;
    Burst& burst = *payload.get_extension<Burst>();
    const Cycles start = std::max(time.cycleAt(sc_time_stamp() + delay), freeAt_);
    freeAt_ = std::max(start + occupancy(run_.device.target, spec_.bytesPerSecond, Bytes{burst.wireBytes}),
                       time.cycleAt(burst.lastByteOffered));
    const Cycles latency = spec_.latencyAt(burst.hop);
    burst.firstByteArrives = time.timeAt(start + latency);
    delay = time.until(freeAt_ + latency);
    out->b_transport(payload, delay);
  }

  const Run& run_;
  const ChannelSpec& spec_;
  Cycles freeAt_;
};

class TlmChannel final : public Channel {
 public:
  TlmChannel(const sc_core::sc_module_name& name, Run& machine, const ChannelSpec& specification)
      : Channel(name, machine, specification), isBuiltIn_(spec.module == builtInModule) {
    farEnd_.register_b_transport(this, &TlmChannel::serve);
    if (isBuiltIn_) {
      auto link = std::make_unique<Link>("link", run, spec);
      requests_.bind(link->in);
      link->out.bind(farEnd_);
      module_ = std::move(link);
      return;
    }
    module_ = registeredModule(spec.module)({spec.module, requests_, farEnd_, run.device.target.clockHz,
                                             spec.bytesPerSecond, run.time.timeAt(spec.latency), spec.addresses});
  }

  bool isBusy() const override { return run.now() < busyUntil_; }
  void describe(Snapshot& snapshot) const override {
    if (isBuiltIn_) {
      snapshot.noteDeadline(static_cast<const Link&>(*module_).freeAt());
    } else {
      snapshot.hide();
    }
  }

 private:
  /// A generic payload's length has 32 bits.
  static constexpr Bytes longestPayload{std::int64_t{1} << 31};

  void take(Shipment& shipment) override {
    if (isBuiltIn_) {
      send(shipment);
    } else {
      // The base protocol lets a module wait, which needs a thread.
      sc_core::sc_spawn([this, &shipment] { run.faults.guard([&] { send(shipment); }); });
    }
  }

  void send(Shipment& shipment) {
    const std::size_t hop = shipment.hop;
    Cycles first{std::numeric_limits<std::int64_t>::max()}, last = shipment.lastByteAt;
    const std::int64_t pieces = std::max<std::int64_t>(ceilDiv(shipment.traffic.payload, longestPayload), 1);
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      Burst burst;
      burst.packets = ceilDiv(shipment.traffic.packets, pieces);
      burst.wireBytes = ceilDiv(shipment.traffic.wireBytes.count(), pieces);
      burst.hop = static_cast<std::int64_t>(hop);
      burst.lastByteOffered = run.time.timeAt(shipment.lastByteAt);
      const sc_time done = transact(shipment, piece * longestPayload, burst);
      first = std::min(first, run.time.cycleAt(std::min(burst.firstByteArrives, done)));
      last = std::max(last, run.time.cycleAt(done));
    }
    // The next link sends what this one has delivered.
    shipment.data = shipment.delivered;
    busyUntil_ = std::max(busyUntil_, last);
    passFirstByte(shipment, hop, std::max(first, run.now()));
    passLastByte(shipment, hop, last);
  }

  /// Sends the piece that starts at `offset`, and returns when it has arrived.
  sc_time transact(Shipment& shipment, Bytes offset, Burst& burst) {
    const Bytes length = std::min(shipment.traffic.payload - offset, longestPayload);
    // The base protocol allows neither an empty payload nor one without data, though the built-in module does.
    if (length == 0_bytes && !isBuiltIn_) return sc_time_stamp();
    std::vector<std::byte> zeros(shipment.data == nullptr && !isBuiltIn_ ? length.count() : 0);
    std::byte* const data = shipment.data == nullptr ? zeros.data() : shipment.data + offset.count();

    tlm::tlm_generic_payload payload;
    payload.set_command(shipment.command == Command::Read ? tlm::TLM_READ_COMMAND : tlm::TLM_WRITE_COMMAND);
    payload.set_address(shipment.address + offset.count());
    payload.set_data_ptr(reinterpret_cast<unsigned char*>(data));
    payload.set_data_length(length.count());
    payload.set_streaming_width(length.count());
    // A payload frees the extensions that it still has when it goes.
    const auto detach = [&](Burst* extension) { payload.clear_extension(extension); };
    const std::unique_ptr<Burst, decltype(detach)> attached(&burst, detach);
    payload.set_extension(&burst);

    sc_time delay;
    try {
      requests_->b_transport(payload, delay);
    } catch (const sc_core::sc_unwind_exception&) {
      throw;
    } catch (const std::exception& error) {
      if (isBuiltIn_) throw;
      throw Error("the module '{}' at {} failed: {}", spec.module, spec.name, error.what());
    }
    if (!payload.is_response_ok()) {
      throw Error(
          "the module '{}' at {} answered {} to {} bytes at address {:#x}; it must pass each request on to the far end",
          spec.module, spec.name, payload.get_response_string(), length, shipment.address + offset.count());
    }
    return sc_time_stamp() + delay;
  }

  // NOLINTNEXTLINE(readability-make-member-function-const): the socket takes no such function.
  void serve(tlm::tlm_generic_payload& payload, sc_time& /*delay*/) {
    if (payload.get_byte_enable_ptr() != nullptr) {
      payload.set_response_status(tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE);
      return;
    }
    auto* const data = reinterpret_cast<std::byte*>(payload.get_data_ptr());
    const bool isServed = data == nullptr || payload.get_command() == tlm::TLM_IGNORE_COMMAND ||
                          spec.farEnd->access(payload.is_read() ? Command::Read : Command::Write, payload.get_address(),
                                              {data, payload.get_data_length()});
    payload.set_response_status(isServed || run.options.timingOnly ? tlm::TLM_OK_RESPONSE
                                                                   : tlm::TLM_ADDRESS_ERROR_RESPONSE);
  }

  bool isBuiltIn_;
  tlm_utils::simple_initiator_socket<TlmChannel> requests_{"requests"};
  tlm_utils::passthrough_target_socket<TlmChannel> farEnd_{"farEnd"};
  std::unique_ptr<sc_core::sc_module> module_;
  Cycles busyUntil_;
};

}  // namespace

std::unique_ptr<Channel> makeTlmChannel(Run& run, const ChannelSpec& spec) {
  return std::make_unique<TlmChannel>(spec.name.c_str(), run, spec);
}

}  // namespace tilestep::emu
