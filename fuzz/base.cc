#include "base/address.h"
#include "base/cores.h"
#include "base/encoding.h"
#include "base/json_edit.h"
#include "base/text.h"
#include "base/time.h"
#include "base/url.h"
#include "target.h"

namespace postern::fuzz {
namespace {

bool checkAddress(std::string_view input) {
  const auto address = Ip::parse(input);
  if (address) {
    require(Ip::parse(address->text()) == address && Ip::fromBytes(address->bytes()) == address);
    require(!address->isLoopback() || address->isMachineLocal());
  }
  const auto range = Cidr::parse(input);
  if (accepted(range)) {
    require(Cidr::parse(range->text()) == *range);
    require(range->contains(range->network()));
  }
  const auto place = HostPort::parse(input);
  if (accepted(place)) require(HostPort::parse(place->text()) == *place);
  return address || range || place;
}

bool checkUrl(std::string_view input) {
  const auto url = Url::parse(input);
  if (!accepted(url)) return false;
  const Url again = Url::parse(url->text()).value();
  require(again.text() == url->text() && again.authority == url->authority);
  require(again.userinfo.empty() && hasNoControls(url->text()));
  return true;
}

const Target kAddress("address", eachOf<checkAddress, checkUrl>,
                      {"10.0.0.1", "::ffff:127.0.0.1", "10.42.0.0/16", "fd00::/8", "[::1]:80",
                       "Node_1.example.:10250", "https://a.example:6443/b/",
                       "http://me:p%40ss@[fd00::1]"});

bool checkTime(std::string_view input) {
  const auto time = parseTime(std::string(input));
  if (time) require(hasNoControls(input) && parseTime(formatTime(*time)) == time);
  const auto duration = parseDuration(input);
  if (accepted(duration)) require(*duration >= 0s && !formatDuration(*duration).empty());
  return time || duration;
}

const Target kTime("time", checkTime,
                   {"2030-01-02T03:04:05Z", "9999-12-31T23:59:59.5+01:30", "1h30m", "1.5µs"});

bool checkEncodings(std::string_view input) {
  require(fromHex(toHex(input)) == input);
  require(fromBase64(toBase64(input)) == input);
  require(percentDecode(percentEncode(input)) == input && hasNoControls(percentEncode(input)));
  if (const auto bytes = fromHex(input)) require(toHex(*bytes) == lowerCase(input));
  if (const auto bytes = fromBase64(input)) require(bytes->size() <= input.size() * 3 / 4);
  if (const auto bytes = percentDecode(input)) require(bytes->size() <= input.size());
  return true;
}

bool checkText(std::string_view input) {
  require(hasNoControls(printable(input, 100)) && printable(input, 100).size() < 110);
  const std::string shown = readable(input, 100);
  require(hasNoControls(shown) && validUtf8(shown) == shown);
  require(withoutMarkup(input).find_first_of("<>") == std::string::npos);
  // Boost.JSON is the second opinion on what UTF-8 is.
  const std::string valid = validUtf8(std::string(input));
  require(json::text(reread(json::Value(valid)), "") == valid);
  require(json::parse(json::serialize(json::Value(input))).has_value() == (valid == input));
  const auto parts = splitAt(input, ',');
  require(joinWith({parts.begin(), parts.end()}, ",") == input);
  for (const std::string_view part : splitList(input)) require(!part.empty());
  require(trim(trim(input)) == trim(input));
  if (isDnsName(input)) require(percentEncode(input) == lowerCase(input));
  return true;
}

const Target kText("text", eachOf<checkEncodings, checkText>,
                   {"00fF", "aGk=\n", "a%2Fb", "a-1.example",
                    "\ufeff a, <b>,\u00e9\u2028\U0001f600\x1b\n"});

// The first line is what every cgroup file holds, and the rest lists the process's groups.
bool checkCpuQuota(std::string_view input) {
  const auto parts = cut(input, "\n");
  if (!parts) return false;
  const auto cores = coresInQuota([&](const std::string& path) {
    return std::string(path == "/proc/self/cgroup" ? parts->second : parts->first);
  });
  require(cores.value_or(1) > 0);
  return cores.has_value();
}

const Target kCpuQuota("cpu-quota", checkCpuQuota,
                       {"150000 100000\n0::/a.slice/b\n", "100000\n4:cpu,cpuacct:/docker/1f\n"});

// The first line is a pointer, and the rest a document.
bool checkJsonEdit(std::string_view input) {
  const auto parts = cut(input, "\n");
  if (!parts || !parts->first.starts_with('/')) return false;
  auto document = json::parse(parts->second);
  if (!accepted(document)) return false;
  require(json::parse(json::serialize(*document)).has_value());
  const json::Value before = *document;
  json::forEach(*document, parts->first, [](json::Value& /*value*/) {});
  require(*document == before);
  std::ignore = json::texts(*document, parts->first);
  json::remove(*document, {parts->first});
  return true;
}

const Target kJsonEdit("json-edit", checkJsonEdit,
                       {"/a/*/b~1c\n{\"a\":[{\"b/c\":1}]}", "/a/b\n{\"a\":{\"b\":[\"c\"]}}"});

}  // namespace
}  // namespace postern::fuzz
