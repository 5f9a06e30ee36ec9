/* The C interface, compiled as C99, on whichever device PLIMSOLL_DEVICE selects. */

#include <plimsoll/plimsoll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "expect.h"

#define MIB ((size_t)1 << 20)

static plimsoll_statistics statistics_of(const plimsoll_device* device) {
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  OK(plimsoll_get_statistics(device, &statistics));
  return statistics;
}

static void expect_shortage(const plimsoll_shortage* shortage) {
  EXPECT(shortage->struct_size == sizeof(*shortage) && shortage->requested_bytes == 48 * MIB);
  EXPECT(shortage->budget_bytes == 64 * MIB && shortage->needed_budget_bytes == 80 * MIB);
}

static int free_spare(const plimsoll_shortage* shortage, void* spare) {
  expect_shortage(shortage);
  return plimsoll_free(spare) == PLIMSOLL_SUCCESS;
}

static void add_matrix_bytes(const char* label, size_t live_bytes, size_t live_blocks, void* sum) {
  if (strcmp(label, "matrix") == 0 && live_blocks == 1) *(size_t*)sum += live_bytes;
}

static void set_flag(void* flag) { *(int*)flag = 1; }

static void test_blocks(const plimsoll_device* device, const plimsoll_stream* stream) {
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  void* block = &options;
  size_t sum = 0;
  OK(plimsoll_allocate(device, 0, stream, NULL, &block));
  EXPECT(block == NULL);
  options.alignment = 24;
  EXPECT(plimsoll_allocate(device, 1, stream, &options, &block) == PLIMSOLL_INVALID_ARGUMENT);
  options.alignment = 4096;
  options.label = "matrix";
  OK(plimsoll_allocate(device, 1000, stream, &options, &block));
  EXPECT((size_t)block % 4096 == 0);
  OK(plimsoll_visit_holders(device, add_matrix_bytes, &sum));
  EXPECT(sum == 1000);
  OK(plimsoll_declare_use(device, block, NULL));

  EXPECT(plimsoll_free((char*)block + 8) == PLIMSOLL_INTERIOR_POINTER);
  EXPECT(plimsoll_deallocate(device, &sum, stream) == PLIMSOLL_FOREIGN_POINTER);
  EXPECT(plimsoll_free(&sum) == PLIMSOLL_FOREIGN_POINTER);
  OK(plimsoll_deallocate(device, block, stream));
  EXPECT(plimsoll_free(block) == PLIMSOLL_DOUBLE_FREE);
  EXPECT(strstr(plimsoll_last_error(), "double free") != NULL);
  OK(plimsoll_free(NULL));
}

static void test_budget(const plimsoll_device* device, const plimsoll_stream* stream) {
  plimsoll_shortage shortage = PLIMSOLL_SHORTAGE_INIT;
  void* spare = NULL;
  void* block = NULL;
  int fits = 1;
  size_t bytes = 0;
  OK(plimsoll_allocate(device, 32 * MIB, stream, NULL, &spare));
  OK(plimsoll_would_fit(device, 48 * MIB, NULL, &fits));
  EXPECT(!fits);
  EXPECT(plimsoll_allocate(device, 48 * MIB, stream, NULL, &block) == PLIMSOLL_OUT_OF_MEMORY);
  OK(plimsoll_last_shortage(&shortage));
  expect_shortage(&shortage);
  EXPECT(plimsoll_parse_budget(device, "lots", &bytes) == PLIMSOLL_INVALID_ARGUMENT);
  OK(plimsoll_last_shortage(&shortage));
  EXPECT(shortage.requested_bytes == 0);
  EXPECT(plimsoll_set_budget(device, MIB) == PLIMSOLL_OUT_OF_MEMORY);
  OK(plimsoll_set_pressure_callback(device, free_spare, spare));
  OK(plimsoll_allocate(device, 48 * MIB, stream, NULL, &block));
  OK(plimsoll_set_pressure_callback(device, NULL, NULL));
  OK(plimsoll_free(block));
  OK(plimsoll_trim(device, 0, 1, &bytes));
  OK(plimsoll_reset_peaks(device));
  EXPECT(bytes >= 48 * MIB && statistics_of(device).peak_held_bytes == 0);
  OK(plimsoll_parse_budget(device, "1g", &bytes));
  OK(plimsoll_set_budget(device, bytes));
  EXPECT(statistics_of(device).budget_bytes == 1024 * MIB);
}

