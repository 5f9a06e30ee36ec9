function(plimsoll_c_program name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ..)
  target_link_libraries(${name} PRIVATE plimsoll m ${ARGN})
  target_compile_definitions(${name} PRIVATE _DEFAULT_SOURCE)
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
endfunction()

# plimsoll_case(<name> [STAND_IN] <arguments of plimsoll_test>...) runs on the host's driver alone, or on CUDA's alone.
function(plimsoll_case name)
  cmake_parse_arguments(PARSE_ARGV 1 arg STAND_IN "" "")
  set(driver ENVIRONMENT PLIMSOLL_DRIVERS=host)
  if(arg_STAND_IN)
    set(driver ON cuda_stand_in ENVIRONMENT PLIMSOLL_DRIVERS=cuda)
  endif()
  plimsoll_test(${name} ${driver} ${arg_UNPARSED_ARGUMENTS})
  set_property(TEST ${name} PROPERTY TIMEOUT 120)
endfunction()

plimsoll_c_program(malloc_test malloc_test.c Threads::Threads)
set_target_properties(malloc_test PROPERTIES LINKER_LANGUAGE CXX)
plimsoll_case(malloc COMMAND malloc_test)
plimsoll_case(malloc_stand_in STAND_IN COMMAND malloc_test)
plimsoll_case(malloc_fork COMMAND malloc_test fork)
plimsoll_case(malloc_debug COMMAND malloc_test debug ENVIRONMENT PLIMSOLL_DEBUG=1)

add_executable(shared_card_test launchers.cpp shared_card.cpp)
target_link_libraries(shared_card_test PRIVATE plimsoll simulated_gpu Boost::headers fmt::fmt test_main ${CMAKE_DL_LIBS})
plimsoll_unite(shared_card_test)
add_dependencies(shared_card_test cuda_stand_in)
plimsoll_case(shared_card STAND_IN COMMAND shared_card_test ENVIRONMENT TSAN_OPTIONS=atexit_sleep_ms=0)

# The libraries that the rest needs are not built with the sanitizers.
if(PLIMSOLL_SANITIZE)
  return()
endif()

add_subdirectory(cccl)
add_subdirectory(pytorch)

foreach(mpi IN LISTS plimsoll_mpis)
  plimsoll_c_program(mpi_test_${mpi} mpi_test.c mpi_${mpi})
  add_dependencies(mpi_test_${mpi} cuda_stand_in)
  # A launcher may put its own folders first in LD_LIBRARY_PATH, as Open MPI's does, and a real driver may be in them.
  plimsoll_case(mpi_${mpi} STAND_IN COMMAND ${plimsoll_mpirun_${mpi}} 4
                env LD_PRELOAD=$<TARGET_SONAME_FILE:cuda_stand_in> $<TARGET_FILE:mpi_test_${mpi}>
                ENVIRONMENT ${plimsoll_mpi_environment_${mpi}} PLIMSOLL_BUDGET=50%)
endforeach()
if(system IN_LIST plimsoll_mpis)
  plimsoll_case(mpi_report COMMAND ${CMAKE_COMMAND} -DPLIMSOLL=$<TARGET_FILE:plimsoll_cli>
                -DPROGRAM=$<TARGET_FILE:mpi_test_system> -DLAUNCHER=${plimsoll_openmpi_launcher}
                -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/traces -P ${CMAKE_CURRENT_SOURCE_DIR}/mpi_report.cmake
                ENVIRONMENT ${plimsoll_mpi_environment_system})
endif()

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  add_subdirectory(fortran)
else()
  plimsoll_lacks("a Fortran compiler")
endif()

foreach(petsc IN LISTS plimsoll_petscs)
  set(name petsc_${petsc})
  set(program petsc_test_${petsc})
  set(environment ${plimsoll_mpi_environment_${petsc}} OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1)
  plimsoll_c_program(${program} petsc_test.c ${name})
  plimsoll_case(${name} COMMAND ${program} all ENVIRONMENT ${environment})
  plimsoll_case(${name}_stand_in STAND_IN COMMAND ${program} all ENVIRONMENT ${environment})
  plimsoll_c_program(petsc_cuda_test_${petsc} petsc_cuda_test.c ${name})
  plimsoll_case(${name}_cuda_helpers STAND_IN COMMAND petsc_cuda_test_${petsc} ENVIRONMENT ${environment})
  plimsoll_c_program(petsc_gpu_test_${petsc} petsc_gpu_test.c ${name})
  plimsoll_test(${name}_gpu ON cuda_gpu COMMAND petsc_gpu_test_${petsc} ENVIRONMENT ${environment})
  plimsoll_case(${name}_two_ranks COMMAND ${plimsoll_mpirun_${petsc}} 2 $<TARGET_FILE:${program}> all
                ENVIRONMENT ${environment})
  plimsoll_case(${name}_guarded COMMAND ${program} all ENVIRONMENT ${environment} PLIMSOLL_DEBUG=1)
  plimsoll_case(${name}_too_late COMMAND ${program} late ENVIRONMENT ${environment}
                PRINTS "call plimsoll_petsc_install before PetscInitialize.*passed")
  foreach(option malloc_debug malloc_dump malloc_view log_view_memory)
    plimsoll_case(${name}_${option} COMMAND ${program} yielded -${option} ENVIRONMENT ${environment}
                  PRINTS "-${option} gives PetscMalloc back.*passed")
  endforeach()
  plimsoll_case(${name}_malloc_debug_off COMMAND ${program} solve -malloc_debug no ENVIRONMENT ${environment})
  if(OpenCL_FOUND)
    plimsoll_c_program(example_${name}_kernel ${PROJECT_SOURCE_DIR}/examples/petsc/kernel.c ${name} OpenCL::OpenCL)
    plimsoll_test(example_${name}_kernel ON pocl COMMAND example_${name}_kernel ENVIRONMENT ${environment})
  endif()
endforeach()
