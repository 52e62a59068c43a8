/* Arrays in shared memory. */
#include <fcntl.h>
#include <unistd.h>

#include "check.h"

enum { CPU_SHARED = 5 };

static int duplicate_descriptor(NDArrayHandle array) {
  int pid, descriptor;
  OK(MXNDArrayGetSharedMemHandle(array, &pid, &descriptor));
  CHECK(pid == getpid());
  return dup(descriptor);
}

int main(int argc, char **argv) {
  start(argc, argv);
  const uint32_t shape[] = {3};
  const int signed_shape[] = {1, 3};
  const float values[] = {4, 5, 6};
  NDArrayHandle array, mapped, signed_mapped;
  OK(MXNDArrayCreate(shape, 1, CPU_SHARED, 0, 0, &array));
  int first = duplicate_descriptor(array), second = duplicate_descriptor(array), device, id;
  OK(MXNDArrayCreateFromSharedMem(getpid(), first, shape, 1, FLOAT32, &mapped));
  OK(MXNDArrayCreateFromSharedMemEx(getpid(), second, signed_shape, 2, FLOAT32, &signed_mapped));
  OK(MXNDArraySyncCopyFromCPU(array, values, 3));
  OK(MXNDArrayFree(array));
  CHECK_VALUES(mapped, 4, 5, 6);
  CHECK_VALUES(signed_mapped, 4, 5, 6);
  OK(MXNDArrayGetContext(mapped, &device, &id));
  CHECK(device == CPU_SHARED);

  OK(MXNDArrayFree(mapped));
  OK(MXNDArrayWaitAll());
  CHECK(fcntl(first, F_GETFD) == -1 && fcntl(second, F_GETFD) != -1);
}
