#include "nodes/approval/host/nftables.h"

#include <sched.h>

#include <cerrno>
#include <future>

#include "nodes/approval/host/program.h"

namespace postern::host::nftables {

Result<> apply(std::string_view script) {
  TRY(outputOf({"nft", "-f", "-"}, script));
  return {};
}

Result<std::string> listing() {
  TRY_ASSIGN(const std::string tables, outputOf({"nft", "list", "tables", "inet"}));
  if (!tables.contains("table inet postern\n")) return "";
  return outputOf({"nft", "--stateless", "list", "table", "inet", "postern"});
}

Result<std::string> listingAfter(std::string_view script) {
  // The namespace is the thread's alone, and ends with it.
  const auto rehearse = [script]() -> Result<std::string> {
    if (::unshare(CLONE_NEWNET) != 0) {
      return fail(Fault::Internal, "cannot make a network namespace to try the rules in: {}",
                  describeErrno(errno));
    }
    TRY(apply(script));
    return listing();
  };
  return std::async(std::launch::async, rehearse).get();
}

}  // namespace postern::host::nftables
