#pragma once

// What the modules say to one another. Requests are TLM-2.0 blocking transactions with annotated delays, each with
// one of these structs as its extension. Payload bytes move through the direct memory interface of the tile groups.

#include <tlm_utils/multi_passthrough_initiator_socket.h>
#include <tlm_utils/multi_passthrough_target_socket.h>

#include <array>
#include <deque>
#include <systemc>
#include <tlm>

#include "emu/machine/payload.h"
#include "ir/core/engine.h"
#include "ir/core/run_options.h"

namespace tilestep::emu {

/// SystemC's unit of time stands for one tile cycle.
inline Cycles cyclesOf(const sc_core::sc_time& time) { return Cycles{static_cast<std::int64_t>(time.value())}; }
inline Cycles now() { return cyclesOf(sc_core::sc_time_stamp()); }
inline sc_core::sc_time timeOf(Cycles cycles) { return sc_core::sc_time::from_value(cycles.count()); }

class ClockedChip;

/// What all the modules of one run share.
struct Run {
  const DeviceProgram& device;
  Hardware& hardware;
  const RunOptions& options;
  const RunHooks& hooks;
  const std::vector<traces::Recorder*>& recorders;
  std::vector<ClockedChip*> chips;  ///< By IPU of the system, in the clocked mode.
  ThreadTeam team;
  std::exception_ptr fault;
  double shareDone = 0;
  std::int64_t stepsBegun = 0;

  std::int64_t ipuOf(std::int64_t replica, std::int64_t ipu) const { return replica * device.ipusPerReplica + ipu; }
  /// The number of a tile group within the system.
  std::int64_t groupOf(std::int64_t replica, Place place) const { return 2 * ipuOf(replica, 0) + groupIndex(place); }
  bool carriesData(const Step& step) const { return !options.timingOnly || step.steersControl; }
  bool carriesData(const Transfer& transfer) const {
    return !options.timingOnly || device[transfer.target].steersControl;
  }

  /// Runs the body of a process. SystemC cannot pass an exception on, so the first is kept for the caller, and after
  /// it every process falls silent.
  template <class Body>
  void guard(const Body& body) {
    if (fault) return;
    try {
      body();
    } catch (...) {
      fault = std::current_exception();
    }
  }
};

/// In the clocked mode, counts the tiles that are still busy with a step.
struct Completion {
  std::int64_t tilesLeft = 0;
  std::function<void()> finish;  ///< Called by the last of them.
};

/// A tile group that has reached a barrier.
struct Arrival {
  const Step* step = nullptr;
  std::int64_t replica = 0;
  Place place;
  const Ints* barriersBefore = nullptr;  ///< By IPU of the replica, in program order.
  sc_core::sc_event* release = nullptr;

  /// The answer, which holds when `release` fires: when the step starts and ends. A stream copy has four times, the
  /// bounds of its begin, mid and end.
  std::array<Cycles, 4> times{};
  bool isTaken = false;  ///< For a branch.
};

/// A step for the fabric, the links or the host to carry out for some replicas. It starts at the annotated time.
struct Order {
  const Step* step = nullptr;
  Ints replicas;

  Completion* completion = nullptr;  ///< For an exchange in the clocked mode, whose end is not known beforehand.

  std::array<Cycles, 4> times{};  ///< Set for a stream copy.
  bool isTaken = false;           ///< Set for a branch.
};

/// When a resource that is booked ahead is in use, for waveforms. It is asked at times that only go forward.
class Activity {
 public:
  void add(Cycles start, Cycles end) { spans_.emplace_back(start, end); }
  bool isActive() {
    while (!spans_.empty() && spans_.front().second <= now()) spans_.pop_front();
    return !spans_.empty() && spans_.front().first <= now();
  }

 private:
  std::deque<std::pair<Cycles, Cycles>> spans_;
};

/// Bytes that cross one IPU link.
struct Packets {
  Cycles occupancy;
};

template <class Request>
struct Carrier : tlm::tlm_extension<Carrier<Request>> {
  explicit Carrier(Request& carried) : request(&carried) {}
  tlm::tlm_extension_base* clone() const override { return new Carrier(*request); }
  void copy_from(const tlm::tlm_extension_base& other) override {
    request = static_cast<const Carrier&>(other).request;
  }

  Request* request;
};

/// Sends a request that takes effect at `start`, and returns the time that the target annotates.
template <class Request>
Cycles transact(tlm::tlm_fw_transport_if<>* target, Request& request, Cycles start) {
  Carrier<Request> carrier(request);
  tlm::tlm_generic_payload payload;
  payload.set_extension(&carrier);
  sc_core::sc_time delay = timeOf(start - now());
  try {
    target->b_transport(payload, delay);
  } catch (...) {
    payload.clear_extension(&carrier);  // The payload would free it.
    throw;
  }
  payload.clear_extension(&carrier);
  return now() + cyclesOf(delay);
}

/// A module that serves one kind of request on its `socket`.
template <class Request>
class Server : public sc_core::sc_module {
 public:
  tlm_utils::multi_passthrough_target_socket<Server> socket{"socket"};

 protected:
  explicit Server(const sc_core::sc_module_name& name) : sc_module(name) {
    socket.register_b_transport(this, &Server::transport);
  }

  /// Returns the time at which the request is done.
  virtual Cycles serve(Request& request, Cycles start) = 0;

 private:
  void transport(int /*initiator*/, tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
    const Cycles end = serve(*payload.get_extension<Carrier<Request>>()->request, now() + cyclesOf(delay));
    delay = timeOf(end - now());
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }
};

/// Reaches any number of targets, by the order in which they were bound.
using Initiator = tlm_utils::multi_passthrough_initiator_socket_optional<sc_core::sc_module>;

/// A module's way to the memory of the tile groups that it is wired to. It can reach no other.
class MemoryPort {
 public:
  explicit MemoryPort(const Run& run) : run_(run) {}

  template <class Socket>
  void connect(std::int64_t group, Socket& memory) {
    bindings_[group] = static_cast<int>(bindings_.size());
    socket_.bind(memory);
  }

  Windows windowsOf(std::int64_t replica) {
    return [this, replica](Place place) {
      SramWindow window;
      Carrier<SramWindow> carrier(window);
      tlm::tlm_generic_payload payload;
      tlm::tlm_dmi grant;
      payload.set_extension(&carrier);
      socket_[bindings_.at(run_.groupOf(replica, place))]->get_direct_mem_ptr(payload, grant);
      payload.clear_extension(&carrier);
      window.base = reinterpret_cast<std::byte*>(grant.get_dmi_ptr());
      return window;
    };
  }

 private:
  const Run& run_;
  Initiator socket_{"memory"};
  std::map<std::int64_t, int> bindings_;
};

}  // namespace tilestep::emu
