/*
 * Running a saved model. A function returns 0, or -1 after which MXGetLastError says why.
 */

#ifndef MXNET_C_PREDICT_API_H_
#define MXNET_C_PREDICT_API_H_

/* Generated from the Rust source by `cargo run -p mxrs-headers`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MXNET_DLL

typedef void *PredictorHandle;

/**
 * An array. Its receiver frees it with `MXNDArrayFree`.
 */
typedef void *NDArrayHandle;

typedef void (*PredMonitorCallback)(const char *name, NDArrayHandle array, void *state);

/**
 * A list of named arrays.
 */
typedef void *NDListHandle;

typedef uint32_t mx_uint;

typedef float mx_float;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Why this thread's latest failed call failed, as `Type: message`. It lasts until the next one fails.
 */
MXNET_DLL const char *MXGetLastError(void);

/**
 * Makes a predictor from a symbol's JSON, the bytes of a `.params` file, and the inputs' shapes.
 */
MXNET_DLL
int MXPredCreate(const char *symbol_json_str,
                 const void *param_bytes,
                 int param_size,
                 int dev_type,
                 int dev_id,
                 uint32_t num_input_nodes,
                 const char **input_keys,
                 const uint32_t *input_shape_indptr,
                 const uint32_t *input_shape_data,
                 PredictorHandle *out);

/**
 * `MXPredCreate`, with dtypes for some arguments.
 */
MXNET_DLL
int MXPredCreateEx(const char *symbol_json_str,
                   const void *param_bytes,
                   int param_size,
                   int dev_type,
                   int dev_id,
                   uint32_t num_input_nodes,
                   const char **input_keys,
                   const uint32_t *input_shape_indptr,
                   const uint32_t *input_shape_data,
                   uint32_t num_provided_arg_dtypes,
                   const char **provided_arg_dtype_names,
                   const int *provided_arg_dtypes,
                   PredictorHandle *out);

/**
 * `MXPredCreate`, with chosen internal nodes as the outputs.
 */
MXNET_DLL
int MXPredCreatePartialOut(const char *symbol_json_str,
                           const void *param_bytes,
                           int param_size,
                           int dev_type,
                           int dev_id,
                           uint32_t num_input_nodes,
                           const char **input_keys,
                           const uint32_t *input_shape_indptr,
                           const uint32_t *input_shape_data,
                           uint32_t num_output_nodes,
                           const char **output_keys,
                           PredictorHandle *out);

/**
 * Makes `num_threads` predictors that share their parameters.
 */
MXNET_DLL
int MXPredCreateMultiThread(const char *symbol_json_str,
                            const void *param_bytes,
                            int param_size,
                            int dev_type,
                            int dev_id,
                            uint32_t num_input_nodes,
                            const char **input_keys,
                            const uint32_t *input_shape_indptr,
                            const uint32_t *input_shape_data,
                            int num_threads,
                            PredictorHandle *out);

/**
 * Makes a predictor for other input shapes, over the same parameters.
 */
MXNET_DLL
int MXPredReshape(uint32_t num_input_nodes,
                  const char **input_keys,
                  const uint32_t *input_shape_indptr,
                  const uint32_t *input_shape_data,
                  PredictorHandle handle,
                  PredictorHandle *out);

/**
 * The shape of an output.
 */
MXNET_DLL
int MXPredGetOutputShape(PredictorHandle handle,
                         uint32_t index,
                         uint32_t **shape_data,
                         uint32_t *shape_ndim);

/**
 * The dtype of an output.
 */
MXNET_DLL int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int *out_dtype);

/**
 * Copies `size` elements into an input.
 */
MXNET_DLL int MXPredSetInput(PredictorHandle handle, const char *key, const float *data, uint32_t size);

/**
 * Computes the outputs.
 */
MXNET_DLL int MXPredForward(PredictorHandle handle);

/**
 * Runs one step of the forward pass, and says how many remain.
 */
MXNET_DLL int MXPredPartialForward(PredictorHandle handle, int step, int *step_left);

/**
 * Copies `size` elements out of an output.
 */
MXNET_DLL int MXPredGetOutput(PredictorHandle handle, uint32_t index, float *data, uint32_t size);

/**
 * Frees a predictor.
 */
MXNET_DLL int MXPredFree(PredictorHandle handle);

/**
 * Shows every operator's outputs to a callback, and its inputs too if `monitor_all`.
 */
MXNET_DLL
int MXPredSetMonitorCallback(PredictorHandle handle,
                             PredMonitorCallback callback,
                             void *callback_handle,
                             bool monitor_all);

/**
 * Reads a list of float32 arrays from the bytes of a `.params` file.
 */
MXNET_DLL
int MXNDListCreate(const char *nd_file_bytes,
                   int nd_file_size,
                   NDListHandle *out,
                   uint32_t *out_length);

/**
 * The name, elements and shape of one array in a list.
 */
MXNET_DLL
int MXNDListGet(NDListHandle handle,
                uint32_t index,
                const char **out_key,
                const float **out_data,
                const uint32_t **out_shape,
                uint32_t *out_ndim);

/**
 * Frees a list.
 */
MXNET_DLL int MXNDListFree(NDListHandle handle);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MXNET_C_PREDICT_API_H_ */
