/* Classifies an image with an exported model, through the predictor API.
 *
 *   cc classify.c -o classify $(pkg-config --cflags --libs mxnet) -lm
 *   ./classify resnet-symbol.json resnet-0000.params photo.jpg [labels.txt]
 *
 * The model takes "data", a normalised 224x224 image, and gives a score for each class, as those of Gluon's
 * model zoo do. The labels are one to a line.
 */
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mxnet/c_api.h>
#include <mxnet/c_predict_api.h>
#include <nnvm/c_api.h>

enum { CPU = 1, SIDE = 224, INPUT_SIZE = 3 * SIDE * SIDE, SHOWN = 5 };

static void fail(const char *what, const char *cause) {
  fprintf(stderr, "classify: %s: %s\n", what, cause);
  exit(1);
}

static void check(int status) {
  if (status != 0) fail("MXNet failed", MXGetLastError());
}

/* The contents, with a NUL after them. */
static char *read_file(const char *path, int *size) {
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0) fail(path, "cannot be opened");
  long length = ftell(file);
  char *bytes = length >= 0 && length < INT_MAX ? calloc(length + 1, 1) : NULL;
  rewind(file);
  if (!bytes || fread(bytes, 1, length, file) != (size_t)length) fail(path, "cannot be read");
  fclose(file);
  if (size) *size = (int)length;
  return bytes;
}

/* Calls an operator on `input`, if there is one, and frees that. */
static NDArrayHandle apply(const char *name, NDArrayHandle input, int count, const char **keys,
                           const char **values) {
  OpHandle op;
  NDArrayHandle *outputs = NULL;
  int output_count = 0;
  check(NNGetOpHandle(name, &op));
  check(MXImperativeInvoke(op, input != NULL, &input, &output_count, &outputs, count, keys, values));
  NDArrayHandle output = outputs[0];
  check(MXNDArrayFree(input));
  return output;
}

#define TEXTS(...) ((const char *[]){__VA_ARGS__})

/* The middle of the image, prepared as ImageNet models expect. */
static void read_image(const char *path, float *input) {
  NDArrayHandle image = apply("_cvimread", NULL, 1, TEXTS("filename"), TEXTS(path));
  image = apply("_image_resize", image, 2, TEXTS("size", "keep_ratio"), TEXTS("256", "true"));

  int rank;
  const int *shape;
  char x[16], y[16], side[16];
  check(MXNDArrayGetShapeEx(image, &rank, &shape));
  snprintf(x, sizeof x, "%d", (shape[1] - SIDE) / 2);
  snprintf(y, sizeof y, "%d", (shape[0] - SIDE) / 2);
  snprintf(side, sizeof side, "%d", SIDE);
  image = apply("_image_crop", image, 4, TEXTS("x", "y", "width", "height"), TEXTS(x, y, side, side));

  image = apply("_image_to_tensor", image, 0, NULL, NULL);
  image = apply("_image_normalize", image, 2, TEXTS("mean", "std"),
                TEXTS("(0.485, 0.456, 0.406)", "(0.229, 0.224, 0.225)"));
  check(MXNDArraySyncCopyToCPU(image, input, INPUT_SIZE));
  check(MXNDArrayFree(image));
}

static PredictorHandle load_model(const char *symbol_path, const char *params_path) {
  int params_size;
  char *symbol = read_file(symbol_path, NULL), *params = read_file(params_path, &params_size);
  const uint32_t shape[] = {1, 3, SIDE, SIDE}, bounds[] = {0, 4};
  PredictorHandle model;
  check(MXPredCreate(symbol, params, params_size, CPU, 0, 1, TEXTS("data"), bounds, shape, &model));
  free(symbol);
  free(params);
  return model;
}

static uint32_t best_of(const float *scores, uint32_t count) {
  uint32_t best = 0;
  for (uint32_t i = 1; i < count; i++) best = scores[i] > scores[best] ? i : best;
  return best;
}

static const char *line_of(const char *text, uint32_t index) {
  for (; index > 0 && *text; text++) index -= *text == '\n';
  return text;
}

static void print_best(float *scores, uint32_t count, const char *labels) {
  float highest = scores[best_of(scores, count)], total = 0;
  for (uint32_t i = 0; i < count; i++) total += expf(scores[i] - highest);
  for (uint32_t place = 0; place < SHOWN && place < count; place++) {
    uint32_t best = best_of(scores, count);
    const char *label = line_of(labels, best);
    printf("%6.2f%%  %4u  %.*s\n", 100 * expf(scores[best] - highest) / total, best,
           (int)strcspn(label, "\r\n"), label);
    scores[best] = -INFINITY;
  }
}

int main(int argc, char **argv) {
  if (argc < 4 || argc > 5) fail("usage", "classify SYMBOL.json WEIGHTS.params IMAGE [LABELS.txt]");
  static float input[INPUT_SIZE];
  char *labels = argc == 5 ? read_file(argv[4], NULL) : NULL;
  read_image(argv[3], input);

  PredictorHandle model = load_model(argv[1], argv[2]);
  check(MXPredSetInput(model, "data", input, INPUT_SIZE));
  check(MXPredForward(model));

  uint32_t *shape, rank, count = 1;
  check(MXPredGetOutputShape(model, 0, &shape, &rank));
  for (uint32_t axis = 0; axis < rank; axis++) count *= shape[axis];
  float *scores = calloc(count, sizeof *scores);
  if (!scores) fail("the scores", "out of memory");
  check(MXPredGetOutput(model, 0, scores, count));
  print_best(scores, count, labels ? labels : "");

  free(scores);
  free(labels);
  check(MXPredFree(model));
  return 0;
}
