/* Only our library passes: predictors that run at the same time, and the causes of refusals. */
#include <pthread.h>

#include "model.h"

enum { THREADS = 6, PASSES = 500 };

struct Worker {
  pthread_t thread;
  PredictorHandle predictor;
  int first;
};

static void *predict_many(void *state) {
  const struct Worker *worker = state;
  for (int pass = worker->first; pass < worker->first + PASSES; pass++) {
    float x = (float)pass;
    SET_INPUT(worker->predictor, "x", x, 0, 1);
    OK(MXPredForward(worker->predictor));
    CHECK_OUTPUT(worker->predictor, 0, x + 3, 4 * x + 6);
  }
  return NULL;
}

static void threads_share_weights_and_nothing_else(const struct File *params) {
  PredictorHandle predictors[THREADS];
  struct Worker workers[THREADS];
  OK(MXPredCreateMultiThread(MODEL, params->bytes, params->size, CPU, 0, 1, INPUTS, BOUNDS, ONE_ROW, THREADS,
                             predictors));
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (struct Worker){.predictor = predictors[i], .first = i * PASSES};
    CHECK(pthread_create(&workers[i].thread, NULL, predict_many, &workers[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++) CHECK(pthread_join(workers[i].thread, NULL) == 0);

  SET_INPUT(predictors[0], "fc_weight", 0, 0, 7, 0, 0, 8);
  OK(MXPredFree(predictors[0]));
  OK(MXPredForward(predictors[1]));
  CHECK_OUTPUT(predictors[1], 0, 7, 8);
  FAILS_WITH(MXPredForward(predictors[0]), "already freed");
}

static void reshaping_leaves_the_old_predictor(const struct File *params) {
  PredictorHandle old, reshaped;
  const uint32_t too_wide[] = {1, 4};
  int dtypes[] = {-1, -1};
  OK(create(params, ONE_ROW, &old));
  SET_INPUT(old, "x", 1, 0, 0);
  FAILS_WITH(MXPredReshape(1, INPUTS, BOUNDS, too_wide, old, &reshaped), "weight");
  OK(MXPredReshape(1, INPUTS, BOUNDS, TWO_ROWS, old, &reshaped));
  SET_INPUT(reshaped, "x", 5, 5, 5, 5, 5, 5);
  OK(MXPredForward(old));
  CHECK_OUTPUT(old, 0, 1, 4);
  OK(MXPredGetOutputType(old, 1, dtypes));
  CHECK(dtypes[0] == FLOAT32 && dtypes[1] == -1);
}

static void refusals_name_their_cause(const char *folder, const struct File *params) {
  PredictorHandle predictor;
  const char *misspelt[] = {"data"};
  float values[3] = {0};
  struct File narrow = saved(folder, counting(2, 2), "arg:fc_weight"), cut = *params;
  struct File other = saved(folder, counting(2, 3), "arg:other");
  struct File unnamed = saved(folder, counting(2, 3), NULL);
  cut.size -= 30;
  FAILS_WITH(create(&narrow, ONE_ROW, &predictor), "'fc_weight' must be");
  FAILS_WITH(create(&cut, ONE_ROW, &predictor), "truncated");
  FAILS_WITH(create(&unnamed, ONE_ROW, &predictor), "no names");
  FAILS_WITH(create(params, NULL, &predictor), "`input_shape_data` is null");
  FAILS_WITH(MXPredCreate(MODEL, params->bytes, params->size, CPU, 0, 1, misspelt, BOUNDS, ONE_ROW,
                          &predictor),
             "the shape of 'x' must be given");

  OK(create(&other, ONE_ROW, &predictor));
  FAILS_WITH(MXPredSetInput(predictor, "data", values, 3), "the inputs are x");
  FAILS_WITH(MXPredForward(predictor), "lack 'fc_weight'");
  FAILS_WITH(MXPredGetOutput(predictor, 0, values, 2), "until a forward pass");
  SET_INPUT(predictor, "fc_weight", 1, 1, 1, 2, 2, 2);
  SET_INPUT(predictor, "x", 1, 2, 3);
  OK(MXPredForward(predictor));
  CHECK_OUTPUT(predictor, 0, 6, 12);
}

static void a_list_converts_to_floats(const char *folder) {
  const int32_t integers[] = {1, -2, 3};
  NDArrayHandle array;
  OK(MXNDArrayCreateEx(ONE_ROW, 2, CPU, 0, 0, INT32, &array));
  OK(MXNDArraySyncCopyFromCPU(array, integers, 3));
  struct File file = saved(folder, array, "counts");
  NDListHandle list;
  const char *name;
  const float *values;
  const uint32_t *shape;
  uint32_t count, rank;
  OK(MXNDListCreate(file.bytes, file.size, &list, &count));
  OK(MXNDListGet(list, 0, &name, &values, &shape, &rank));
  CHECK(values[1] == -2);
}

int main(int argc, char **argv) {
  const char *folder = start(argc, argv);
  // As Gluon names it, without "arg:".
  struct File params = saved(folder, counting(2, 3), "fc_weight");
  threads_share_weights_and_nothing_else(&params);
  reshaping_leaves_the_old_predictor(&params);
  refusals_name_their_cause(folder, &params);
  a_list_converts_to_floats(folder);
}
