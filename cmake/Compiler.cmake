# Included before project(): picks a compiler with sound coroutines when none is named.
if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(POSTERN_COMPILER NAMES clang++-19 clang++-20 clang++-21 g++-14 g++-15)
  if(POSTERN_COMPILER)
    set(CMAKE_CXX_COMPILER "${POSTERN_COMPILER}")
  endif()
endif()

find_program(POSTERN_CCACHE ccache)
if(POSTERN_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${POSTERN_CCACHE}")
endif()

function(refuse_unsound_compiler)
  set(id "${CMAKE_CXX_COMPILER_ID}")
  set(version "${CMAKE_CXX_COMPILER_VERSION}")
  if(NOT (id STREQUAL "Clang" AND version VERSION_GREATER_EQUAL 19)
     AND NOT (id STREQUAL "GNU" AND version VERSION_GREATER_EQUAL 14))
    message(FATAL_ERROR "Postern needs clang 19+ or GCC 14+, and found ${id} ${version}. "
                        "Older compilers miscompile coroutines. Run scripts/install-packages.sh.")
  endif()
endfunction()
