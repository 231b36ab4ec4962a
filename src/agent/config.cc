#include "agent/config.h"

#include <unistd.h>

#include <array>

#include "base/text.h"

namespace postern::agent {

std::string Config::nameToJoinUnder() const {
  if (!nodeName.empty()) return nodeName;
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return lowerCase(name.data());
}

}  // namespace postern::agent
