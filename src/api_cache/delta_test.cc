#include "api_cache/delta.h"

#include <rapidcheck.h>

#include "api_cache/testing.h"
#include "async/testing.h"
#include "base/testing.h"

namespace postern::api_cache {
namespace {

class ListDelta : public LoopTest {
 protected:
  void hold(const std::vector<std::string>& items) {
    kept_ = items;
    digests_.clear();
    held_.clear();
    for (const std::string& item : kept_) digests_.push_back(digestOfItem(item));
    for (size_t i = 0; i < kept_.size(); ++i) held_.push_back({digests_[i], kept_[i]});
  }
  Result<std::string> deltaOf(std::string_view list) {
    return await(readAll(*asDelta(sourceOf(list), describeHeld(held_)).value(), kLargestAnswer));
  }
  static std::vector<std::string> services(const std::vector<uint8_t>& numbers) {
    std::vector<std::string> items;
    items.reserve(numbers.size());
    for (const uint8_t number : numbers)
      items.push_back(
          objectCalled(std::to_string(number), 1, protobuf::field(2, std::string(500, 'x'))));
    return items;
  }

  std::vector<std::string> kept_;
  std::vector<std::string> digests_;
  std::vector<HeldItem> held_;
};

TEST_F(ListDelta, GivesTheSameBytesWhateverIsHeld) {
  EXPECT_TRUE(rc::check([this](const std::vector<uint8_t>& held, const std::vector<uint8_t>& now) {
    hold(services(held));
    const std::string list = listOf(typeOf("Service"), 7, services(now));
    RC_ASSERT(applyDelta(deltaOf(list).value(), held_, kLargestAnswer).value() == list);
  }));
}

TEST_F(ListDelta, AnItemThatIsHeldCostsAByte) {
  hold(services({1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_LT(deltaOf(listOf(typeOf("Service"), 7, kept_)).value().size(), 100);
}

TEST_F(ListDelta, AnItemThatWasTakenForAnotherIsNoticed) {
  hold(services({1}));
  const std::string delta = deltaOf(listOf(typeOf("Service"), 7, kept_)).value();
  hold(services({2}));
  EXPECT_THAT(applyDelta(delta, held_, kLargestAnswer), Fails(Fault::Conflict, "another"));
}

TEST_F(ListDelta, NeitherEndTakesACutForAnEnd) {
  hold(services({1, 2}));
  const std::string list = listOf(typeOf("Service"), 7, services({1, 3}));
  EXPECT_THAT(deltaOf(list.substr(0, list.size() - 9)), Fails(Fault::Broken, "malformed"));
  const std::string delta = deltaOf(list).value();
  for (size_t size = 0; size < delta.size(); ++size)
    EXPECT_FALSE(applyDelta(delta.substr(0, size), held_, kLargestAnswer)) << size;
}

}  // namespace
}  // namespace postern::api_cache
