#include "kube/yaml.h"

#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/testing.h"
#include "base/text.h"

namespace postern::kube {
namespace {

std::string yamlAsJson(std::string_view yaml) {
  const auto document = parseYaml(yaml);
  return document ? json::serialize(*document) : document.error().message;
}

std::string yamlListOf(std::string_view item, size_t count) {
  return fmt::format("[{}]", fmt::join(std::vector(count, item), ","));
}

TEST(Yaml, EveryEncodingAndLineEndGivesTheSameValuesAndLines) {
  const std::string clean = "# Ours\na: b  # c\nd:\n- |\n  e\n  f\ng: 'h'\n";
  const auto endedWith = [&](std::string_view end) {
    return fmt::format("{}", fmt::join(splitAt(clean, '\n'), end));
  };
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char c : endedWith("\r\n")) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& saved :
       {clean, "\ufeff" + clean, endedWith("\r\n"), endedWith("\r"), little, big}) {
    KeyLines lines;
    EXPECT_EQ(json::serialize(parseYaml(saved, &lines).value()),
              R"({"a":"b","d":["e\nf\n"],"g":"h"})");
    EXPECT_EQ(lines, (KeyLines{{"a", 2}, {"d", 3}, {"g", 7}}));
  }
}

TEST(Yaml, ReadsNullsTagsAndMerges) {
  EXPECT_EQ(yamlAsJson(""), "null");
  EXPECT_EQ(yamlAsJson("---\n---\na:\n...\n---\n"), R"({"a":null})");
  EXPECT_EQ(yamlAsJson("[~, '~', !!str null, !!null '', !!binary aGk=]"),
            R"([null,"~","null",null,"hi"])");
  EXPECT_EQ(yamlAsJson("{\n\t\"a\": [1]\n}"), R"({"a":["1"]})");
  EXPECT_EQ(yamlAsJson("- &x {a: 1, b: 1}\n- {<<: [*x, {a: 2, c: 2}], b: 3}\n- {'<<': d}"),
            R"([{"a":"1","b":"1"},{"a":"1","b":"3","c":"2"},{"<<":"d"}])");
}

TEST(Yaml, WhatIsNotYamlHasItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\n```yaml\na: b\n```\n", "line 2: YAML allows no tab as indentation, no code fence"},
      {"a:\n\t- b\n", "line 2: YAML allows no tab"},
      {"a: b\n\tc: d\n", "line 2: found a tab character"},
      {"a: b\nc: \"hunter2\nd: e\n", "line 2: a quote is never closed"},
      {"a: b\ntoken hunter2", "line 2: a key needs a colon"},
      {"a: b\nc:\u00a0d\ne: f\n", "line 2: a key needs a colon and a space"},
      {"a: [b\nc: d\n", "began on line 1"},
      {"a: [b,, c]", "line 1: did not find expected node content"},
      {"# a\n{\"b\": 1},\n", "line 2: did not find expected"},
      {"a: b\nc: caf\xe9 d\n", "line 2: invalid trailing UTF-8 octet; save the file as UTF-8"},
      {"a: b\nc: d\x04\n", "line 2: control characters"},
      {"a: b\nc: *hunter2", "line 2: this alias has no anchor"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(parseYaml(text), Fails(Fault::Invalid, cause));
    EXPECT_FALSE(yamlAsJson(text).contains("hunter2"));
  }
}

TEST(Yaml, WhatCouldBeReadInTwoWaysHasItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"a: 1\n\na: 2", "line 3: this key was already given on line 1"},
      {"a: 1\n---\nb: 2", "line 3: a second document"},
      {"a: 1\n<<: {a: 2}", "line 2: << brings in a key that stands above it"},
      {"a: 1\n<<: b", "line 2: << takes only maps"},
      {"a: {{ name }}", "line 1: a key cannot be a list or a map"},
      {"a: 1\nb: [\u201cc\u201d]", "line 2: in YAML a curly quote is not a quote"},
      {"a:\n  \u2013 b", "line 2: in YAML a long dash"},
      {"a:\n\u00a0\u00a0b: c", "line 2: in YAML a non-breaking"},
      {"a:\n  b:\u00a0c", "line 2: in YAML a non-breaking"},
      {"a:\u00a0b\nc: d", "line 1: in YAML a non-breaking"},
      {"a: b\u200b", "line 1: in YAML a non-breaking or zero-width space"}};
  for (const auto& [text, cause] : cases)
    EXPECT_THAT(parseYaml(text), Fails(Fault::Invalid, cause));
  EXPECT_EQ(yamlAsJson("['\u201ca\u00a0', b\u00a0c\u2019s]"),
            "[\"\u201ca\u00a0\",\"b\u00a0c\u2019s\"]");
}

TEST(Yaml, BoundsWhatAliasesExpandTo) {
  const auto tooLarge = Fails(Fault::Invalid, "too large or too deep");
  EXPECT_THAT(parseYaml("&a [*a, *a]"), tooLarge);
  const std::string many = "a: &a " + yamlListOf("x", 1000) + "\nb: ";
  EXPECT_THAT(parseYaml(many + yamlListOf("*a", 100)), tooLarge);

  const std::string wide = "a: &a " + std::string(20'000, 'x') + "\nb: ";
  EXPECT_THAT(parseYaml(wide + yamlListOf("*a", 800)), Succeeds());
  const auto expands = Fails(Fault::Invalid, "expand to over 16 MiB");
  EXPECT_THAT(parseYaml(wide + yamlListOf("*a", 900)), expands);
  EXPECT_THAT(parseYaml(wide + yamlListOf("{*a : 1}", 900)), expands);
}

TEST(Yaml, BoundsBracketsAndTags) {
  EXPECT_THAT(parseYaml(std::string(64, '[') + "a" + std::string(64, ']')), Succeeds());
  EXPECT_THAT(parseYaml(std::string(1'000'000, '[')), Fails(Fault::Invalid, "too deep"));
  const std::string prefix = "%TAG !t! " + std::string(20'000, 'x') + "\n---\n";
  EXPECT_THAT(parseYaml(prefix + yamlListOf("!t!a b", 900)), Fails(Fault::Invalid, "too long"));
  EXPECT_THAT(parseYaml(std::string(10'001, '%')), Fails(Fault::Invalid, "percent signs"));
}

}  // namespace
}  // namespace postern::kube
