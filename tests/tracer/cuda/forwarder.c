/* Another interposer. It finds what it wraps with RTLD_NEXT and from the driver's handle, as such tools do.
 */

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __x86_64__
__asm__(".symver dlsym, dlsym@GLIBC_2.2.5"); /* As if built for an old glibc. */
#endif

#pragma GCC visibility push(default)

int cuInit(unsigned flags) {
  int (*next)(unsigned) = NULL;
  *(void**)&next = dlsym(RTLD_NEXT, "cuInit");
  puts("start");
  return next(flags);
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  int (*next)(uint64_t*, size_t) = NULL;
  *(void**)&next = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
  puts("allocate");
  return next(address, bytes);
}

int cuMemFree_v2(uint64_t address) {
  int (*next)(uint64_t) = NULL;
  *(void**)&next = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemFree_v2");
  puts("free");
  return next(address);
}
