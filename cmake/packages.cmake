# `cpack` in the build folder makes an archive, and `cpack -G DEB` a Debian package.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "The Plimsoll authors")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_DESCRIPTION "A library and a command that keep a program's GPU memory within a budget.")
set(CPACK_PACKAGE_FILE_NAME plimsoll-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
include(CPack)
