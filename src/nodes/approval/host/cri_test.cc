#include "nodes/approval/host/cri.h"

#include "base/encoding.h"
#include "base/testing.h"

namespace postern::host::cri {
namespace {

Result<std::optional<std::string>> firstFieldOfHex(std::string_view hex) {
  return firstFieldOf(fromHex(hex).value());
}

TEST(Cri, ARequestIsAnImageSpecInAFrame) {
  EXPECT_EQ(toHex(requestFor("a:1")), "00000000070a050a03613a31");
  EXPECT_THAT(toHex(requestFor(std::string(300, 'a'))),
              testing::StartsWith("00000001320aaf020aac0261"));
}

TEST(Cri, AnEmptyImageIsNotAMissingOne) {
  EXPECT_EQ(firstFieldOfHex("0000000000").value(), std::nullopt);
  EXPECT_EQ(firstFieldOfHex("0000000003120161").value(), std::nullopt);
  EXPECT_EQ(firstFieldOfHex("00000000020a00").value(), "");
  EXPECT_EQ(firstFieldOfHex("00000000061201610a0162").value(), "b");
}

TEST(Cri, ACutOrMalformedAnswerIsNotTakenForAMissingImage) {
  for (const char* hex : {"", "000000", "0000000003", "0100000000", "00000000000000000000"}) {
    EXPECT_THAT(firstFieldOfHex(hex), Fails(Fault::Invalid, "not one whole gRPC message")) << hex;
  }
  EXPECT_THAT(firstFieldOfHex("00000000020a05"), Fails(Fault::Invalid, "not valid protobuf"));
}

TEST(Cri, ReadsPodsSettingsAndTheCgroupDriver) {
  const auto bytes = [](std::string_view hex) { return fromHex(hex).value(); };
  EXPECT_THAT(podIdsIn(bytes("000000000c0a050a016118010a030a0162")).value(),
              testing::ElementsAre("a", "b"));
  const std::string status = bytes("00000000120a0012060a016112017812060a0162120179");
  EXPECT_EQ(infoIn(status, "b").value(), "y");
  EXPECT_EQ(infoIn(status, "c").value(), "");
  EXPECT_TRUE(namesSystemdDriver(bytes("00000000020a00")).value());
  EXPECT_FALSE(namesSystemdDriver(bytes("00000000040a020801")).value());
}

}  // namespace
}  // namespace postern::host::cri
