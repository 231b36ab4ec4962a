# One library a folder, and one test program of the *_test.cc files beside its sources.
function(postern_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  add_library(postern_${name} STATIC ${sources})
  target_include_directories(postern_${name} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(postern_${name} PUBLIC ${ARGN})

  if(POSTERN_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE postern_${name} GTest::gmock_main rapidcheck)
    add_test(NAME ${name} COMMAND ${name}_test)
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  endif()
endfunction()

postern_module(base Boost::json OpenSSL::Crypto fmt::fmt-header-only spdlog::spdlog_header_only
               Threads::Threads)
postern_module(io postern_base PkgConfig::libevent)
postern_module(pki postern_base)
postern_module(tls postern_io postern_pki OpenSSL::SSL)
postern_module(http postern_tls PkgConfig::nghttp2)
postern_module(kube postern_http ${YAML_CPP})
postern_module(auth postern_kube)
postern_module(store postern_kube SQLite::SQLite3)
postern_module(tunnel postern_auth postern_store)
postern_module(join postern_tunnel)
postern_module(gateway postern_tunnel)
postern_module(admin postern_join)
postern_module(server postern_admin postern_gateway)
postern_module(agent postern_join)
postern_module(cli postern_server postern_agent CLI11::CLI11)

# All of the program's code is resident in an idle agent, so all but the data path is made small.
foreach(name pki kube store tunnel join gateway admin server agent cli)
  target_compile_options(postern_${name} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()

add_executable(postern cli/main.cc)
target_link_libraries(postern PRIVATE postern_cli)
install(TARGETS postern)
