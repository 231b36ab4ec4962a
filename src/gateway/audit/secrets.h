#pragma once

#include "gateway/exchange.h"

// What no audit policy can put in the log.
namespace postern::gateway::audit {

bool bodiesMayHoldSecrets(const Exchange& exchange);

// The target, without the values of parameters that are named like credentials.
std::string withoutSecrets(std::string_view target);

}  // namespace postern::gateway::audit
