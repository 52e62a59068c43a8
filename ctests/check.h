/* What all the tests share. It compiles as C and as C++. */
#ifndef CTESTS_CHECK_H_
#define CTESTS_CHECK_H_

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mxnet/c_api.h>
#include <nnvm/c_api.h>

enum { CPU = 1, GPU = 2 };
enum { FLOAT32 = 0, FLOAT64 = 1, INT32 = 4 };

static inline void fail(const char *file, int line, const char *what) {
  fprintf(stderr, "%s:%d: %s\nThe last error was: %s\n", file, line, what, MXGetLastError());
  _Exit(1);
}

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == 0)
#define FAILS(call) CHECK((call) == -1)
#define FAILS_WITH(call, cause) CHECK((call) == -1 && strstr(MXGetLastError(), cause))
#define CHECK_TEXT(found, wanted) CHECK(strcmp(found, wanted) == 0)

/* Checks a list of `count` strings against the words of `wanted`. */
#define CHECK_WORDS(list, count, wanted) CHECK_TEXT(joined(list, count), wanted)

/* Checks all elements of a float32 array. */
#define CHECK_VALUES(array, ...)                                                     \
  do {                                                                               \
    const float wanted_[] = {__VA_ARGS__};                                           \
    float found_[COUNT(wanted_)];                                                    \
    OK(MXNDArraySyncCopyToCPU(array, found_, COUNT(wanted_)));                       \
    for (size_t i_ = 0; i_ < COUNT(wanted_); i_++) CHECK(found_[i_] == wanted_[i_]); \
  } while (0)

static inline const char *joined(const char **words, size_t count) {
  static char text[1024];
  text[0] = '\0';
  for (size_t i = 0, used = 0; i < count; i++) {
    used += (size_t)snprintf(text + used, sizeof text - used, i ? " %s" : "%s", words[i]);
    CHECK(used < sizeof text);
  }
  return text;
}

/* Takes `main`'s arguments: the library that must have been loaded, and a folder for files, which it returns.
 */
static inline const char *start(int argc, char **argv) {
  Dl_info loaded;
  char found[PATH_MAX], wanted[PATH_MAX];
  CHECK(argc == 3 && dladdr(dlsym(RTLD_NEXT, "MXGetVersion"), &loaded));
  CHECK(realpath(loaded.dli_fname, found) && realpath(argv[1], wanted));
  CHECK_TEXT(found, wanted);
  return argv[2];
}

static inline OpHandle op(const char *name) {
  OpHandle handle;
  OK(NNGetOpHandle(name, &handle));
  return handle;
}

/* A float32 matrix that holds 1, 2, 3 and so on. */
static inline NDArrayHandle counting(uint32_t rows, uint32_t columns) {
  const uint32_t shape[] = {rows, columns};
  float values[64];
  NDArrayHandle array;
  CHECK(rows * columns <= COUNT(values));
  for (size_t i = 0; i < COUNT(values); i++) values[i] = (float)(i + 1);
  OK(MXNDArrayCreate(shape, 2, CPU, 0, 0, &array));
  OK(MXNDArraySyncCopyFromCPU(array, values, rows * columns));
  return array;
}

static inline SymbolHandle variable(const char *name) {
  SymbolHandle symbol;
  OK(MXSymbolCreateVariable(name, &symbol));
  return symbol;
}

/* An operator without parameters, composed with two symbols. */
static inline SymbolHandle combine(const char *op_name, const char *name, SymbolHandle a, SymbolHandle b) {
  SymbolHandle symbol, inputs[] = {a, b};
  OK(MXSymbolCreateAtomicSymbol(op(op_name), 0, NULL, NULL, &symbol));
  OK(MXSymbolCompose(symbol, name, 2, NULL, inputs));
  return symbol;
}

/* x -> FullyConnected "fc", four wide -> BatchNorm "bn". */
static inline SymbolHandle small_network(void) {
  const char *keys[] = {"num_hidden", "no_bias"}, *values[] = {"4", "True"}, *data[] = {"data"};
  SymbolHandle x = variable("x"), dense, norm;
  OK(MXSymbolCreateAtomicSymbol(op("FullyConnected"), 2, keys, values, &dense));
  OK(MXSymbolCompose(dense, "fc", 1, data, &x));
  OK(NNSymbolCreateAtomicSymbol(op("BatchNorm"), 0, NULL, NULL, &norm));
  OK(NNSymbolCompose(norm, "bn", 1, NULL, &dense));
  OK(MXSymbolFree(x));
  OK(NNSymbolFree(dense));
  return norm;
}

#endif
