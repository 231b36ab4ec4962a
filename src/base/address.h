#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace postern {

// An IPv4 or IPv6 address. IPv4 is held in its mapped form, so each address has one value
// however it was spelled, and ::ffff:127.0.0.1 cannot slip past a rule about 127.0.0.1.
class Ip {
 public:
  static std::optional<Ip> parse(std::string_view text);
  // From 4 or 16 bytes in network order.
  static std::optional<Ip> fromBytes(std::string_view bytes);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string_view bytes() const;

  [[nodiscard]] bool isV4() const;
  [[nodiscard]] bool isUnspecified() const;
  [[nodiscard]] bool isLoopback() const;
  // Means something else on every machine: loopback, link-local, unspecified or multicast.
  [[nodiscard]] bool isMachineLocal() const;
  // May be in use at more than one site.
  [[nodiscard]] bool isPrivate() const;

  auto operator<=>(const Ip&) const = default;

 private:
  friend class Cidr;
  std::array<uint8_t, 16> octets_{};
};

class Cidr {
 public:
  // `bits` counts within the address's own family.
  Cidr(const Ip& address, int bits);
  static Result<Cidr> parse(std::string_view text);

  [[nodiscard]] bool contains(const Ip& address) const;
  [[nodiscard]] int bits() const { return bits_; }
  [[nodiscard]] const Ip& network() const { return network_; }
  // The network's address plus one, which Kubernetes gives to its own Service.
  [[nodiscard]] Ip firstHost() const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const Cidr&) const = default;

 private:
  Ip network_;
  int bits_;
};

bool anyContains(const std::vector<Cidr>& ranges, const Ip& address);

// A name in lower case, or an address without brackets, and a port.
struct HostPort {
  std::string host;
  uint16_t port = 0;

  // "name:80", "10.0.0.1:80" or "[::1]:80". Port 0 passes, since a listener may ask for it.
  static Result<HostPort> parse(std::string_view text);

  [[nodiscard]] std::optional<Ip> ip() const { return Ip::parse(host); }
  [[nodiscard]] std::string text() const;

  auto operator<=>(const HostPort&) const = default;
};

Result<std::vector<Ip>> parseIps(const std::vector<std::string>& texts);
Result<std::vector<Cidr>> parseCidrs(const std::vector<std::string>& texts);
// Those that parse.
std::vector<HostPort> hostPortsAmong(const std::vector<std::string>& texts);

// Each item's text().
template <typename Range>
std::vector<std::string> textsOf(const Range& items) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const auto& item : items) texts.push_back(item.text());
  return texts;
}

}  // namespace postern
