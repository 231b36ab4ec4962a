#include "nodes/approval/host/readings.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

#include "base/encoding.h"
#include "base/text.h"

namespace postern::host {
namespace {

// The kernel prints each 32-bit word of an address as a number.
std::optional<Ip> ipInTable(std::string_view field) {
  std::string bytes = fromHex(field.substr(0, field.find(':'))).value_or("");
  for (size_t word = 0; std::endian::native == std::endian::little && word + 4 <= bytes.size();
       word += 4)
    std::ranges::reverse(std::span(bytes).subspan(word, 4));
  return Ip::fromBytes(bytes);
}

}  // namespace

std::string_view propertyIn(std::string_view listing, std::string_view name) {
  for (const std::string_view line : splitList(listing, '\n')) {
    if (const auto pair = cut(line, "="); pair && pair->first == name) return pair->second;
  }
  return {};
}

SshdFile SshdFile::parse(std::string text) {
  SshdFile file;
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '=' || c == '"'; }, ' ');
  for (const std::string_view line : splitList(text, '\n')) {
    const auto words = splitList(line.substr(0, line.find('#')), ' ');
    if (words.size() < 2) continue;
    const std::string keyword = lowerCase(words[0]);
    if (keyword == "port") file.ports.insert(parseNumber<uint16_t>(words[1]).value_or(kSshPort));
    if (keyword == "listenaddress") {
      if (const auto address = HostPort::parse(words[1])) file.ports.insert(address->port);
    }
    if (keyword != "include") continue;
    for (const std::string_view pattern : std::span(words).subspan(1))
      file.includes.push_back((pattern.starts_with('/') ? "" : "/etc/ssh/") + std::string(pattern));
  }
  return file;
}

std::optional<TcpSocket> TcpSocket::parse(std::string_view row) {
  constexpr std::string_view kEstablished = "01";
  constexpr std::string_view kListening = "0A";
  const auto columns = splitList(row, ' ');
  if (columns.size() < 10 || (columns[3] != kListening && columns[3] != kEstablished))
    return std::nullopt;
  const std::string port(columns[1].substr(columns[1].find(':') + 1));
  return TcpSocket{fmt::format("socket:[{}]", columns[9]),
                   static_cast<uint16_t>(std::strtoul(port.c_str(), nullptr, 16)),
                   columns[3] == kEstablished ? ipInTable(columns[2]) : std::nullopt};
}

}  // namespace postern::host
