function(plimsoll_sources variable)
  list(TRANSFORM ARGN APPEND "/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# The core exports none of its internals, so the tracer and the modules link this part too. It shares no state with
# the core and needs no other library.
set(os_sources file.cpp library.cpp loaded_binaries.cpp machine.cpp mapped_file.cpp process.cpp symbol_table.cpp
               thread.cpp)
list(TRANSFORM os_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/support/os/)
add_library(plimsoll_os STATIC ${os_sources})
target_include_directories(plimsoll_os PRIVATE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(plimsoll_os PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
plimsoll_unite(plimsoll_os)

plimsoll_sources(core_sources support library)
list(REMOVE_ITEM core_sources ${os_sources})
list(FILTER core_sources EXCLUDE REGEX "/(driver/sycl/module|math/cuda|math/sycl|os/programs)/[^/]*$")
add_library(plimsoll_core OBJECT ${core_sources})
target_include_directories(plimsoll_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(plimsoll_core PUBLIC ${plimsoll_fmt} Boost::headers OpenCL::Headers ZLIB::ZLIB plimsoll_os)
target_compile_options(plimsoll_core PRIVATE -fno-semantic-interposition -fno-plt)
target_compile_definitions(plimsoll_core PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
plimsoll_unite(plimsoll_core)

# Modules are found from the binary that holds the core, so that a prefix can be moved.
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE support/os/module.cpp
             PROPERTY COMPILE_DEFINITIONS PLIMSOLL_LIBRARIES_FROM_PROGRAMS="${libraries_from_programs}")
list(JOIN sycl_abis "," listed_abis)
set_property(SOURCE library/driver/sycl/sycl_loader.cpp PROPERTY COMPILE_DEFINITIONS PLIMSOLL_SYCL_ABIS=${listed_abis})
if(PLIMSOLL_HAS_SYCL)
  plimsoll_add_sycl_folders(library/driver/sycl/module library/math/sycl)
endif()

add_library(plimsoll SHARED)
add_library(plimsoll::plimsoll ALIAS plimsoll)
target_link_libraries(plimsoll PRIVATE plimsoll_core)
target_include_directories(plimsoll INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(plimsoll INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/integrations/petsc>
                                              $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/integrations/mpi>)
target_compile_features(plimsoll INTERFACE cxx_std_17)
# nodelete: worker threads and fork handlers outlive a dlclose.
target_link_options(plimsoll PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map
                                     LINKER:-z,nodelete)
set_target_properties(plimsoll PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                          LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map)

if(PLIMSOLL_HAS_NVCC)
  add_subdirectory(library/math/cuda)
endif()

# Nothing links to a module, but whoever builds the library needs them.
list(TRANSFORM sycl_abis REPLACE ".+" "plimsoll_sycl_\\0;plimsoll_math_sycl_\\0" OUTPUT_VARIABLE other_sycl_modules)
foreach(module plimsoll_sycl plimsoll_math_sycl ${other_sycl_modules} plimsoll_math_cuda)
  if(TARGET ${module})
    add_dependencies(plimsoll ${module})
  endif()
endforeach()

if(NOT PLIMSOLL_BUILD_COMMAND)
  return()
endif()

# Under a sanitizer, all that follows takes longer to optimise than to test.
if(PLIMSOLL_SANITIZE)
  add_compile_options(-O0)
endif()

# All of the above and the analyses, for the command and the tests, which need more than is exported.
plimsoll_sources(analysis_sources command support/os/programs)
list(FILTER analysis_sources EXCLUDE REGEX "/command/(cli|run)/[^/]*$")
add_library(plimsoll_internal STATIC ${analysis_sources})
target_link_libraries(plimsoll_internal PUBLIC plimsoll_core)
plimsoll_unite(plimsoll_internal)

set(page_folder ${CMAKE_CURRENT_SOURCE_DIR}/command/render/page)
set(page_shell ${CMAKE_CURRENT_BINARY_DIR}/page_shell.cpp)
set(embed_page ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
file(GLOB page_files CONFIGURE_DEPENDS ${page_folder}/*)
add_custom_command(OUTPUT ${page_shell} DEPENDS ${page_files} ${embed_page}
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${page_folder} -DOUTPUT=${page_shell} -P ${embed_page})
target_sources(plimsoll_internal PRIVATE ${page_shell})

# command/symbols/symbols.cpp says why one call is redirected. The header's folder comes last in the search, as it
# may hold the intrinsics of another compiler.
set(backtrace ${CMAKE_CURRENT_BINARY_DIR}/libplimsoll_backtrace.a)
add_custom_command(OUTPUT ${backtrace} DEPENDS ${PLIMSOLL_BACKTRACE_ARCHIVE}
                   COMMAND ${CMAKE_OBJCOPY} --redefine-sym dl_iterate_phdr=plimsoll_list_main_file
                           ${PLIMSOLL_BACKTRACE_ARCHIVE} ${backtrace})
target_sources(plimsoll_internal PRIVATE ${backtrace})
target_compile_options(plimsoll_internal PRIVATE -idirafter${PLIMSOLL_BACKTRACE_INCLUDE})
target_link_libraries(plimsoll_internal PRIVATE nlohmann_json::nlohmann_json ${backtrace})

plimsoll_sources(cli_sources command/cli command/run)
add_executable(plimsoll_cli ${cli_sources})
add_executable(plimsoll::command ALIAS plimsoll_cli)
target_link_libraries(plimsoll_cli PRIVATE plimsoll_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(plimsoll_cli PROPERTIES OUTPUT_NAME plimsoll EXPORT_NAME command)
plimsoll_unite(plimsoll_cli)

add_subdirectory(tracer)
add_dependencies(plimsoll_cli plimsoll_inject)
