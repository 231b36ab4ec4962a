# An idle agent's memory is mostly code, so all but the data path is made small.
target_compile_options(postern_config PRIVATE $<$<CONFIG:Release>:-Oz>)
foreach(name kube tunnel gateway)
  target_compile_options(postern_${name} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
foreach(name pki host probe store join peer admin rotation admission tenant syncer facade server
             ui agent doctor manual cli)
  target_compile_options(postern_${name} PRIVATE $<$<CONFIG:Release>:-Oz>)
endforeach()

target_compile_options(postern PRIVATE $<$<CONFIG:Release>:-Oz>)
# What an agent runs is linked as objects, so that it also provides the templates that others share.
# The script sets all that still comes from an archive apart.
foreach(name base io pki tls http kube auth tunnel join agent)
  target_sources(postern PRIVATE $<TARGET_OBJECTS:postern_${name}>)
endforeach()
# Likewise the few files of the command line that an agent needs.
set(agents_cli agent allocation command settings_loader)
list(TRANSFORM agents_cli REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/cli/\\0.cc")
get_target_property(other_cli postern_cli SOURCES)
list(REMOVE_ITEM other_cli ${agents_cli})
set_target_properties(postern_cli PROPERTIES SOURCES "${other_cli}")
target_sources(postern PRIVATE ${agents_cli})
if(POSTERN_TESTS)
  list(FILTER agents_cli INCLUDE REGEX "/(command|settings_loader)\\.cc$")
  target_sources(cli_test PRIVATE ${agents_cli})
endif()
set(layout "${PROJECT_SOURCE_DIR}/cmake/cold-code.ld")
target_link_options(postern PRIVATE "$<$<CONFIG:Release>:LINKER:-T,${layout}>")
set_target_properties(postern PROPERTIES LINK_DEPENDS "${layout}")
