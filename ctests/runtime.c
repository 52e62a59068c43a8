/* Errors, settings, and the registry of operators. */
#include <mxnet/c_api_test.h>

#include "check.h"

static void errors(void) {
  OpHandle handle;
  FAILS_WITH(NNGetOpHandle("no_such_operator", &handle), "no_such_operator");
  CHECK(strstr(NNGetLastError(), "no_such_operator"));
  NNAPISetLastError("mine");
  CHECK_TEXT(NNGetLastError(), "mine");
}

static void version_and_features(void) {
  int version, gpus;
  uint64_t free_bytes, total_bytes;
  int free_narrow, total_narrow;
  const struct LibFeature *features;
  size_t count;
  OK(MXGetVersion(&version));
  CHECK(version == 10901);
  OK(MXLibInfoFeatures(&features, &count));
  CHECK(count == 32);
  CHECK_TEXT(features[31].name, "TVM_OP");
  CHECK(!features[31].enabled);
  OK(MXGetGPUCount(&gpus));
  CHECK(gpus == 0);
  FAILS(MXGetGPUMemoryInformation64(0, &free_bytes, &total_bytes));
  FAILS(MXGetGPUMemoryInformation(0, &free_narrow, &total_narrow));
}

static void settings_return_their_previous_values(void) {
  int previous, current;
  OK(MXSetIsNumpyShape(1, &previous));
  CHECK(previous == 0);
  OK(MXSetIsNumpyShape(2, &previous));
  CHECK(previous == 1);
  OK(MXIsNumpyShape(&current));
  CHECK(current == 2);
  OK(MXSetIsNumpyShape(0, &previous));
  OK(MXIsNumpyShape(&current));
  CHECK(previous == 1 && current == 0);
  OK(MXEngineSetBulkSize(7, &previous));
  OK(MXEngineSetBulkSize(previous, &current));
  CHECK(current == 7);
}

static void environment_and_roles(void) {
  const char *value;
  int worker, server, scheduler;
  const char *roles[] = {"server", "scheduler", NULL};
  for (int i = 0; i < 3; i++) {
    OK(MXSetEnv("DMLC_ROLE", roles[i]));
    OK(MXGetEnv("DMLC_ROLE", &value));
    CHECK(roles[i] ? strcmp(value, roles[i]) == 0 : value == NULL);
    OK(MXKVStoreIsServerNode(&server));
    OK(MXKVStoreIsSchedulerNode(&scheduler));
    OK(MXKVStoreIsWorkerNode(&worker));
    CHECK(server == (i == 0) && scheduler == (i == 1) && worker == (i == 2));
  }
}

static void operators(void) {
  uint32_t count, other_count;
  const char **names, **types, **docs, *name, *doc, *counter, *return_type;
  AtomicSymbolCreator *creators;
  int found = 0;
  OK(MXListAllOpNames(&count, &names));
  OK(NNListAllOpNames(&other_count, &names));
  CHECK(count >= 902 && count == other_count);
  for (uint32_t i = 0; i < count; i++) found += op(names[i]) == op("Concat");
  CHECK(found == 3);

  OK(NNListUniqueOps(&other_count, &creators));
  OK(MXSymbolListAtomicSymbolCreators(&count, &creators));
  CHECK(count >= 621 && count == other_count);
  for (uint32_t i = 0; i < count; i++) {
    OK(MXSymbolGetAtomicSymbolName(creators[i], &name));
    CHECK(op(name) == creators[i]);
  }

  OK(MXSymbolGetAtomicSymbolInfo(op("concat"), &name, &doc, &count, &names, &types, &docs, &counter,
                                 &return_type));
  CHECK_TEXT(name, "Concat");
  CHECK_WORDS(names, count, "data num_args dim");
  CHECK_TEXT(types[0], "NDArray-or-Symbol[]");
  CHECK_TEXT(counter, "num_args");
  OK(NNGetOpInfo(op("FullyConnected"), &name, &doc, &count, &names, &types, &docs, NULL));
  CHECK_WORDS(names, count, "data weight bias num_hidden no_bias flatten");
  CHECK_TEXT(types[4], "boolean, optional, default=0");
  CHECK(*doc && *docs[4]);
}

static void kinds_of_iterator(void) {
  uint32_t count, num_args;
  DataIterCreator *creators;
  const char *name, *doc, **names, **types, **docs;
  int found = 0;
  OK(MXListDataIters(&count, &creators));
  for (uint32_t i = 0; i < count; i++) {
    OK(MXDataIterGetIterInfo(creators[i], &name, &doc, &num_args, &names, &types, &docs));
    found += strcmp(name, "CSVIter") == 0;
  }
  CHECK(count == 9 && found == 1);
}

int main(int argc, char **argv) {
  start(argc, argv);
  errors();
  version_and_features();
  settings_return_their_previous_values();
  environment_and_roles();
  operators();
  kinds_of_iterator();
  OK(MXNotifyShutdown());
}
