/* Valgrind must report this program's one mistake, which a pool would hide. */
#include "../check.h"

int main(int argc, char **argv) {
  const uint32_t length = 300001;
  NDArrayHandle array;
  void *data;
  start(argc, argv);
  OK(MXNDArrayCreate(&length, 1, CPU, 0, 0, &array));
  OK(MXNDArrayGetData(array, &data));
  ((volatile float *)data)[length] = 1;
  OK(MXNDArrayFree(array));
}
