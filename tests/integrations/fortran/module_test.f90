program module_test
  use, intrinsic :: iso_c_binding
  use plimsoll
  use plimsoll_c, only: c_allocate_options, c_device_options, c_ranks
  implicit none

  type(plimsoll_device) :: device
  character(300) :: message, driver, trace
  integer :: stat, trace_bytes

  if (command_argument_count() /= 0) call plimsoll_device_open(device, 'no such card')
  call layouts_equal_those_of_c()
  call expect(verify(plimsoll_version(), '0123456789.') == 0 .and. len(plimsoll_version()) >= 5, 'a version is numbers')
  call plimsoll_start_recording('no such folder/trace', stat=stat)
  call expect(stat == plimsoll_bad_file, 'a trace needs its folder')
  ! The runs on each driver may overlap.
  call get_environment_variable('PLIMSOLL_DRIVERS', driver)
  trace = 'module_'//trim(driver)//'.trace'
  call plimsoll_start_recording(trace)
  call plimsoll_device_open(device, budget='32MiB   ')
  call arrays_keep_their_shape_and_contents()
  call failures_give_stat_and_message()
  call the_whole_device_is_waited_for()
  call plimsoll_stop_recording()
  inquire (file=trace, size=trace_bytes)
  call expect(trace_bytes > 0 .and. trace_bytes < 4096, 'the trace is there, and cut to its length')
  call plimsoll_trim(device, keep_bytes=held_bytes(), wait=.true.)
  call expect(held_bytes() /= 0, 'what is to be kept stays')
  call plimsoll_trim(device, wait=.true.)
  call expect(held_bytes() == 0, 'nothing is left')
  call plimsoll_device_close(device)
  call plimsoll_trim(device, stat=stat)
  call expect(stat == plimsoll_invalid_argument, 'a closed device is refused')

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print '(2a)', 'expected that ', what
    error stop 2
  end subroutine

  integer(c_size_t) function held_bytes()
    type(plimsoll_statistics) :: statistics
    call plimsoll_get_statistics(device, statistics)
    held_bytes = statistics%held_bytes
  end function

  subroutine layouts_equal_those_of_c()
    interface
      subroutine layouts_in_c(sizes, constants, opening, allocating, statistics) bind(c)
        import
        integer(c_size_t) :: sizes(5)
        integer(c_int) :: constants(21)
        type(c_device_options) :: opening
        type(c_allocate_options) :: allocating
        type(plimsoll_statistics) :: statistics
      end subroutine
    end interface
    integer(c_size_t) :: sizes(5)
    integer(c_int) :: constants(21)
    type(c_device_options) :: opening
    type(c_allocate_options) :: allocating
    type(plimsoll_statistics) :: statistics
    call layouts_in_c(sizes, constants, opening, allocating, statistics)
    call expect(all(sizes == [c_sizeof(opening), c_sizeof(allocating), c_sizeof(statistics), &
                              c_sizeof(plimsoll_shortage()), c_sizeof(c_ranks())]), &
                'the structs of plimsoll_c.f90 have the sizes of those in plimsoll.h')
    call expect(opening%map_pages == 2 .and. allocating%overflow == 3 .and. statistics%metadata_bytes == 4 .and. &
                statistics%spilled_bytes == 5, 'members lie in the same places')
    call expect(all(constants == [plimsoll_success, plimsoll_out_of_memory, plimsoll_invalid_argument, &
                                  plimsoll_no_device, plimsoll_unsupported, plimsoll_budget_conflict, &
                                  plimsoll_driver_failure, plimsoll_forked, plimsoll_double_free, &
                                  plimsoll_foreign_pointer, plimsoll_interior_pointer, plimsoll_corruption, &
                                  plimsoll_bad_file, plimsoll_view_conflict, plimsoll_implicit_move, &
                                  plimsoll_singular, plimsoll_internal_error, &
                                  plimsoll_kind_device, plimsoll_kind_pinned, plimsoll_kind_managed, &
                                  plimsoll_kind_shareable]), 'the constants are equal')
  end subroutine

  subroutine arrays_keep_their_shape_and_contents()
    type(plimsoll_stream) :: stream
    type(plimsoll_statistics) :: statistics
    integer(c_int32_t), pointer :: numbers(:, :)
    integer(c_int32_t), target :: there(3, 5), back(3, 5)
    complex(c_double_complex), pointer :: waves(:, :, :, :, :)
    real(c_float), pointer :: empty(:, :)
    integer :: i
    call plimsoll_stream_create(device, stream)
    call expect(c_associated(plimsoll_stream_native(stream)), 'a stream has a native handle')
    call plimsoll_allocate(device, numbers, [3, 5], stream)
    call plimsoll_allocate(device, waves, int([2, 3, 4, 5, 6], c_int64_t), kind=plimsoll_kind_managed)
    call plimsoll_allocate(device, empty, [4, -1])
    call plimsoll_get_statistics(device, statistics)
    call expect(statistics%live_bytes == 4 * 15 + 16 * 720, 'the bytes are those of the elements')
    call expect(all(shape(waves) == [2, 3, 4, 5, 6]) .and. all(shape(empty) == [4, 0]), 'the shapes are as asked')

    there = reshape([(i, i=1, 15)], [3, 5])
    back = 0
    call plimsoll_copy(device, numbers, there, stream)
    call plimsoll_copy(device, back(:, 2:4), numbers(:, 3:5), stream)
    call plimsoll_stream_synchronize(stream)
    call expect(all(back(:, 2:4) == there(:, 3:5)) .and. all(back(:, 5) == 0), 'columns come back')
    call plimsoll_copy(device, back, numbers)
    call expect(all(back == there), 'a copy without a stream waits')
    call plimsoll_copy(device, back(1:2, :), numbers(1:2, :), stat=stat)
    call expect(stat == plimsoll_invalid_argument, 'rows are not contiguous')
    call plimsoll_copy(device, back(:, 1:2), numbers, stat=stat)
    call expect(stat == plimsoll_invalid_argument, 'shapes must agree')

    numbers(0:, -2:) => numbers
    call plimsoll_deallocate(device, numbers, stream)
    call plimsoll_deallocate(device, waves)
    call plimsoll_deallocate(device, empty)
    call expect(.not. (associated(numbers) .or. associated(empty)), 'a free disassociates')
    call plimsoll_stream_destroy(stream)
  end subroutine

  subroutine the_whole_device_is_waited_for()
    type(plimsoll_stream) :: stream
    type(plimsoll_statistics) :: statistics
    real(c_float), pointer :: there(:), back(:)
    real(c_float), target :: values(1000)
    logical :: is_enabled
    values = 7
    call plimsoll_stream_create(device, stream)
    call plimsoll_allocate(device, there, shape(values), stream=stream)
    call plimsoll_allocate(device, back, shape(values), kind=plimsoll_kind_pinned)
    back = 0
    call plimsoll_copy(device, there, values, stream=stream)
    call plimsoll_copy(device, back, there, stream=stream)
    call plimsoll_stream_destroy(stream)
    call plimsoll_deallocate_after_all(device, there)
    call plimsoll_synchronize(device)
    call expect(all(back > 6), 'the copies have ended')
    call plimsoll_deallocate_after_all(device, back)
    call plimsoll_get_statistics(device, statistics)
    call expect(statistics%live_blocks == 0 .and. .not. associated(there), 'a free needs no stream')
    call plimsoll_enable_peer_access(device, device, is_enabled)
    call expect(is_enabled, 'a device reaches itself')
  end subroutine

  subroutine failures_give_stat_and_message()
    type(plimsoll_shortage) :: shortage
    real(c_double), pointer :: field(:, :), alias(:, :)
    logical :: fits
    call plimsoll_allocate(device, field, [4096, 2048], label='pressure  ', stat=stat, errmsg=message)
    call expect(stat == plimsoll_out_of_memory .and. .not. associated(field), 'the budget holds')
    call expect(index(message, '"pressure"') > 0 .and. index(message, c_null_char) == 0, 'the message is text')
    call plimsoll_last_shortage(shortage)
    call expect(shortage%requested_bytes == 2**26 .and. shortage%budget_bytes == 2**25, 'the figures are there')
    call plimsoll_allocate(device, field, [2_c_int64_t**40, 2_c_int64_t**40], stat=stat)
    call expect(stat == plimsoll_out_of_memory, 'a size does not wrap round')
    call plimsoll_allocate(device, field, [8], stat=stat)
    call expect(stat == plimsoll_invalid_argument, 'a shape has the rank of its array')
    call plimsoll_set_budget(device, 'lots', stat=stat)
    call expect(stat == plimsoll_invalid_argument, 'a budget is a size')

    call plimsoll_would_fit(device, 2_c_size_t**26, fits)
    call expect(.not. fits, '64 MiB do not fit')
    call plimsoll_set_budget(device, '64MiB')
    call plimsoll_would_fit(device, 2_c_size_t**26, fits)
    message = 'as it was'
    call plimsoll_allocate(device, field, [4096, 2048], stat=stat, errmsg=message)
    call expect(fits .and. stat == plimsoll_success .and. message == 'as it was', 'now they do')
    alias => field
    call plimsoll_deallocate(device, field)
    call plimsoll_deallocate(device, alias, stat=stat)
    call expect(stat == plimsoll_double_free, 'a second free is told')
  end subroutine
end program
