/* Local key-value stores, and functions with a gradient of their own. */
#include "check.h"

static KVStoreHandle local_store(void) {
  KVStoreHandle store;
  OK(MXKVStoreCreate("Local", &store));
  return store;
}

static void add_to_stored(NDArrayHandle pushed, NDArrayHandle stored, void *calls) {
  NDArrayHandle inputs[] = {stored, pushed}, *outputs = inputs;
  int count = 1;
  OK(MXImperativeInvoke(op("elemwise_add"), 2, inputs, &count, &outputs, 0, NULL, NULL));
  OK(MXNDArrayFree(pushed));
  OK(MXNDArrayFree(stored));
  ++*(int *)calls;
}

static void update_number(int key, NDArrayHandle pushed, NDArrayHandle stored, void *calls) {
  CHECK(key == 7);
  add_to_stored(pushed, stored, calls);
}

static void update_name(const char *key, NDArrayHandle pushed, NDArrayHandle stored, void *calls) {
  CHECK_TEXT(key, "w");
  add_to_stored(pushed, stored, calls);
}

/* The same story for both kinds of key: `Ex` is empty for numbers. */
#define CHECK_STORE(Ex, keys, other_key, set_updater)                               \
  do {                                                                              \
    KVStoreHandle store = local_store();                                            \
    NDArrayHandle parts[] = {counting(1, 2), counting(1, 2)}, out = counting(1, 2); \
    int calls = 0;                                                                  \
    OK(MXKVStoreInit##Ex(store, 1, keys, parts));                                   \
    FAILS(MXKVStoreInit##Ex(store, 1, keys, parts));                                \
    OK(MXKVStorePush##Ex(store, 2, keys, parts, 0));                                \
    OK(MXKVStorePull##Ex(store, 1, keys, &out, 0));                                 \
    CHECK_VALUES(out, 2, 4);                                                        \
    OK(set_updater);                                                                \
    OK(MXKVStorePushPull##Ex(store, 2, keys, 1, keys, parts, &out, 0));             \
    CHECK_VALUES(out, 4, 8);                                                        \
    CHECK(calls == 1);                                                              \
    OK(MXKVStoreBroadcast##Ex(store, 1, other_key, 1, other_key, parts, &out, 0));  \
    CHECK_VALUES(out, 1, 2);                                                        \
    OK(MXKVStorePullWithSparse##Ex(store, 1, keys, &out, 0, true));                 \
    CHECK_VALUES(out, 4, 8);                                                        \
    OK(MXKVStoreFree(store));                                                       \
    FAILS(MXKVStorePull##Ex(local_store(), 1, other_key, &out, 0));                 \
  } while (0)

static void pushing_and_pulling(void) {
  const int numbers[] = {7, 7, 8};
  const char *names[] = {"w", "w", "v"};
  CHECK_STORE(, numbers, numbers + 2, MXKVStoreSetUpdater(store, update_number, &calls));
  CHECK_STORE(Ex, names, names + 2, MXKVStoreSetUpdaterEx(store, update_number, update_name, &calls));
}

static void a_local_store_is_a_group_of_one(void) {
  KVStoreHandle store = local_store();
  const char *kind;
  int rank = -1, size = -1, dead = -1;
  OK(MXKVStoreGetType(store, &kind));
  CHECK_TEXT(kind, "local");
  OK(MXKVStoreGetRank(store, &rank));
  OK(MXKVStoreGetGroupSize(store, &size));
  OK(MXKVStoreGetNumDeadNode(store, 0, &dead, 1));
  CHECK(rank == 0 && size == 1 && dead == 0);
  OK(MXKVStoreBarrier(store));
  OK(MXKVStoreSetBarrierBeforeExit(store, 0));
  OK(MXKVStoreSendCommmandToServers(store, 0, "nobody listens"));
}

static int backward(int outputs, int inputs, void **arrays, const int *requests, int is_train, void *state) {
  const float gradient[] = {5, 6};
  CHECK(outputs == 1 && inputs == 1 && requests[0] == 1 && is_train && !state);
  const char *keys[] = {"scalar"}, *values[] = {"1"};
  NDArrayHandle source = counting(1, 2), *target = &arrays[1];
  int count = 1;
  OK(MXNDArraySyncCopyFromCPU(source, gradient, 2));
  OK(MXImperativeInvoke(op("_plus_scalar"), 1, &source, &count, &target, 1, keys, values));
  return 1;
}

static int forget(void *state) { return state == NULL; }

static void a_function_gives_its_own_gradient(void) {
  static int (*functions[])(void) = {(int (*)(void))(void (*)(void))backward,
                                     (int (*)(void))(void (*)(void))forget};
  static void *states[] = {NULL, NULL};
  struct MXCallbackList callbacks = {2, functions, states};
  NDArrayHandle x = counting(1, 2), y = counting(1, 2), gradient = counting(1, 2);
  uint32_t write = 1;
  int previous;
  OK(MXAutogradMarkVariables(1, &x, &write, &gradient));
  OK(MXAutogradSetIsRecording(1, &previous));
  OK(MXCustomFunctionRecord(1, &x, 1, &y, &callbacks));
  OK(MXAutogradSetIsRecording(0, &previous));
  OK(MXAutogradBackward(1, &y, NULL, 0));
  CHECK_VALUES(gradient, 6, 7);
}

int main(int argc, char **argv) {
  start(argc, argv);
  pushing_and_pulling();
  a_local_store_is_a_group_of_one();
  a_function_gives_its_own_gradient();
  OK(MXNotifyShutdown());
  return 0;
}
