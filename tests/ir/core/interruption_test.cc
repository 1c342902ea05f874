#include "ir/base/interruption.h"

#include <thread>

#include "ir/base/error.h"
#include "ir/core/builder.h"
#include "tests/support/tensors.h"

namespace tilestep {
namespace {

TEST(Interruption, OnlyTheNewestScopeOfTheThreadIsPolled) {
  std::string polls;
  const Interruptible outer([&] { polls += 'o'; });
  {
    const Interruptible inner([&] { polls += 'i'; });
    interruptionPoint();
    std::jthread{interruptionPoint}.join();
    const Interruptible silent({});
    interruptionPoint();
  }
  interruptionPoint();
  EXPECT_EQ(polls, "io");
}

TEST(Interruption, APollIsNotPolledInTurn) {
  int polls = 0;
  const Interruptible scope([&] {
    ++polls;
    interruptionPoint();
  });
  interruptionPoint();
  interruptionPoint();
  EXPECT_EQ(polls, 2);
}

TEST(Interruption, BuildingAProgramCanBeAbandoned) {
  Program program;
  Builder builder(program, program.addGraph("main"));
  const Interruptible scope([] { throw Error("stop"); });
  EXPECT_EQ(test::errorOf([&] { builder.scalar(DType::Int32, 1); }), "stop");
  EXPECT_TRUE(builder.graph().ops.empty());
}

}  // namespace
}  // namespace tilestep
