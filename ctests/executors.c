/* Executors, and the monitors of executors and CachedOps. */
#include "check.h"

enum { NO_GRADIENT = 0, WRITE = 1, ADD = 3 };

static SymbolHandle product(void) { return combine("elemwise_mul", "product", variable("a"), variable("b")); }

static NDArrayHandle sole_output(ExecutorHandle executor) {
  uint32_t count;
  NDArrayHandle *outputs;
  OK(MXExecutorOutputs(executor, &count, &outputs));
  CHECK(count == 1);
  return outputs[0];
}

static void binding_to_given_arrays(void) {
  NDArrayHandle arguments[] = {counting(1, 3), counting(1, 3)}, head = counting(1, 3);
  NDArrayHandle gradients[] = {counting(1, 3), NULL};
  uint32_t requests[] = {ADD, NO_GRADIENT};
  ExecutorHandle plain, grouped, sharing;
  OK(MXExecutorBind(product(), CPU, 0, 2, arguments, gradients, requests, 0, NULL, &plain));
  NDArrayHandle output = sole_output(plain);
  OK(MXExecutorForward(plain, 1));
  CHECK_VALUES(output, 1, 4, 9);
  OK(MXExecutorBackward(plain, 1, &head));
  CHECK_VALUES(gradients[0], 2, 6, 12);

  const char *groups[] = {"unused"}, *description;
  const int devices[] = {CPU}, ids[] = {1};
  requests[0] = WRITE;
  OK(MXExecutorBindX(product(), CPU, 0, 1, groups, devices, ids, 2, arguments, gradients, requests, 0, NULL,
                     &grouped));
  OK(MXExecutorBindEX(product(), CPU, 0, 0, NULL, NULL, NULL, 2, arguments, gradients, requests, 0, NULL,
                      grouped, &sharing));
  OK(MXExecutorForward(sharing, 0));
  OK(MXExecutorBackwardEx(sharing, 1, &head, 0));
  CHECK_VALUES(gradients[0], 1, 4, 9);

  SymbolHandle graph;
  OK(MXExecutorPrint(grouped, &description));
  CHECK(strstr(description, "elemwise_mul"));
  OK(MXExecutorGetOptimizedSymbol(grouped, &graph));
  OK(MXSymbolSaveToJSON(graph, &description));
  CHECK(strstr(description, "product"));
  OK(MXExecutorFree(sharing));
  OK(MXExecutorFree(grouped));
  OK(MXExecutorFree(plain));
  CHECK_VALUES(output, 1, 4, 9);
}

struct Bound {
  uint32_t num_arguments, num_auxiliary;
  NDArrayHandle *arguments, *gradients, *auxiliary;
  ExecutorHandle executor;
};

static void check_rows(NDArrayHandle matrix, int rows) {
  int rank;
  const int *shape;
  OK(MXNDArrayGetShapeEx(matrix, &rank, &shape));
  CHECK(rank == 2 && shape[0] == rows);
}

/* The small network has the arguments x, fc_weight, bn_gamma and bn_beta. Only the weight gets a gradient. */
static void check_bound(const struct Bound *bound, int rows) {
  CHECK(bound->num_arguments == 4 && bound->num_auxiliary == 2);
  CHECK(!bound->gradients[0] && bound->gradients[1] && !bound->gradients[2]);
  NDArrayHandle x = bound->arguments[0], weight = bound->arguments[1], mean = bound->auxiliary[0];
  check_rows(x, rows);
  check_rows(weight, 4);
  CHECK_VALUES(mean, 0, 0, 0, 0);
  check_rows(sole_output(bound->executor), rows);
}

#define RESULTS(bound) \
  &bound.num_arguments, &bound.arguments, &bound.gradients, &bound.num_auxiliary, &bound.auxiliary

#define SIMPLE_BIND(function, lengths, bound)                                                            \
  function(small_network(), CPU, 0, 0, NULL, NULL, NULL, 1, trained, writes, 1, names, lengths, starts,  \
           0, NULL, NULL, 0, NULL, NULL, 0, NULL, &no_pool, NULL, NULL, NULL, NULL, RESULTS(bound), NULL, \
           &bound.executor)

