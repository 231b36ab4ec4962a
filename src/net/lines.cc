#include "net/lines.h"

namespace postern {

Task<Result<>> forEachLine(Source& source, size_t longest,
                           std::function<Result<>(std::string_view)> onLine) {
  for (std::string line;;) {
    CO_TRY_ASSIGN(const Bytes bytes, co_await source.read());
    if (bytes.empty()) co_return {};
    std::string_view rest = bytes.view();
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
      CO_TRY(onLine(std::exchange(line, {}).append(rest.substr(0, end))));
      rest.remove_prefix(end + 1);
    }
    line += rest;
    if (line.size() > longest)
      co_return fail(Fault::TooLarge, "a line is longer than {} bytes", longest);
  }
}

}  // namespace postern
