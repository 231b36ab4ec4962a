#include "base/json.h"

#include "base/testing.h"

namespace postern::json {
namespace {

// One such number in a request would make its line of the audit log unreadable.
TEST(Json, ANumberOutOfRangeIsWrittenBackAsJson) {
  EXPECT_EQ(serialize(parse("0e5557").value()), "0E0");
  EXPECT_EQ(serialize(parse(R"({"a": [1e999, {"b": -1e999}], "c": 0.5, "d": 7})").value()),
            R"({"a":[1.7976931348623157E308,{"b":-1.7976931348623157E308}],"c":5E-1,"d":7})");
}

}  // namespace
}  // namespace postern::json
