/* Only our library passes: MXNet crashes on most of these mistakes. */
#include <dlpack/dlpack.h>
#include <pthread.h>

#include "check.h"

static void bad_handles(void) {
  NDArrayHandle array = counting(1, 1), freed = counting(1, 1), *outputs = NULL;
  SymbolHandle symbol = variable("x");
  int64_t not_an_array = 0;
  int dtype, count = 0;
  OK(MXNDArrayFree(freed));
  NDArrayHandle successor = counting(1, 1);
  FAILS_WITH(MXNDArrayGetDType(NULL, &dtype), "null");
  FAILS_WITH(MXNDArrayGetDType(freed, &dtype), "already freed");
  FAILS_WITH(MXNDArrayFree(freed), "already freed");
  FAILS_WITH(MXNDArrayGetDType(&not_an_array, &dtype), "no handle");
  FAILS_WITH(MXNDArrayFree(symbol), "a Symbol");
  FAILS_WITH(MXSymbolFree(array), "an NDArray");
  FAILS_WITH(MXFreeCachedOp(op("relu")), "an operator");
  FAILS_WITH(MXImperativeInvoke(symbol, 1, &array, &count, &outputs, 0, NULL, NULL), "a Symbol");
  FAILS_WITH(MXImperativeInvoke(op("relu"), 1, &freed, &count, &outputs, 0, NULL, NULL), "already freed");
  CHECK_VALUES(successor, 1);
  OK(MXSymbolFree(symbol));
}

static void null_pointers_and_bad_counts(void) {
  NDArrayHandle array = counting(1, 2), *outputs = NULL, made;
  SymbolHandle symbol;
  const char *keys[] = {"scalar"}, *values[] = {NULL};
  const int64_t negative[] = {-2}, huge[] = {INT64_MAX, 2};
  int count = 0;
  FAILS_WITH(MXNDArrayGetDType(array, NULL), "is null");
  FAILS_WITH(MXNDArraySyncCopyToCPU(array, NULL, 2), "`data` is null");
  FAILS_WITH(MXNDArrayCreate(NULL, 2, CPU, 0, 0, &made), "`shape` is null");
  FAILS_WITH(MXNDArrayCreateEx64(negative, 1, CPU, 0, 0, FLOAT32, &made), "negative");
  FAILS_WITH(MXNDArrayCreateEx64(huge, 2, CPU, 0, 0, FLOAT32, &made), "too large");
  FAILS_WITH(MXNDArrayCreateEx64(huge, -1, CPU, 0, 0, FLOAT32, &made), "-1 items");
  FAILS_WITH(MXNDArraySlice64(array, -1, 1, &made), "-1");
  FAILS_WITH(MXSymbolCreateVariable(NULL, &symbol), "`name` is null");
  FAILS_WITH(MXSymbolCreateVariable("caf\xe9", &symbol), "UTF-8");
  FAILS_WITH(MXImperativeInvoke(op("_plus_scalar"), 1, &array, &count, &outputs, 1, keys, values),
             "`values` is null");
  FAILS_WITH(MXCustomOpRegister("mine", NULL), "'mine' is null");
  FAILS_WITH(MXSetIsNumpyShape(3, &count), "3");
  FAILS_WITH(MXSetNumOMPThreads(0), "at least one");
}

static void an_undefined_array_has_no_data(void) {
  NDArrayHandle array, view;
  DLManagedTensorHandle lent;
  void *data;
  OK(MXNDArrayCreateNone(&array));
  OK(MXNDArrayGetData(array, &data));
  CHECK(data == NULL);
  FAILS_WITH(MXNDArraySyncCopyToCPU(array, &data, 0), "undefined");
  FAILS_WITH(MXNDArrayAt(array, 0, &view), "undefined");
  FAILS_WITH(MXNDArrayToDLPack(array, &lent), "undefined");
}

static void impossible_graphs(void) {
  SymbolHandle sum = combine("elemwise_add", "sum", variable("a"), variable("b")), unconnected;
  CachedOpHandle cached;
  const char *keys[] = {"a"};
  FAILS_WITH(MXSymbolCompose(sum, NULL, 1, keys, &sum), "depend on itself");
  FAILS_WITH(NNAddControlDeps(sum, sum), "depend on itself");
  OK(MXSymbolCreateAtomicSymbol(op("relu"), 0, NULL, NULL, &unconnected));
  FAILS_WITH(MXCreateCachedOp(unconnected, &cached), "inputs");
}

static void count_deletion(DLManagedTensor *tensor) { ++*(int *)tensor->manager_ctx; }

static void a_refused_tensor_stays_with_its_lender(void) {
  float data[2] = {0};
  int64_t shape[] = {1};
  int deletions = 0;
  DLManagedTensor tensor = {
      {data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 1}, &deletions, count_deletion};
  NDArrayHandle array;
  FAILS_WITH(MXNDArrayFromDLPack(&tensor, &array), "aligned");
  tensor.dl_tensor.byte_offset = 0;
  tensor.dl_tensor.dtype.lanes = 4;
  FAILS_WITH(MXNDArrayFromDLPack(&tensor, &array), "4 lanes");
  CHECK(deletions == 0);
}

/* Each call either succeeds, or finds that the other thread has freed the array. */
static void *use_until_freed(void *array) {
  float values[4];
  while (MXNDArraySyncCopyToCPU(array, values, 4) == 0) CHECK(values[3] == 4);
  CHECK(strstr(MXGetLastError(), "already freed"));
  return NULL;
}

static void freeing_during_use(void) {
  for (int round = 0; round < 200; round++) {
    NDArrayHandle array = counting(2, 2);
    pthread_t user;
    OK(pthread_create(&user, NULL, use_until_freed, array));
    sched_yield();
    OK(MXNDArrayFree(array));
    OK(pthread_join(user, NULL));
  }
}

/* This runs after the main thread's thread-local destructors. */
static void calls_at_exit(void) {
  NDArrayHandle array = counting(1, 2), *outputs = NULL;
  int count = 0;
  OK(MXImperativeInvoke(op("negative"), 1, &array, &count, &outputs, 0, NULL, NULL));
  CHECK_VALUES(outputs[0], -1, -2);
  OK(MXNDArrayFree(array));
  FAILS_WITH(MXNDArrayFree(array), "already freed");
}

int main(int argc, char **argv) {
  start(argc, argv);
  OK(atexit(calls_at_exit));
  bad_handles();
  null_pointers_and_bad_counts();
  an_undefined_array_has_no_data();
  impossible_graphs();
  a_refused_tensor_stays_with_its_lender();
  freeing_during_use();
}
