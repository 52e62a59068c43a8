/* Building, inspecting and saving symbols. */
#include "check.h"

#define CHECK_LISTED(list, symbol, wanted) \
  do {                                     \
    uint32_t count_;                       \
    const char **names_;                   \
    OK(list(symbol, &count_, &names_));    \
    CHECK_WORDS(names_, count_, wanted);   \
  } while (0)

static const char *value_for(const char **pairs, uint32_t count, const char *key) {
  for (uint32_t i = 0; i < count; i++)
    if (strcmp(pairs[2 * i], key) == 0) return pairs[2 * i + 1];
  return "(absent)";
}

static void listings(void) {
  SymbolHandle net = small_network(), *inputs;
  const char **names;
  uint32_t count;
  int uses;
  CHECK_LISTED(MXSymbolListArguments, net, "x fc_weight bn_gamma bn_beta");
  CHECK_LISTED(MXSymbolListAuxiliaryStates, net, "bn_moving_mean bn_moving_var");
  CHECK_LISTED(MXSymbolListOutputs, net, "bn_output");
  OK(NNSymbolListInputNames(net, 0, &count, &names));
  CHECK_WORDS(names, count, "x fc_weight bn_gamma bn_beta bn_moving_mean bn_moving_var");
  OK(NNSymbolListInputVariables(net, 2, &count, &inputs));
  CHECK(count == 2);
  CHECK_LISTED(NNSymbolListOutputNames, inputs[1], "bn_moving_var");
  SymbolHandle x = variable("x");
  OK(MXSymbolGetInputSymbols(combine("elemwise_add", "twice", x, x), &inputs, &uses));
  CHECK(uses == 2);
  CHECK_LISTED(MXSymbolListOutputs, inputs[1], "x");
}

