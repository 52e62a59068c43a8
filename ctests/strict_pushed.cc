// Only our library passes: MXNet crashes or hangs on these uses of pushed functions.
#include "check.h"
#include "pushed.h"

static void count(void *, void *calls) { ++*static_cast<int *>(calls); }

static void any_address_is_a_variable() {
  int calls = 0;
  void *variable = &calls;
  Handover handover;
  OK(MXEnginePushAsync(hand_over, &handover, nullptr, &on_cpu, nullptr, 0, &variable, 1));
  for (int i = 0; i < 300; i++) {
    void *variables[] = {variable, reinterpret_cast<void *>(static_cast<intptr_t>(i))};
    OK(MXEnginePushSync(count, &calls, nullptr, &on_cpu, nullptr, 0, variables, 2));
  }
  CHECK(calls == 0);
  OnComplete on_complete = handover.get_future().get();
  on_complete();
  OK(MXNDArrayWaitAll());
  CHECK(calls == 300);
}

static void an_error_skips_what_follows() {
  NDArrayHandle array = counting(1, 1);
  int calls = 0;
  Handover handover;
  OK(MXEnginePushAsyncND(hand_over, &handover, nullptr, &on_cpu, nullptr, 0, &array, 1, nullptr, 0, "mine"));
  OK(MXEnginePushSyncND(count, &calls, nullptr, &on_cpu, nullptr, 0, &array, 1));
  OnComplete on_complete = handover.get_future().get();
  on_complete("error");
  on_complete();
  FAILS_WITH(MXNDArrayWaitToRead(array), "'mine' reported an error");
  CHECK(calls == 0);
  OK(MXNDArrayFree(array));
}

static void use_own_array(void *, void *array) {
  const float value = 7;
  OK(MXNDArraySyncCopyFromCPU(array, &value, 1));
  CHECK_VALUES(array, 7);
  OK(MXNDArrayWaitAll());
  add_one(array);
  FAILS_WITH(MXNDArrayWaitToRead(array), "behind its own operation");
}

static void a_function_may_call_the_library() {
  NDArrayHandle array = counting(1, 1);
  OK(MXEnginePushSyncND(use_own_array, array, nullptr, &on_cpu, nullptr, 0, &array, 1));
  CHECK_VALUES(array, 8);
  OK(MXNDArrayFree(array));
}

static void a_refused_parameter_is_deleted() {
  int deletions = 0;
  const Context on_gpu = {GPU, 0};
  auto deleter = [](void *deletions) { count(nullptr, deletions); };
  FAILS_WITH(MXEnginePushSync(nullptr, &deletions, deleter, &on_cpu, nullptr, 0, nullptr, 0), "null");
  FAILS_WITH(MXEnginePushSync(count, &deletions, deleter, &on_gpu, nullptr, 0, nullptr, 0), "gpu(0)");
  CHECK(deletions == 2);
}

int main(int argc, char **argv) {
  start(argc, argv);
  alarm(120);
  any_address_is_a_variable();
  an_error_skips_what_follows();
  a_function_may_call_the_library();
  a_refused_parameter_is_deleted();
}
