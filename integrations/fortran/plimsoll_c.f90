! The C interface and its failures, as the modules plimsoll and plimsoll_mpi use them. It is not for programs.
module plimsoll_c
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  type, bind(c) :: c_device_options
    integer(c_size_t) :: struct_size = 0, budget_bytes = 0
    type(c_ptr) :: budget = c_null_ptr
    integer(c_size_t) :: initial_bytes = 0
    integer(c_int) :: debug = 0, map_pages = 0
  end type

  type, bind(c) :: c_allocate_options
    integer(c_size_t) :: struct_size = 0, alignment = 0
    type(c_ptr) :: label = c_null_ptr, arena = c_null_ptr
    integer(c_int64_t) :: timeout_ns = 0
    integer(c_size_t) :: avoid_stream_waits = 0
    integer(c_int) :: kind = 0, affinity = 0, read_mostly = 0, overflow = 0
  end type

  type, bind(c) :: plimsoll_statistics
    integer(c_size_t) :: struct_size = 0, budget_bytes = 0, held_bytes = 0, live_bytes = 0, cached_bytes = 0, &
      waiting_bytes = 0, stranded_bytes = 0, graph_bytes = 0, reserved_bytes = 0, outside_bytes = 0, &
      peak_live_bytes = 0, peak_held_bytes = 0, live_blocks = 0, metadata_bytes = 0
    integer(c_int64_t) :: pages_moved = 0, mapping_calls = 0
    integer(c_size_t) :: overflow_bytes = 0
    integer(c_int64_t) :: overflows = 0, spills = 0, spilled_bytes = 0
    integer(c_size_t) :: sleeping_bytes = 0
  end type

  type, bind(c) :: plimsoll_shortage
    integer(c_size_t) :: struct_size = 0, requested_bytes = 0, budget_bytes = 0, needed_budget_bytes = 0
  end type

  type, bind(c) :: c_ranks
    integer(c_size_t) :: struct_size = 0, count = 0
    type(c_funptr) :: all_gather = c_null_funptr
    type(c_ptr) :: user_data = c_null_ptr
  end type

  interface
    function c_version() bind(c, name='plimsoll_version')
      import
      type(c_ptr) :: c_version
    end function
    function c_last_error() bind(c, name='plimsoll_last_error')
      import
      type(c_ptr) :: c_last_error
    end function
    function c_last_shortage(shortage) bind(c, name='plimsoll_last_shortage')
      import
      type(plimsoll_shortage), intent(inout) :: shortage
      integer(c_int) :: c_last_shortage
    end function
    function c_start_recording(path) bind(c, name='plimsoll_start_recording')
      import
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int) :: c_start_recording
    end function
    subroutine c_stop_recording() bind(c, name='plimsoll_stop_recording')
    end subroutine
    function c_device_open(name, options, device) bind(c, name='plimsoll_device_open')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_device_options), intent(in) :: options
      type(c_ptr), intent(out) :: device
      integer(c_int) :: c_device_open
    end function
    subroutine c_device_close(device) bind(c, name='plimsoll_device_close')
      import
      type(c_ptr), value :: device
    end subroutine
    function c_synchronize(device) bind(c, name='plimsoll_synchronize')
      import
      type(c_ptr), value :: device
      integer(c_int) :: c_synchronize
    end function
    function c_enable_peer_access(device, peer, is_enabled) bind(c, name='plimsoll_enable_peer_access')
      import
      type(c_ptr), value :: device, peer
      integer(c_int), intent(inout) :: is_enabled
      integer(c_int) :: c_enable_peer_access
    end function
    function c_parse_budget(device, text, bytes) bind(c, name='plimsoll_parse_budget')
      import
      type(c_ptr), value :: device
      character(kind=c_char), intent(in) :: text(*)
      integer(c_size_t), intent(out) :: bytes
      integer(c_int) :: c_parse_budget
    end function
    function c_set_budget(device, bytes) bind(c, name='plimsoll_set_budget')
      import
      type(c_ptr), value :: device
      integer(c_size_t), value :: bytes
      integer(c_int) :: c_set_budget
    end function
    function c_trim(device, keep_bytes, wait, released_bytes) bind(c, name='plimsoll_trim')
      import
      type(c_ptr), value :: device
      integer(c_size_t), value :: keep_bytes
      integer(c_int), value :: wait
      type(c_ptr), value :: released_bytes
      integer(c_int) :: c_trim
    end function
    function c_would_fit(device, bytes, options, fits) bind(c, name='plimsoll_would_fit')
      import
      type(c_ptr), value :: device
      integer(c_size_t), value :: bytes
      type(c_allocate_options), intent(in) :: options
      integer(c_int), intent(inout) :: fits
      integer(c_int) :: c_would_fit
    end function
    function c_get_statistics(device, statistics) bind(c, name='plimsoll_get_statistics')
      import
      type(c_ptr), value :: device
      type(plimsoll_statistics), intent(inout) :: statistics
      integer(c_int) :: c_get_statistics
    end function
    function c_stream_create(device, stream) bind(c, name='plimsoll_stream_create')
      import
      type(c_ptr), value :: device
      type(c_ptr), intent(out) :: stream
      integer(c_int) :: c_stream_create
    end function
    function c_stream_wrap(device, native, stream) bind(c, name='plimsoll_stream_wrap')
      import
      type(c_ptr), value :: device, native
      type(c_ptr), intent(out) :: stream
      integer(c_int) :: c_stream_wrap
    end function
    subroutine c_stream_destroy(stream) bind(c, name='plimsoll_stream_destroy')
      import
      type(c_ptr), value :: stream
    end subroutine
    function c_stream_native(stream) bind(c, name='plimsoll_stream_native')
      import
      type(c_ptr), value :: stream
      type(c_ptr) :: c_stream_native
    end function
    function c_stream_synchronize(stream) bind(c, name='plimsoll_stream_synchronize')
      import
      type(c_ptr), value :: stream
      integer(c_int) :: c_stream_synchronize
    end function
    function c_allocate(device, bytes, stream, options, address) bind(c, name='plimsoll_allocate')
      import
      type(c_ptr), value :: device
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: stream
      type(c_allocate_options), intent(in) :: options
      type(c_ptr), intent(out) :: address
      integer(c_int) :: c_allocate
    end function
    function c_deallocate(device, address, stream) bind(c, name='plimsoll_deallocate')
      import
      type(c_ptr), value :: device, address, stream
      integer(c_int) :: c_deallocate
    end function
    function c_deallocate_after_all(device, address) bind(c, name='plimsoll_deallocate_after_all')
      import
      type(c_ptr), value :: device, address
      integer(c_int) :: c_deallocate_after_all
    end function
    function c_copy(stream, to, from, bytes) bind(c, name='plimsoll_copy')
      import
      type(c_ptr), value :: stream, to, from
      integer(c_size_t), value :: bytes
      integer(c_int) :: c_copy
    end function
    function c_ranks_would_fit(ranks, device, bytes, options, fits) bind(c, name='plimsoll_ranks_would_fit')
      import
      type(c_ranks), intent(in) :: ranks
      type(c_ptr), value :: device
      integer(c_size_t), value :: bytes
      type(c_allocate_options), intent(in) :: options
      integer(c_int), intent(inout) :: fits
      integer(c_int) :: c_ranks_would_fit
    end function
    function c_ranks_split_budget(ranks, device, budget, share_bytes) bind(c, name='plimsoll_ranks_split_budget')
      import
      type(c_ranks), intent(in) :: ranks
      type(c_ptr), value :: device
      character(kind=c_char), intent(in) :: budget(*)
      integer(c_size_t), intent(inout) :: share_bytes
      integer(c_int) :: c_ranks_split_budget
    end function
  end interface

contains

  ! As a function it would not be thread-safe: gfortran keeps the length of such a result in a static variable.
  subroutine read_text(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: length
    call c_f_pointer(address, letters, [huge(length)])
    length = 0
    do while (letters(length + 1) /= c_null_char)
      length = length + 1
    end do
    text = transfer(letters(:length), repeat(' ', length))
  end subroutine

  subroutine fail(status, message, stat, errmsg)
    integer, intent(in) :: status
    character(*), intent(in) :: message
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    if (.not. present(stat)) then
      write (error_unit, '(2a)') 'plimsoll: ', message
      error stop 1
    end if
    stat = status
    if (present(errmsg)) errmsg = message
  end subroutine

  subroutine check(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    character(:), allocatable :: message
    if (present(stat)) stat = status
    if (status == 0) return
    call read_text(c_last_error(), message)
    call fail(int(status), message, stat, errmsg)
  end subroutine

  logical function succeeds(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call check(status, stat, errmsg)
    succeeds = status == 0
  end function

  function options_for(kind) result(options)
    integer, intent(in), optional :: kind
    type(c_allocate_options) :: options
    options%struct_size = c_sizeof(options)
    if (present(kind)) options%kind = int(kind, c_int)
  end function
end module
