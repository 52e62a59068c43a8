/* Preloaded, it makes one of libmxnet's large allocations fail, and its retry too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

enum { LARGE = 128 << 10 };

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static atomic_int allowance = -1, refusals;

/* Grants this many more before the failure; or all, if it is negative. Says whether the last failure happened. */
int fail_after(int count) {
  allowance = count;
  return atomic_exchange(&refusals, 0) > 0;
}

static int refuses(size_t size, void *caller) {
  Dl_info place;
  if (size < LARGE || allowance < 0 || !dladdr(caller, &place) || !strstr(place.dli_fname, "libmxnet")) return 0;
  if (allowance > 0) {
    allowance--;
    return 0;
  }
  if (++refusals == 2) allowance = -1;
  return 1;
}

#define REFUSES(size) refuses(size, __builtin_return_address(0))

void *malloc(size_t size) { return REFUSES(size) ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return REFUSES(count * size) ? NULL : __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return REFUSES(size) ? NULL : __libc_realloc(old, size); }

int posix_memalign(void **block, size_t alignment, size_t size) {
  return !REFUSES(size) && (*block = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}
