#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api_cache/node/cache.h"
#include "api_cache/node/disk.h"
#include "async/helper_pool.h"
#include "net/listener.h"
#include "net/pki/authority.h"
#include "net/tls/context.h"

namespace postern::api_cache {

// The node's own HTTPS port for the API: who may call it, and the cache behind it, with its disk.
class LocalApi {
 public:
  struct Settings {
    std::string folder;   // The agent's.
    std::string keyFile;  // If empty, a key is made in the folder.
    uint16_t port = 0;
    // Which of the node's programs has this certificate, whatever its dates.
    std::function<std::optional<Credentials>(const pki::Certificate&)> recognize;
    Upstream::SendDirectly sendDirectly;
  };

  // In the folder, for kubeconfigs.
  static constexpr std::string_view kAuthorityFile = "api-cache-ca.crt";

  // Blocks while it reads its files. The link must outlive it.
  static Result<std::unique_ptr<LocalApi>> open(Settings settings, Link& link);
  static void removeSaved(const std::string& folder);
  LocalApi(Settings settings, Link& link, pki::Authority authority);

  // Where new pods are to find it, and the ranges that they call from, if those are known.
  void servePodsAt(const std::optional<Ip>& address, std::vector<Cidr> ranges);
  Upstream& upstream() { return upstream_; }

  // For a node that is revoked.
  Task<> wipe();
  // Leaves the port and the disk to the next agent. Open connections go on.
  Task<> handOver();

 private:
  Task<> accept();
  Task<> serve(std::unique_ptr<Stream> socket, Ip dialled);
  [[nodiscard]] bool mayCall(const Ip& from, const Ip& to) const;
  Result<tls::Context> contextFor(const Ip& address);
  Task<http::Response> answer(const std::optional<pki::Certificate>& shown, http::Request& request);
  Task<> keepSaved();
  Task<Result<>> save();
  Task<> keepAging();

  Settings settings_;
  pki::Authority authority_;
  std::map<Ip, tls::Context> contexts_;
  std::vector<Cidr> podRanges_;
  Store store_;
  Views views_;
  Upstream upstream_;
  Cache cache_;
  std::shared_ptr<Disk> disk_;  // Null if nothing is saved. Only the helper uses it.
  bool isDiskBehind_ = false;   // By changes that were lost.
  Signal changed_;
  HelperPool helper_{"writes of the API cache", 1, 4};
  std::unique_ptr<Listener> listener_;
  TaskSet connections_;
  TaskSet accepting_;
  TaskSet background_;
};

}  // namespace postern::api_cache
