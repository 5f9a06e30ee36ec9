#include <plimsoll/malloc.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "library/c_api/expect.h"

static const size_t mib = (size_t)1 << 20;
static plimsoll_device* host_memory;
static plimsoll_device* device;

static plimsoll_statistics statistics_of(const plimsoll_device* which) {
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  OK(plimsoll_get_statistics(which, &statistics));
  return statistics;
}

static unsigned char* take(size_t bytes, int value) {
  void* pointer = NULL;
  OK(plimsoll_malloc(bytes, 0, "test", &pointer));
  return memset(pointer, value, bytes);
}

static int is_all(const unsigned char* data, size_t bytes, unsigned char value) {
  return bytes == 0 || (data[0] == value && memcmp(data, data + 1, bytes - 1) == 0);
}

static plimsoll_kind kind_at(const void* pointer) {
  plimsoll_pointer_info info = PLIMSOLL_POINTER_INFO_INIT;
  OK(plimsoll_find_pointer(pointer, &info, NULL));
  return info.kind;
}

/* Each slot's block is full of the slot's number, so any overlap shows. */
static void* churn(void* seed) {
  enum { slots = 251 };
  unsigned char* blocks[slots] = {0};
  size_t sizes[slots] = {0};
  for (int step = 0; step < 20000; ++step) {
    const unsigned char slot = (unsigned char)(rand_r(seed) % slots);
    const size_t bytes = (size_t)rand_r(seed) % ((size_t)16 << (rand_r(seed) % 13));
    void* pointer = blocks[slot];
    EXPECT(is_all(pointer, sizes[slot], slot));
    const int kind = rand_r(seed) % 8;
    if (kind < 4) OK(plimsoll_malloc_push_kind(device, (plimsoll_malloc_kind)kind));
    if (rand_r(seed) % 2 == 0) {
      OK(plimsoll_realloc(bytes, NULL, &pointer));
      EXPECT(is_all(pointer, bytes < sizes[slot] ? bytes : sizes[slot], slot));
    } else {
      OK(plimsoll_free(pointer));
      OK(plimsoll_malloc(bytes, 1, NULL, &pointer));
      EXPECT(is_all(pointer, bytes, 0));
    }
    if (kind < 4) OK(plimsoll_malloc_pop_kind());
    EXPECT((pointer == NULL) == (bytes == 0));
    for (size_t unit = 16; unit <= 256; unit *= 2)
      EXPECT((uintptr_t)pointer % unit == 0 || (unit > 16 && bytes % unit != 0));
    if (pointer != NULL) memset(pointer, slot, bytes);
    blocks[slot] = pointer;
    sizes[slot] = bytes;
  }
  for (int slot = 0; slot < slots; ++slot) OK(plimsoll_free(blocks[slot]));
  return NULL;
}

static void threads_churn_in_all_kinds_and_leave_nothing(void) {
  pthread_t other;
  unsigned seeds[] = {1, 2};
  churn(&seeds[0]);
  EXPECT(pthread_create(&other, NULL, churn, &seeds[0]) == 0);
  churn(&seeds[1]);
  EXPECT(pthread_join(other, NULL) == 0);
  OK(plimsoll_trim(device, 0, 1, NULL));
  OK(plimsoll_trim(host_memory, 0, 1, NULL));
  EXPECT(statistics_of(host_memory).held_bytes == 0 && statistics_of(device).held_bytes == 0);
}

static void small_objects_are_packed_and_charged(void) {
  enum { count = 200000 };
  static void* objects[count];
  for (int i = 0; i < count; ++i) objects[i] = take(24, i);
  const size_t live_bytes = statistics_of(host_memory).live_bytes;
  EXPECT(live_bytes >= (size_t)24 * count && live_bytes <= (size_t)33 * count);
  for (int i = 1; i < count; ++i) OK(plimsoll_free(objects[i]));
  EXPECT(statistics_of(host_memory).live_bytes <= mib / 8);
  OK(plimsoll_free(objects[0]));
}

