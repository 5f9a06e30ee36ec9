include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/plimsoll)
install(TARGETS plimsoll plimsoll_cli EXPORT plimsoll)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/plimsoll TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
install(EXPORT plimsoll NAMESPACE plimsoll:: FILE plimsoll-config.cmake DESTINATION ${package_directory})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/plimsoll-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/plimsoll-config-version.cmake DESTINATION ${package_directory})
