#include "cli/peer_options.h"

namespace postern::cli {
namespace {

Result<HostPort> parsePeerAddress(const std::string& text) {
  const auto bare = Ip::parse(text);
  TRY_ASSIGN(HostPort address, bare ? HostPort{bare->text(), 0} : HostPort::parse(text));
  const auto ip = address.ip();
  if (ip && !ip->isUnspecified()) return address;
  return fail(Fault::Invalid, "give an IP address of this machine, perhaps with a port");
}

Result<admin::EtcdSettings> etcdFrom(const Settings& settings) {
  admin::EtcdSettings etcd{.caFile = settings.text("etcd-cafile"),
                           .certificateFile = settings.text("etcd-certfile"),
                           .keyFile = settings.text("etcd-keyfile")};
  for (const std::string& text : settings.list("etcd-servers")) {
    const auto url = Url::parse(text);
    if (!url) return url.error().within("--etcd-servers");
    etcd.servers.push_back(*url);
  }
  if (etcd.certificateFile.empty() == etcd.keyFile.empty()) return etcd;
  return fail(Fault::Invalid, "give both --etcd-certfile and --etcd-keyfile, or neither");
}

}  // namespace

std::vector<Option> peerOptions() {
  return bySubject({
      {"Several servers",
       {{"server", "A server of the cluster that this one is to be part of"},
        {"token-file", "That cluster's server token"},
        {"peer-address",
         "Where the other servers reach this one: an address, perhaps with a port"}}},
      {"Secrets and etcd",
       {{"secrets-encryption", "Have a new cluster encrypt its Secrets", "", Option::Kind::Switch},
        {"etcd-servers", "The URLs of etcd, for /db/info", "", Option::Kind::List},
        {"etcd-cafile", "Its CA"},
        {"etcd-certfile", "A client certificate for it"},
        {"etcd-keyfile", "That certificate's key"}}},
  });
}

Result<> readPeerOptions(const Settings& settings, server::Config& config) {
  if (settings.given("server")) {
    TRY_ASSIGN(config.joinUrl, settings.parsed("server", parseServerUrl));
    config.joinTokenFile = settings.text("token-file");
    if (config.joinTokenFile.empty()) {
      return fail(Fault::Invalid, "--server needs --token-file, with that cluster's server token");
    }
  }
  if (settings.given("peer-address")) {
    TRY_ASSIGN(config.peerAddress, settings.parsed("peer-address", parsePeerAddress));
  }
  config.encryptsSecrets = settings.on("secrets-encryption");
  TRY_ASSIGN(config.etcd, etcdFrom(settings));
  return {};
}

}  // namespace postern::cli
