#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/fresh_client.h"
#include "kube/api.h"
#include "kube/kubeconfig.h"

namespace postern::cli {

struct AdminCall {
  std::string method;
  std::string path;
  json::Value body;
  // In place of those, for an answer that takes several requests.
  std::function<Task<Result<json::Value>>(kube::Api&)> make;
};

// An administrator's connection to the running server.
class AdminClient {
 public:
  // The options by which it finds the server.
  static std::vector<Option> options();
  static bool usesDataDir(const Settings& settings);
  static Result<kube::Kubeconfig> locate(const Settings& settings);
  static Result<std::unique_ptr<AdminClient>> open(const Settings& settings);
  // With what `locate` gave.
  static Result<std::unique_ptr<AdminClient>> open(const Settings& settings,
                                                   const kube::Kubeconfig& kubeconfig);
  // Makes one call, on a loop of its own.
  static Result<json::Value> callOnce(const Settings& settings, const AdminCall& call);

  AdminClient(http::Endpoint server, kube::Kubeconfig kubeconfig, FreshClient::Loader loader)
      : client_(network_, std::move(server), std::move(kubeconfig), std::move(loader)),
        api_([this](http::Request request) { return client_.send(std::move(request)); }) {}

  kube::Api& api() { return api_; }
  Task<Result<std::unique_ptr<Stream>>> connect(HostPort target);
  // The standard input and output of `postern node inspect`, run by the node's agent.
  Task<Result<std::unique_ptr<Stream>>> inspect(std::string node);
  // For a CONNECT. The response has its stream.
  Task<Result<http::Response>> openStream(http::Request request);
  // For a request beside an open stream, whose terminal a credential plugin must not take.
  Task<Result<http::Response>> sendAside(http::Request request);

 private:
  Network network_;
  FreshClient client_;
  kube::Api api_;
};

}  // namespace postern::cli
