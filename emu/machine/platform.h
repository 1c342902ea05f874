#pragma once

// Where a SystemC module of your own takes the place of a link or of streaming memory. docs/platform.md has the rules.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <systemc>
#include <tlm>

namespace tilestep {

/// One link or memory of a machine that is being built, and the two sockets that its module stands between.
struct ModuleSite {
  std::string name;  ///< To give the module.
  /// Makes the IPUs' reads and writes.
  tlm::tlm_initiator_socket<>& requests;
  /// Serves them in no time: the host's buffers, the next IPU, or the contents of streaming memory.
  tlm::tlm_target_socket<>& farEnd;

  // As the target has them.
  double clockHz = 0;
  double bytesPerSecond = 0;
  sc_core::sc_time latency;
  std::uint64_t addresses = 0;  ///< Every address is less than this.
};

/// Makes a module, and binds it to the site's sockets.
using ModuleFactory = std::function<std::unique_ptr<sc_core::sc_module>(const ModuleSite&)>;

/// An extension of every request, which a module may ignore. Times are from the start of the run.
struct Burst : tlm::tlm_extension<Burst> {
  std::int64_t packets = 0;
  std::int64_t wireBytes = 0;  ///< With the packets' headers.
  std::int64_t hop = 0;        ///< The links that it has crossed already.
  /// The annotated time is that of the first byte. The last is there by this time, having come over an earlier link.
  sc_core::sc_time lastByteOffered;
  /// A link that cuts through sets this, to let the next link start before the whole request has arrived.
  sc_core::sc_time firstByteArrives = sc_core::sc_max_time();

  tlm::tlm_extension_base* clone() const override { return new Burst(*this); }
  void copy_from(const tlm::tlm_extension_base& other) override { *this = static_cast<const Burst&>(other); }
};

/// From now on the target keys `host_link.module`, `remote_memory.module` and `ipu_link.module` may give this name.
void registerModule(const std::string& name, ModuleFactory factory);
/// Throws if there is none.
ModuleFactory registeredModule(const std::string& name);

using Modules = std::map<std::string, ModuleFactory>;

/// Changes whenever the types above do.
constexpr int platformVersion = 1;

}  // namespace tilestep

extern "C" {

/// Define this in a shared library, for Python's tilestep.load_modules to call. It adds the library's modules.
[[gnu::visibility("default")]] void tilestepModules(tilestep::Modules& modules);

/// Tells that function which Tilestep and which SystemC the library has.
[[gnu::visibility("default"), gnu::used]] inline int tilestepPlatform(const void** kernel) {
  *kernel = static_cast<const void*>(&sc_core::sc_curr_simcontext);
  return tilestep::platformVersion;
}
}
