/* Operators, autograd and CachedOp. */
#include "check.h"

enum { WRITE = 1, ADD = 3 };

static NDArrayHandle multiply(NDArrayHandle a, NDArrayHandle b) {
  NDArrayHandle inputs[] = {a, b}, *outputs = NULL;
  int count = 0;
  OK(MXImperativeInvoke(op("elemwise_mul"), 2, inputs, &count, &outputs, 0, NULL, NULL));
  CHECK(count == 1);
  return outputs[0];
}

static void invocation(void) {
  NDArrayHandle x = counting(1, 3), targets[] = {x, x}, *outputs = targets,
                mismatched[] = {x, counting(1, 2)};
  const char *keys[] = {"scalar"}, *values[] = {"10"};
  const int *storage_types;
  int count = 1;
  CHECK_VALUES(multiply(x, x), 1, 4, 9);
  OK(MXImperativeInvokeEx(op("_plus_scalar"), 1, &x, &count, &outputs, 1, keys, values, &storage_types));
  CHECK(count == 1 && outputs == targets && targets[0] == x && storage_types[0] == 0);
  CHECK_VALUES(x, 11, 12, 13);

  OK(MXNDArrayCreateNone(&targets[0]));
  OK(MXImperativeInvoke(op("_plus_scalar"), 1, &x, &count, &outputs, 1, keys, values));
  CHECK_VALUES(targets[0], 21, 22, 23);
  count = 2;
  FAILS(MXImperativeInvoke(op("_plus_scalar"), 1, &x, &count, &outputs, 1, keys, values));
  outputs = NULL;
  FAILS(MXImperativeInvoke(op("elemwise_add"), 2, mismatched, &count, &outputs, 0, NULL, NULL));
}

static float draw(void) {
  const char *keys[] = {"shape"}, *values[] = {"(1,)"};
  NDArrayHandle *outputs = NULL;
  int count = 0;
  float value;
  OK(MXImperativeInvoke(op("_random_uniform"), 0, NULL, &count, &outputs, 1, keys, values));
  OK(MXNDArraySyncCopyToCPU(outputs[0], &value, 1));
  return value;
}

static void seeds_give_the_same_numbers_on_any_number_of_threads(void) {
  OK(MXRandomSeed(7));
  const float first = draw();
  CHECK(draw() != first);
  OK(MXSetNumOMPThreads(1));
  OK(MXRandomSeed(7));
  CHECK(draw() == first);
  OK(MXRandomSeedContext(7, CPU, 0));
  const float of_context = draw();
  OK(MXRandomSeedContext(7, CPU, 0));
  CHECK(draw() == of_context && draw() != of_context);
}

static void set_recording(int on) {
  int previous;
  bool current;
  OK(MXAutogradSetIsRecording(on, &previous));
  OK(MXAutogradIsRecording(&current));
  CHECK(previous == !on && current == on);
  OK(MXAutogradSetIsTraining(on, &previous));
  OK(MXAutogradIsTraining(&current));
  CHECK(previous == !on && current == on);
}

static NDArrayHandle recorded_square(NDArrayHandle x) {
  set_recording(1);
  NDArrayHandle square = multiply(x, x);
  set_recording(0);
  return square;
}

static void gradients_in_buffers(void) {
  NDArrayHandle x = counting(1, 2), buffer = counting(1, 2), head = counting(1, 2), gradient, detached;
  uint32_t request = WRITE;
  int fresh;
  OK(MXNDArrayGetGrad(x, &gradient));
  CHECK(gradient == NULL);
  OK(MXAutogradMarkVariables(1, &x, &request, &buffer));
  NDArrayHandle y = recorded_square(x);
  OK(MXAutogradBackward(1, &y, &head, 1));
  CHECK_VALUES(buffer, 2, 8);
  OK(MXNDArrayDetach(y, &detached));
  FAILS(MXAutogradComputeGradient(1, &detached));
  OK(MXAutogradComputeGradient(1, &y));
  OK(MXNDArrayGetGrad(x, &gradient));
  CHECK_VALUES(gradient, 2, 4);
  FAILS(MXAutogradComputeGradient(1, &y));

  OK(MXNDArrayGetGradState(x, &fresh));
  CHECK(fresh == 1);
  OK(MXNDArraySetGradState(x, 0));
  OK(MXNDArrayGetGradState(x, &fresh));
  CHECK(fresh == 0);

  request = ADD;
  OK(MXAutogradMarkVariables(1, &x, &request, &buffer));
  y = recorded_square(x);
  head = NULL;
  OK(MXAutogradBackward(1, &y, &head, 0));
  CHECK_VALUES(buffer, 4, 8);
}

static void gradients_returned(void) {
  NDArrayHandle x = counting(1, 2), buffer = counting(1, 2), *gradients;
  uint32_t request = WRITE, count;
  int *storage_types;
  SymbolHandle tape;
  const char **names;
  OK(MXAutogradMarkVariables(1, &x, &request, &buffer));
  NDArrayHandle y = recorded_square(x);
  OK(MXAutogradGetSymbol(y, &tape));
  OK(MXSymbolListArguments(tape, &count, &names));
  CHECK(count == 1);
  OK(MXAutogradBackwardEx(1, &y, NULL, 1, &x, 0, 0, 1, &gradients, &storage_types));
  CHECK(storage_types[0] == 0);
  CHECK_VALUES(gradients[0], 2, 4);
  CHECK_VALUES(buffer, 1, 2);
}

static void cached_ops(void) {
  SymbolHandle a = variable("a"),
               graph = combine("elemwise_add", "sum", combine("elemwise_mul", "square", a, a), variable("b"));
  const char *keys[] = {"data_indices", "param_indices"}, *values[] = {"[0]", "[1]"};
  CachedOpHandle ops[4];
  OK(MXCreateCachedOp(graph, &ops[0]));
  OK(MXCreateCachedOpEx(graph, 2, keys, values, &ops[1]));
  OK(MXCreateCachedOpEX(graph, 2, keys, values, &ops[2], false));
  OK(MXCreateCachedOpEX(graph, 2, keys, values, &ops[3], true));
  OK(MXSymbolFree(graph));
  for (size_t i = 0; i < COUNT(ops); i++) {
    NDArrayHandle inputs[] = {counting(1, 3), counting(1, 3)}, target = counting(1, 3), *outputs = NULL;
    const int *storage_types;
    int count = 0;
    OK(MXInvokeCachedOp(ops[i], 2, inputs, &count, &outputs));
    CHECK(count == 1);
    CHECK_VALUES(outputs[0], 2, 6, 12);
    inputs[1] = outputs[0];
    outputs = &target;
    OK(MXInvokeCachedOpEx(ops[i], 2, inputs, &count, &outputs, &storage_types));
    CHECK(storage_types[0] == 0);
    CHECK_VALUES(target, 3, 10, 21);
    FAILS(MXInvokeCachedOp(ops[i], 1, inputs, &count, &outputs));
    OK(MXFreeCachedOp(ops[i]));
  }
}

int main(int argc, char **argv) {
  start(argc, argv);
  invocation();
  seeds_give_the_same_numbers_on_any_number_of_threads();
  gradients_in_buffers();
  gradients_returned();
  cached_ops();
  OK(MXNotifyShutdown());
}
