#include "kube/cache/wire.h"

#include "base/testing.h"
#include "kube/cache/event_reader.h"
#include "kube/cache/json_slices.h"

namespace postern::kube::cache {
namespace {

constexpr std::string_view kOddItem =
    R"({"metadata":{"name":"a","namespace":"b","resourceVersion":"7"},)"
    R"("spec":{"ratio":0.1000000000000000055,"text":"\u003c\"}],\\"}})";

TEST(Wire, JsonKeepsItsBytesFromAnEventToAListAndBack) {
  const std::string frame =
      fmt::format(R"({{"type":"ADDED","object":{{"kind":"Service","apiVersion":"v1",{}}}{})",
                  kOddItem.substr(1), "\n");
  const Document document = Event::parse(Encoding::Json, frame).value().document;
  EXPECT_EQ(document.object.key, "b/a");
  EXPECT_EQ(document.object.version, 7);
  EXPECT_EQ(document.object.bytes, kOddItem);

  const auto list = List::parse(Encoding::Json, List::encode(document.type, 9, {kOddItem}));
  EXPECT_EQ(Event::encode("ADDED", list->type, list->items.at(0).bytes), frame);
}

TEST(Wire, ACustomResourceKeepsItsKindInAList) {
  const std::string item = R"({"apiVersion":"a.example/v1","kind":"A","metadata":{"name":"a"}})";
  const Document document = Document::parse(Encoding::Json, item).value();
  EXPECT_EQ(document.object.bytes, item);
  EXPECT_EQ(Document::encode(document.type, item), item + "\n");
}

TEST(Wire, JsonThatIsCutOrUnbalancedHasNoMembers) {
  for (const char* text : {"", "{", R"({"a":"b})", R"({"a":1}{"b":2})", R"({"a":1,})", R"({"a"})",
                           R"({a:1})", R"({"a":[1})", R"({"a":"\"})", "[]"}) {
    EXPECT_FALSE(json_slices::membersOf(text)) << text;
  }
}

TEST(EventReader, GivesTheSameFramesHoweverTheyArrive) {
  for (const Encoding encoding : {Encoding::Json, Encoding::Protobuf}) {
    const Type type{encoding, "v1", "Service"};
    const std::vector<std::string> frames{Event::bookmark(type, 5), Event::bookmark(type, 600)};
    const std::string all = frames[0] + frames[1];
    for (size_t piece = 1; piece <= all.size(); ++piece) {
      EventReader reader(encoding);
      std::vector<std::string> taken;
      for (size_t at = 0; at < all.size(); at += piece) {
        reader.add(all.substr(at, piece));
        for (std::string_view one; !(one = reader.takeFrame().value()).empty();)
          taken.emplace_back(one);
      }
      ASSERT_EQ(taken, frames);
    }
    EXPECT_EQ(Event::parse(encoding, frames[1])->document.object.version, 600);
  }
}

}  // namespace
}  // namespace postern::kube::cache
