/* The C interface (C99). It mirrors the C++ one, whose headers say more about each call.
 *
 * Every call is thread-safe. A call that fails changes none of its outputs, unless it says so. A null stream
 * is the device's default stream. Structs start with their own size, so that later releases can add members
 * without breaking programs built against this one: initialise them with the _INIT macros. An option that is
 * newer than the library is PLIMSOLL_UNSUPPORTED, unless it is zero. A call that fails first waits for queued
 * copies that touch ordinary host memory, so the caller may free that. */
#ifndef PLIMSOLL_PLIMSOLL_H
#define PLIMSOLL_PLIMSOLL_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */
#include <plimsoll/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of this header: 10000 * major + 100 * minor + patch. */
#define PLIMSOLL_VERSION_NUMBER 200

/* Later releases may add more. */
typedef enum plimsoll_status {
  PLIMSOLL_SUCCESS = 0,
  PLIMSOLL_OUT_OF_MEMORY = 1,
  PLIMSOLL_INVALID_ARGUMENT = 2,
  PLIMSOLL_NO_DEVICE = 3,
  PLIMSOLL_UNSUPPORTED = 4,
  PLIMSOLL_BUDGET_CONFLICT = 5,
  PLIMSOLL_DRIVER_FAILURE = 6,
  PLIMSOLL_FORKED = 7,
  PLIMSOLL_DOUBLE_FREE = 8,
  PLIMSOLL_FOREIGN_POINTER = 9,
  PLIMSOLL_INTERIOR_POINTER = 10,
  PLIMSOLL_CORRUPTION = 11,
  PLIMSOLL_BAD_FILE = 12,
  PLIMSOLL_VIEW_CONFLICT = 13,
  PLIMSOLL_IMPLICIT_MOVE = 14,
  PLIMSOLL_SINGULAR = 15,
  PLIMSOLL_INTERNAL_ERROR = 127
} plimsoll_status;

typedef struct plimsoll_device plimsoll_device;
typedef struct plimsoll_stream plimsoll_stream;
typedef struct plimsoll_arena plimsoll_arena;
typedef struct plimsoll_graph_pool plimsoll_graph_pool;
typedef struct plimsoll_shared_range plimsoll_shared_range;
typedef struct plimsoll_buffer plimsoll_buffer;
typedef struct plimsoll_view plimsoll_view;
/* Keeps an imported block mapped, or a kernel's argument valid. */
typedef struct plimsoll_hold plimsoll_hold;

typedef enum plimsoll_kind {
  PLIMSOLL_KIND_DEVICE = 0,
  PLIMSOLL_KIND_PINNED = 1,
  PLIMSOLL_KIND_MANAGED = 2,
  PLIMSOLL_KIND_SHAREABLE = 3,
  PLIMSOLL_KIND_SHARED_ADDRESS = 4,
  PLIMSOLL_KIND_MAX_ENUM = 0x7FFFFFFF
} plimsoll_kind;

typedef enum plimsoll_affinity {
  PLIMSOLL_AFFINITY_DEVICE = 0,
  PLIMSOLL_AFFINITY_HOST = 1,
  PLIMSOLL_AFFINITY_MAX_ENUM = 0x7FFFFFFF
} plimsoll_affinity;

typedef enum plimsoll_route {
  PLIMSOLL_ROUTE_NONE = 0,
  PLIMSOLL_ROUTE_HOST = 1,
  PLIMSOLL_ROUTE_WITHIN_DEVICE = 2,
  PLIMSOLL_ROUTE_TO_DEVICE = 3,
  PLIMSOLL_ROUTE_FROM_DEVICE = 4,
  PLIMSOLL_ROUTE_STAGED_TO_DEVICE = 5,
  PLIMSOLL_ROUTE_STAGED_FROM_DEVICE = 6,
  PLIMSOLL_ROUTE_PEER = 7,
  PLIMSOLL_ROUTE_RELAYED = 8,
  PLIMSOLL_ROUTE_MAX_ENUM = 0x7FFFFFFF
} plimsoll_route;

