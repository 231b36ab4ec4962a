#include "tunnel/remotedialer/message.h"

#include "base/encoding.h"
#include "base/testing.h"

namespace postern::tunnel::remotedialer {
namespace {

TEST(RemotedialerHead, OnlyDataAndConnectCarryADeadline) {
  EXPECT_EQ(toHex(Head{2, Type::Data}.encode(1)), "020402b0ea01");
  EXPECT_EQ(toHex(Head{2, Type::Connect}.encode(1)), "020404b0ea01");
  EXPECT_EQ(toHex(Head{2, Type::Error}.encode(1)), "020406");
}

TEST(RemotedialerHead, IsTakenWholeOrNotAtAll) {
  const std::string wire = Head{INT64_MIN, Type::Data}.encode(INT64_MAX);
  ASSERT_LE(wire.size(), Head::kLargest);
  for (size_t size = 0; size < wire.size(); ++size) {
    std::string_view part = std::string_view(wire).substr(0, size);
    EXPECT_FALSE(Head::parse(part).value());
    EXPECT_EQ(part.size(), size);
  }
  const std::string message = wire + "payload";
  std::string_view rest = message;
  EXPECT_EQ(Head::parse(rest).value().value().stream, INT64_MIN);
  EXPECT_EQ(rest, "payload");

  const std::string endless(Head::kLargest, '\xff');
  rest = endless;
  EXPECT_THAT(Head::parse(rest), Fails(Fault::Invalid, "too long"));
}

TEST(RemotedialerSync, ListsIdsInEightBytesEachLowestFirst) {
  EXPECT_EQ(toHex(encodeSync({258})), "0201000000000000");
  EXPECT_EQ(parseSync(encodeSync({9, -1, 300})), (std::vector<int64_t>{-1, 9, 300}));
  EXPECT_THAT(parseSync("1234567"), Fails(Fault::Invalid, "within an id"));
}

}  // namespace
}  // namespace postern::tunnel::remotedialer