static void blocks_keep_their_kind_and_draw_on_its_budget(void) {
  OK(plimsoll_malloc_push_kind(device, PLIMSOLL_MALLOC_MANAGED_ON_DEVICE));
  void* managed = take(100, 1);
  OK(plimsoll_malloc_push_kind(NULL, PLIMSOLL_MALLOC_PINNED));
  void* pinned = take(100, 2);
  OK(plimsoll_malloc_pop_kind());
  OK(plimsoll_malloc_pop_kind());
  OK(plimsoll_realloc(3 * mib, NULL, &managed));
  OK(plimsoll_realloc(5 * mib, NULL, &pinned));
  EXPECT(kind_at(managed) == PLIMSOLL_KIND_MANAGED && kind_at(pinned) == PLIMSOLL_KIND_PINNED);
  EXPECT(statistics_of(device).live_bytes == 3 * mib && statistics_of(host_memory).live_bytes == 5 * mib);
  OK(plimsoll_free(managed));
  OK(plimsoll_free(pinned));
}

static int count_call(const plimsoll_shortage* shortage, void* count) {
  *(int*)count += shortage->requested_bytes > shortage->budget_bytes &&
                  shortage->needed_budget_bytes > shortage->budget_bytes;
  return 0;
}

static void a_refusal_changes_nothing(void) {
  const size_t budget_bytes = statistics_of(host_memory).budget_bytes;
  void* block = take(mib, 7);
  void* const before = block;
  int calls = 0;
  OK(plimsoll_set_budget(host_memory, 16 * mib));
  OK(plimsoll_set_pressure_callback(host_memory, count_call, &calls));
  EXPECT(plimsoll_realloc(17 * mib, "greedy", &block) == PLIMSOLL_OUT_OF_MEMORY && calls == 1);
  EXPECT(strstr(plimsoll_last_error(), "greedy") != NULL && strstr(plimsoll_last_error(), "test") != NULL);
  OK(plimsoll_set_pressure_callback(host_memory, NULL, NULL));
  EXPECT(plimsoll_realloc(SIZE_MAX, NULL, &block) == PLIMSOLL_OUT_OF_MEMORY);
  EXPECT(block == before && is_all(block, mib, 7));
  OK(plimsoll_free(block));
  OK(plimsoll_set_budget(host_memory, budget_bytes));
}

static void a_lone_object_leaves_nothing_behind(void) {
  const size_t budget_bytes = statistics_of(host_memory).budget_bytes;
  int fits = 0;
  OK(plimsoll_free(take(24, 1)));
  EXPECT(statistics_of(host_memory).live_bytes == 0);
  OK(plimsoll_free(take(24, 1)));
  OK(plimsoll_trim(host_memory, 0, 1, NULL));
  EXPECT(statistics_of(host_memory).held_bytes == 0);
  OK(plimsoll_set_budget(host_memory, 8 * mib));
  OK(plimsoll_free(take(24, 1)));
  OK(plimsoll_free(take(8 * mib, 1)));
  OK(plimsoll_free(take(24, 1)));
  OK(plimsoll_would_fit(host_memory, 8 * mib, NULL, &fits));
  EXPECT(fits);
  OK(plimsoll_free(take(24, 1)));
  OK(plimsoll_set_budget(host_memory, 0));
  OK(plimsoll_set_budget(host_memory, budget_bytes));
}

static void large_blocks_are_cleared_and_their_neighbours_are_not(int is_locked) {
  const size_t bytes = (32 * mib) + 1000;
  OK(plimsoll_free(take(40 * mib, 5)));
  unsigned char* before = take(mib + 256, 6);
  void* block = take(bytes, 7);
  unsigned char* after = take(mib + 256, 8);
  unsigned char* const middle = (unsigned char*)block + (9 * mib);
  EXPECT(!is_locked || mlock(middle, 1) == 0);
  OK(plimsoll_free(block));
  OK(plimsoll_malloc(bytes, 1, NULL, &block));
  EXPECT(is_all(block, bytes, 0) && is_all(before, mib + 256, 6) && is_all(after, mib + 256, 8));
  EXPECT(!is_locked || munlock(middle, 1) == 0);
  OK(plimsoll_free(before));
  OK(plimsoll_free(block));
  OK(plimsoll_free(after));
}

