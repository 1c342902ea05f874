// Users' SystemC modules in place of the host link, streaming memory and the IPU links.

#include <gmock/gmock.h>
#include <tilestep/platform.h>
#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <cstring>

#include "tests/emu/harness.h"
#include "tests/emu/random_program.h"

namespace tilestep::test {
namespace {

using sc_core::SC_NS;
using sc_core::sc_time;
using testing::HasSubstr;

using Forward = std::function<void(tlm::tlm_generic_payload&, sc_time&)>;
using Behaviour = std::function<void(tlm::tlm_generic_payload&, sc_time&, const Forward&)>;

/// Has a process that never rests, as a DRAM's refresh would be.
class Custom : public sc_core::sc_module {
 public:
  Custom(const sc_core::sc_module_name& name, const ModuleSite& site, Behaviour behaviour)
      : sc_module(name), behaviour_(std::move(behaviour)) {
    in_.register_b_transport(this, &Custom::transport);
    site.requests.bind(in_);
    out_.bind(site.farEnd);
    SC_HAS_PROCESS(Custom);
    SC_METHOD(refresh);
  }

 private:
  void refresh() { next_trigger(7800, SC_NS); }
  void transport(tlm::tlm_generic_payload& payload, sc_time& delay) {
    behaviour_(payload, delay,
               [&](tlm::tlm_generic_payload& onward, sc_time& later) { out_->b_transport(onward, later); });
  }