/* These six never grow. */
typedef struct plimsoll_block {
  /* What stands for the block, at any offset, in every call that takes a pointer. On a device without
   * pointers only Plimsoll can follow it. */
  void* place;
  /* On a device without pointers: the driver's buffer, and the block's place in it. */
  void* buffer;
  size_t offset;
  size_t bytes;
} plimsoll_block;
/* Zero slices mean one, so {row_bytes, rows} is a rectangle. To leave the rows out too is an error. */
typedef struct plimsoll_extent {
  size_t row_bytes;
  size_t rows;
  size_t slices;
} plimsoll_extent;
/* Zero means without a gap. */
typedef struct plimsoll_pitch {
  size_t row_bytes;
  size_t slice_bytes;
} plimsoll_pitch;
typedef struct plimsoll_piece {
  void* to;
  const void* from;
  size_t bytes;
} plimsoll_piece;
typedef struct plimsoll_transfer_count {
  uint64_t transfers;
  uint64_t bytes;
} plimsoll_transfer_count;
typedef struct plimsoll_exported_block {
  unsigned char bytes[128];
} plimsoll_exported_block;

typedef enum plimsoll_switch {
  PLIMSOLL_DEFAULT = 0,
  PLIMSOLL_ON = 1,
  PLIMSOLL_OFF = 2,
  PLIMSOLL_SWITCH_MAX_ENUM = 0x7FFFFFFF
} plimsoll_switch;

typedef struct plimsoll_device_options {
  size_t struct_size;
  /* At most one of these two. `budget` is text such as "8GiB", "80%" or "free". */
  size_t budget_bytes;
  const char* budget;
  size_t initial_bytes;
  plimsoll_switch debug;
  plimsoll_switch map_pages;
} plimsoll_device_options;
#define PLIMSOLL_DEVICE_OPTIONS_INIT \
  {sizeof(plimsoll_device_options), 0, NULL, 0, PLIMSOLL_DEFAULT, PLIMSOLL_DEFAULT}

typedef struct plimsoll_allocate_options {
  size_t struct_size;
  /* Zero for the default of 256. */
  size_t alignment;
  const char* label;
  const plimsoll_arena* arena;
  uint64_t timeout_ns;
  /* An int would leave padding that a later member could not be told from. */
  size_t avoid_stream_waits;
  plimsoll_kind kind;
  plimsoll_affinity affinity;
  int read_mostly;
  int overflow;
} plimsoll_allocate_options;
#define PLIMSOLL_ALLOCATE_OPTIONS_INIT                                           \
  {sizeof(plimsoll_allocate_options), 0, NULL, NULL, 0, 0, PLIMSOLL_KIND_DEVICE, \
   PLIMSOLL_AFFINITY_DEVICE,          0, 0}

typedef struct plimsoll_shared_range_options {
  size_t struct_size;
  const plimsoll_device* own_pages;
  const char* label;
} plimsoll_shared_range_options;
#define PLIMSOLL_SHARED_RANGE_OPTIONS_INIT {sizeof(plimsoll_shared_range_options), NULL, NULL}

typedef struct plimsoll_pointer_info {
  size_t struct_size;
  /* Lives as long as the process. */
  const char* device_name;
  /* Valid until this thread's next plimsoll_find_pointer. */
  const char* label;
  plimsoll_block block;
  plimsoll_kind kind;
  int has_overflowed;
} plimsoll_pointer_info;
#define PLIMSOLL_POINTER_INFO_INIT \
  {sizeof(plimsoll_pointer_info), NULL, NULL, {NULL, NULL, 0, 0}, PLIMSOLL_KIND_DEVICE, 0}

/* The strings live as long as the process. */
typedef struct plimsoll_device_info {
  size_t struct_size;
  const char* name;
  const char* vendor;
  const char* product;
  size_t total_bytes;
  size_t page_bytes;
  int maps_pages;
  int has_pointers;
  int host_accessible;
  int captures_graphs;
  int is_gpu;
  int shares_host_memory;
  int uses_host_pointers;
  /* Has the bit 1 << kind for each kind that it can allocate. */
  unsigned kinds;
  size_t largest_block_bytes;
  const char* memory_model;
} plimsoll_device_info;
#define PLIMSOLL_DEVICE_INFO_INIT \
  {sizeof(plimsoll_device_info), NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL}

typedef struct plimsoll_statistics {
  size_t struct_size;
  size_t budget_bytes;
  size_t held_bytes;
  size_t live_bytes;
  size_t cached_bytes;
  size_t waiting_bytes;
  size_t stranded_bytes;
  size_t graph_bytes;
  size_t reserved_bytes;
  size_t outside_bytes;
  size_t peak_live_bytes;
  size_t peak_held_bytes;
  size_t live_blocks;
  size_t metadata_bytes;
  uint64_t pages_moved;
  uint64_t mapping_calls;
  size_t overflow_bytes;
  uint64_t overflows;
  uint64_t spills;
  uint64_t spilled_bytes;
  size_t sleeping_bytes;
} plimsoll_statistics;
#define PLIMSOLL_STATISTICS_INIT \
  {sizeof(plimsoll_statistics), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}