static void test_sleep(const plimsoll_device* device, const plimsoll_stream* stream) {
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  void* block = NULL;
  size_t bytes = 0;
  int value = 7;
  plimsoll_status status = PLIMSOLL_SUCCESS;
  options.label = "weights";
  OK(plimsoll_allocate(device, 4 * MIB, stream, &options, &block));
  OK(plimsoll_copy(stream, block, &value, sizeof(value)));
  status = plimsoll_sleep(device, "weights", 0, &bytes);
  if (status != PLIMSOLL_UNSUPPORTED) {
    OK(status);
    EXPECT(bytes >= 4 * MIB && statistics_of(device).sleeping_bytes == 4 * MIB);
    EXPECT(plimsoll_copy(stream, &value, block, sizeof(value)) == PLIMSOLL_INVALID_ARGUMENT);
    OK(plimsoll_wake(device, NULL));
    value = 0;
    OK(plimsoll_copy(stream, &value, block, sizeof(value)));
  }
  OK(plimsoll_stream_synchronize(stream));
  EXPECT(value == 7);
  OK(plimsoll_free(block));
  OK(plimsoll_trim(device, 0, 1, NULL));
}

static void test_arenas(const plimsoll_device* device) {
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  plimsoll_arena* reserved = NULL;
  plimsoll_arena* wrapped = NULL;
  void* block = NULL;
  OK(plimsoll_arena_reserve(device, 4 * MIB, &reserved));
  options.arena = reserved;
  OK(plimsoll_allocate(device, MIB, NULL, &options, &block));
  OK(plimsoll_arena_wrap(device, block, MIB, &wrapped));
  OK(plimsoll_arena_get_statistics(wrapped, &statistics));
  EXPECT(statistics.cached_bytes == MIB && statistics_of(device).reserved_bytes == 4 * MIB);
  plimsoll_arena_destroy(wrapped);
  OK(plimsoll_free(block));
  plimsoll_arena_destroy(reserved);
  OK(plimsoll_trim(device, 0, 1, NULL));
  EXPECT(statistics_of(device).held_bytes == 0);
}

static void test_streams(const plimsoll_device* device, const plimsoll_stream* stream) {
  plimsoll_device_info info = PLIMSOLL_DEVICE_INFO_INIT;
  plimsoll_stream* brief = NULL;
  plimsoll_stream* raw = NULL;
  plimsoll_stream* wrapped = NULL;
  plimsoll_graph_pool* pool = NULL;
  void* block = NULL;
  int has_run = 0;
  OK(plimsoll_stream_create(device, &brief));
  OK(plimsoll_stream_raw(device, plimsoll_stream_native(brief), &raw));
  OK(plimsoll_allocate(device, 1, raw, NULL, &block));
  OK(plimsoll_stream_enqueue(raw, set_flag, &has_run));
  plimsoll_stream_destroy(raw);
  plimsoll_stream_destroy(brief);
  OK(plimsoll_free(block));
  EXPECT(has_run); /* The stream was gone, so the free waited for the device. */

  has_run = 0;
  OK(plimsoll_stream_wrap(device, NULL, &wrapped));
  OK(plimsoll_stream_enqueue(stream, set_flag, &has_run));
  OK(plimsoll_stream_wait_for(wrapped, stream));
  OK(plimsoll_stream_synchronize(wrapped));
  EXPECT(has_run);
  plimsoll_stream_destroy(wrapped);

  OK(plimsoll_device_get_info(device, &info));
  OK(plimsoll_graph_pool_create(&pool));
  EXPECT(plimsoll_graph_pool_attach(pool, stream) ==
         (info.captures_graphs ? PLIMSOLL_SUCCESS : PLIMSOLL_UNSUPPORTED));
  plimsoll_graph_pool_detach(pool);
  plimsoll_graph_pool_destroy(pool);
}

