# Finds the libraries of one release of oneAPI, in sycl_root and mkl_root. The names of its targets end in sycl_suffix.

set(PLIMSOLL_HAS_MKL OFF)
set(sycl_library_folders ${sycl_root}/lib)
unset(mkl_libraries)
unset(tbb_library)

# For code without kernels, which the ordinary compiler builds.
add_library(sycl_runtime${sycl_suffix} INTERFACE IMPORTED GLOBAL)
target_include_directories(sycl_runtime${sycl_suffix} INTERFACE ${sycl_root}/include)
if(EXISTS ${sycl_root}/include/unified-runtime)
  target_include_directories(sycl_runtime${sycl_suffix} INTERFACE ${sycl_root}/include/unified-runtime)
endif()
target_link_libraries(sycl_runtime${sycl_suffix} INTERFACE ${sycl_root}/lib/libsycl.so)
target_compile_definitions(sycl_runtime${sycl_suffix} INTERFACE SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)

# Intel's wheels have the libraries only under their versioned names.
function(plimsoll_find_mkl_libraries variable)
  set(libraries "")
  foreach(name IN LISTS ARGN)
    file(GLOB found ${mkl_root}/lib/libmkl_${name}.so*)
    if(NOT found)
      set(${variable} "" PARENT_SCOPE)
      return()
    endif()
    list(GET found 0 found)
    list(APPEND libraries ${found})
  endforeach()
  set(${variable} ${libraries} PARENT_SCOPE)
endfunction()

if(mkl_root AND EXISTS ${mkl_root}/include/oneapi/mkl/dft.hpp)
  plimsoll_find_mkl_libraries(mkl_libraries sycl_blas sycl_lapack sycl_dft intel_ilp64 tbb_thread core)
  plimsoll_find_mkl_libraries(mkl_sparse_library sycl_sparse) # Only a peer, for tests and benchmarks.
  # conda-forge has TBB in the compiler's prefix, and Intel's installer beside it.
  find_library(tbb_library NAMES libtbb.so.12 HINTS ${sycl_root} ${mkl_root} ENV TBBROOT ${mkl_root}/../../tbb/latest
               PATH_SUFFIXES lib NO_CACHE)
endif()
if(mkl_libraries AND tbb_library)
  set(PLIMSOLL_HAS_MKL ON)
  cmake_path(GET tbb_library PARENT_PATH tbb_folder)
  list(APPEND sycl_library_folders ${mkl_root}/lib ${tbb_folder})
  list(REMOVE_DUPLICATES sycl_library_folders)
  add_library(onemkl${sycl_suffix} INTERFACE IMPORTED GLOBAL)
  target_include_directories(onemkl${sycl_suffix} INTERFACE ${mkl_root}/include)
  target_compile_definitions(onemkl${sycl_suffix} INTERFACE MKL_ILP64)
  # Its libraries do not name each other, and TBB may want the newer libstdc++ that lies beside it.
  target_link_libraries(onemkl${sycl_suffix} INTERFACE
                        -Wl,--push-state,--no-as-needed ${mkl_libraries} ${tbb_library} -Wl,--pop-state
                        sycl_runtime${sycl_suffix})
  target_link_options(onemkl${sycl_suffix} INTERFACE LINKER:--allow-shlib-undefined)
elseif(mkl_root AND PLIMSOLL_MKL_ROOT)
  message(FATAL_ERROR "PLIMSOLL_MKL_ROOT: ${mkl_root} lacks oneMKL's SYCL libraries or headers, or TBB")
else()
  message(STATUS "Left out, as they need oneMKL (see PLIMSOLL_MKL_ROOT): dense operations and FFTs on "
                 "libsycl.so.${sycl_abi}")
endif()
