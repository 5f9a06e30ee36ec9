/* malloc and realloc in memory that the host can use at once, on a budget (C99). plimsoll_free frees it.
 *
 * Every call is thread-safe. On CUDA and HIP, whose own frees wait for the device, freed pinned or managed
 * memory is reused only after all work that was queued before the free, and now and then a call waits for
 * that work. For other memory, as with free, the caller sees to it that no queued work still uses a block. */
#ifndef PLIMSOLL_MALLOC_H
#define PLIMSOLL_MALLOC_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */
#include <plimsoll/plimsoll.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All draw on the budget of "system", but for the last, which draws on its device's. */
typedef enum plimsoll_malloc_kind {
  /* Private pages, which need no device. A forked child keeps them, and can go on allocating. */
  PLIMSOLL_MALLOC_HOST = 0,
  PLIMSOLL_MALLOC_PINNED = 1,
  PLIMSOLL_MALLOC_MANAGED_ON_HOST = 2,
  PLIMSOLL_MALLOC_MANAGED_ON_DEVICE = 3,
  PLIMSOLL_MALLOC_MAX_ENUM = 0x7FFFFFFF
} plimsoll_malloc_kind;

/* The kind for all threads that have pushed none. At first it is the host's. A null device is "auto", and the
 * handle may be closed afterwards. */
PLIMSOLL_API plimsoll_status plimsoll_malloc_set_kind(const plimsoll_device* device,
                                                      plimsoll_malloc_kind kind);
/* The kind for this thread, until the matching pop. Up to 32 pushes nest. */
PLIMSOLL_API plimsoll_status plimsoll_malloc_push_kind(const plimsoll_device* device,
                                                       plimsoll_malloc_kind kind);
PLIMSOLL_API plimsoll_status plimsoll_malloc_pop_kind(void);

/* Aligned to 16 bytes, and to any power of two up to 256 that divides `bytes`. Zero bytes give null, and so
 * does a failure. `label` may be null; only blocks above 8 KiB carry it, and in debug mode all. */
PLIMSOLL_API plimsoll_status plimsoll_malloc(size_t bytes, int clear, const char* label, void** pointer);
/* The block keeps its kind and device. A null *pointer allocates, and zero bytes free. A block of the
 * host kind with 8 MiB or more needs room only for its growth, and none for a second copy. After a failure
 * the block is unchanged. */
PLIMSOLL_API plimsoll_status plimsoll_realloc(size_t bytes, const char* label, void** pointer);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