/* The MX and NN families have the same functions under two names. */
#define CHECK_PARTS(family)                                                                             \
  do {                                                                                                  \
    SymbolHandle both[] = {small_network(), NULL}, group, part;                                         \
    uint32_t count;                                                                                     \
    const char *text;                                                                                   \
    OK(family##SymbolCreateVariable("y", &both[1]));                                                    \
    OK(family##SymbolCreateGroup(2, both, &group));                                                     \
    OK(family##SymbolGetNumOutputs(group, &count));                                                     \
    CHECK(count == 2);                                                                                  \
    FAILS(family##SymbolGetOutput(group, 2, &part));                                                    \
    OK(family##SymbolGetOutput(group, 1, &part));                                                       \
    OK(family##SymbolPrint(part, &text));                                                               \
    CHECK_TEXT(text, "Variable:y\n");                                                                   \
    OK(family##SymbolGetChildren(group, &part));                                                        \
    CHECK_LISTED(MXSymbolListOutputs, part, "fc_output bn_gamma bn_beta bn_moving_mean bn_moving_var"); \
    OK(family##SymbolGetOutput(part, 0, &part));                                                        \
    OK(family##SymbolGetInternals(part, &part));                                                        \
    CHECK_LISTED(MXSymbolListOutputs, part, "x fc_weight fc_output");                                   \
    OK(family##SymbolCopy(both[1], &part));                                                             \
    OK(MXSymbolSetAttr(both[1], "name", "z"));                                                          \
    CHECK_LISTED(MXSymbolListOutputs, group, "bn_output z");                                            \
    CHECK_LISTED(MXSymbolListOutputs, part, "y");                                                       \
  } while (0)

static void attributes(void) {
  SymbolHandle x = variable("x"), alias, sum = combine("elemwise_add", "sum", x, x);
  const char *keys[] = {"__a__", "__b__"}, *values[] = {"1", "2"}, *value, **pairs;
  uint32_t count;
  int found;
  OK(MXShallowCopySymbol(x, &alias));
  OK(MXSymbolSetAttr(alias, "lr_mult", "0.5"));
  OK(NNSymbolSetAttrs(sum, 2, keys, values));
  FAILS(MXSymbolSetAttr(sum, "weight_lr_mult", "2"));

  OK(MXSymbolGetName(sum, &value, &found));
  CHECK(found && strcmp(value, "sum") == 0);
  OK(MXSymbolGetAttr(x, "lr_mult", &value, &found));
  CHECK(found && strcmp(value, "0.5") == 0);
  OK(NNSymbolGetAttr(x, "lr_mult", &value, &found));
  CHECK(!found);
  OK(NNSymbolGetAttr(sum, "__b__", &value, &found));
  CHECK(found && strcmp(value, "2") == 0);

  OK(MXSymbolListAttrShallow(x, &count, &pairs));
  CHECK_WORDS(pairs, 2 * count, "__lr_mult__ 0.5 lr_mult 0.5");
  OK(NNSymbolListAttrs(x, 1, &count, &pairs));
  CHECK_WORDS(pairs, 2 * count, "__lr_mult__ 0.5");
  OK(MXSymbolListAttr(sum, &count, &pairs));
  CHECK(count == 4);
  CHECK_TEXT(value_for(pairs, count, "x$lr_mult"), "0.5");
  OK(NNSymbolListAttrs(sum, 0, &count, &pairs));
  CHECK(count == 3);
  CHECK_TEXT(value_for(pairs, count, "sum$__a__"), "1");
}

static void recomposition(void) {
  SymbolHandle net = small_network(), z = variable("z"), atomic;
  const char *known[] = {"x"}, *unknown[] = {"y"};
  FAILS(MXSymbolCompose(net, NULL, 1, unknown, &z));
  OK(MXSymbolCompose(net, "renamed", 1, known, &z));
  CHECK_LISTED(MXSymbolListArguments, net, "z fc_weight bn_gamma bn_beta");
  CHECK_LISTED(MXSymbolListOutputs, net, "renamed_output");
  OK(MXGenAtomicSymbolFromSymbol(net, &atomic));
  OK(MXSymbolCompose(atomic, "again", 1, NULL, &z));
  CHECK_LISTED(MXSymbolListArguments, atomic, "z again_gamma again_beta");
  OK(NNAddControlDeps(atomic, variable("first")));
  CHECK_LISTED(MXSymbolListArguments, atomic, "z again_gamma again_beta first");
}

static void json(const char *folder) {
  SymbolHandle x = variable("x"), loaded, stripped;
  const char *text,
      *wanted =
          "{\n  \"nodes\": [\n"
          "    {\n      \"op\": \"null\", \n      \"name\": \"x\", \n      \"inputs\": []\n    }, \n"
          "    {\n      \"op\": \"elemwise_add\", \n      \"name\": \"sum\", \n"
          "      \"inputs\": [[0, 0, 0], [0, 0, 0]]\n    }\n  ], \n"
          "  \"arg_nodes\": [0], \n  \"node_row_ptr\": [0, 1, 2], \n  \"heads\": [[1, 0, 0]], \n"
          "  \"attrs\": {\"mxnet_version\": [\"int\", 10901]}\n}";
  char path[PATH_MAX];
  OK(MXSymbolSaveToJSON(combine("_plus", "sum", x, x), &text));
  CHECK_TEXT(text, wanted);
  FAILS(MXSymbolCreateFromJSON("{\"nodes\": [", &loaded));

  snprintf(path, sizeof path, "%s/symbol.json", folder);
  OK(MXSymbolCreateFromJSON(wanted, &loaded));
  OK(MXSymbolRemoveAmpCast(loaded, &stripped));
  OK(MXSymbolSaveToFile(stripped, path));
  OK(MXSymbolCreateFromFile(path, &loaded));
  OK(MXSymbolSaveToJSON(loaded, &text));
  CHECK_TEXT(text, wanted);
  OK(remove(path));
  FAILS_WITH(MXSymbolCreateFromFile(path, &loaded), "symbol.json");
}

static void there_is_no_symbolic_gradient(void) {
  const char *name = "x";
  SymbolHandle gradient;
  FAILS_WITH(MXSymbolGrad(small_network(), 1, &name, &gradient), "not implemented");
}

int main(int argc, char **argv) {
  const char *folder = start(argc, argv);
  listings();
  CHECK_PARTS(MX);
  CHECK_PARTS(NN);
  attributes();
  recomposition();
  json(folder);
  there_is_no_symbolic_gradient();
}
