#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "net/http/headers.h"

namespace postern::http {

// Whether one HTTP/2 response is well formed (RFC 9113, 8.1.1), and so safe to pass on as HTTP/1.1.
// nghttp2 can judge that, but 1.67 and 1.68 then end the connection, which other callers share.
// Does no I/O.
class ResponseRules {
 public:
  void noteMethod(std::string_view method) {
    toHead_ = method == "HEAD";
    toConnect_ = method == "CONNECT";
  }

  // Each is false if the response is malformed.
  [[nodiscard]] static bool allowsField(const Headers& before, Header field);
  [[nodiscard]] bool takeHead(const Headers& head);
  [[nodiscard]] bool takeData(size_t size);
  [[nodiscard]] bool allowsEnd() const { return hasHead_ && (!isSized_ || left_ == 0); }

 private:
  uint64_t left_ = 0;
  bool isSized_ = false;
  bool hasHead_ = false;  // The final one.
  bool toHead_ = false;
  bool toConnect_ = false;
};

}  // namespace postern::http
