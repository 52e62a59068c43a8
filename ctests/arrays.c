/* Creating, viewing, copying and saving arrays. */
#include "check.h"

static void check_matrix(NDArrayHandle array, int rows, int columns) {
  uint32_t unsigned_rank;
  const uint32_t *unsigned_shape;
  int rank;
  const int *shape;
  const int64_t *wide_shape;
  OK(MXNDArrayGetShape(array, &unsigned_rank, &unsigned_shape));
  CHECK(unsigned_rank == 2 && (int)unsigned_shape[0] == rows && (int)unsigned_shape[1] == columns);
  OK(MXNDArrayGetShapeEx(array, &rank, &shape));
  CHECK(rank == 2 && shape[0] == rows && shape[1] == columns);
  OK(MXNDArrayGetShapeEx64(array, &rank, &wide_shape));
  CHECK(rank == 2 && wide_shape[0] == rows && wide_shape[1] == columns);
}

static void creation(void) {
  const uint32_t shape[] = {2, 3};
  const int64_t wide_shape[] = {4, 1};
  NDArrayHandle array;
  int dtype, device, id, storage;
  OK(MXNDArrayCreateEx(shape, 2, CPU, 3, 1, INT32, &array));
  check_matrix(array, 2, 3);
  OK(MXNDArrayGetDType(array, &dtype));
  OK(MXNDArrayGetContext(array, &device, &id));
  OK(MXNDArrayGetStorageType(array, &storage));
  CHECK(dtype == INT32 && device == CPU && id == 3 && storage == 0);
  OK(MXNDArrayFree(array));
  OK(MXNDArrayCreateEx64(wide_shape, 2, CPU, 0, 0, FLOAT64, &array));
  check_matrix(array, 4, 1);
  OK(MXNDArrayFree(array));
  OK(MXNDArrayFree(NULL));
  OK(MXStorageEmptyCache(CPU, 0));
  FAILS(MXNDArrayCreate(shape, 2, GPU, 0, 0, &array));
}

static void an_array_without_contents(void) {
  NDArrayHandle array;
  int dtype, device, id, storage, rank;
  const int *shape;
  OK(MXNDArrayCreateNone(&array));
  OK(MXNDArrayGetDType(array, &dtype));
  OK(MXNDArrayGetContext(array, &device, &id));
  OK(MXNDArrayGetStorageType(array, &storage));
  OK(MXNDArrayGetShapeEx(array, &rank, &shape));
  CHECK(dtype == -1 && device == 0 && storage == -1 && rank == 0);
}

static void views_share_memory(void) {
  NDArrayHandle whole = counting(3, 2), view;
  const float row[] = {-1, -2};
  int kept_and_inferred[] = {0, -1}, turned[] = {-1, 3};
  dim_t merged[] = {-3, 1};
  OK(MXNDArraySlice(whole, 1, 3, &view));
  CHECK_VALUES(view, 3, 4, 5, 6);
  OK(MXNDArraySlice64(view, 1, 2, &view));
  check_matrix(view, 1, 2);
  OK(MXNDArraySyncCopyFromCPU(view, row, 2));
  OK(MXNDArrayAt(whole, 2, &view));
  CHECK_VALUES(view, -1, -2);
  OK(MXNDArrayAt64(view, 1, &view));
  CHECK_VALUES(view, -2);
  FAILS(MXNDArraySlice(whole, 2, 4, &view));
  FAILS(MXNDArrayAt(whole, 3, &view));

  OK(MXNDArrayReshape(whole, 2, kept_and_inferred, &view));
  check_matrix(view, 3, 2);
  OK(MXNDArrayReshape(whole, 2, turned, &view));
  check_matrix(view, 2, 3);
  OK(MXNDArrayReshape64(whole, 2, merged, false, &view));
  check_matrix(view, 6, 1);
  OK(MXShallowCopyNDArray(view, &view));
  OK(MXNDArrayFree(whole));
  CHECK_VALUES(view, 1, 2, 3, 4, -1, -2);
}

static void copies_and_addresses(void) {
  NDArrayHandle source = counting(2, 2), target = counting(2, 2), row;
  float too_few[3], *data;
  FAILS(MXNDArraySyncCopyToCPU(source, too_few, 3));
  FAILS(MXNDArraySyncCopyFromCPU(source, too_few, 3));
  OK(MXNDArrayAt(source, 1, &row));
  OK(MXNDArrayWaitToWrite(source));
  OK(MXNDArrayGetData(row, (void **)&data));
  CHECK(data[0] == 3);
  data[1] = 9;
  OK(MXNDArraySyncCopyFromNDArray(target, source, -1));
  OK(MXNDArrayWaitToRead(target));
  OK(MXNDArrayWaitAll());
  CHECK_VALUES(target, 1, 2, 3, 9);
}

static void saving(const char *folder) {
  NDArrayHandle arrays[] = {counting(1, 2), counting(3, 1)}, *loaded, single;
  const char *keys[] = {"first", "second"}, **names, *record;
  uint32_t count, named;
  size_t size;
  char path[PATH_MAX], bytes[256];
  OK(MXNDArraySaveRawBytes(arrays[1], &size, &record));
  CHECK(size == 52);
  FAILS(MXNDArrayLoadFromRawBytes(record, size - 1, &single));
  OK(MXNDArrayLoadFromRawBytes(record, size, &single));
  check_matrix(single, 3, 1);

  snprintf(path, sizeof path, "%s/arrays.params", folder);
  OK(MXNDArraySave(path, 2, arrays, keys));
  OK(MXNDArrayLoad(path, &count, &loaded, &named, &names));
  CHECK(count == 2);
  check_matrix(loaded[0], 1, 2);
  CHECK_VALUES(loaded[1], 1, 2, 3);
  CHECK_WORDS(names, named, "first second");

  OK(MXNDArraySave(path, 1, arrays, NULL));
  FILE *file = fopen(path, "rb");
  size = fread(bytes, 1, sizeof bytes, file);
  OK(fclose(file));
  OK(remove(path));
  FAILS(MXNDArrayLoadFromBuffer(bytes, size - 1, &count, &loaded, &named, &names));
  OK(MXNDArrayLoadFromBuffer(bytes, size, &count, &loaded, &named, &names));
  CHECK(count == 1 && named == 0);
  CHECK_VALUES(loaded[0], 1, 2);
}

int main(int argc, char **argv) {
  const char *folder = start(argc, argv);
  creation();
  an_array_without_contents();
  views_share_memory();
  copies_and_addresses();
  saving(folder);
}
