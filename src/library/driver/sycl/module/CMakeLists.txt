file(GLOB module_sources CONFIGURE_DEPENDS *.cpp)
# The core exports none of its internals, so the module has its own copy of those that it uses.
set(copied ${PROJECT_SOURCE_DIR}/src/library/driver)
add_library(plimsoll_sycl MODULE ${module_sources} ${copied}/driver.cpp ${copied}/host_task_queue.cpp
                                 ${PROJECT_SOURCE_DIR}/src/support/trace/tracer_link.cpp)
target_include_directories(plimsoll_sycl PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(plimsoll_sycl PRIVATE sycl_runtime ${plimsoll_fmt} plimsoll_os)
target_compile_definitions(plimsoll_sycl PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
target_link_options(plimsoll_sycl PRIVATE LINKER:-z,defs)
set_target_properties(plimsoll_sycl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plimsoll
                                               INSTALL_RPATH ${sycl_root}/lib)
plimsoll_unite(plimsoll_sycl)
install(TARGETS plimsoll_sycl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/plimsoll)
