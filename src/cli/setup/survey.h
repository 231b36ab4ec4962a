#pragma once

#include <string>

#include "cli/setup/facts.h"

// These block, and change nothing.
namespace postern::setup {

// Each argument is the user's choice, or empty.
Machine surveyMachine(const std::string& runtimeEndpoint, const std::string& resolvConf);
Unit surveyUnit(const std::string& name);

}  // namespace postern::setup
