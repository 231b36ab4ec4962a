#include "net/http/response_rules.h"

#include <nghttp2/nghttp2.h>

#include "base/text.h"

namespace postern::http {

bool ResponseRules::allowsField(const Headers& before, Header field) {
  const auto& [name, value] = field;
  if (before.size() == 0) {
    return name == ":status" && value.size() == 3 && parseNumber<unsigned>(value) && value != "101";
  }
  if (name == "content-length") return !before.has(name) && parseNumber<uint64_t>(value);
  return !name.starts_with(':') && name != "connection" && name != "transfer-encoding" &&
         name != "upgrade" && nghttp2_check_header_name(asOctets(name.data()), name.size()) != 0 &&
         nghttp2_check_header_value(asOctets(value.data()), value.size()) != 0;
}

bool ResponseRules::takeHead(const Headers& head) {
  const std::string_view status = head.get(":status");
  if (status.empty() || status.starts_with('1')) return !status.empty();
  hasHead_ = true;
  if (toConnect_ && status.starts_with('2')) return true;
  const bool isEmpty = toHead_ || status == "204" || status == "304";
  const auto length = isEmpty ? 0 : parseNumber<uint64_t>(head.get("content-length"));
  isSized_ = length.has_value();
  left_ = length.value_or(0);
  return true;
}

bool ResponseRules::takeData(size_t size) {
  if (!hasHead_ || (isSized_ && size > left_)) return false;
  if (isSized_) left_ -= size;
  return true;
}

}  // namespace postern::http