typedef enum plimsoll_access {
  PLIMSOLL_READ = 1,
  PLIMSOLL_WRITE = 2,
  PLIMSOLL_READ_WRITE = 3,
  PLIMSOLL_ACCESS_MAX_ENUM = 0x7FFFFFFF
} plimsoll_access;

typedef struct plimsoll_buffer_options {
  size_t struct_size;
  const char* label;
  /* A plimsoll_switch. */
  size_t strict;
} plimsoll_buffer_options;
#define PLIMSOLL_BUFFER_OPTIONS_INIT {sizeof(plimsoll_buffer_options), NULL, PLIMSOLL_DEFAULT}

typedef struct plimsoll_spill_options {
  size_t struct_size;
  size_t pinned_bytes;
  /* Needed only to make a pinned_bytes of zero count. */
  int has_pinned_bytes;
  int no_notice;
} plimsoll_spill_options;
#define PLIMSOLL_SPILL_OPTIONS_INIT {sizeof(plimsoll_spill_options), 0, 0, 0}

typedef struct plimsoll_buffer_statistics {
  size_t struct_size;
  uint64_t moves;
  uint64_t moved_bytes;
  uint64_t spills;
} plimsoll_buffer_statistics;
#define PLIMSOLL_BUFFER_STATISTICS_INIT {sizeof(plimsoll_buffer_statistics), 0, 0, 0}

typedef struct plimsoll_shortage {
  size_t struct_size;
  size_t requested_bytes;
  size_t budget_bytes;
  size_t needed_budget_bytes;
} plimsoll_shortage;
#define PLIMSOLL_SHORTAGE_INIT {sizeof(plimsoll_shortage), 0, 0, 0}

/* Returns non-zero to have the request tried again. */
typedef int (*plimsoll_pressure_callback)(const plimsoll_shortage* shortage, void* user_data);
/* Here the strings are valid during the call. */
typedef void (*plimsoll_device_visitor)(const plimsoll_device_info* info, void* user_data);
/* `label` is valid during the call. */
typedef void (*plimsoll_holder_visitor)(const char* label, size_t live_bytes, size_t live_blocks,
                                        void* user_data);
typedef void (*plimsoll_task)(void* user_data);

/* Of the library that is loaded, such as "0.1.0". It has all that this header declares if its number is at
 * least PLIMSOLL_VERSION_NUMBER. */
PLIMSOLL_API const char* plimsoll_version(void);
PLIMSOLL_API int plimsoll_version_number(void);
/* Such as "PLIMSOLL_OUT_OF_MEMORY". */
PLIMSOLL_API const char* plimsoll_status_name(plimsoll_status status);
/* The message of this thread's last failure, valid until its next one. Never null. */
PLIMSOLL_API const char* plimsoll_last_error(void);
/* The figures of that failure. They are zero unless it was a request that does not fit. */
PLIMSOLL_API plimsoll_status plimsoll_last_shortage(plimsoll_shortage* shortage);

/* Before any device is opened. */
PLIMSOLL_API plimsoll_status plimsoll_start_recording(const char* path);
PLIMSOLL_API void plimsoll_stop_recording(void);

/* Opens no device and creates no context. */
PLIMSOLL_API plimsoll_status plimsoll_visit_devices(plimsoll_device_visitor visitor, void* user_data);
/* A null name is "auto". Options may be null. Each handle is closed once; blocks outlive it. */
PLIMSOLL_API plimsoll_status plimsoll_device_open(const char* name, const plimsoll_device_options* options,
                                                  plimsoll_device** device);
/* `driver` is "opencl" for a cl_command_queue, or "sycl" for a pointer to a sycl::queue. */
PLIMSOLL_API plimsoll_status plimsoll_device_open_for_queue(const char* driver, void* queue,
                                                            const plimsoll_device_options* options,
                                                            plimsoll_device** device);
PLIMSOLL_API void plimsoll_device_close(plimsoll_device* device);
PLIMSOLL_API plimsoll_status plimsoll_device_get_info(const plimsoll_device* device,
                                                      plimsoll_device_info* info);
