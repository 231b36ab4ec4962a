#pragma once

#include <functional>
#include <string>

#include "nodes/approval/host/firewall_rules.h"

namespace postern::host {

// A host's firewall: the table in its kernel, and the files that bring it back at each boot. Each
// call gives a sentence about what it found or did.
class Firewall {
 public:
  // Makes the new rules out of those installed, which are empty if there are none.
  using Change = std::function<Result<FirewallRules>(FirewallRules installed)>;

  struct Options {
    std::string root;  // Of an image: only its files are written, and the kernel is left alone.
    bool mayCloseServerPort = false;
  };

  explicit Firewall(Options options) : options_(std::move(options)) {}

  // True unless it is known not to be.
  [[nodiscard]] bool mayBeInstalled() const;

  // The files that install() would write, as text. It takes no root, unless some are there already.
  [[nodiscard]] Result<std::string> preview(const Change& change) const;
  [[nodiscard]] Result<std::string> previewRemoval() const;
  // Changes only what differs. After a failure, everything is as it was.
  [[nodiscard]] Result<std::string> install(const Change& change) const;
  // Fails unless the loaded table is exactly what the rules give.
  [[nodiscard]] Result<std::string> require(const Change& change) const;
  [[nodiscard]] Result<std::string> remove() const;

 private:
  [[nodiscard]] std::string at(std::string_view path) const {
    return options_.root + std::string(path);
  }
  [[nodiscard]] bool isLive() const { return options_.root.empty(); }
  [[nodiscard]] Result<FirewallRules> installedRules() const;
  [[nodiscard]] Result<FirewallRules> vettedRules(const Change& change) const;

  Options options_;
};

}  // namespace postern::host
