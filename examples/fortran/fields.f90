! Takes the finest grid that fits the budget, and brings a field to the device and back.
program fields
  use, intrinsic :: iso_fortran_env, only: real64
  use plimsoll
  implicit none

  type(plimsoll_device) :: gpu
  type(plimsoll_statistics) :: statistics
  real(real64), pointer :: on_device(:, :, :), on_host(:, :, :)
  character(400) :: message
  integer :: n, stat

  call plimsoll_device_open(gpu, budget='64MiB')
  n = 256
  do
    call plimsoll_allocate(gpu, on_device, [n, n, n], label='temperature', stat=stat, errmsg=message)
    if (stat /= plimsoll_out_of_memory) exit
    print '(a)', trim(message)
    n = n / 2
  end do
  if (stat /= plimsoll_success) error stop 1

  call plimsoll_allocate(gpu, on_host, shape(on_device), kind=plimsoll_kind_pinned)
  on_host = 273
  call plimsoll_copy(gpu, on_device, on_host)
  on_host = 0
  call plimsoll_copy(gpu, on_host, on_device)
  if (minval(on_host) < 273) error stop 2

  call plimsoll_get_statistics(gpu, statistics)
  print '(a, i0, a, i0, a)', 'A grid of side ', n, ' takes ', statistics%live_bytes, ' bytes'
  call plimsoll_deallocate(gpu, on_host)
  call plimsoll_deallocate(gpu, on_device)
  call plimsoll_device_close(gpu)
end program