static void set_flag_late(void* flag) {
  const clock_t start = clock();
  while (clock() - start < CLOCKS_PER_SEC / 100) continue;
  set_flag(flag);
}

static void test_whole_device(const plimsoll_device* device, const plimsoll_stream* stream) {
  void* block = NULL;
  int has_run = 0;
  OK(plimsoll_stream_enqueue(stream, set_flag_late, &has_run));
  OK(plimsoll_synchronize(device));
  EXPECT(has_run);

  has_run = 0;
  OK(plimsoll_allocate(device, 4 * MIB, NULL, NULL, &block));
  OK(plimsoll_stream_enqueue(stream, set_flag_late, &has_run));
  OK(plimsoll_deallocate_after_all(device, block));
  EXPECT(plimsoll_deallocate_after_all(device, block) == PLIMSOLL_DOUBLE_FREE);
  OK(plimsoll_trim(device, 0, 1, NULL));
  EXPECT(has_run && statistics_of(device).held_bytes == 0);
  OK(plimsoll_deallocate_after_all(device, NULL));
}

static void count_hosts(const plimsoll_device_info* info, void* count) {
  if (info->struct_size == sizeof(*info) && strcmp(info->name, "host:0") == 0) ++*(int*)count;
}

static void test_other_devices(const plimsoll_device* device) {
  plimsoll_device_info info = PLIMSOLL_DEVICE_INFO_INIT;
  plimsoll_device* peer = NULL;
  int count = 0;
  int is_enabled = -1;
  OK(plimsoll_visit_devices(count_hosts, &count));
  EXPECT(count == 1);
  OK(plimsoll_enable_peer_access(device, device, &is_enabled));
  EXPECT(is_enabled == 1);
  EXPECT(plimsoll_enable_peer_access(device, NULL, &is_enabled) == PLIMSOLL_INVALID_ARGUMENT);

  OK(plimsoll_device_get_info(device, &info));
  if (!info.is_gpu) return;
  OK(plimsoll_device_open("host", NULL, &peer));
  OK(plimsoll_enable_peer_access(device, peer, &is_enabled));
  EXPECT(is_enabled == 0);
  plimsoll_device_close(peer);
}

static void test_boundary(void) {
  plimsoll_device_options options = PLIMSOLL_DEVICE_OPTIONS_INIT;
  plimsoll_device* other = NULL;
  EXPECT(plimsoll_allocate(NULL, 1, NULL, NULL, NULL) == PLIMSOLL_INVALID_ARGUMENT);
  EXPECT(plimsoll_device_open("abacus", NULL, &other) == PLIMSOLL_NO_DEVICE && other == NULL);
  EXPECT(strcmp(plimsoll_status_name(PLIMSOLL_NO_DEVICE), "PLIMSOLL_NO_DEVICE") == 0);
  options.debug = (plimsoll_switch)7;
  EXPECT(plimsoll_device_open(NULL, &options, &other) == PLIMSOLL_INVALID_ARGUMENT);
}

