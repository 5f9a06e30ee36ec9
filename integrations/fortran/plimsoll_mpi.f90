! The collective calls of plimsoll/mpi.h. Compile this file after plimsoll.f90, with your own MPI's compiler.
!
! `comm` is an intra-communicator: a type(MPI_Comm), or an integer as in `use mpi`. All its ranks get the same
! answer, `stat` and `errmsg`, also if one passes a device that is not open.
module plimsoll_mpi
  use mpi_f08
  use plimsoll, only: plimsoll_device
  use plimsoll_c
  implicit none
  private
  public :: plimsoll_mpi_would_fit, plimsoll_mpi_split_budget

  ! (comm, device, bytes, fits, kind, stat, errmsg)
  interface plimsoll_mpi_would_fit
    module procedure would_fit, would_fit_by_number
  end interface
  ! (comm, device, budget, share_bytes, stat, errmsg)
  interface plimsoll_mpi_split_budget
    module procedure split_budget, split_budget_by_number
  end interface

contains

  subroutine would_fit(comm, device, bytes, fits, kind, stat, errmsg)
    type(MPI_Comm), intent(in), target :: comm
    type(plimsoll_device), intent(in) :: device
    integer(c_size_t), intent(in) :: bytes
    logical, intent(out) :: fits
    integer, intent(in), optional :: kind
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: answer
    answer = 0
    call check(c_ranks_would_fit(ranks_of(comm), device%handle, max(bytes, 0_c_size_t), options_for(kind), answer), &
               stat, errmsg)
    fits = answer /= 0
  end subroutine

  subroutine would_fit_by_number(comm, device, bytes, fits, kind, stat, errmsg)
    integer, intent(in) :: comm
    type(plimsoll_device), intent(in) :: device
    integer(c_size_t), intent(in) :: bytes
    logical, intent(out) :: fits
    integer, intent(in), optional :: kind
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call would_fit(MPI_Comm(comm), device, bytes, fits, kind, stat, errmsg)
  end subroutine

  subroutine split_budget(comm, device, budget, share_bytes, stat, errmsg)
    type(MPI_Comm), intent(in), target :: comm
    type(plimsoll_device), intent(in) :: device
    character(*), intent(in) :: budget
    integer(c_size_t), intent(out), optional :: share_bytes
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_size_t) :: bytes
    bytes = 0
    call check(c_ranks_split_budget(ranks_of(comm), device%handle, trim(budget)//c_null_char, bytes), stat, errmsg)
    if (present(share_bytes)) share_bytes = bytes
  end subroutine

  subroutine split_budget_by_number(comm, device, budget, share_bytes, stat, errmsg)
    integer, intent(in) :: comm
    type(plimsoll_device), intent(in) :: device
    character(*), intent(in) :: budget
    integer(c_size_t), intent(out), optional :: share_bytes
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call split_budget(MPI_Comm(comm), device, budget, share_bytes, stat, errmsg)
  end subroutine

  ! It has no ranks, which is an error later on, if the communicator cannot be used.
  function ranks_of(comm) result(ranks)
    type(MPI_Comm), intent(in), target :: comm
    type(c_ranks) :: ranks
    logical :: has_started, has_ended, is_inter
    integer :: count
    ranks = c_ranks(c_sizeof(ranks), 0, c_funloc(gather), c_loc(comm))
    call MPI_Initialized(has_started)
    call MPI_Finalized(has_ended)
    if (.not. has_started .or. has_ended .or. comm == MPI_COMM_NULL) return
    call MPI_Comm_test_inter(comm, is_inter)
    if (is_inter) return
    call MPI_Comm_size(comm, count)
    ranks%count = count
  end function

  integer(c_int) function gather(mine, bytes, everyones, comm) bind(c, name='')
    character(kind=c_char), intent(in) :: mine(*)
    integer(c_size_t), value :: bytes
    character(kind=c_char), intent(inout) :: everyones(*)
    type(MPI_Comm), intent(in) :: comm
    integer :: code
    call MPI_Allgather(mine, int(bytes), MPI_BYTE, everyones, int(bytes), MPI_BYTE, comm, code)
    gather = int(code, c_int)
  end function
end module
