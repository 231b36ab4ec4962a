#include "podnet/node/lan/neighbours.h"

#include <string>
#include <vector>

#include "base/testing.h"

namespace postern::podnet::lan {
namespace {

class NeighboursTest : public testing::Test {
 protected:
  static Neighbour numbered(size_t number) { return {fmt::format("node-{}", number), "key"}; }
  static Ip addressOf(size_t number) {
    return ip(fmt::format("192.168.{}.{}", number / 256, number % 256));
  }
  static std::vector<Cidr> rangesOf(size_t number) {
    return {cidr(fmt::format("10.42.{}.0/24", number))};
  }

  Result<> ask(size_t number) { return neighbours.ask(numbered(number), addressOf(number), now); }
  void vouchFor(size_t number) {
    ASSERT_THAT(ask(number), Succeeds());
    neighbours.hear({{numbered(number), rangesOf(number)}}, now);
  }
  bool mayGreet(size_t number, Neighbours::Caller caller = Neighbours::Caller::Other) {
    return neighbours.mayGreet(numbered(number).node, addressOf(number), caller, now);
  }

  Neighbours neighbours;
  Clock::time_point now = Clock::now();
};

TEST_F(NeighboursTest, TheLastWordStandsUntilAnother) {
  ASSERT_THAT(ask(1), Succeeds());
  neighbours.hear({}, now);
  EXPECT_TRUE(neighbours.awaitsAnswer(numbered(1)));
  neighbours.hear({{numbered(1), rangesOf(1)}}, now);
  now += 1000h;
  neighbours.hear({}, now);
  ASSERT_THAT(ask(2), Succeeds());
  EXPECT_EQ(neighbours.rangesOf(numbered(1)), rangesOf(1));
  EXPECT_THAT(neighbours.rangesOf({numbered(1).node, "another key"}), testing::IsEmpty());

  neighbours.hear({{numbered(1), {}}}, now);
  EXPECT_THAT(neighbours.rangesOf(numbered(1)), testing::IsEmpty());
  EXPECT_FALSE(neighbours.awaitsAnswer(numbered(1)));
  EXPECT_THAT(neighbours.asked(), testing::Contains(numbered(1)));
}

TEST_F(NeighboursTest, WhatWasVouchedCanBeStoredAsAnAssignment) {
  vouchFor(1);
  ASSERT_THAT(ask(2), Succeeds());
  const std::string stored = Assignment{.neighbours = neighbours.vouched()}.encode();
  Neighbours restored;
  restored.hear(Assignment::decode(stored).value().neighbours, now);
  EXPECT_THAT(restored.asked(), testing::ElementsAre(numbered(1)));
  EXPECT_EQ(restored.rangesOf(numbered(1)), rangesOf(1));
}

TEST_F(NeighboursTest, OneAddressHoldsFewPlaces) {
  for (size_t number = 0; number < Neighbours::kMostUnvouchedAtAddress; ++number)
    ASSERT_THAT(neighbours.ask(numbered(number), addressOf(0), now), Succeeds());
  EXPECT_THAT(neighbours.ask(numbered(9), addressOf(0), now), Fails(Fault::Busy, "no place"));
  EXPECT_THAT(ask(9), Succeeds());
}

TEST_F(NeighboursTest, ThoseNotVouchedForCauseFewQuestionsAndDisplaceNobody) {
  vouchFor(0);
  size_t questions = 0;
  for (size_t number = 1; number <= 3600; ++number, now += 1s) {
    if (!ask(number)) continue;
    ++questions;
    neighbours.hear({{numbered(number), {}}}, now);
    ASSERT_LE(neighbours.asked().size(), 1 + Neighbours::kMostUnvouched);
  }
  EXPECT_EQ(questions, Neighbours::kMostUnvouched * (1h / Neighbours::kTimeUnvouchedHoldsPlace));
  EXPECT_EQ(neighbours.rangesOf(numbered(0)), rangesOf(0));
}

TEST_F(NeighboursTest, AFullListGivesUpOnlyOneThatIsLongAbsent) {
  for (size_t number = 0; number < kMostNeighbours; ++number) vouchFor(number);
  EXPECT_FALSE(mayGreet(100));
  EXPECT_THAT(ask(100), Fails(Fault::Busy, "no place"));
  now += Neighbours::kTimeAbsentHoldsPlace;
  for (size_t number = 0; number < kMostNeighbours; ++number) {
    if (number != 7) neighbours.noteSeen(numbered(number), addressOf(number), now);
  }
  EXPECT_THAT(ask(100), Succeeds());
  EXPECT_THAT(ask(101), Fails(Fault::Busy, "no place"));
  EXPECT_THAT(neighbours.asked(), testing::SizeIs(kMostNeighbours));
  EXPECT_THAT(neighbours.asked(), testing::Not(testing::Contains(numbered(7))));
}

TEST_F(NeighboursTest, AnAddressGetsOneHandshakeASecondEachWay) {
  EXPECT_TRUE(mayGreet(1));
  EXPECT_TRUE(mayGreet(1, Neighbours::Caller::ThisNode));
  now += 999ms;
  EXPECT_FALSE(mayGreet(1));
  now += 1ms;
  EXPECT_TRUE(mayGreet(1));
}

TEST_F(NeighboursTest, ACrowdIsSlowedButNotAVouchedNeighbourAmongIt) {
  vouchFor(0);
  size_t greeted = 0;
  for (size_t number = 1; number < 1000; ++number) greeted += mayGreet(number) ? 1U : 0U;
  EXPECT_EQ(greeted, 64U);
  EXPECT_FALSE(neighbours.mayGreet(numbered(0).node, addressOf(2000), {}, now));
  EXPECT_TRUE(mayGreet(0));
}

}  // namespace
}  // namespace postern::podnet::lan
