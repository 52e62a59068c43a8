/* Sparse arrays, and pulling their rows from a store. */
#include "check.h"

enum { ROW_SPARSE = 1, CSR = 2, INT64 = 6 };

static NDArrayHandle indices(const int64_t *values, uint32_t count) {
  NDArrayHandle array;
  OK(MXNDArrayCreateEx(&count, 1, 1, 0, 0, INT64, &array));
  OK(MXNDArraySyncCopyFromCPU(array, values, count));
  return array;
}

/* Two stored rows of a 4 x 2 array. */
static NDArrayHandle two_rows(int64_t first, int64_t second) {
  const uint32_t shape[] = {4, 2}, index_shape[] = {2};
  const int64_t rows[] = {first, second};
  uint32_t index_rank = 1;
  int index_type = INT64;
  NDArrayHandle array;
  OK(MXNDArrayCreateSparseEx(ROW_SPARSE, shape, 2, 1, 0, 0, 0, 1, &index_type, &index_rank, index_shape, &array));
  OK(MXNDArraySyncCopyFromNDArray(array, counting(2, 2), -1));
  OK(MXNDArraySyncCopyFromNDArray(array, indices(rows, 2), 0));
  return array;
}

static void parts_come_back_as_they_were_given(void) {
  NDArrayHandle array = two_rows(1, 3), part;
  int64_t rows[2];
  int code;
  OK(MXNDArraySyncCheckFormat(array, true));
  OK(MXNDArrayGetStorageType(array, &code));
  CHECK(code == ROW_SPARSE);
  OK(MXNDArrayGetAuxType(array, 0, &code));
  CHECK(code == INT64);
  OK(MXNDArrayGetAuxNDArray(array, 0, &part));
  OK(MXNDArraySyncCopyToCPU(part, rows, 2));
  CHECK(rows[0] == 1 && rows[1] == 3);
  OK(MXNDArrayGetDataNDArray(array, &part));
  CHECK_VALUES(part, 1, 2, 3, 4);
  FAILS(MXNDArraySyncCheckFormat(two_rows(3, 1), true));
}

static void a_new_matrix_has_two_index_arrays(void) {
  const int64_t shape[] = {3, 5}, index_shapes[] = {0, 0};
  int index_types[] = {INT64, INT64}, index_ranks[] = {1, 1}, code;
  NDArrayHandle matrix;
  OK(MXNDArrayCreateSparseEx64(CSR, shape, 2, 1, 0, 1, 0, 2, index_types, index_ranks, index_shapes, &matrix));
  OK(MXNDArrayGetStorageType(matrix, &code));
  CHECK(code == CSR);
  OK(MXNDArrayGetAuxType(matrix, 1, &code));
  CHECK(code == INT64);
}

static void rows_are_pulled_by_either_kind_of_key(void) {
  const int64_t wanted[] = {3, 0, 3};
  const char *name = "table";
  const int number = 7;
  for (int by_name = 0; by_name < 2; by_name++) {
    NDArrayHandle table = two_rows(1, 3), out = two_rows(0, 1), ids = indices(wanted, 3), values;
    KVStoreHandle store;
    OK(MXKVStoreCreate("local", &store));
    OK(by_name ? MXKVStoreInitEx(store, 1, &name, &table) : MXKVStoreInit(store, 1, &number, &table));
    OK(by_name ? MXKVStorePullRowSparseEx(store, 1, &name, &out, &ids, 0)
               : MXKVStorePullRowSparse(store, 1, &number, &out, &ids, 0));
    OK(MXNDArrayWaitToRead(out));
    OK(MXNDArrayGetDataNDArray(out, &values));
    CHECK_VALUES(values, 0, 0, 3, 4);
    OK(MXKVStoreFree(store));
  }
}

static void only_two_bit_compression_exists(void) {
  const char *keys[] = {"type"}, *known[] = {"2bit"}, *unknown[] = {"9bit"};
  KVStoreHandle store;
  OK(MXKVStoreCreate("device", &store));
  OK(MXKVStoreSetGradientCompression(store, 1, keys, known));
  FAILS(MXKVStoreSetGradientCompression(store, 1, keys, unknown));
  OK(MXKVStoreFree(store));
}

int main(int argc, char **argv) {
  start(argc, argv);
  parts_come_back_as_they_were_given();
  a_new_matrix_has_two_index_arrays();
  rows_are_pulled_by_either_kind_of_key();
  only_two_bit_compression_exists();
  OK(MXNotifyShutdown());
  return 0;
}
