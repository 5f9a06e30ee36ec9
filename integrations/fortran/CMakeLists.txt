# A compiled module suits only one compiler, so the target plimsoll::fortran carries the source. Fortran has no
# templates: the procedures for each type and rank are written out here, which needs no Fortran compiler.

set(type_r32 "real(c_float)")
set(type_r64 "real(c_double)")
set(type_c32 "complex(c_float_complex)")
set(type_c64 "complex(c_double_complex)")
set(type_i32 "integer(c_int32_t)")
set(type_i64 "integer(c_int64_t)")

file(READ typed.f90.in template)
file(READ plimsoll_c.f90 c_module)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS typed.f90.in plimsoll_c.f90)
set(procedures "")
foreach(generic allocate deallocate deallocate_after_all copy)
  set(${generic}_names "")
endforeach()
foreach(code r32 r64 c32 c64 i32 i64)
  set(type ${type_${code}})
  set(colons ":")
  foreach(rank RANGE 1 5)
    string(CONFIGURE "${template}" text @ONLY)
    string(APPEND procedures "\n${text}")
    foreach(generic allocate deallocate deallocate_after_all copy)
      string(APPEND ${generic}_names "\n    module procedure ${generic}_${code}_${rank}")
    endforeach()
    string(APPEND colons ",:")
  endforeach()
endforeach()
configure_file(plimsoll.f90.in plimsoll.f90 @ONLY)

set(folder ${CMAKE_INSTALL_DATAROOTDIR}/plimsoll/fortran)
add_library(plimsoll_fortran INTERFACE)
add_library(plimsoll::fortran ALIAS plimsoll_fortran)
set_target_properties(plimsoll_fortran PROPERTIES EXPORT_NAME fortran)
target_sources(plimsoll_fortran INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/plimsoll.f90>
                                          $<INSTALL_INTERFACE:${folder}/plimsoll.f90>)
target_link_libraries(plimsoll_fortran INTERFACE plimsoll)

add_library(plimsoll_fortran_mpi INTERFACE)
add_library(plimsoll::fortran_mpi ALIAS plimsoll_fortran_mpi)
set_target_properties(plimsoll_fortran_mpi PROPERTIES EXPORT_NAME fortran_mpi)
target_sources(plimsoll_fortran_mpi INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/plimsoll_mpi.f90>
                                              $<INSTALL_INTERFACE:${folder}/plimsoll_mpi.f90>)
target_link_libraries(plimsoll_fortran_mpi INTERFACE plimsoll_fortran)

install(TARGETS plimsoll_fortran plimsoll_fortran_mpi EXPORT plimsoll)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/plimsoll.f90 plimsoll_mpi.f90 DESTINATION ${folder})
