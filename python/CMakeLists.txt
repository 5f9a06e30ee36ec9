execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/plimsoll)
file(GLOB extension_sources CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(plimsoll_python NOMINSIZE NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN plimsoll
                    ${extension_sources})
target_link_libraries(plimsoll_python PRIVATE plimsoll)
set_target_properties(plimsoll_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>
                                                 INSTALL_RPATH $ORIGIN/lib)
plimsoll_unite(plimsoll_python)
# nanobind's own sources are not ours to warn about or to lint.
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# In a prefix the package lies beside the tracer, where `plimsoll run` finds it for a program.
if(SKBUILD)
  set(installed .)
else()
  set(installed ${CMAKE_INSTALL_LIBDIR}/plimsoll/python/plimsoll)
endif()
install(TARGETS plimsoll_python LIBRARY DESTINATION ${installed})
file(GLOB pytorch_sources ${PROJECT_SOURCE_DIR}/integrations/pytorch/*.[ch]pp)
install(FILES ${pytorch_sources} DESTINATION ${installed}/integrations/pytorch)
if(SKBUILD)
  return()
endif()
install(DIRECTORY plimsoll/ DESTINATION ${installed} PATTERN __pycache__ EXCLUDE)

# Installs a link in a folder of the package, to the file of that name in the prefix.
function(plimsoll_install_link folder target_folder name)
  file(RELATIVE_PATH target ${CMAKE_INSTALL_FULL_LIBDIR}/plimsoll/python/plimsoll/${folder} ${target_folder}/${name})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/links/${folder})
  file(CREATE_LINK ${target} ${CMAKE_CURRENT_BINARY_DIR}/links/${folder}/${name} SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/links/${folder}/${name} DESTINATION ${installed}/${folder})
endfunction()
plimsoll_install_link(bin ${CMAKE_INSTALL_FULL_BINDIR} plimsoll)
plimsoll_install_link(include ${CMAKE_INSTALL_FULL_INCLUDEDIR} plimsoll)
plimsoll_install_link(lib ${CMAKE_INSTALL_FULL_LIBDIR} libplimsoll.so)
plimsoll_install_link(lib ${CMAKE_INSTALL_FULL_LIBDIR} libplimsoll.so.0)

# Links give the build folder the layout of the wheel.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS plimsoll/*)
foreach(entry IN LISTS entries ITEMS ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/integrations
                                     ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  cmake_path(GET entry FILENAME name)
  if(NOT name STREQUAL "__pycache__")
    file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
  endif()
endforeach()

if(PLIMSOLL_BUILD_TESTS)
  add_subdirectory(tests)
endif()