#define RESHAPE(function, may_grow, lengths, old, bound)                                       \
  function(0, may_grow, CPU, 0, 0, NULL, NULL, NULL, 1, names, lengths, starts, RESULTS(bound), \
           old.executor, &bound.executor)

static void binding_to_new_arrays_and_reshaping(void) {
  const char *names[] = {"x"}, *trained[] = {"fc_weight"}, *writes[] = {"write"};
  const uint32_t starts[] = {0, 2}, two[] = {2, 5};
  const int three[] = {3, 5}, wider[] = {3, 6};
  const int64_t six[] = {6, 5};
  int no_pool = -1;
  struct Bound bound, reshaped;
  OK(SIMPLE_BIND(MXExecutorSimpleBindEx64, six, bound));
  check_bound(&bound, 6);
  OK(SIMPLE_BIND(MXExecutorSimpleBindEx, three, bound));
  check_bound(&bound, 3);
  OK(RESHAPE(MXExecutorReshape, 0, two, bound, reshaped));
  check_bound(&reshaped, 2);

  OK(SIMPLE_BIND(MXExecutorSimpleBind, two, bound));
  check_bound(&bound, 2);
  OK(RESHAPE(MXExecutorReshapeEx, 1, three, bound, reshaped));
  check_bound(&reshaped, 3);
  FAILS_WITH(RESHAPE(MXExecutorReshapeEx, 0, three, bound, reshaped), "allow_up_sizing");
  FAILS_WITH(RESHAPE(MXExecutorReshapeEx, 1, wider, bound, reshaped), "partial_shaping");
}

static char seen[256];

static void note(const char *name, NDArrayHandle array, void *state) {
  CHECK(state == seen);
  strcat(strcat(seen, name), " ");
  if (strstr(name, "output")) CHECK_VALUES(array, 1, 4, 9);
  OK(MXNDArrayFree(array));
}

static void note_with_operator(const char *name, const char *op_name, NDArrayHandle array) {
  CHECK_TEXT(op_name, "elemwise_mul");
  note(name, array, seen);
}

static void monitors(void) {
  NDArrayHandle arguments[] = {counting(1, 3), counting(1, 3)}, gradients[] = {NULL, NULL}, *outputs = NULL;
  uint32_t requests[] = {NO_GRADIENT, NO_GRADIENT};
  ExecutorHandle executor;
  OK(MXExecutorBind(product(), CPU, 0, 2, arguments, gradients, requests, 0, NULL, &executor));
  OK(MXExecutorSetMonitorCallback(executor, note, seen));
  OK(MXExecutorForward(executor, 0));
  OK(MXExecutorSetMonitorCallbackEX(executor, note, seen, true));
  OK(MXExecutorForward(executor, 0));
  CHECK_TEXT(seen, "product_output a product_lhs b product_rhs product_output ");

  CachedOpHandle cached;
  int count = 0;
  seen[0] = '\0';
  OK(MXCreateCachedOp(product(), &cached));
  OK(MXCachedOpRegisterOpHook(cached, note_with_operator, false));
  OK(MXInvokeCachedOp(cached, 2, arguments, &count, &outputs));
  CHECK(strstr(seen, "product_") == seen);
}

static void cutting_out_a_loop_body(void) {
  SymbolHandle body = combine("elemwise_add", "body", product(), variable("state")), *outer;
  const char **names;
  uint32_t num_names;
  int count;
  OK(MXSymbolSetAttr(body, "__subgraph_name__", "loop"));
  OK(MXSymbolCutSubgraph(body, &outer, &count));
  CHECK(count == 2);
  OK(MXSymbolListArguments(outer[0], &num_names, &names));
  CHECK_WORDS(names, num_names, "a b");
  OK(MXSymbolListArguments(body, &num_names, &names));
  CHECK_WORDS(names, num_names, "product_output state");
}

int main(int argc, char **argv) {
  uint32_t count;
  const char **names;
  start(argc, argv);
  /* MXNet cannot bind with groups until its operators have been listed. */
  OK(MXListAllOpNames(&count, &names));
  binding_to_given_arrays();
  binding_to_new_arrays_and_reshaping();
  monitors();
  cutting_out_a_loop_body();
  OK(MXNotifyShutdown());
  return 0;
}
