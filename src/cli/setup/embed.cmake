# Puts the package's units for the agent into the program, for machines without the package.
set(unit "${PROJECT_SOURCE_DIR}/packaging/systemd/postern-agent.service")
set(drop_in "${PROJECT_SOURCE_DIR}/packaging/examples/pod-network.conf")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${unit}" "${drop_in}")
file(READ "${unit}" unit_text)
file(READ "${drop_in}" drop_in_text)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/agent_unit.cc")
file(CONFIGURE OUTPUT "${generated}" @ONLY CONTENT [[
#include <string_view>
namespace postern::setup {
std::string_view packagedAgentUnit() { return R"unit(@unit_text@)unit"; }
std::string_view packagedPodNetworkDropIn() { return R"unit(@drop_in_text@)unit"; }
}
]])
postern_add_generated(cli_setup "${generated}")
