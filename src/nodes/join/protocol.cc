#include "nodes/join/protocol.h"

#include <bit>
#include <optional>
#include <utility>

#include "base/encoding.h"

namespace postern::join {
namespace {

std::optional<Cidr> rangeFromGo(const json::Value& value) {
  const auto address = Ip::parse(json::text(value, "/IP"));
  const std::string mask = fromBase64(json::text(value, "/Mask")).value_or("");
  if (!address || mask.size() < address->bytes().size()) return std::nullopt;
  int bits = 0;
  for (const char byte : mask.substr(mask.size() - address->bytes().size())) {
    bits += std::popcount(static_cast<uint8_t>(byte));
  }
  return Cidr(*address, bits);
}

}  // namespace

json::Object rangeForGo(const Cidr& range) {
  std::string mask(range.network().bytes().size(), '\0');
  for (size_t bit = 0; std::cmp_less(bit, range.bits()); ++bit) {
    mask[bit / 8] = static_cast<char>(mask[bit / 8] | 0x80 >> bit % 8);
  }
  return {{"IP", range.network().text()}, {"Mask", toBase64(mask)}};
}

std::vector<Cidr> rangesUnder(const json::Value& config, const std::string& key) {
  json::Array entries = json::items(config, "/" + key + "s");
  if (entries.empty()) entries.push_back(json::at(config, "/" + key));
  std::vector<Cidr> ranges;
  for (const json::Value& entry : entries) {
    if (const auto range = rangeFromGo(entry)) ranges.push_back(*range);
  }
  return ranges;
}

}  // namespace postern::join