/* Waits for all of the device's streams. */
PLIMSOLL_API plimsoll_status plimsoll_synchronize(const plimsoll_device* device);
/* Devices that cannot reach each other are an answer, not a failure. */
PLIMSOLL_API plimsoll_status plimsoll_enable_peer_access(const plimsoll_device* device,
                                                         const plimsoll_device* peer, int* is_enabled);

PLIMSOLL_API plimsoll_status plimsoll_stream_create(const plimsoll_device* device, plimsoll_stream** stream);
/* `native` must outlive the result. On CUDA, null is the legacy stream. */
PLIMSOLL_API plimsoll_status plimsoll_stream_wrap(const plimsoll_device* device, void* native,
                                                  plimsoll_stream** stream);
/* `native` need only be alive during each call. */
PLIMSOLL_API plimsoll_status plimsoll_stream_raw(const plimsoll_device* device, void* native,
                                                 plimsoll_stream** stream);
PLIMSOLL_API void plimsoll_stream_destroy(plimsoll_stream* stream);
/* The calls in this group need a stream that is not null. plimsoll_stream_wrap gives one for the default
 * stream. */
PLIMSOLL_API void* plimsoll_stream_native(const plimsoll_stream* stream);
PLIMSOLL_API plimsoll_status plimsoll_stream_synchronize(const plimsoll_stream* stream);
PLIMSOLL_API plimsoll_status plimsoll_stream_wait_for(const plimsoll_stream* stream,
                                                      const plimsoll_stream* other);
PLIMSOLL_API plimsoll_status plimsoll_stream_enqueue(const plimsoll_stream* stream, plimsoll_task task,
                                                     void* user_data);
PLIMSOLL_API plimsoll_status plimsoll_stream_limit_backlog(const plimsoll_stream* stream, size_t submissions);
PLIMSOLL_API plimsoll_status plimsoll_stream_pace(const plimsoll_stream* stream, size_t submissions);
PLIMSOLL_API plimsoll_status plimsoll_copy(const plimsoll_stream* stream, void* to, const void* from,
                                           size_t bytes);
PLIMSOLL_API plimsoll_status plimsoll_copy_box(const plimsoll_stream* stream, void* to,
                                               plimsoll_pitch to_pitch, const void* from,
                                               plimsoll_pitch from_pitch, plimsoll_extent extent);
PLIMSOLL_API plimsoll_status plimsoll_copy_pieces(const plimsoll_stream* stream, const plimsoll_piece* pieces,
                                                  size_t count);
PLIMSOLL_API plimsoll_status plimsoll_fill(const plimsoll_stream* stream, void* to, const void* pattern,
                                           size_t pattern_bytes, size_t count);
PLIMSOLL_API plimsoll_status plimsoll_prefetch(const plimsoll_stream* stream, const void* pointer,
                                               size_t bytes, plimsoll_affinity to);

/* Options may be null. On failure *pointer is null. */
PLIMSOLL_API plimsoll_status plimsoll_allocate(const plimsoll_device* device, size_t bytes,
                                               const plimsoll_stream* stream,
                                               const plimsoll_allocate_options* options, void** pointer);
/* These two work on devices without pointers too. */
PLIMSOLL_API plimsoll_status plimsoll_allocate_block(const plimsoll_device* device, size_t bytes,
                                                     const plimsoll_stream* stream,
                                                     const plimsoll_allocate_options* options,
                                                     plimsoll_block* block);
PLIMSOLL_API plimsoll_status plimsoll_allocate_pitched(const plimsoll_device* device, plimsoll_extent extent,
                                                       const plimsoll_stream* stream,
                                                       const plimsoll_allocate_options* options,
                                                       plimsoll_block* block, plimsoll_pitch* pitch);
/* `event` is a cl_event, or a pointer to a sycl::event. */
PLIMSOLL_API plimsoll_status plimsoll_deallocate_after(const plimsoll_device* device, void* pointer,
                                                       void* event);
/* Frees in the order of all the work that the device has been given so far. It may wait for that work. */
PLIMSOLL_API plimsoll_status plimsoll_deallocate_after_all(const plimsoll_device* device, void* pointer);
/* With PLIMSOLL_CORRUPTION the block is freed all the same. */
PLIMSOLL_API plimsoll_status plimsoll_deallocate(const plimsoll_device* device, void* pointer,
                                                 const plimsoll_stream* stream);
/* Finds the device, and frees on the stream that allocated. If that stream was raw or has been destroyed, or
 * the block comes from a capture, it first waits for the whole device, as cudaFree does. It also frees the
 * blocks of plimsoll/malloc.h. */
