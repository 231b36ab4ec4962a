# What `cmake --install` puts in place. The Debian package is made from the same.
include(GNUInstallDirs)

# With no HOME, the page gives root's data directory and not the builder's.
add_custom_command(
  TARGET postern POST_BUILD
  COMMAND "${CMAKE_COMMAND}" -E env --unset=HOME $<TARGET_FILE:postern> man-page > postern.1
  COMMAND postern completion bash > postern.bash
  COMMAND postern completion zsh > postern.zsh
  COMMAND postern completion fish > postern.fish
  BYPRODUCTS postern.1 postern.bash postern.zsh postern.fish
  VERBATIM)

set(here "${CMAKE_CURRENT_BINARY_DIR}")
set(top "${PROJECT_SOURCE_DIR}")
install(TARGETS postern)
install(FILES "${here}/postern.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES "${here}/postern.bash" RENAME postern
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES "${here}/postern.zsh" RENAME _postern
        DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions")
install(FILES "${here}/postern.fish" DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")
install(DIRECTORY "${top}/packaging/systemd/" DESTINATION lib/systemd/system)
install(DIRECTORY "${top}/deploy" DESTINATION "${CMAKE_INSTALL_DATADIR}/postern")
install(DIRECTORY "${top}/docs" "${top}/packaging/examples" TYPE DOC)
install(FILES "${top}/README.md" "${top}/CHANGELOG.md" "${top}/LICENSE" TYPE DOC)
