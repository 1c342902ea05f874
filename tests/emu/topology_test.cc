#include "emu/target/topology.h"

#include <gmock/gmock.h>

#include "tests/emu/harness.h"

namespace tilestep::test {
namespace {

using testing::HasSubstr;

emu::Topology topologyOf(const std::string& links, std::int64_t ipus) {
  emu::Target target = mk2With(1);
  emu::setKey(target, "ipu_link.topology", links);
  return {target, ipus};
}

/// The nodes that a route passes after the first.
std::string pathOf(const emu::Topology& topology, std::int64_t from, std::int64_t to) {
  std::vector<std::string> names;
  for (const std::int64_t link : topology.route(from, to)) {
    names.push_back(topology.nodes()[topology.links()[link].to].name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

TEST(Topology, RoutesAreTheShortest) {
  EXPECT_EQ(pathOf(topologyOf("ladder", 8), 0, 7), "IPU 2, IPU 4, IPU 6, IPU 7");
  EXPECT_EQ(pathOf(topologyOf("torus", 8), 0, 7), "IPU 6, IPU 7");
  EXPECT_EQ(pathOf(topologyOf("switch", 8), 0, 7), "switch, IPU 7");
  EXPECT_EQ(pathOf(topologyOf(R"([[0, "a"], ["a", "b"], ["b", 1], [1, 2], [2, 3], [3, 0]])", 4), 0, 2), "IPU 3, IPU 2");
}

TEST(Topology, RacksAreJoinedByRingsOfGateways) {
  const emu::Topology pod = topologyOf("ladder", 256);
  EXPECT_EQ(pathOf(pod, 5, 64 + 6), "gateway 17");
  EXPECT_EQ(pathOf(pod, 5, 192 + 6), "gateway 49");
  EXPECT_EQ(pathOf(pod, 0, 128 + 4), "IPU 2, IPU 4, gateway 17, gateway 33");
}

TEST(Topology, AListedLinkHasItsOwnRateAndLatency) {
  const emu::Topology pair = topologyOf("[[0, 1, 2e9, 77]]", 2);
  EXPECT_EQ(pair.links()[pair.route(1, 0)[0]].bytesPerSecond, 2e9);
  EXPECT_EQ(pair.latencyOf(pair.route(1, 0)), 77_cycles);
}

TEST(Topology, FaultsNameTheirCause) {
  const auto faultOf = [](const std::string& links) { return errorOf([&] { topologyOf(links, 3); }); };
  EXPECT_THAT(faultOf("[[0, 1]]"), HasSubstr("no route from IPU 0 to IPU 2"));
  EXPECT_THAT(faultOf("[[0, 0]]"), HasSubstr("its ends are the same"));
  EXPECT_THAT(faultOf("[[0, 1, -3]]"), HasSubstr("bytes_per_second must be"));
  EXPECT_THAT(faultOf("[[0, 1"), HasSubstr("not a TOML array"));
  EXPECT_THAT(faultOf("tours"), HasSubstr("torus"));
}

}  // namespace
}  // namespace tilestep::test
