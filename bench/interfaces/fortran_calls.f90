! Arrays of the host device through the Fortran module, against the language's own.
module fortran_calls
  use, intrinsic :: iso_c_binding
  use plimsoll
  implicit none

  interface
    subroutine bench_race(language, name, bytes, peer, ours, theirs) bind(c)
      import
      character(kind=c_char), intent(in) :: language(*), name(*), peer(*)
      integer(c_size_t), value :: bytes
      type(c_funptr), value :: ours, theirs
    end subroutine
    subroutine bench_keep(address) bind(c)
      import
      type(c_ptr), value :: address
    end subroutine
  end interface

  type(plimsoll_device) :: device
  integer :: length
  real(c_double), pointer, contiguous :: source(:), copied(:)

contains

  subroutine our_arrays(count) bind(c, name='')
    integer(c_size_t), value :: count
    integer(c_size_t) :: i
    real(c_double), pointer :: array(:)
    do i = 1, count
      call plimsoll_allocate(device, array, [length])
      call bench_keep(c_loc(array))
      call plimsoll_deallocate(device, array)
    end do
  end subroutine

  subroutine their_arrays(count) bind(c, name='')
    integer(c_size_t), value :: count
    integer(c_size_t) :: i
    real(c_double), pointer :: array(:)
    do i = 1, count
      allocate (array(length))
      call bench_keep(c_loc(array))
      deallocate (array)
    end do
  end subroutine

  subroutine our_copies(count) bind(c, name='')
    integer(c_size_t), value :: count
    integer(c_size_t) :: i
    do i = 1, count
      call plimsoll_copy(device, copied, source)
    end do
  end subroutine

  ! Between pointers, an assignment would go through a temporary.
  subroutine assign(to, from)
    real(c_double), intent(out), contiguous :: to(:)
    real(c_double), intent(in), contiguous :: from(:)
    to = from
  end subroutine

  subroutine their_copies(count) bind(c, name='')
    integer(c_size_t), value :: count
    integer(c_size_t) :: i
    do i = 1, count
      call assign(copied, source)
      call bench_keep(c_loc(copied))
    end do
  end subroutine

  subroutine race(name, peer, ours, theirs)
    character(*), intent(in) :: name, peer
    type(c_funptr), value :: ours, theirs
    call bench_race('Fortran'//c_null_char, name//c_null_char, 8_c_size_t * length, peer//c_null_char, ours, theirs)
  end subroutine

  subroutine bench_fortran() bind(c)
    integer, parameter :: lengths(*) = [2**9, 2**23]
    integer :: i
    call plimsoll_device_open(device, 'host')
    do i = 1, size(lengths)
      length = lengths(i)
      call race('plimsoll_allocate and plimsoll_deallocate', 'allocate', c_funloc(our_arrays), c_funloc(their_arrays))
      allocate (source(length), copied(length))
      source = 1
      call race('plimsoll_copy', 'assignment', c_funloc(our_copies), c_funloc(their_copies))
      deallocate (source, copied)
    end do
    call plimsoll_device_close(device)
  end subroutine
end module
