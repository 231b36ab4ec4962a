#include "server/rbac.h"

#include "base/text.h"
#include "cli/server_options.h"

namespace postern::cli {
namespace {

Result<server::RbacSubject> rbacSubjectFrom(const Settings& settings) {
  const std::string user = settings.text("user");
  const std::string account = settings.text("service-account");
  if (user.empty() == account.empty()) {
    return fail(Fault::Invalid, "give --user or --service-account: whom the kubeconfig names");
  }
  if (!user.empty()) return server::RbacSubject{"User", user};
  const auto parts = cut(account, "/");
  if (!parts || !isDnsName(parts->first) || !isDnsName(parts->second)) {
    return fail(Fault::Invalid, "--service-account: \"{}\" is not NAMESPACE/NAME", account);
  }
  return server::RbacSubject{"ServiceAccount", std::string(parts->second),
                             std::string(parts->first)};
}

Result<> printRbac(const Settings& settings) {
  TRY_ASSIGN(const server::Config config, serverConfigFrom(settings));
  TRY_ASSIGN(const server::RbacSubject subject, rbacSubjectFrom(settings));
  return print(server::rbacManifests(config, subject));
}

}  // namespace

Command rbacCommand() {
  std::vector<Option> options = serverOptions();
  options.push_back({"user", "Postern's user"});
  options.push_back({"service-account", "Or its service account, as NAMESPACE/NAME"});
  return {"rbac", "Print the least RBAC that the server needs", {}, options, printRbac};
}

}  // namespace postern::cli
