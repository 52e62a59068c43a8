// Functions that the engine schedules among the operations on arrays.
#include <atomic>
#include <thread>

#include "check.h"
#include "pushed.h"

static std::atomic<int> deletions;

static void count_deletion(void *) { deletions++; }

static void double_both(void *run_context, void *data) {
  CHECK(static_cast<Context *>(run_context)->type == CPU);
  for (int i = 0; i < 2; i++) static_cast<float *>(data)[i] *= 2;
}

static void a_function_takes_its_turn() {
  NDArrayHandle array = counting(1, 2);
  void *data;
  OK(MXNDArrayGetData(array, &data));
  add_one(array);
  OK(MXEnginePushSyncND(double_both, data, count_deletion, &on_cpu, nullptr, 0, &array, 1));
  add_one(array);
  CHECK_VALUES(array, 5, 7);
  OK(MXNDArrayFree(array));
}

static void later_work_waits_for_the_completion() {
  NDArrayHandle array = counting(1, 2), source = counting(1, 1);
  void *data;
  static Handover handover;
  OK(MXNDArrayGetData(array, &data));
  OK(MXEnginePushAsyncND(hand_over, &handover, count_deletion, &on_cpu, &source, 1, &array, 1));
  OK(MXNDArrayFree(source));
  add_one(array);
  std::thread finisher([&] {
    OnComplete on_complete = handover.get_future().get();
    static_cast<float *>(data)[0] = 10;
    on_complete();
  });
  CHECK_VALUES(array, 11, 3);
  finisher.join();
  OK(MXNDArrayFree(array));
}

static void no_variables_and_bad_counts() {
  float data[] = {1, 2};
  static Handover handover;
  OK(MXEnginePushSync(double_both, data, count_deletion, &on_cpu, nullptr, 0, nullptr, 0));
  OK(MXEnginePushAsync(hand_over, &handover, count_deletion, &on_cpu, nullptr, 0, nullptr, 0));
  handover.get_future().get()();
  OK(MXNDArrayWaitAll());
  CHECK(data[1] == 4);
  FAILS(MXEnginePushSync(double_both, data, nullptr, &on_cpu, nullptr, -1, nullptr, 0));
  FAILS(MXEnginePushAsync(hand_over, data, nullptr, &on_cpu, nullptr, 0, nullptr, -1));
}

int main(int argc, char **argv) {
  start(argc, argv);
  a_function_takes_its_turn();
  later_work_waits_for_the_completion();
  no_variables_and_bad_counts();
  // A deleter may follow the end of the wait.
  alarm(60);
  while (deletions < 4) std::this_thread::yield();
  CHECK(deletions == 4);
}
