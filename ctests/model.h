/* A saved model for the predictor's tests. Its outputs are relu(x W') and x W', where W is 1 2 3 / 4 5 6. */
#ifndef CTESTS_MODEL_H_
#define CTESTS_MODEL_H_

#include "check.h"

/* The wheel's header uses these without including them. */
#include <stdbool.h>
#include <stdint.h>

#include <mxnet/c_predict_api.h>

static const char MODEL[] =
    "{\"nodes\": ["
    "{\"op\": \"null\", \"name\": \"x\", \"inputs\": []},"
    "{\"op\": \"null\", \"name\": \"fc_weight\", \"inputs\": []},"
    "{\"op\": \"FullyConnected\", \"name\": \"fc\", \"inputs\": [[0, 0, 0], [1, 0, 0]],"
    " \"attrs\": {\"num_hidden\": \"2\", \"no_bias\": \"True\"}},"
    "{\"op\": \"relu\", \"name\": \"act\", \"inputs\": [[2, 0, 0]]}],"
    "\"arg_nodes\": [0, 1], \"heads\": [[3, 0, 0], [2, 0, 0]],"
    "\"attrs\": {\"mxnet_version\": [\"int\", 10901]}}";

static const char *INPUTS[] = {"x"};
static const uint32_t BOUNDS[] = {0, 2}, ONE_ROW[] = {1, 3}, TWO_ROWS[] = {2, 3};

struct File {
  char bytes[512];
  int size;
};

static inline struct File saved(const char *folder, NDArrayHandle array, const char *name) {
  struct File file;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/predictor.params", folder);
  OK(MXNDArraySave(path, 1, &array, name ? &name : NULL));
  FILE *stream = fopen(path, "rb");
  CHECK(stream);
  file.size = (int)fread(file.bytes, 1, sizeof file.bytes, stream);
  CHECK(feof(stream) && fclose(stream) == 0);
  return file;
}

static inline int create(const struct File *params, const uint32_t *shape, PredictorHandle *out) {
  return MXPredCreate(MODEL, params->bytes, params->size, CPU, 0, 1, INPUTS, BOUNDS, shape, out);
}

#define SET_INPUT(predictor, name, ...)                           \
  do {                                                            \
    const float values_[] = {__VA_ARGS__};                        \
    OK(MXPredSetInput(predictor, name, values_, COUNT(values_))); \
  } while (0)

#define CHECK_OUTPUT(predictor, index, ...)                        \
  do {                                                             \
    const float wanted_[] = {__VA_ARGS__};                         \
    float found_[COUNT(wanted_)];                                  \
    OK(MXPredGetOutput(predictor, index, found_, COUNT(wanted_))); \
    CHECK(memcmp(found_, wanted_, sizeof found_) == 0);            \
  } while (0)

#endif
