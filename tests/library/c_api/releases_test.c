/* Programs and libraries of different releases work together. */

#include <plimsoll/math.h>
#include <plimsoll/planner.h>
#include <plimsoll/ranks.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "expect.h"

/* The struct has no padding at its end, where a later member could not be told from what an older program
 * left there. When it grows, keep the old check of the member's place, and add one for the new last member.
 */
#define ENDS_WITH(type, member, end) \
  EXPECT(offsetof(type, member) + sizeof(((type*)NULL)->member) == (end) && sizeof(type) == (end))

static void structs_that_can_grow_keep_their_members(void) {
  ENDS_WITH(plimsoll_device_options, map_pages, 40);
  ENDS_WITH(plimsoll_allocate_options, overflow, 64);
  ENDS_WITH(plimsoll_shared_range_options, label, 24);
  ENDS_WITH(plimsoll_pointer_info, has_overflowed, 64);
  ENDS_WITH(plimsoll_device_info, memory_model, 96);
  EXPECT(offsetof(plimsoll_statistics, spilled_bytes) == 152);
  ENDS_WITH(plimsoll_statistics, sleeping_bytes, 168);
  ENDS_WITH(plimsoll_buffer_options, strict, 24);
  ENDS_WITH(plimsoll_spill_options, no_notice, 24);
  ENDS_WITH(plimsoll_buffer_statistics, spills, 32);
  ENDS_WITH(plimsoll_shortage, needed_budget_bytes, 32);
  ENDS_WITH(plimsoll_ranks, user_data, 32);
  ENDS_WITH(plimsoll_plan_buffer, gap_count, 64);
  ENDS_WITH(plimsoll_plan_options, user_data, 64);
  ENDS_WITH(plimsoll_plan, work_done, 56);
  ENDS_WITH(plimsoll_description, fft, 368);
  ENDS_WITH(plimsoll_operation_options, assumes_unchanged, 80);
  ENDS_WITH(plimsoll_needs, vendor_bytes, 48);
  ENDS_WITH(plimsoll_arguments, result, 368);
  ENDS_WITH(plimsoll_workspace, state_bytes, 40);
  ENDS_WITH(plimsoll_headroom, kept_bytes, 24);
}

/* The other structs of math.h are members of those above. */
static void the_other_structs_never_grow(void) {
  EXPECT(sizeof(plimsoll_block) == 32 && sizeof(plimsoll_extent) == 24 && sizeof(plimsoll_pitch) == 16);
  EXPECT(sizeof(plimsoll_piece) == 24 && sizeof(plimsoll_transfer_count) == 16);
  EXPECT(sizeof(plimsoll_exported_block) == 128 && sizeof(plimsoll_batch_item) == 104);
}

static void an_older_program_is_served_as_far_as_it_knows(const plimsoll_device* device) {
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  int fits = 0;
  statistics.struct_size = offsetof(plimsoll_statistics, held_bytes);
  statistics.held_bytes = 77;
  OK(plimsoll_get_statistics(device, &statistics));
  EXPECT(statistics.budget_bytes != 0 && statistics.held_bytes == 77);
  statistics.struct_size = 0;
  EXPECT(plimsoll_get_statistics(device, &statistics) == PLIMSOLL_INVALID_ARGUMENT);

  options.struct_size = offsetof(plimsoll_allocate_options, kind);
  options.kind = PLIMSOLL_KIND_MAX_ENUM;
  OK(plimsoll_would_fit(device, 1, &options, &fits));
}

static void a_newer_program_is_refused_only_what_is_new(const plimsoll_device* device) {
  struct {
    plimsoll_allocate_options known;
    size_t later;
  } options = {PLIMSOLL_ALLOCATE_OPTIONS_INIT, 0};
  int fits = 0;
  options.known.struct_size = sizeof(options);
  OK(plimsoll_would_fit(device, 1, &options.known, &fits));
  options.later = 1;
  EXPECT(plimsoll_would_fit(device, 1, &options.known, &fits) == PLIMSOLL_UNSUPPORTED);
  EXPECT(strstr(plimsoll_last_error(), plimsoll_version()) != NULL);
}

/* The text comes from CMakeLists.txt and the number from plimsoll.h. */
static void the_version_number_is_that_of_the_text(void) {
  const int number = plimsoll_version_number();
  char text[40];
  snprintf(text, sizeof(text), "%d.%d.%d", number / 10000, number / 100 % 100, number % 100);
  EXPECT(number == PLIMSOLL_VERSION_NUMBER && strcmp(text, plimsoll_version()) == 0);
}

int main(void) {
  plimsoll_device* device = NULL;
  structs_that_can_grow_keep_their_members();
  the_other_structs_never_grow();
  the_version_number_is_that_of_the_text();
  OK(plimsoll_device_open("host", NULL, &device));
  an_older_program_is_served_as_far_as_it_knows(device);
  a_newer_program_is_refused_only_what_is_new(device);
  plimsoll_device_close(device);
  return 0;
}
