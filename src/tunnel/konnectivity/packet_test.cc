#include "tunnel/konnectivity/packet.h"

#include <rapidcheck.h>

#include "base/encoding.h"
#include "base/testing.h"

namespace postern::tunnel::konnectivity {
namespace {

std::string hexOf(const Packet& packet) {
  Bytes wire;
  packet.appendTo(wire);
  return toHex(wire.view());
}

Result<std::optional<Packet>> readHex(PacketReader& reader, std::string_view hex) {
  reader.feed(Bytes(fromHex(hex).value()));
  return reader.next();
}

TEST(KonnectivityPacket, HasTheFieldNumbersOfItsSchema) {
  using enum Packet::Type;
  EXPECT_EQ(hexOf({.random = 7, .protocol = "tcp", .address = "a:1"}),
            "000000000e120c18070a037463701203613a31");
  EXPECT_EQ(hexOf({.type = Data, .stream = 2, .data = "hi"}), "000000000a0804220608021a026869");
  EXPECT_EQ(hexOf({.type = CloseRequest, .stream = 2}), "000000000608022a020802");
  EXPECT_EQ(hexOf({.type = DialCancel, .random = 7}), "000000000608053a020807");
}

TEST(KonnectivityPacket, FieldsMayComeInAnyOrderAndBeUnknown) {
  PacketReader reader;
  const Packet packet = readHex(reader, "000000000c22081a026869480108020804").value().value();
  EXPECT_EQ(packet.type, Packet::Type::Data);
  EXPECT_EQ(packet.stream, 2);
  EXPECT_EQ(packet.data, "hi");
  EXPECT_EQ(readHex(reader, "00000000020863").value().value().type, Packet::Type::Unknown);
}

TEST(KonnectivityPacket, BadInputIsRefusedByItsHead) {
  const auto first = [](std::string_view hex) {
    PacketReader reader;
    return readHex(reader, hex);
  };
  EXPECT_THAT(first("0100000001"), Fails(Fault::Invalid, "compressed"));
  EXPECT_THAT(first("0000400001"), Fails(Fault::TooLarge, "4194304"));
  EXPECT_THAT(first("00000000021205"), Fails(Fault::Invalid, "not valid protobuf"));
}

TEST(KonnectivityPacket, DataSurvivesHoweverItIsCut) {
  EXPECT_TRUE(rc::check([](int64_t stream, const std::vector<std::string>& sent) {
    Bytes wire;
    for (const std::string& data : sent) {
      Packet{.type = Packet::Type::Data, .stream = stream, .data = data}.appendTo(wire);
    }
    const size_t step = *rc::gen::inRange<size_t>(1, 300);
    PacketReader reader;
    std::vector<std::string> received;
    for (size_t at = 0; at < wire.size(); at += step) {
      reader.feed(Bytes(wire.view().substr(at, step)));
      while (const auto packet = reader.next().value()) {
        RC_ASSERT(packet->stream == stream);
        received.emplace_back(packet->data);
      }
    }
    RC_ASSERT(received == sent);
  }));
}

}  // namespace
}  // namespace postern::tunnel::konnectivity
