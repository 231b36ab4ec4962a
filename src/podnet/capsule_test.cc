#include "podnet/capsule.h"

#include <string>
#include <vector>

#include "base/testing.h"

namespace postern::podnet {
namespace {

using namespace std::string_literals;

// "TYPE:VALUE" for each.
Result<std::vector<std::string>> capsulesIn(std::string_view input, size_t pieceSize) {
  std::vector<std::string> found;
  CapsuleReader reader;
  for (size_t at = 0; at < input.size(); at += pieceSize) {
    for (std::string_view piece = input.substr(at, pieceSize);;) {
      TRY_ASSIGN(const auto capsule, reader.next(piece));
      if (!capsule) break;
      found.push_back(fmt::format("{}:{}", capsule->type, capsule->value));
    }
  }
  return found;
}

TEST(Capsules, AreTheSameInAnyPiecesAndWithNumbersOfAnyWidth) {
  const std::string large(20'000, 'x');
  const std::string input = "\x00\x02hi"s + "\x41\x00\x00"s + "\x01\xc0\0\0\0\0\0\0\x01!"s +
                            std::string(Capsule::of(7, large).view());
  for (const size_t pieceSize : {1U, 2U, 3U, 7U, 5000U, 30'000U}) {
    EXPECT_THAT(capsulesIn(input, pieceSize).value(),
                testing::ElementsAre("0:hi", "256:", "1:!", "7:" + large));
  }
}

TEST(Capsules, PastTheLimitAreRefusedByTheirHeadAlone) {
  const std::string value(Capsule::kLargest - Capsule::kHeadSize, 'x');
  EXPECT_THAT(capsulesIn(Capsule::of(0, value).view(), 1000), Succeeds());
  const Bytes larger = Capsule::of(0, value + "x");
  for (const size_t pieceSize : {1U, 5U}) {
    EXPECT_THAT(capsulesIn(larger.view().substr(0, Capsule::kHeadSize), pieceSize),
                Fails(Fault::Invalid, "larger than 65599"));
  }
}

}  // namespace
}  // namespace postern::podnet