static void growth_needs_no_room_for_two_copies(int has_neighbour) {
  const size_t budget_bytes = statistics_of(host_memory).budget_bytes;
  const size_t room_bytes = (has_neighbour ? 22 : 24) * mib;
  OK(plimsoll_trim(host_memory, 0, 1, NULL));
  OK(plimsoll_set_budget(host_memory, 24 * mib));
  void* block = take(16 * mib, 3);
  unsigned char* neighbour = has_neighbour ? take(2 * mib, 4) : NULL;
  void* const first = block;
  EXPECT(plimsoll_realloc(room_bytes + 1, "greedy", &block) == PLIMSOLL_OUT_OF_MEMORY && block == first);
  EXPECT(strstr(plimsoll_last_error(), "a budget of 26") != NULL);
  OK(plimsoll_realloc(room_bytes, NULL, &block));
  EXPECT(is_all(block, 16 * mib, 3) && (has_neighbour ? is_all(neighbour, 2 * mib, 4) : block == first));
  memset(block, 5, room_bytes);
  EXPECT(statistics_of(host_memory).live_bytes == 24 * mib);
  OK(plimsoll_realloc(4 * mib, NULL, &block));
  OK(plimsoll_free(take(room_bytes - (4 * mib), 6)));
  EXPECT(is_all(block, 4 * mib, 5));
  OK(plimsoll_free(block));
  OK(plimsoll_free(neighbour));
  OK(plimsoll_set_budget(host_memory, budget_bytes));
}

/* The blocks get in each other's way, and often meet the budget. */
static void large_blocks_keep_their_bytes_at_the_budget(unsigned seed) {
  enum { slots = 4 };
  const size_t budget_bytes = statistics_of(host_memory).budget_bytes;
  void* blocks[slots] = {0};
  size_t sizes[slots] = {0};
  OK(plimsoll_set_budget(host_memory, 32 * mib));
  for (int step = 0; step < 150; ++step) {
    const unsigned char slot = (unsigned char)(rand_r(&seed) % slots);
    const size_t bytes = (rand_r(&seed) % 4 == 0 ? 0 : sizes[slot]) + ((size_t)rand_r(&seed) % (5 * mib));
    const plimsoll_status status = plimsoll_realloc(bytes, NULL, &blocks[slot]);
    EXPECT(status == PLIMSOLL_SUCCESS || status == PLIMSOLL_OUT_OF_MEMORY);
    const size_t kept_bytes = status == PLIMSOLL_SUCCESS && bytes < sizes[slot] ? bytes : sizes[slot];
    EXPECT(is_all(blocks[slot], kept_bytes, slot + 1));
    if (status == PLIMSOLL_SUCCESS) sizes[slot] = bytes;
    if (sizes[slot] > kept_bytes) memset((char*)blocks[slot] + kept_bytes, slot + 1, bytes - kept_bytes);
    const plimsoll_statistics now = statistics_of(host_memory);
    EXPECT(now.live_bytes >= sizes[0] + sizes[1] + sizes[2] + sizes[3] && now.live_bytes <= now.held_bytes);
  }
  for (int slot = 0; slot < slots; ++slot) OK(plimsoll_free(blocks[slot]));
  OK(plimsoll_set_budget(host_memory, 0));
  OK(plimsoll_set_budget(host_memory, budget_bytes));
}

static void misuse_is_told(void) {
  unsigned char* first = take(48, 0);
  void* second = take(48, 0);
  void* foreign = (void*)&second;
  for (int offset = 1; offset < 48; ++offset)
    EXPECT(plimsoll_free(first + offset) == PLIMSOLL_INTERIOR_POINTER);
  OK(plimsoll_free(second));
  EXPECT(plimsoll_free(second) == PLIMSOLL_DOUBLE_FREE);
  EXPECT(plimsoll_realloc(8, NULL, &second) == PLIMSOLL_DOUBLE_FREE);
  EXPECT(plimsoll_realloc(8, NULL, &foreign) == PLIMSOLL_FOREIGN_POINTER);
  OK(plimsoll_free(first));
  EXPECT(plimsoll_malloc(8, 0, NULL, NULL) == PLIMSOLL_INVALID_ARGUMENT);
  EXPECT(plimsoll_malloc_set_kind(NULL, (plimsoll_malloc_kind)4) == PLIMSOLL_INVALID_ARGUMENT);
  int depth = 0;
  while (plimsoll_malloc_push_kind(NULL, PLIMSOLL_MALLOC_HOST) == PLIMSOLL_SUCCESS) ++depth;
  EXPECT(depth == 32);
  while (plimsoll_malloc_pop_kind() == PLIMSOLL_SUCCESS) --depth;
  EXPECT(depth == 0);
}

