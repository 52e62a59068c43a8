/*
 * The types of DLPack 0.2, by which libraries share tensors without copying.
 */

#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_

/* Generated from the Rust source by `cargo run -p mxrs-headers`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DLPACK_VERSION 020
#define DLPACK_DLL

#ifdef __cplusplus
#define DLPACK_EXTERN_C extern "C"
#else
#define DLPACK_EXTERN_C
#endif

typedef enum DLDeviceType {
  kDLCPU = 1,
  kDLGPU = 2,
  kDLCPUPinned = 3,
  kDLOpenCL = 4,
  kDLVulkan = 7,
  kDLMetal = 8,
  kDLVPI = 9,
  kDLROCM = 10,
  kDLExtDev = 12,
} DLDeviceType;

typedef enum DLDataTypeCode {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLBfloat = 4,
} DLDataTypeCode;

typedef struct DLContext {
  DLDeviceType device_type;
  int device_id;
} DLContext;

typedef struct DLDataType {
  /**
   * A `DLDataTypeCode`.
   */
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} DLDataType;

typedef struct DLTensor {
  void *data;
  struct DLContext ctx;
  int ndim;
  struct DLDataType dtype;
  int64_t *shape;
  /**
   * Counted in elements. Null means row-major.
   */
  int64_t *strides;
  /**
   * From `data` to the first element.
   */
  uint64_t byte_offset;
} DLTensor;

/**
 * A borrowed tensor. The borrower calls `deleter`, if there is one, when it has finished.
 */
typedef struct DLManagedTensor {
  struct DLTensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *tensor);
} DLManagedTensor;

#endif  /* DLPACK_DLPACK_H_ */
