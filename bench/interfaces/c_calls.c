/* plimsoll_malloc against glibc, and blocks and copies through the C interface. */
#include <plimsoll/malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "race.h"

static const size_t kib = 1024;
static const size_t mib = (size_t)1 << 20;

/* These describe the case that is being timed. */
static size_t bytes;
static size_t step_bytes;
static size_t array_count;
static int clear;

static void check(plimsoll_status status) {
  if (status == PLIMSOLL_SUCCESS) return;
  fprintf(stderr, "bench_interfaces: %s\n", plimsoll_last_error());
  exit(1);
}

static void our_malloc(size_t count) {
  for (void* pointer = NULL; count != 0; --count) {
    check(plimsoll_malloc(bytes, clear, NULL, &pointer));
    bench_keep(pointer);
    check(plimsoll_free(pointer));
  }
}

static void their_malloc(size_t count) {
  for (; count != 0; --count) {
    void* pointer = clear ? calloc(bytes, 1) : malloc(bytes);
    bench_keep(pointer);
    free(pointer);
  }
}

static void* our_realloc(void* pointer, size_t new_bytes) {
  check(plimsoll_realloc(new_bytes, NULL, &pointer));
  return pointer;
}

static void our_free(void* pointer) { check(plimsoll_free(pointer)); }

/* The arrays grow in turns, by a step or else by half. Each writes one byte on each page that it gains. */
static void grow(size_t count, void* (*resize)(void*, size_t), void (*release)(void*)) {
  for (; count != 0; --count) {
    char* arrays[2] = {NULL, NULL};
    for (size_t old = 0, now = step_bytes != 0 ? step_bytes : 64; old < bytes;
         old = now, now += step_bytes != 0 ? step_bytes : now / 2) {
      if (now > bytes) now = bytes;
      for (size_t i = 0; i < array_count; ++i) {
        arrays[i] = resize(arrays[i], now);
        for (size_t offset = old; offset < now; offset += 4 * kib) arrays[i][offset] = 1;
      }
    }
    for (size_t i = 0; i < array_count; ++i) release(arrays[i]);
  }
}

static void our_growth(size_t count) { grow(count, our_realloc, our_free); }
static void their_growth(size_t count) { grow(count, realloc, free); }

static void race_growth(const char* name, size_t final_bytes, size_t step, size_t arrays) {
  bytes = final_bytes;
  step_bytes = step;
  array_count = arrays;
  bench_race("C", name, bytes, "realloc", our_growth, their_growth);
}

void bench_malloc(void) {
  const size_t sizes[] = {64, 64 * kib, 256 * mib};
  for (size_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; ++i) {
    bytes = sizes[i / 2];
    clear = (int)(i % 2);
    bench_race("C", clear ? "plimsoll_malloc, cleared, and free" : "plimsoll_malloc and free", bytes,
               clear ? "calloc" : "malloc", our_malloc, their_malloc);
  }
  race_growth("plimsoll_realloc by 16 bytes", 64 * kib, 16, 1);
  race_growth("plimsoll_realloc by 4 KiB", 16 * mib, 4 * kib, 1);
  race_growth("plimsoll_realloc by half", mib, 0, 1);
  race_growth("plimsoll_realloc by half", 256 * mib, 0, 1);
  race_growth("plimsoll_realloc by 1 MiB", 128 * mib, mib, 1);
  race_growth("plimsoll_realloc by 1 MiB, two in turns", 128 * mib, mib, 2);
}

static const BenchPeer* peer;
static plimsoll_device* device;
static plimsoll_stream* stream;
static void* on_device;
static void* on_host;

static void our_blocks(size_t count) {
  for (void* pointer = NULL; count != 0; --count) {
    check(plimsoll_allocate(device, bytes, stream, NULL, &pointer));
    check(plimsoll_deallocate(device, pointer, stream));
  }
}

static void our_blocks_freed_anywhere(size_t count) {
  for (void* pointer = NULL; count != 0; --count) {
    check(plimsoll_allocate(device, bytes, stream, NULL, &pointer));
    check(plimsoll_free(pointer));
  }
}

static void their_blocks(size_t count) {
  for (; count != 0; --count) peer->release(peer->allocate(bytes));
}

static void our_copies(size_t count) {
  for (; count != 0; --count) {
    check(plimsoll_copy(stream, on_device, on_host, bytes));
    check(plimsoll_stream_synchronize(stream));
  }
}

static void their_copies(size_t count) {
  for (; count != 0; --count) peer->copy(on_device, on_host, bytes);
}

void bench_c(const char* device_name, const BenchPeer* device_peer) {
  const size_t sizes[] = {4 * kib, 64 * mib};
  peer = device_peer;
  check(plimsoll_device_open(device_name, NULL, &device));
  check(plimsoll_stream_create(device, &stream));
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; ++i) {
    bytes = sizes[i];
    bench_race("C", "plimsoll_allocate and plimsoll_deallocate", bytes, peer->allocate_name, our_blocks,
               their_blocks);
    bench_race("C", "plimsoll_allocate and plimsoll_free", bytes, peer->allocate_name,
               our_blocks_freed_anywhere, their_blocks);
    check(plimsoll_allocate(device, bytes, stream, NULL, &on_device));
    on_host = malloc(bytes);
    if (on_host == NULL) abort();
    memset(on_host, 1, bytes);
    bench_race("C", "copy to the device and wait", bytes, peer->copy_name, our_copies, their_copies);
    free(on_host);
    check(plimsoll_deallocate(device, on_device, stream));
  }
  plimsoll_stream_destroy(stream);
  plimsoll_device_close(device);
}
