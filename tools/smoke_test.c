// Runs one kernel of each family on ones, and checks the sum of its result.
#include <math.h>
#include <mxnet/c_api.h>
#include <nnvm/c_api.h>
#include <stdio.h>
#include <stdlib.h>

#define LIST(...) ((const char *[]){__VA_ARGS__, NULL})
#define NONE ((const char *[]){NULL})

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", MXGetLastError());
  exit(1);
}

static NDArrayHandle call(const char *name, NDArrayHandle a, NDArrayHandle b, const char **keys,
                          const char **values) {
  OpHandle op;
  NDArrayHandle inputs[] = {a, b}, *outputs = NULL;
  int parameters = 0, count = 0;
  while (keys[parameters]) parameters++;
  check(NNGetOpHandle(name, &op));
  check(MXImperativeInvoke((void *)op, !!a + !!b, inputs, &count, &outputs, parameters, keys, values));
  return outputs[0];
}

static NDArrayHandle ones(const char *shape) { return call("_ones", NULL, NULL, LIST("shape"), LIST(shape)); }

static void expect(const char *what, NDArrayHandle array, double expected, double tolerance) {
  float sum;
  check(MXNDArraySyncCopyToCPU(call("sum", array, NULL, NONE, NONE), &sum, 1));
  if (fabs(sum - expected) <= tolerance * expected) return;
  fprintf(stderr, "%s sums to %g, not %g\n", what, sum, expected);
  exit(1);
}

int main(void) {
  NDArrayHandle square = ones("(64,64)"), images = ones("(1,32,18,18)");
  const char **convolution = LIST("kernel", "num_filter", "num_group", "no_bias");
  const char **dtype = LIST("dtype");
  expect("dot", call("dot", square, square, NONE, NONE), 64 * 4096, 0);
  expect("exp", call("exp", square, NULL, NONE, NONE), exp(1) * 4096, 1e-4);
  expect("floor", call("floor", square, NULL, NONE, NONE), 4096, 0);
  expect("softmax", call("softmax", square, NULL, NONE, NONE), 64, 1e-4);
  expect("sort", call("sort", square, NULL, NONE, NONE), 4096, 0);
  NDArrayHandle halves = call("Cast", square, NULL, dtype, LIST("float16"));
  expect("Cast", call("Cast", halves, NULL, dtype, LIST("float32")), 4096, 0);
  expect("Convolution", call("Convolution", images, ones("(32,32,3,3)"), convolution, LIST("(3,3)", "32", "1", "1")),
         32 * 256 * 288, 1e-4);
  expect("depthwise", call("Convolution", images, ones("(32,1,3,3)"), convolution, LIST("(3,3)", "32", "32", "1")),
         32 * 256 * 9, 1e-4);
  expect("Pooling", call("Pooling", images, NULL, LIST("kernel"), LIST("(3,3)")), 32 * 256, 0);
  expect("uniform", call("_random_uniform", NULL, NULL, LIST("shape"), LIST("4096")), 2048, 0.1);
  NDArrayHandle identity = call("_eye", NULL, NULL, LIST("N"), LIST("64"));
  expect("potrf", call("_linalg_potrf", identity, NULL, NONE, NONE), 64, 1e-6);
  return 0;
}
