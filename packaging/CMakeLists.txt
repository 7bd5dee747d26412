# Installs the programs and the service. cmake/Install.cmake installs the library.

file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(framering PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_programs})
install(TARGETS framering COMPONENT tools)
install(TARGETS frameringd COMPONENT daemon)

install(FILES ${PROJECT_SOURCE_DIR}/config/framering.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/framering COMPONENT daemon)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/framering/manual COMPONENT tools)

install(FILES man/framering.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT tools)
install(FILES man/frameringd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 COMPONENT daemon)
install(FILES completion/framering DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT tools)
install(FILES completion/frameringd DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT daemon)

install(FILES framering.sysusers DESTINATION lib/sysusers.d RENAME framering.conf COMPONENT daemon)
# The units name the programs by their full path, which is known only once the prefix is.
install(CODE "
  set(programs [[${CMAKE_INSTALL_BINDIR}]])
  cmake_path(ABSOLUTE_PATH programs BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  file(GLOB units [[${CMAKE_CURRENT_SOURCE_DIR}/systemd/*]])
  foreach(unit IN LISTS units)
    file(READ \"\${unit}\" text)
    string(REPLACE =/usr/bin/framering \"=\${programs}/framering\" text \"\${text}\")
    cmake_path(GET unit FILENAME name)
    file(WRITE \"${CMAKE_CURRENT_BINARY_DIR}/units/\${name}\" \"\${text}\")
  endforeach()" COMPONENT daemon)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/units/ DESTINATION lib/systemd/system COMPONENT daemon)
