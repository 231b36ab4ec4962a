#pragma once

#include <string>

#include "async/task.h"

namespace postern::ui {

// Opens the address in the desktop's browser, if there is a desktop. A failure is only logged.
Task<> openInBrowser(std::string address);

}  // namespace postern::ui
