#pragma once

#include "auth/router.h"
#include "base/url.h"
#include "net/network.h"

namespace postern::admin {

// As kube-apiserver's flags of the same names.
struct EtcdSettings {
  std::vector<Url> servers;
  std::string caFile;
  std::string certificateFile;
  std::string keyFile;
};

// Lists etcd's members, as k3s's /db/info does. For any loop.
class Etcd {
 public:
  Etcd(Network& network, EtcdSettings settings)
      : network_(network), settings_(std::move(settings)) {}

  // Blocks. Whether its files can be used.
  static Result<> check(const EtcdSettings& settings);
  auth::Route route();

 private:
  Task<Result<http::Response>> listMembers();
  Task<Result<std::string>> ask(Url server);

  Network& network_;
  EtcdSettings settings_;
  HelperPool disk_{"reads of etcd's certificates", 1, 16};
};

}  // namespace postern::admin