PLIMSOLL_API plimsoll_status plimsoll_free(void* pointer);
PLIMSOLL_API plimsoll_status plimsoll_declare_use(const plimsoll_device* device, const void* pointer,
                                                  const plimsoll_stream* stream);
PLIMSOLL_API plimsoll_status plimsoll_would_fit(const plimsoll_device* device, size_t bytes,
                                                const plimsoll_allocate_options* options, int* fits);

/* PLIMSOLL_FOREIGN_POINTER if it points into no live block or shared range. `device` may be null; otherwise
 * it receives a new handle. */
PLIMSOLL_API plimsoll_status plimsoll_find_pointer(const void* pointer, plimsoll_pointer_info* info,
                                                   plimsoll_device** device);

PLIMSOLL_API plimsoll_status plimsoll_export_block(const plimsoll_device* device, const void* pointer,
                                                   plimsoll_exported_block* exported);
PLIMSOLL_API plimsoll_status plimsoll_import_block(const plimsoll_device* device,
                                                   const plimsoll_exported_block* exported,
                                                   plimsoll_block* block, plimsoll_hold** hold);
/* Sets an argument of a cl_kernel. Release `hold` once the kernel is enqueued. */
PLIMSOLL_API plimsoll_status plimsoll_set_opencl_argument(const plimsoll_device* device, void* kernel,
                                                          unsigned index, const void* pointer,
                                                          plimsoll_hold** hold);
PLIMSOLL_API void plimsoll_hold_release(plimsoll_hold* hold);

/* Options may be null. */
PLIMSOLL_API plimsoll_status plimsoll_shared_range_create(size_t bytes, const plimsoll_device* const* devices,
                                                          size_t device_count,
                                                          const plimsoll_shared_range_options* options,
                                                          plimsoll_shared_range** range);
PLIMSOLL_API void plimsoll_shared_range_destroy(plimsoll_shared_range* range);
PLIMSOLL_API void* plimsoll_shared_range_data(const plimsoll_shared_range* range);
/* SIZE_MAX bytes are all from `offset` on. The stream is not null. */
PLIMSOLL_API plimsoll_status plimsoll_shared_range_move(const plimsoll_shared_range* range,
                                                        const plimsoll_stream* stream, size_t offset,
                                                        size_t bytes, plimsoll_affinity to);

/* Buffers of bytes. Options may be null. `release` is called with the pointer, on any thread, once no work
 * touches that memory. */
PLIMSOLL_API plimsoll_status plimsoll_buffer_take(void* data, size_t bytes, plimsoll_task release,
                                                  const plimsoll_buffer_options* options,
                                                  plimsoll_buffer** buffer);
PLIMSOLL_API plimsoll_status plimsoll_buffer_copy_of(const void* data, size_t bytes,
                                                     const plimsoll_buffer_options* options,
                                                     plimsoll_buffer** buffer);
PLIMSOLL_API plimsoll_status plimsoll_buffer_borrow(const void* data, size_t bytes,
                                                    const plimsoll_buffer_options* options,
                                                    plimsoll_buffer** buffer);
PLIMSOLL_API plimsoll_status plimsoll_buffer_borrow_with_write_back(void* data, size_t bytes,
                                                                    const plimsoll_buffer_options* options,
                                                                    plimsoll_buffer** buffer);
/* These two need a stream that is not null. Without `release`, `pointer` is a block of its device. */
PLIMSOLL_API plimsoll_status plimsoll_buffer_adopt(void* pointer, size_t bytes, const plimsoll_stream* stream,
                                                   plimsoll_task release,
                                                   const plimsoll_buffer_options* options,
                                                   plimsoll_buffer** buffer);
PLIMSOLL_API plimsoll_status plimsoll_buffer_uninitialized(size_t bytes, const plimsoll_stream* stream,
                                                           const plimsoll_buffer_options* options,
                                                           plimsoll_buffer** buffer);
PLIMSOLL_API void plimsoll_buffer_destroy(plimsoll_buffer* buffer);
/* SIZE_MAX bytes are all from `offset` on. A stream is not null. */
PLIMSOLL_API plimsoll_status plimsoll_view_open(const plimsoll_buffer* buffer, const plimsoll_stream* stream,
                                                plimsoll_access access, size_t offset, size_t bytes,
                                                plimsoll_block* block, plimsoll_view** view);
