#include "base/url.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"

namespace postern {

// Not Boost.URL's parser, which in 1.81 finds another host than Go's does: 192.0.2.1 in
// https://192.0.2.1.example, and "ss" in http://me:p@ss@proxy.
Result<Url> Url::parse(std::string_view text) {
  const auto parts = cut(trim(text), "://");
  const std::string scheme = parts ? lowerCase(parts->first) : "";
  if (!parts || (scheme != "https" && scheme != "http")) {
    return fail(Fault::Invalid, "the URL must look like https://HOST:PORT");
  }
  Url url{.secure = scheme == "https"};

  std::string_view authority = parts->second.substr(0, parts->second.find('/'));
  url.path = parts->second.substr(authority.size());
  while (url.path.ends_with('/')) url.path.pop_back();
  if (url.path.find_first_of("?#@ ") != std::string::npos || printable(url.path) != url.path) {
    return fail(Fault::Invalid, "the URL's path holds a character that must be escaped");
  }

  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    const auto userinfo = percentDecode(authority.substr(0, at));
    if (!userinfo) return fail(Fault::Invalid, "the URL's user or password has a stray %");
    url.userinfo = *userinfo;
    authority.remove_prefix(at + 1);
  }
  const bool hasPort = authority.contains(':') && !authority.ends_with(']');
  const auto parsed = HostPort::parse(
      hasPort ? std::string(authority) : fmt::format("{}:{}", authority, url.secure ? 443 : 80));
  if (!parsed || parsed->port == 0) {
    return fail(Fault::Invalid, "the URL's host or port is malformed (IPv6 goes in brackets)");
  }
  url.authority = *parsed;
  return url;
}

std::string Url::text() const {
  return fmt::format("{}://{}{}", secure ? "https" : "http", authority.text(), path);
}

}  // namespace postern
