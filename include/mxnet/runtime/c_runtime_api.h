/*
 * Functions that take and return dynamically typed values.
 */

#ifndef MXNET_RUNTIME_C_RUNTIME_API_H_
#define MXNET_RUNTIME_C_RUNTIME_API_H_

/* Generated from the Rust source by `cargo run -p mxrs-headers`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <dlpack/dlpack.h>
#include <mxnet/c_api.h>

/**
 * What an `MXNetValue` holds. Codes 0 to 2 are those of `DLDataTypeCode`.
 */
typedef enum MXNetTypeCode {
  kHandle = 3,
  kNull = 4,
  kMXNetType = 5,
  kMXNetContext = 6,
  kArrayHandle = 7,
  kObjectHandle = 8,
  kModuleHandle = 9,
  kFuncHandle = 10,
  kStr = 11,
  kBytes = 12,
  kNDArrayContainer = 13,
  kNDArrayHandle = 14,
  kExtBegin = 15,
  kNNVMFirst = 16,
  kNNVMLast = 20,
  kExtReserveEnd = 64,
  kExtEnd = 128,
  kCustomBegin = 129,
} MXNetTypeCode;

typedef void *MXNetFunctionHandle;

/**
 * An argument or a result.
 */
typedef union MXNetValue {
  int64_t v_int64;
  double v_float64;
  void *v_handle;
  const char *v_str;
  DLDataType v_type;
} MXNetValue;

typedef void *MXNetObjectHandle;

/**
 * What `v_handle` points to under `kBytes`.
 */
typedef struct MXNetByteArray {
  const char *data;
  size_t size;
} MXNetByteArray;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Lists the names of the functions. The list is permanent.
 */
MXNET_DLL int MXNetFuncListGlobalNames(int *count, const char ***names);

/**
 * Frees a function. Those from `MXNetFuncGetGlobal` are permanent, so it does nothing.
 */
MXNET_DLL int MXNetFuncFree(MXNetFunctionHandle func);

/**
 * Calls a function. Each value has a code from `MXNetTypeCode`. An array or object that it returns belongs
 * to the caller.
 */
MXNET_DLL
int MXNetFuncCall(MXNetFunctionHandle func,
                  union MXNetValue *arg_values,
                  int *type_codes,
                  int num_args,
                  union MXNetValue *ret_val,
                  int *ret_type_code);

/**
 * Finds a function by name, or gives null.
 */
MXNET_DLL int MXNetFuncGetGlobal(const char *name, MXNetFunctionHandle *out);

/**
 * Frees an object that a function returned.
 */
MXNET_DLL int MXNetObjectFree(MXNetObjectHandle obj);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MXNET_RUNTIME_C_RUNTIME_API_H_ */
