# Finds the MPI libraries and the PETSc installs to test and measure with, and lists them in plimsoll_mpis and
# plimsoll_petscs. Each has a target mpi_<name> or petsc_<name>. Users' programs need none of this.

set(plimsoll_mpis "")
set(plimsoll_petscs "")

function(plimsoll_lacks what)
  if(PLIMSOLL_RUNTIMES)
    message(FATAL_ERROR "${what} is missing: run scripts/install-runtimes")
  endif()
  message(NOTICE "Leaving out the programs that need ${what}: see scripts/install-runtimes")
endfunction()

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(found_openmpi QUIET IMPORTED_TARGET ompi-c)
  pkg_check_modules(found_petsc QUIET IMPORTED_TARGET PETSc>=3.18)
endif()
find_program(plimsoll_openmpi_launcher NAMES mpirun.openmpi mpirun)

# Ranks talk only through shared memory and the loopback device.
if(found_openmpi_FOUND AND plimsoll_openmpi_launcher)
  list(APPEND plimsoll_mpis system)
  add_library(mpi_system ALIAS PkgConfig::found_openmpi)
  set(plimsoll_mpirun_system ${plimsoll_openmpi_launcher} --oversubscribe --bind-to none -n)
  set(plimsoll_mpi_environment_system
      OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1
      OMPI_MCA_osc=sm OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1
      OMPI_MCA_ess_singleton_isolated=1 HWLOC_COMPONENTS=-opencl,-gl)
else()
  plimsoll_lacks("Open MPI")
endif()
if(found_petsc_FOUND AND system IN_LIST plimsoll_mpis)
  list(APPEND plimsoll_petscs system)
  add_library(petsc_system INTERFACE)
  target_link_libraries(petsc_system INTERFACE PkgConfig::found_petsc mpi_system)
else()
  plimsoll_lacks("the system's PETSc")
endif()

set(plimsoll_conda_petsc ${PROJECT_BINARY_DIR}/runtimes/petsc)
if(PLIMSOLL_RUNTIMES)
  set(plimsoll_conda_petsc ${PLIMSOLL_RUNTIMES}/petsc)
endif()
if(EXISTS ${plimsoll_conda_petsc}/lib/libpetsc.so)
  list(APPEND plimsoll_mpis conda)
  list(APPEND plimsoll_petscs conda)
  add_library(mpi_conda INTERFACE)
  target_include_directories(mpi_conda SYSTEM INTERFACE ${plimsoll_conda_petsc}/include)
  target_link_libraries(mpi_conda INTERFACE ${plimsoll_conda_petsc}/lib/libmpi.so)
  # With the old tag the program's path also holds for libplimsoll.so, which then loads the newer libstdc++.
  target_link_options(mpi_conda INTERFACE LINKER:--disable-new-dtags LINKER:--allow-shlib-undefined)
  add_library(petsc_conda INTERFACE)
  target_link_libraries(petsc_conda INTERFACE ${plimsoll_conda_petsc}/lib/libpetsc.so mpi_conda)
  set(plimsoll_mpirun_conda ${plimsoll_conda_petsc}/bin/mpiexec -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n)
  set(plimsoll_mpi_environment_conda MPIR_CVAR_CH4_NETMOD=ucx UCX_TLS=self,sm HWLOC_COMPONENTS=-opencl,-gl)
else()
  plimsoll_lacks("PETSc and MPICH from conda-forge")
endif()
