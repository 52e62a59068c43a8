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

/**
 * A list of named arrays.
 */
typedef void *NDListHandle;

typedef void *PredictorHandle;

/**
 * An array. Its receiver frees it with `MXNDArrayFree`.
 */
typedef void *NDArrayHandle;

typedef void (*PredMonitorCallback)(const char *name, NDArrayHandle array, void *state);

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
 * Reads a list of arrays from the bytes of a `.params` file, and converts them to float32.
 */
MXNET_DLL
int MXNDListCreate(const char *nd_file_bytes,
                   int nd_file_size,
                   NDListHandle *out,
                   uint32_t *out_length);

/**
 * The name, which may be empty, the elements and the shape of one array, all valid until the list is freed.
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

/**
 * Makes a predictor from a symbol's JSON, the bytes of a `.params` file, and the shapes of its float32 inputs.
 * The lengths of input `i` are `input_shape_data` from `input_shape_indptr[i]` up to `input_shape_indptr[i + 1]`.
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
 * `MXPredCreate`, with dtypes for some inputs. A saved parameter keeps its own.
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
 * `MXPredCreate`, with chosen internal nodes as the outputs: by a node's name, or by that of one of its outputs.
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
 * Fills `out` with `num_threads` predictors that share their parameters and can run at the same time.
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
 * Makes a predictor for other input shapes, over the same parameters. The old one stays as it is.
 */
MXNET_DLL
int MXPredReshape(uint32_t num_input_nodes,
                  const char **input_keys,
                  const uint32_t *input_shape_indptr,
                  const uint32_t *input_shape_data,
                  PredictorHandle handle,
                  PredictorHandle *out);

/**
 * Frees a predictor.
 */
MXNET_DLL int MXPredFree(PredictorHandle handle);

/**
 * The shape of an output, valid while the predictor lives. One that depends on the data is known after a
 * forward pass, and valid until the next.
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
 * Copies `size` elements, of the input's own dtype, into an input. Setting a parameter changes it for all the
 * predictors that share it.
 */
MXNET_DLL int MXPredSetInput(PredictorHandle handle, const char *key, const float *data, uint32_t size);

/**
 * Computes the outputs.
 */
MXNET_DLL int MXPredForward(PredictorHandle handle);

/**
 * Runs one step of the forward pass, and says how many remain. The pass is fused, so step 0 is all of it.
 */
MXNET_DLL int MXPredPartialForward(PredictorHandle handle, int step, int *step_left);

/**
 * Copies all `size` elements, of the output's own dtype, out of an output.
 */
MXNET_DLL int MXPredGetOutput(PredictorHandle handle, uint32_t index, float *data, uint32_t size);

/**
 * Shows every operator's outputs to a callback, and its inputs too if `monitor_all`. The callback frees the
 * array. While it is set nothing is fused; null removes it.
 */
MXNET_DLL
int MXPredSetMonitorCallback(PredictorHandle handle,
                             PredMonitorCallback callback,
                             void *callback_handle,
                             bool monitor_all);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MXNET_C_PREDICT_API_H_ */
