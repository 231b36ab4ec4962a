#pragma once

#include <string>

#include "async/task.h"
#include "base/error.h"
#include "base/json.h"
#include "kube/api.h"

// The tokens of the page's Add a node. Their terms are set here and not by the page, which can
// neither see nor delete any other token.
namespace postern::ui {

// For the name `node`, or if that is empty for any. Gives `id`, `expires` and the `command`.
Task<Result<json::Value>> invite(kube::Api& server, std::string node);
// As `token list` has it.
Task<Result<json::Value>> findInvitation(kube::Api& server, std::string id);
Task<Result<json::Value>> deleteInvitation(kube::Api& server, std::string id);

}  // namespace postern::ui
