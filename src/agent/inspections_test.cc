#include "agent/inspections.h"

#include "net/testing.h"

namespace postern::agent {
namespace {

using InspectionLimits = StreamTest;

TEST_F(InspectionLimits, RunThatIsOverdueFailsItsReader) {
  Inspections inspections(50ms);
  const auto run = inspections.start(std::vector<std::string>{"sleep", "600"}).value();
  EXPECT_THAT(receiveAll(*run), Fails(Fault::Timeout, "did not end within 50ms"));
  EXPECT_THAT(await(run->write(Bytes("more"))), Fails(Fault::Timeout, "did not end"));
}

TEST_F(InspectionLimits, RunsThatNobodyReadsAreKilledInTimeAndFreeTheirPlaces) {
  Inspections inspections(50ms);
  const std::vector<std::string> endless{"cat", "/dev/zero"};
  const auto first = inspections.start(endless).value();
  const auto second = inspections.start(endless).value();
  EXPECT_THAT(inspections.start(endless), Fails(Fault::Busy, "already running 2 sets"));
  EXPECT_EQ(await(first->untilUnwritable()).fault, Fault::Timeout);
  awaitCondition([&] { return inspections.start(endless).has_value(); });
}

}  // namespace
}  // namespace postern::agent
