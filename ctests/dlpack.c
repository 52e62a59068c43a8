/* Lending and borrowing memory through DLPack. */
#include <dlpack/dlpack.h>

#include "check.h"

static void lending(void) {
  NDArrayHandle whole = counting(3, 2), rows;
  DLManagedTensor *lent;
  OK(MXNDArraySlice(whole, 1, 3, &rows));
  OK(MXNDArrayToDLPack(rows, (DLManagedTensorHandle *)&lent));
  const DLTensor *tensor = &lent->dl_tensor;
  CHECK(tensor->ndim == 2 && tensor->shape[0] == 2 && tensor->shape[1] == 2 &&
        tensor->ctx.device_type == kDLCPU);
  CHECK(tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32 && tensor->dtype.lanes == 1);
  float *data = (float *)((char *)tensor->data + tensor->byte_offset);
  data[0] = 30;
  CHECK_VALUES(whole, 1, 2, 30, 4, 5, 6);
  OK(MXNDArrayFree(whole));
  OK(MXNDArrayFree(rows));
  CHECK(data[3] == 6);
  OK(MXNDArrayCallDLPackDeleter(lent));
  OK(MXNDArrayCallDLPackDeleter(NULL));
}

/* A deleter may call the library. */
static void count_deletion(DLManagedTensor *tensor) {
  OK(MXNDArrayFree(counting(1, 1)));
  ++*(int *)tensor->manager_ctx;
}

static void borrowing(bool transient) {
  float data[] = {1, 2, 3, 4};
  int64_t shape[] = {2, 2}, strides[] = {2, 1};
  int deletions = 0;
  DLManagedTensor tensor = {
      {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, 0}, &deletions, count_deletion};
  NDArrayHandle array, row;
  if (transient) {
    OK(MXNDArrayFromDLPackEx(&tensor, true, &array));
    memset(&tensor, 0, sizeof tensor);
  } else {
    OK(MXNDArrayFromDLPack(&tensor, &array));
  }
  OK(MXNDArrayAt(array, 1, &row));
  OK(MXNDArrayFree(array));
  data[3] = 40;
  CHECK_VALUES(row, 3, 40);
  CHECK(deletions == 0);
  OK(MXNDArrayFree(row));
  OK(MXNDArrayWaitAll());
  CHECK(deletions == 1);
}

static void other_layouts_are_refused(void) {
  float data[4] = {0};
  int64_t shape[] = {2, 2}, transposed[] = {1, 2};
  DLManagedTensor tensor = {{data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, transposed, 0}, NULL, NULL};
  NDArrayHandle array;
  FAILS(MXNDArrayFromDLPack(&tensor, &array));
}

int main(int argc, char **argv) {
  start(argc, argv);
  lending();
  borrowing(false);
  borrowing(true);
  other_layouts_are_refused();
}
