# postern_module(FOLDER LIBRARY...) makes postern_FOLDER, and a test program of the *_test.cc files
# beside its sources. With POSTERN_AMALGAMATE, all folders share one library and one test program.

function(postern_test name)
  add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE postern_${name} GTest::gmock_main rapidcheck)
  add_test(NAME ${name} COMMAND ${name}_test)
  # A sanitized property test is far slower. With fewer cases it still spans every size.
  set(cases 100)
  if(POSTERN_SANITIZE)
    set(cases 30)
  endif()
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
                       ENVIRONMENT "RC_PARAMS=seed=1 max_success=${cases}")
endfunction()

function(postern_library name)
  add_library(postern_${name} STATIC ${ARGN})
  target_include_directories(postern_${name} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  target_include_directories(postern_${name} SYSTEM PRIVATE ${PROTOZERO_INCLUDE})
endfunction()

function(postern_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER tests INCLUDE REGEX "/src/(${POSTERN_TESTED_FOLDERS})/")
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  if(POSTERN_AMALGAMATE)
    list(FILTER ARGN EXCLUDE REGEX "^postern_")
    add_library(postern_${name} ALIAS postern_all)
    target_sources(postern_all PRIVATE ${sources})
    target_link_libraries(postern_all PUBLIC ${ARGN})
    if(POSTERN_TESTS)
      target_sources(all_test PRIVATE ${tests})
    endif()
    return()
  endif()

  postern_library(${name} ${sources})
  target_link_libraries(postern_${name} PUBLIC ${ARGN})
  if(POSTERN_TESTS AND tests)
    postern_test(${name} ${tests})
  endif()
endfunction()

if(POSTERN_AMALGAMATE)
  postern_library(all)
  # Enough translation units to keep two cores busy beside the tests' own.
  set_target_properties(postern_all PROPERTIES UNITY_BUILD_BATCH_SIZE 200)
  if(POSTERN_TESTS)
    postern_test(all)
  endif()
endif()