PLIMSOLL_API plimsoll_status plimsoll_buffer_prefetch(const plimsoll_buffer* buffer,
                                                      const plimsoll_stream* stream, size_t offset,
                                                      size_t bytes);
PLIMSOLL_API plimsoll_status plimsoll_view_open_host(const plimsoll_buffer* buffer, plimsoll_access access,
                                                     size_t offset, size_t bytes, plimsoll_block* block,
                                                     plimsoll_view** view);
PLIMSOLL_API plimsoll_status plimsoll_buffer_prefetch_host(const plimsoll_buffer* buffer, size_t offset,
                                                           size_t bytes);
PLIMSOLL_API plimsoll_status plimsoll_buffer_write_back(const plimsoll_buffer* buffer);
PLIMSOLL_API void plimsoll_view_close(plimsoll_view* view);
PLIMSOLL_API plimsoll_status plimsoll_buffer_evict(const plimsoll_buffer* buffer,
                                                   const plimsoll_device* device);
PLIMSOLL_API plimsoll_status plimsoll_buffer_set_pinned(const plimsoll_buffer* buffer, int is_pinned);
PLIMSOLL_API plimsoll_status plimsoll_buffer_set_priority(const plimsoll_buffer* buffer, int priority);
PLIMSOLL_API plimsoll_status plimsoll_buffer_get_statistics(const plimsoll_buffer* buffer,
                                                            plimsoll_buffer_statistics* statistics);
PLIMSOLL_API plimsoll_status plimsoll_set_spilling(const plimsoll_device* device, int is_on,
                                                   const plimsoll_spill_options* options);

PLIMSOLL_API plimsoll_status plimsoll_set_budget(const plimsoll_device* device, size_t bytes);
/* The bytes that text such as "8GiB", "80%" or "free" means on this device. */
PLIMSOLL_API plimsoll_status plimsoll_parse_budget(const plimsoll_device* device, const char* text,
                                                   size_t* bytes);
/* `released_bytes` may be null. */
PLIMSOLL_API plimsoll_status plimsoll_trim(const plimsoll_device* device, size_t keep_bytes, int wait,
                                           size_t* released_bytes);
/* A null `label` stands for the whole device. `released_bytes` may be null. */
PLIMSOLL_API plimsoll_status plimsoll_sleep(const plimsoll_device* device, const char* label, int discard,
                                            size_t* released_bytes);
PLIMSOLL_API plimsoll_status plimsoll_wake(const plimsoll_device* device, const char* label);
PLIMSOLL_API plimsoll_status plimsoll_set_pressure_callback(const plimsoll_device* device,
                                                            plimsoll_pressure_callback callback,
                                                            void* user_data);

PLIMSOLL_API plimsoll_status plimsoll_get_statistics(const plimsoll_device* device,
                                                     plimsoll_statistics* statistics);
/* Largest first. */
PLIMSOLL_API plimsoll_status plimsoll_visit_holders(const plimsoll_device* device,
                                                    plimsoll_holder_visitor visitor, void* user_data);
PLIMSOLL_API plimsoll_status plimsoll_get_transfers(const plimsoll_device* device, plimsoll_route route,
                                                    plimsoll_transfer_count* count);
PLIMSOLL_API plimsoll_status plimsoll_reset_peaks(const plimsoll_device* device);

PLIMSOLL_API plimsoll_status plimsoll_arena_reserve(const plimsoll_device* device, size_t bytes,
                                                    plimsoll_arena** arena);
PLIMSOLL_API plimsoll_status plimsoll_arena_wrap(const plimsoll_device* device, void* pointer, size_t bytes,
                                                 plimsoll_arena** arena);
PLIMSOLL_API void plimsoll_arena_destroy(plimsoll_arena* arena);
PLIMSOLL_API plimsoll_status plimsoll_arena_get_statistics(const plimsoll_arena* arena,
                                                           plimsoll_statistics* statistics);

PLIMSOLL_API plimsoll_status plimsoll_graph_pool_create(plimsoll_graph_pool** pool);
PLIMSOLL_API void plimsoll_graph_pool_destroy(plimsoll_graph_pool* pool);
/* Until the pool is detached, attached again or destroyed, the stream's captures draw on it. One thread at a
 * time may call these two for one pool. */
PLIMSOLL_API plimsoll_status plimsoll_graph_pool_attach(plimsoll_graph_pool* pool,
                                                        const plimsoll_stream* stream);
PLIMSOLL_API void plimsoll_graph_pool_detach(plimsoll_graph_pool* pool);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