  Behaviour behaviour_;
  tlm_utils::simple_target_socket<Custom> in_{"in"};
  tlm_utils::simple_initiator_socket<Custom> out_{"out"};
};

emu::Target targetWith(const std::vector<std::string>& tables, const Behaviour& behaviour) {
  registerModule("custom",
                 [=](const ModuleSite& site) { return std::make_unique<Custom>(site.name.c_str(), site, behaviour); });
  emu::Target target = mk2With(8);
  target.clockHz = 2e9;
  for (const std::string& table : tables) emu::setKey(target, table + ".module", "custom");
  return target;
}

const Program echo = streamed({{DType::Int32, {4}}}, [](Builder&, const Values& in) { return in; });

std::int64_t cyclesOf(const Program& program, const emu::Target& target, const RunOptions& options = {}) {
  emu::Emulator emulator(program, target, options);
  runOnRandomInputs(emulator, program);
  return emulator.cycles();
}

TEST(Platform, AModulesTimeIsReal) {
  const auto annotates = [](auto& payload, sc_time& delay, const Forward& forward) {
    delay += sc_time(5000, SC_NS);
    forward(payload, delay);
  };
  const auto waits = [](auto& payload, sc_time& delay, const Forward& forward) {
    sc_core::wait(4999.7, SC_NS);
    forward(payload, delay);
  };
  // Two copies, each of a begin, 5 us at 2 GHz and an end.
  constexpr std::int64_t expected = 2 * (155 + 10'000 + 87);
  for (const RunOptions& options : {RunOptions{}, {.timingOnly = true}, {.clocked = true}}) {
    EXPECT_EQ(cyclesOf(echo, targetWith({"host_link"}, annotates), options), expected);
    EXPECT_EQ(cyclesOf(echo, targetWith({"host_link"}, waits), options), expected);
  }
}

TEST(Platform, RequestsHaveACommandAnAddressAndData) {
  std::vector<std::tuple<bool, std::uint64_t, unsigned, std::int32_t>> seen;
  const emu::Target target = targetWith({"remote_memory"}, [&](auto& payload, sc_time& delay, const Forward& forward) {
    forward(payload, delay);
    std::int32_t first = 0;
    std::memcpy(&first, payload.get_data_ptr(), sizeof first);
    seen.emplace_back(payload.is_write(), payload.get_address(), payload.get_data_length(), first);
  });
  const Program program = streamed({}, [](Builder& main, const Values&) {
    const RemoteBufferId table = main.program().add(RemoteBuffer{"table", {DType::Int32, {3}}, 10});
    const auto entry = [&](double number) { return main.constant(Tensor::scalar(DType::Int32, number)); };
    main.store(table, entry(7), main.constant(Tensor::fromInts({DType::Int32, {3}}, {41, 42, 43})));
    return Values{main.load(table, entry(7)), main.load(table, entry(2))};
  });
  cyclesOf(program, target);
  EXPECT_THAT(seen, testing::ElementsAre(std::tuple(true, 84, 12, 41), std::tuple(false, 84, 12, 41),
                                         std::tuple(false, 24, 12, 0)));
  EXPECT_THAT(errorOf([&] { cyclesOf(program, target, {.timingOnly = true}); }), HasSubstr("run with values"));
}

TEST(Platform, ValuesSurviveModulesThatCutRequestsUpAndWait) {
  const emu::Target target =
      targetWith({"host_link", "remote_memory", "ipu_link"}, [](auto& payload, sc_time& delay, const Forward& forward) {
        for (unsigned done = 0; done < payload.get_data_length(); done += 5) {
          tlm::tlm_generic_payload piece;
          piece.set_command(payload.get_command());
          piece.set_address(payload.get_address() + done);
          piece.set_data_ptr(payload.get_data_ptr() + done);
          piece.set_data_length(std::min(5U, payload.get_data_length() - done));
          forward(piece, delay);
          payload.set_response_status(piece.get_response_status());
        }
        sc_core::wait(3, SC_NS);
      });
  for (unsigned seed = 0; seed < 12; ++seed) {
    const Program program = randomProgram(seed, {.ops = 16, .withState = true, .ipus = 3, .replicas = 2});
    emu::Emulator custom(program, target), builtIn(program, mk2With(8));
    EXPECT_EQ(runOnRandomInputs(custom, program), runOnRandomInputs(builtIn, program)) << "seed " << seed;
  }
}

TEST(Platform, OnlyWhatAModulePassesOnIsDelivered) {
  const emu::Target target = targetWith({"host_link"}, [](auto& payload, sc_time& delay, const Forward& forward) {
    if (payload.is_write()) payload.get_data_ptr()[0] ^= 1U;
    forward(payload, delay);
  });
  emu::Emulator spoilt(echo, target), sound(echo, mk2With(8));
  Ints expected = runOnRandomInputs(sound, echo)[0].toInts();
  expected[0] ^= 1;
  EXPECT_EQ(runOnRandomInputs(spoilt, echo)[0].toInts(), expected);
}

TEST(Platform, AModulesFaultsAreErrorsThatNameIt) {
  const auto faultOf = [](const Behaviour& behaviour) {
    return errorOf([&] { cyclesOf(echo, targetWith({"host_link"}, behaviour)); });
  };
  EXPECT_THAT(faultOf([](auto&, sc_time&, const Forward&) {}),
              HasSubstr("'custom' at hostLink0 answered TLM_INCOMPLETE_RESPONSE"));
  EXPECT_THAT(faultOf([](auto& payload, sc_time& delay, const Forward& forward) {
                payload.set_address(1 << 20);
                forward(payload, delay);
              }),
              HasSubstr("TLM_ADDRESS_ERROR_RESPONSE"));
  EXPECT_THAT(faultOf([](auto&, sc_time&, const Forward&) { throw std::runtime_error("worn out"); }),
              HasSubstr("'custom' at hostLink0 failed: worn out"));

  emu::Target target = mk2With(8);
  emu::setKey(target, "host_link.module", "unheard-of");
  EXPECT_THAT(errorOf([&] { cyclesOf(echo, target); }), HasSubstr("module 'unheard-of', but the modules are built-in"));
  registerModule("unbound", [](const ModuleSite&) { return nullptr; });
  emu::setKey(target, "host_link.module", "unbound");
  EXPECT_THAT(errorOf([&] { cyclesOf(echo, target); }), HasSubstr("not bound"));
  EXPECT_GT(cyclesOf(echo, mk2With(8)), 0);
}

}  // namespace
}  // namespace tilestep::test
