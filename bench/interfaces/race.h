/* What the parts of bench_interfaces share, whatever their language. */
#ifndef BENCH_INTERFACES_RACE_H
#define BENCH_INTERFACES_RACE_H

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It does its work `count` times. */
typedef void (*BenchWork)(size_t count);

/* Times both in turns, and prints a row. `bytes` are added to the name unless they are zero. */
void bench_race(const char* interface, const char* name, size_t bytes, const char* peer, BenchWork ours,
                BenchWork theirs);
/* Keeps the compiler from dropping the work that made or wrote the memory. */
void bench_keep(void* pointer);

/* What a program on this device would call without Plimsoll. A copy and a fill wait for their end. */
typedef struct BenchPeer {
  const char* allocate_name;
  void* (*allocate)(size_t bytes);
  void (*release)(void* pointer);
  const char* copy_name;
  void (*copy)(void* to, const void* from, size_t bytes);
  const char* fill_name;
  void (*fill)(void* to, size_t bytes);
} BenchPeer;

void bench_malloc(void);
void bench_c(const char* device_name, const BenchPeer* device_peer);
void bench_fortran(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
