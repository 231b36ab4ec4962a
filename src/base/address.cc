#include "base/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"

namespace postern {
namespace {

constexpr std::string_view kMappedPrefix("\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);

std::vector<Cidr> knownRanges(const std::vector<std::string>& texts) {
  return parseCidrs(texts).value();
}

}  // namespace

std::optional<Ip> Ip::parse(std::string_view text) {
  if (text.size() >= INET6_ADDRSTRLEN || text.contains('\0')) return std::nullopt;
  const bool v6 = text.contains(':');
  std::array<char, 16> bytes{};
  if (inet_pton(v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), bytes.data()) != 1) {
    return std::nullopt;
  }
  return fromBytes({bytes.data(), v6 ? 16U : 4U});
}

std::optional<Ip> Ip::fromBytes(std::string_view bytes) {
  if (bytes.size() != 4 && bytes.size() != 16) return std::nullopt;
  Ip address;
  std::ranges::copy(kMappedPrefix, address.octets_.begin());
  std::ranges::copy(bytes, address.octets_.end() - bytes.size());
  return address;
}

std::string Ip::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(isV4() ? AF_INET : AF_INET6, bytes().data(), text.data(), text.size());
}

std::string_view Ip::bytes() const {
  return asText(octets_.data(), octets_.size()).substr(isV4() ? kMappedPrefix.size() : 0);
}

bool Ip::isV4() const { return asText(octets_.data(), octets_.size()).starts_with(kMappedPrefix); }

bool Ip::isUnspecified() const { return bytes().find_first_not_of('\0') == std::string_view::npos; }

bool Ip::isLoopback() const {
  static const auto kRanges = knownRanges({"127.0.0.0/8", "::1/128"});
  return anyContains(kRanges, *this);
}

bool Ip::isMachineLocal() const {
  static const auto kRanges =
      knownRanges({"0.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255/32", "::/128",
                   "fe80::/10", "ff00::/8"});
  return isLoopback() || anyContains(kRanges, *this);
}

bool Ip::isPrivate() const {
  static const auto kRanges =
      knownRanges({"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"});
  return anyContains(kRanges, *this);
}

Cidr::Cidr(const Ip& address, int bits) : network_(address), bits_(bits) {
  int kept = address.isV4() ? 96 + bits : bits;
  for (uint8_t& octet : network_.octets_) {
    octet &= static_cast<uint8_t>(0xff00 >> std::clamp(kept, 0, 8));
    kept -= 8;
  }
}

Result<Cidr> Cidr::parse(std::string_view text) {
  if (const auto parts = cut(text, "/")) {
    const auto address = Ip::parse(parts->first);
    const auto bits = parseNumber<uint8_t>(parts->second);
    if (address && bits && *bits <= 8 * address->bytes().size()) return Cidr(*address, *bits);
  }
  return fail(Fault::Invalid, "\"{}\" is not a range such as 10.42.0.0/16", printable(text, 80));
}

bool Cidr::contains(const Ip& address) const {
  return address.isV4() == network_.isV4() && Cidr(address, bits_).network_ == network_;
}

Ip Cidr::firstHost() const {
  Ip first = network_;
  first.octets_.back() |= 1;
  return first;
}

std::string Cidr::text() const { return fmt::format("{}/{}", network_.text(), bits_); }

bool anyContains(const std::vector<Cidr>& ranges, const Ip& address) {
  return std::ranges::any_of(ranges, [&](const Cidr& range) { return range.contains(address); });
}

Result<HostPort> HostPort::parse(std::string_view text) {
  const auto malformed = [&](std::string_view why) {
    return fail(Fault::Invalid, "\"{}\" is not HOST:PORT: {}", printable(text, 300), why);
  };
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return malformed("it has no port");
  const auto port = parseNumber<uint16_t>(text.substr(colon + 1));
  if (!port) return malformed("the port must be a number up to 65535");

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.contains(':') != bracketed) return malformed("brackets go around an IPv6 address");
  if (const auto address = Ip::parse(host)) return HostPort{address->text(), *port};

  // Resolvers and container networks allow underscores, though RFC 1123 does not.
  std::string name = lowerCase(host);
  if (name.ends_with('.')) name.pop_back();
  std::string strict = name;
  std::ranges::replace(strict, '_', 'x');
  if (!isDnsName(strict)) return malformed("the host is neither a name nor an address");
  return HostPort{std::move(name), *port};
}

std::string HostPort::text() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

Result<std::vector<Ip>> parseIps(const std::vector<std::string>& texts) {
  std::vector<Ip> addresses;
  for (const std::string& text : texts) {
    const auto address = Ip::parse(text);
    if (!address) return fail(Fault::Invalid, "\"{}\" is not an IP address", printable(text, 80));
    addresses.push_back(*address);
  }
  return addresses;
}

Result<std::vector<Cidr>> parseCidrs(const std::vector<std::string>& texts) {
  std::vector<Cidr> ranges;
  for (const std::string& text : texts) {
    TRY_ASSIGN(const Cidr range, Cidr::parse(text));
    ranges.push_back(range);
  }
  return ranges;
}

std::vector<HostPort> hostPortsAmong(const std::vector<std::string>& texts) {
  std::vector<HostPort> all;
  for (const std::string& text : texts) {
    if (auto one = HostPort::parse(text)) all.push_back(*std::move(one));
  }
  return all;
}

}  // namespace postern
