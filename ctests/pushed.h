/* What the tests of MXEnginePush* share. */
#ifndef CTESTS_PUSHED_H_
#define CTESTS_PUSHED_H_

#include <unistd.h>

#include <future>

#include "check.h"

struct Context {
  int type, id;
};

static const Context on_cpu = {CPU, 0};

struct OnComplete {
  void (*done)(void *, void *, const void *);
  void *first, *second;

  void operator()(const void *error = nullptr) const { done(first, second, error); }
};

using Handover = std::promise<OnComplete>;

/* An asynchronous function that leaves its completion to the test. */
static inline void hand_over(void *, void *on_complete, void *handover) {
  static_cast<Handover *>(handover)->set_value(*static_cast<OnComplete *>(on_complete));
}

static inline void add_one(NDArrayHandle array) {
  const char *keys[] = {"scalar"}, *values[] = {"1"};
  NDArrayHandle *outputs = &array;
  int count = 1;
  OK(MXImperativeInvoke(op("_plus_scalar"), 1, &array, &count, &outputs, 1, keys, values));
}

#endif