static void test_kinds_and_copies(const plimsoll_device* device, const plimsoll_stream* stream) {
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  const plimsoll_extent extent = {.row_bytes = 3 * sizeof(int), .rows = 2};
  const plimsoll_extent unclear = {.row_bytes = 3 * sizeof(int)};
  const plimsoll_pitch dense = {0, 0};
  const int seven = 7;
  const int rows[6] = {1, 2, 3, 4, 5, 6};
  plimsoll_transfer_count count;
  plimsoll_block box;
  plimsoll_pitch pitch;
  plimsoll_piece pieces[2];
  int* pinned = NULL;
  options.kind = PLIMSOLL_KIND_PINNED;
  options.label = "landing";
  OK(plimsoll_allocate(device, 64, stream, &options, (void**)&pinned));
  OK(plimsoll_find_pointer(pinned + 3, &info, NULL));
  EXPECT(info.kind == PLIMSOLL_KIND_PINNED && info.block.place == pinned && info.block.bytes == 64);
  EXPECT(strcmp(info.label, "landing") == 0);
  EXPECT(plimsoll_find_pointer(rows, &info, NULL) == PLIMSOLL_FOREIGN_POINTER);

  OK(plimsoll_allocate_pitched(device, extent, stream, NULL, &box, &pitch));
  EXPECT(pitch.row_bytes == 256 && box.bytes == 512);
  OK(plimsoll_stream_limit_backlog(stream, 2));
  OK(plimsoll_fill(stream, box.place, &seven, sizeof(seven), 128));
  OK(plimsoll_copy_box(stream, box.place, pitch, rows, dense, extent));
  EXPECT(plimsoll_copy_box(stream, box.place, pitch, rows, dense, unclear) == PLIMSOLL_INVALID_ARGUMENT);
  pieces[0].to = pinned;
  pieces[0].from = (char*)box.place + pitch.row_bytes;
  pieces[1].to = pinned + 4;
  pieces[1].from = box.place;
  pieces[0].bytes = pieces[1].bytes = 4 * sizeof(int);
  OK(plimsoll_copy_pieces(stream, pieces, 2));
  OK(plimsoll_copy(stream, pinned, pinned, 4));
  OK(plimsoll_stream_pace(stream, 1));
  OK(plimsoll_stream_synchronize(stream));
  EXPECT(pinned[0] == 4 && pinned[3] == 7 && pinned[4] == 1 && pinned[6] == 3);
  OK(plimsoll_get_transfers(device, PLIMSOLL_ROUTE_NONE, &count));
  EXPECT(count.transfers == 1 && count.bytes == 4);
  EXPECT(plimsoll_prefetch(stream, pinned, 4, PLIMSOLL_AFFINITY_HOST) == PLIMSOLL_INVALID_ARGUMENT);
  OK(plimsoll_free(pinned));
  OK(plimsoll_deallocate(device, box.place, stream));

  options.kind = (plimsoll_kind)257;
  EXPECT(plimsoll_allocate_block(device, 64, stream, &options, &box) == PLIMSOLL_INVALID_ARGUMENT);
  options.kind = PLIMSOLL_KIND_DEVICE;
  options.overflow = 1;
  OK(plimsoll_set_budget(device, 64 * MIB));
  OK(plimsoll_allocate_block(device, 80 * MIB, stream, &options, &box));
  EXPECT(statistics_of(device).overflow_bytes == 80 * MIB);
  OK(plimsoll_free(box.place));
}

static void test_sharing(const plimsoll_device* device, const plimsoll_stream* stream) {
  plimsoll_shared_range_options options = PLIMSOLL_SHARED_RANGE_OPTIONS_INIT;
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  plimsoll_exported_block exported = {{0}};
  plimsoll_shared_range* range = NULL;
  plimsoll_hold* hold = NULL;
  plimsoll_block block;
  options.label = "list";
  OK(plimsoll_shared_range_create(100, &device, 1, &options, &range));
  OK(plimsoll_find_pointer(plimsoll_shared_range_data(range), &info, NULL));
  EXPECT(info.kind == PLIMSOLL_KIND_SHARED_ADDRESS && strcmp(info.label, "list") == 0);
  OK(plimsoll_shared_range_move(range, stream, 0, SIZE_MAX, PLIMSOLL_AFFINITY_DEVICE));
  EXPECT(plimsoll_shared_range_move(range, stream, 99, 2, PLIMSOLL_AFFINITY_HOST) ==
         PLIMSOLL_INVALID_ARGUMENT);
  plimsoll_shared_range_destroy(range);
  EXPECT(plimsoll_import_block(device, &exported, &block, &hold) == PLIMSOLL_INVALID_ARGUMENT &&
         hold == NULL);
  EXPECT(plimsoll_export_block(device, &exported, &exported) == PLIMSOLL_FOREIGN_POINTER);
}

