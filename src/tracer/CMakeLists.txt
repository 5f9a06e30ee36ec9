# It is loaded into every process of a run, before that process's own libraries. So it brings none that the
# program might have in another version: no shared libstdc++, fmt or zlib.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
foreach(shared base/command_line base/error base/size
               trace/codec trace/run_settings trace/writer)
  list(APPEND sources ../support/${shared}.cpp)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hooks/loader/python_startup.py)
file(READ hooks/loader/python_startup.py python_startup)
file(CONFIGURE OUTPUT python_startup_source.cpp @ONLY CONTENT [[
namespace plimsoll::tracer {
extern const char* const python_startup_source = R"python(@python_startup@)python";
}
]])
add_library(plimsoll_inject MODULE ${sources} ${CMAKE_CURRENT_BINARY_DIR}/python_startup_source.cpp)
target_include_directories(plimsoll_inject PRIVATE ${PROJECT_SOURCE_DIR}/include ..)
target_link_libraries(plimsoll_inject PRIVATE plimsoll_embedded_fmt Boost::headers OpenCL::Headers plimsoll_os)
target_compile_definitions(plimsoll_inject PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
target_link_options(plimsoll_inject PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                            LINKER:-z,nodelete LINKER:-z,now)
if(NOT PLIMSOLL_SANITIZE)
  target_link_options(plimsoll_inject PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
  # Only the static libgcc tells how to unwind one frame.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_definitions(plimsoll_inject PRIVATE PLIMSOLL_HAS_FRAME_RULES)
  endif()
endif()
set_target_properties(plimsoll_inject PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plimsoll
                                                 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
plimsoll_unite(plimsoll_inject)
install(TARGETS plimsoll_inject DESTINATION ${CMAKE_INSTALL_LIBDIR}/plimsoll)
