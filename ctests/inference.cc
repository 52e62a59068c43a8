// Shape and dtype inference, in every width.
#include <array>
#include <vector>

#include "check.h"

namespace {

using Shapes = std::vector<std::vector<int64_t>>;

struct Inferred {
  int status, complete;
  Shapes arguments, outputs, auxiliary;
};

// Gives the variable `key`, or else the first argument, a shape of two axes.
template <class Start, class Length, class Count, class Rank, class... Rest>
Inferred infer(int (*function)(SymbolHandle, uint32_t, const char **, const Start *, const Length *, Count *,
                               const Rank **, Rest...),
               SymbolHandle symbol, const char *key, int rows, int columns) {
  const Start starts[] = {0, 2};
  const Length lengths[] = {static_cast<Length>(rows), static_cast<Length>(columns)};
  Count counts[3];
  const Rank *ranks[3];
  const Length **shapes[3];
  Inferred result{};
  result.status =
      function(symbol, 1, key ? &key : nullptr, starts, lengths, &counts[0], &ranks[0], &shapes[0],
               &counts[1], &ranks[1], &shapes[1], &counts[2], &ranks[2], &shapes[2], &result.complete);
  const std::array<Shapes *, 3> lists = {&result.arguments, &result.outputs, &result.auxiliary};
  for (size_t list = 0; list < 3 && result.status == 0; list++)
    for (Count i = 0; i < counts[list]; i++)
      lists[list]->emplace_back(shapes[list][i], shapes[list][i] + ranks[list][i]);
  return result;
}

template <class Function>
void shapes(Function function, bool partial) {
  SymbolHandle net = small_network();
  for (const char *key : {"x", static_cast<const char *>(nullptr)}) {
    const Inferred all = infer(function, net, key, 2, 5);
    CHECK(all.status == 0 && all.complete == 1);
    CHECK((all.arguments == Shapes{{2, 5}, {4, 5}, {4}, {4}}));
    CHECK((all.outputs == Shapes{{2, 4}} && all.auxiliary == Shapes{{4}, {4}}));
  }
  const Inferred some = infer(function, net, "x", 0, 5);
  CHECK(some.status == 0 && some.complete == partial);
  CHECK((some.arguments[0] == Shapes::value_type{0, 5} && some.arguments[1] == Shapes::value_type{4, 5}));
  FAILS_WITH(infer(function, net, "nameless", 2, 5).status, "nameless");

  SymbolHandle declared = variable("b");
  OK(MXSymbolSetAttr(declared, "__shape__", "(2, 3)"));
  SymbolHandle sum = combine("elemwise_add", "the_sum", variable("a"), declared);
  CHECK((infer(function, sum, "a", 0, 3).arguments == Shapes{{2, 3}, {2, 3}}));
  FAILS_WITH(infer(function, sum, "a", 4, 3).status, "the_sum");
}

void dtypes(decltype(MXSymbolInferType) function, bool partial) {
  SymbolHandle sum = combine("elemwise_add", "sum", variable("a"), variable("b"));
  const char *key = "b";
  uint32_t counts[3];
  const int *types[3];
  int complete;
  for (const int given : {int{FLOAT64}, -1}) {
    OK(function(sum, 1, &key, &given, &counts[0], &types[0], &counts[1], &types[1], &counts[2], &types[2],
                &complete));
    CHECK(counts[0] == 2 && counts[1] == 1 && counts[2] == 0);
    CHECK(types[0][0] == given && types[1][0] == given && complete == (partial || given != -1));
  }
}

// C++ callers may leave out the last argument.
void default_argument() {
  const char *name, *doc, *counter, **names, **types, **docs;
  uint32_t count;
  OK(MXSymbolGetAtomicSymbolInfo(op("relu"), &name, &doc, &count, &names, &types, &docs, &counter));
  CHECK_WORDS(names, count, "data");
}

}  // namespace

int main(int argc, char **argv) {
  start(argc, argv);
  shapes(MXSymbolInferShape, false);
  shapes(MXSymbolInferShapeEx, false);
  shapes(MXSymbolInferShapeEx64, false);
  shapes(MXSymbolInferShapePartial, true);
  shapes(MXSymbolInferShapePartialEx, true);
  shapes(MXSymbolInferShapePartialEx64, true);
  dtypes(MXSymbolInferType, false);
  dtypes(MXSymbolInferTypePartial, true);
  default_argument();
}
