/* The predictor API. */
#include "model.h"

static void check_shape(PredictorHandle predictor, uint32_t index, uint32_t rows) {
  uint32_t *shape, rank;
  OK(MXPredGetOutputShape(predictor, index, &shape, &rank));
  CHECK(rank == 2 && shape[0] == rows && shape[1] == 2);
}

static void predicting_and_reshaping(const struct File *params) {
  PredictorHandle first, second;
  OK(create(params, ONE_ROW, &first));
  check_shape(first, 1, 1);
  SET_INPUT(first, "x", 2, 0, -1);
  OK(MXPredForward(first));
  CHECK_OUTPUT(first, 0, 0, 2);
  CHECK_OUTPUT(first, 1, -1, 2);

  float values[4] = {0};
  FAILS(MXPredSetInput(first, "y", values, 3));
  FAILS(MXPredSetInput(first, "x", values, 4));
  FAILS(MXPredGetOutput(first, 2, values, 2));
  FAILS(MXPredGetOutput(first, 0, values, 3));

  OK(MXPredReshape(1, INPUTS, BOUNDS, TWO_ROWS, first, &second));
  OK(MXPredFree(first));
  check_shape(second, 0, 2);
  SET_INPUT(second, "x", 1, 0, 0, 0, 0, 1);
  for (int step = 0, left = 1; left != 0; step++) OK(MXPredPartialForward(second, step, &left));
  CHECK_OUTPUT(second, 0, 1, 4, 3, 6);

  SET_INPUT(second, "fc_weight", 9, 0, 8, 7, 0, 6);
  OK(MXPredForward(second));
  CHECK_OUTPUT(second, 0, 9, 7, 8, 6);
  OK(MXPredFree(second));
}

static void choosing_outputs(const struct File *params) {
  const char *inner[] = {"fc"}, *absent[] = {"absent"};
  PredictorHandle predictor;
  FAILS(MXPredCreatePartialOut(MODEL, params->bytes, params->size, CPU, 0, 1, INPUTS, BOUNDS, ONE_ROW, 1,
                               absent, &predictor));
  OK(MXPredCreatePartialOut(MODEL, params->bytes, params->size, CPU, 0, 1, INPUTS, BOUNDS, ONE_ROW, 1, inner,
                            &predictor));
  SET_INPUT(predictor, "x", 2, 0, -1);
  OK(MXPredForward(predictor));
  CHECK_OUTPUT(predictor, 0, -1, 2);
  OK(MXPredFree(predictor));
}

static void computing_in_doubles(const char *folder) {
  const double weights[] = {1, 2, 3, 4, 5, 6}, input[] = {1e-12, 0, 0};
  const int dtypes[] = {FLOAT64};
  NDArrayHandle array;
  OK(MXNDArrayCreateEx(TWO_ROWS, 2, CPU, 0, 0, FLOAT64, &array));
  OK(MXNDArraySyncCopyFromCPU(array, weights, 6));
  struct File params = saved(folder, array, "arg:fc_weight");

  PredictorHandle predictor;
  int dtype;
  double output[2];
  FAILS(create(&params, ONE_ROW, &predictor));
  OK(MXPredCreateEx(MODEL, params.bytes, params.size, CPU, 0, 1, INPUTS, BOUNDS, ONE_ROW, 1, INPUTS, dtypes,
                    &predictor));
  OK(MXPredGetOutputType(predictor, 0, &dtype));
  OK(MXPredSetInput(predictor, "x", (const float *)input, 3));
  OK(MXPredForward(predictor));
  OK(MXPredGetOutput(predictor, 0, (float *)output, 2));
  CHECK(dtype == FLOAT64 && output[0] == 1e-12 && output[1] == 4e-12);
  OK(MXPredFree(predictor));
}

static void one_for_each_thread(const struct File *params) {
  PredictorHandle predictors[2];
  OK(MXPredCreateMultiThread(MODEL, params->bytes, params->size, CPU, 0, 1, INPUTS, BOUNDS, ONE_ROW, 2,
                             predictors));
  for (int i = 0; i < 2; i++) {
    SET_INPUT(predictors[i], "x", 1, (float)i, 0);
    OK(MXPredForward(predictors[i]));
  }
  CHECK_OUTPUT(predictors[0], 0, 1, 4);
  CHECK_OUTPUT(predictors[1], 0, 3, 9);
  for (int i = 0; i < 2; i++) OK(MXPredFree(predictors[i]));
}

static void note_product(const char *name, NDArrayHandle array, void *seen) {
  if (strcmp(name, "fc_output") == 0) *(NDArrayHandle *)seen = array;
  else OK(MXNDArrayFree(array));
}

static void monitoring(const struct File *params) {
  PredictorHandle predictor;
  NDArrayHandle seen = NULL;
  OK(create(params, ONE_ROW, &predictor));
  OK(MXPredSetMonitorCallback(predictor, note_product, &seen, true));
  SET_INPUT(predictor, "x", 2, 0, -1);
  OK(MXPredForward(predictor));
  CHECK_OUTPUT(predictor, 0, 0, 2);
  CHECK_VALUES(seen, -1, 2);
  OK(MXPredFree(predictor));
}

static void listing_arrays(const struct File *file, const char *wanted_name) {
  NDListHandle list;
  const char *name;
  const float *values;
  const uint32_t *shape;
  uint32_t count, rank;
  FAILS(MXNDListCreate(file->bytes, file->size - 1, &list, &count));
  OK(MXNDListCreate(file->bytes, file->size, &list, &count));
  OK(MXNDListGet(list, 0, &name, &values, &shape, &rank));
  CHECK(count == 1 && rank == 2 && shape[0] == 2 && shape[1] == 3 && values[0] == 1 && values[5] == 6);
  CHECK_TEXT(name, wanted_name);
  FAILS(MXNDListGet(list, 1, &name, &values, &shape, &rank));
  OK(MXNDListFree(list));
}

int main(int argc, char **argv) {
  // The original makes predictors for several threads only on this engine, and fuses what a monitor would see.
  setenv("MXNET_ENGINE_TYPE", "NaiveEngine", 1);
  setenv("MXNET_SUBGRAPH_BACKEND", "NONE", 1);
  const char *folder = start(argc, argv);
  struct File params = saved(folder, counting(2, 3), "arg:fc_weight");
  struct File unnamed = saved(folder, counting(2, 3), NULL);
  predicting_and_reshaping(&params);
  choosing_outputs(&params);
  computing_in_doubles(folder);
  one_for_each_thread(&params);
  monitoring(&params);
  listing_arrays(&params, "arg:fc_weight");
  listing_arrays(&unnamed, "");
}