static void a_child_has_a_copy_and_goes_on(void) {
  unsigned char* small = take(40, 3);
  unsigned char* large = take(3 * mib, 4);
  const pid_t child = fork();
  if (child == 0) {
    void* grown = large;
    EXPECT(is_all(small, 40, 3));
    memset(small, 9, 40);
    memset(large, 9, 3 * mib);
    OK(plimsoll_realloc(8 * mib, NULL, &grown));
    EXPECT(is_all(grown, 3 * mib, 9));
    OK(plimsoll_free(grown));
    OK(plimsoll_free(small));
    OK(plimsoll_free(take(40, 1)));
    EXPECT(plimsoll_malloc_push_kind(device, PLIMSOLL_MALLOC_PINNED) == PLIMSOLL_FORKED);
    _exit(0);
  }
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
  EXPECT(is_all(small, 40, 3) && is_all(large, 3 * mib, 4));
  OK(plimsoll_free(small));
  OK(plimsoll_free(large));
}

static int is_forking;

static void* free_during_fork(void* object) {
  while (!__atomic_load_n(&is_forking, __ATOMIC_ACQUIRE)) sched_yield();
  OK(plimsoll_free(object));
  return NULL;
}

static void let_the_other_thread_come(void) {
  __atomic_store_n(&is_forking, 1, __ATOMIC_RELEASE);
  usleep(100000);
}

/* It must be the first to allocate: the handler then runs after the allocator's, which takes the lock. */
static void a_child_goes_on_though_a_second_thread_was_entering(void) {
  pthread_t other;
  EXPECT(pthread_atfork(let_the_other_thread_come, NULL, NULL) == 0);
  unsigned char* kept = take(40, 1);
  EXPECT(pthread_create(&other, NULL, free_during_fork, take(40, 2)) == 0);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    OK(plimsoll_free(kept));
    _exit(0);
  }
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
  EXPECT(pthread_join(other, NULL) == 0);
  OK(plimsoll_free(kept));
}

static void debug_mode_guards_small_objects(void) {
#ifndef __SANITIZE_ADDRESS__
  unsigned char* object = take(24, 0);
  object[24] = 0;
  EXPECT(plimsoll_free(object) == PLIMSOLL_CORRUPTION && strstr(plimsoll_last_error(), "overrun") != NULL);
#endif
  OK(plimsoll_free(take(24, 0)));
}

int main(int argc, char** argv) {
  OK(plimsoll_device_open("system", NULL, &host_memory));
  OK(plimsoll_device_open(NULL, NULL, &device));
  if (argc == 2 && strcmp(argv[1], "debug") == 0) {
    debug_mode_guards_small_objects();
  } else if (argc == 2 && strcmp(argv[1], "fork") == 0) {
    a_child_goes_on_though_a_second_thread_was_entering();
  } else {
    a_lone_object_leaves_nothing_behind();
    for (int variant = 0; variant < 2; ++variant) {
      large_blocks_are_cleared_and_their_neighbours_are_not(variant);
      growth_needs_no_room_for_two_copies(variant);
    }
    large_blocks_keep_their_bytes_at_the_budget(1);
    /* The allocator takes other paths once a second thread has come. */
    for (int round = 0; round < 2; ++round) {
      small_objects_are_packed_and_charged();
      blocks_keep_their_kind_and_draw_on_its_budget();
      a_refusal_changes_nothing();
      misuse_is_told();
      a_child_has_a_copy_and_goes_on();
      if (round == 0) threads_churn_in_all_kinds_and_leave_nothing();
    }
  }
  plimsoll_device_close(device);
  plimsoll_device_close(host_memory);
  return 0;
}
