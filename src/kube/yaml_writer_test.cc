#include "kube/yaml_writer.h"

#include <gtest/gtest.h>

#include "kube/yaml.h"

namespace postern::kube {
namespace {

TEST(YamlWriter, QuotesTextsThatWouldBeReadAsSomethingElse) {
  const json::Object first{{"word", "kube-dns"}, {"port", 53},
                           {"on", true},         {"digits", "53"},
                           {"country", "No"},    {"empty", ""},
                           {"file", "a\nb\n"},   {"verbs", json::arrayOf({"list", "watch"})}};
  EXPECT_EQ(toYaml({first, {{"kind", "Service"}}}).value(), R"(word: kube-dns
port: 53
"on": true
digits: "53"
country: "No"
empty: ""
file: |
  a
  b
verbs: [list, watch]
---
kind: Service
)");
}

TEST(YamlWriter, AnyTextIsReadBackAsItWas) {
  for (const char* text : {"a: b", "a #b", "a\n---\nb", " a\n", "~", "a\r\nb", "é\x1b", "a,]"}) {
    const json::Object document{{"text", text}, {"list", json::arrayOf({text})}};
    EXPECT_EQ(parseYaml(toYaml({document}).value()).value(), json::Value(document)) << text;
  }
  EXPECT_FALSE(toYaml({json::Object{{"text", "\xff"}}}));
}

}  // namespace
}  // namespace postern::kube
