! For four ranks on one device.
program four_ranks
  use, intrinsic :: iso_c_binding, only: c_size_t
  use mpi_f08
  use plimsoll
  use plimsoll_mpi
  implicit none

  integer(c_size_t), parameter :: mib = 2**20
  type(plimsoll_device) :: device
  type(MPI_Comm) :: pair
  character(300) :: message
  integer(c_size_t) :: share
  integer :: rank, stat
  logical :: fits

  call plimsoll_device_open(device)
  call plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, mib, fits, stat=stat)
  call expect(stat == plimsoll_invalid_argument, 'MPI must be running')
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, pair)

  call plimsoll_mpi_split_budget(pair%MPI_VAL, device, '64MiB', share_bytes=share)
  call expect(share == 32 * mib, 'two ranks get a half each')
  call plimsoll_mpi_split_budget(MPI_COMM_WORLD, device, '64MiB  ', share_bytes=share)
  call expect(share == 16 * mib, 'four ranks get a quarter each')

  call plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, share, fits)
  call expect(fits, 'each share fits')
  call plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, merge(2 * share, mib, rank == 2), fits)
  call expect(.not. fits, 'all hear of one that does not fit')
  call plimsoll_mpi_would_fit(pair%MPI_VAL, device, merge(2 * share, mib, rank == 2), fits)
  call expect(fits .eqv. rank < 2, 'another communicator does not')
  call plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, 2 * share, fits, kind=plimsoll_kind_pinned)
  call expect(fits, 'pinned memory has its own budget')

  if (rank == 3) call plimsoll_device_close(device)
  call plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, mib, fits, stat=stat, errmsg=message)
  call expect(stat == plimsoll_invalid_argument .and. index(message, 'rank 3: ') == 1, 'all hear of one error')
  call plimsoll_mpi_split_budget(MPI_COMM_NULL, device, '64MiB', stat=stat)
  call expect(stat == plimsoll_invalid_argument, 'a null communicator is refused')

  call plimsoll_device_close(device)
  call MPI_Finalize()

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print '(2a)', 'expected that ', what
    error stop 2
  end subroutine
end program