static void test_buffers(const plimsoll_device* device, const plimsoll_stream* stream) {
  plimsoll_buffer_options options = PLIMSOLL_BUFFER_OPTIONS_INIT;
  plimsoll_spill_options spilling = PLIMSOLL_SPILL_OPTIONS_INIT;
  plimsoll_buffer_statistics counts = PLIMSOLL_BUFFER_STATISTICS_INIT;
  int values[4] = {1, 2, 3, 4};
  const int nine = 9;
  int is_released = 0;
  plimsoll_buffer* buffer = NULL;
  plimsoll_view* view = NULL;
  plimsoll_view* second = NULL;
  plimsoll_block block;
  void* large = NULL;
  OK(plimsoll_buffer_borrow_with_write_back(values, sizeof(values), NULL, &buffer));
  OK(plimsoll_view_open(buffer, stream, PLIMSOLL_WRITE, sizeof(int), 2 * sizeof(int), &block, &view));
  OK(plimsoll_fill(stream, block.place, &nine, sizeof(nine), 2));
  EXPECT(plimsoll_view_open_host(buffer, PLIMSOLL_READ, 0, SIZE_MAX, &block, &second) ==
         PLIMSOLL_VIEW_CONFLICT);
  plimsoll_view_close(view);
  OK(plimsoll_buffer_write_back(buffer));
  EXPECT(values[1] == 9);
  plimsoll_buffer_destroy(buffer);
  EXPECT(values[0] == 1 && values[1] == 9 && values[2] == 9 && values[3] == 4);

  options.strict = PLIMSOLL_ON;
  OK(plimsoll_buffer_copy_of(values, sizeof(values), &options, &buffer));
  EXPECT(plimsoll_view_open(buffer, stream, PLIMSOLL_READ, 0, SIZE_MAX, &block, &view) ==
         PLIMSOLL_IMPLICIT_MOVE);
  OK(plimsoll_buffer_prefetch(buffer, stream, 0, SIZE_MAX));
  OK(plimsoll_buffer_prefetch_host(buffer, 0, 4));
  OK(plimsoll_buffer_evict(buffer, device));
  plimsoll_buffer_destroy(buffer);

  OK(plimsoll_buffer_take(&is_released, sizeof(is_released), set_flag, NULL, &buffer));
  plimsoll_buffer_destroy(buffer);
  EXPECT(is_released);

  spilling.no_notice = 1;
  OK(plimsoll_set_spilling(device, 1, &spilling));
  OK(plimsoll_buffer_uninitialized(40 * MIB, stream, NULL, &buffer));
  OK(plimsoll_buffer_set_pinned(buffer, 1));
  EXPECT(plimsoll_allocate(device, 40 * MIB, stream, NULL, &large) == PLIMSOLL_OUT_OF_MEMORY);
  OK(plimsoll_buffer_set_pinned(buffer, 0));
  OK(plimsoll_allocate(device, 40 * MIB, stream, NULL, &large));
  OK(plimsoll_buffer_get_statistics(buffer, &counts));
  EXPECT(counts.spills == 1 && counts.moves == 0 && statistics_of(device).spilled_bytes == 40 * MIB);
  plimsoll_buffer_destroy(buffer);
  OK(plimsoll_free(large));
}

int main(void) {
  plimsoll_device_options options = PLIMSOLL_DEVICE_OPTIONS_INIT;
  plimsoll_device* device = NULL;
  plimsoll_device* other = NULL;
  plimsoll_stream* stream = NULL;
  options.budget = "64 MiB";
  OK(plimsoll_device_open(NULL, &options, &device));
  options.budget = NULL;
  options.budget_bytes = 32 * MIB;
  EXPECT(plimsoll_device_open(NULL, &options, &other) == PLIMSOLL_BUDGET_CONFLICT);
  OK(plimsoll_stream_create(device, &stream));

  test_blocks(device, stream);
  test_budget(device, stream);
  test_sleep(device, stream);
  test_arenas(device);
  test_streams(device, stream);
  test_whole_device(device, stream);
  test_other_devices(device);
  test_boundary();
  test_kinds_and_copies(device, stream);
  test_sharing(device, stream);
  test_buffers(device, stream);

  plimsoll_stream_destroy(stream);
  plimsoll_device_close(device);
  return 0;
}
