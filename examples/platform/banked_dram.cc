// A DRAM whose banks each keep one row open. Its timings are those of DDR4-2400.

#include <tilestep/platform.h>
#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <algorithm>
#include <array>
#include <optional>

namespace {

using sc_core::SC_NS;
using sc_core::sc_time;

class BankedDram : public sc_core::sc_module {
 public:
  BankedDram(const sc_core::sc_module_name& name, const tilestep::ModuleSite& site)
      : sc_module(name), bytesPerSecond_(site.bytesPerSecond), latency_(site.latency) {
    in_.register_b_transport(this, &BankedDram::transport);
    site.requests.bind(in_);
    contents_.bind(site.farEnd);
  }

 private:
  static constexpr std::uint64_t rowBytes = 8192;
  static constexpr std::size_t banks = 16;

  void transport(tlm::tlm_generic_payload& payload, sc_time& delay) {
    freeAt_ = std::max(freeAt_, sc_core::sc_time_stamp() + delay);
    const std::uint64_t first = payload.get_address(), last = first + payload.get_data_length() - 1;
    for (std::uint64_t row = first / rowBytes; row <= last / rowBytes; ++row) freeAt_ += open(row);
    freeAt_ += sc_time(payload.get_data_length() / bytesPerSecond_, sc_core::SC_SEC);
    delay = freeAt_ + latency_ - sc_core::sc_time_stamp();
    contents_->b_transport(payload, delay);
  }

  /// Neighbouring rows lie in different banks.
  sc_time open(std::uint64_t row) {
    const sc_time precharge(14.16, SC_NS), activate(14.16, SC_NS);
    std::optional<std::uint64_t>& buffered = openRows_.at(row % banks);
    const sc_time time = buffered == row ? sc_core::SC_ZERO_TIME : buffered ? precharge + activate : activate;
    buffered = row;
    return time;
  }

  tlm_utils::simple_target_socket<BankedDram> in_{"in"};
  tlm_utils::simple_initiator_socket<BankedDram> contents_{"contents"};
  double bytesPerSecond_;
  sc_time latency_;
  sc_time freeAt_;
  std::array<std::optional<std::uint64_t>, banks> openRows_;
};

}  // namespace

void tilestepModules(tilestep::Modules& modules) {
  modules["banked-dram"] = [](const tilestep::ModuleSite& site) {
    return std::make_unique<BankedDram>(site.name.c_str(), site);
  };
}
