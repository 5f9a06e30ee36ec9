# This folder is added once for each ABI of libsycl: see plimsoll_add_sycl_folders.
set(module plimsoll_sycl${sycl_suffix})
file(GLOB module_sources CONFIGURE_DEPENDS *.cpp)
# The core exports none of its internals, so the module has its own copy of those that it uses.
set(copied ${PROJECT_SOURCE_DIR}/src/library/driver)
add_library(${module} MODULE ${module_sources} ${copied}/driver.cpp ${copied}/host_task_queue.cpp
                             ${PROJECT_SOURCE_DIR}/src/support/trace/tracer_link.cpp)
target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(${module} PRIVATE sycl_runtime${sycl_suffix} ${plimsoll_fmt} plimsoll_os)
target_compile_definitions(${module} PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
target_link_options(${module} PRIVATE LINKER:-z,defs)
set_target_properties(${module} PROPERTIES OUTPUT_NAME plimsoll_sycl${sycl_abi}
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plimsoll
                                           INSTALL_RPATH ${sycl_root}/lib)
plimsoll_unite(${module})
install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/plimsoll)
