file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(postern-fuzz ${sources})
target_link_libraries(postern-fuzz PRIVATE postern_cli)
target_compile_options(postern-fuzz PRIVATE -fsanitize=fuzzer)
target_link_options(postern-fuzz PRIVATE -fsanitize=fuzzer)
# Elsewhere it is only there for clang-tidy.
if(NOT POSTERN_SANITIZE MATCHES address)
  set_target_properties(postern-fuzz PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
