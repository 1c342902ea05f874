#include "ir/base/units.h"

#include <gtest/gtest.h>

namespace tilestep {
namespace {

template <class A, class B>
concept Addable = requires(A a, B b) { a + b; };

static_assert(Addable<Bytes, Bytes> && !Addable<Bytes, Cycles> && !Addable<Cycles, int>);
static_assert(!std::is_convertible_v<int, Cycles> && !std::is_convertible_v<Bytes, std::int64_t>);

TEST(Units, APartOfAPieceTakesAWholeOne) {
  EXPECT_EQ(cyclesToMove(4_KiB, 4_bytes), 1024_cycles);
  EXPECT_EQ(cyclesToMove(9_bytes, 4_bytes), 3_cycles);
  EXPECT_EQ(roundUp(9_bytes, 8_bytes), 16_bytes);
}

TEST(Units, PrintAsNumbers) { EXPECT_EQ(fmt::format("{:>5}", 3 * 4_cycles), "   12"); }

}  // namespace
}  // namespace tilestep
