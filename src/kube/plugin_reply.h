#pragma once

#include "kube/exec_plugin.h"

namespace postern::kube {

// Reads what a plugin printed. No error quotes it, since it is a secret.
Result<PluginCredential> credentialIn(std::string_view output, const std::string& version);

}  // namespace postern::kube
