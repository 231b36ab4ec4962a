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

}  // namespace
}  // namespace postern::host::cri
