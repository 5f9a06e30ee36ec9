file(GLOB module_sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(plimsoll_math_cuda MODULE ${module_sources})
target_include_directories(plimsoll_math_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(plimsoll_math_cuda PRIVATE CUDA::cudart_static ${plimsoll_fmt} plimsoll_os)
target_compile_definitions(plimsoll_math_cuda PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
target_link_options(plimsoll_math_cuda PRIVATE LINKER:-z,defs LINKER:--exclude-libs,ALL)
# It links to none of the toolkit's libraries. This is where it looks for them last.
set_target_properties(plimsoll_math_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plimsoll
                      BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR} INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR}
                      CUDA_VISIBILITY_PRESET hidden)
plimsoll_unite(plimsoll_math_cuda)
install(TARGETS plimsoll_math_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/plimsoll)
