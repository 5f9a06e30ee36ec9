include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/plimsoll)
if(SKBUILD)
  # A wheel cannot hold links, and copies could be loaded side by side, each with budgets of its own.
  set_property(TARGET plimsoll PROPERTY VERSION 0)
  install(TARGETS plimsoll EXPORT plimsoll LIBRARY NAMELINK_SKIP)
  file(CONFIGURE OUTPUT linker_script CONTENT "INPUT(libplimsoll.so.0)\n")
  install(FILES ${PROJECT_BINARY_DIR}/linker_script RENAME libplimsoll.so TYPE LIB)
else()
  install(TARGETS plimsoll EXPORT plimsoll)
endif()
if(PLIMSOLL_BUILD_COMMAND)
  install(TARGETS plimsoll_cli EXPORT plimsoll)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/plimsoll TYPE INCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/integrations/petsc/plimsoll ${PROJECT_SOURCE_DIR}/integrations/mpi/plimsoll
        TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/plimsoll)
install(EXPORT plimsoll NAMESPACE plimsoll:: FILE plimsoll-config.cmake DESTINATION ${package_directory})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/plimsoll-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/plimsoll-config-version.cmake DESTINATION ${package_directory})

# Its paths start from the file itself, so that the prefix can be moved.
file(RELATIVE_PATH prefix_from_pc_file ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH includes_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH libraries_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
string(REGEX REPLACE "/$" "" prefix_from_pc_file ${prefix_from_pc_file})
configure_file(${CMAKE_CURRENT_LIST_DIR}/plimsoll.pc.in plimsoll.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/plimsoll.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
