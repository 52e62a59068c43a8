//! The types of `mxnet/c_api.h`.

#![allow(dead_code, non_camel_case_types, clippy::enum_variant_names, reason = "these are C's names")]

use std::ffi::{c_char, c_int, c_uint, c_void};

/// `bool` in the headers. Python passes any integer for one, which Rust's `bool` could not hold.
pub type CBool = u8;

pub type mx_uint = u32;
pub type mx_float = f32;
/// The length of an axis.
pub type dim_t = i64;

/// An array. Its receiver frees it with `MXNDArrayFree`.
pub type NDArrayHandle = *mut c_void;
/// A function that predates operators. It is never freed.
pub type FunctionHandle = *const c_void;
/// An operator. It is never freed.
pub type AtomicSymbolCreator = *mut c_void;
/// A graph made ready to run. Its receiver frees it with `MXFreeCachedOp`.
pub type CachedOpHandle = *mut c_void;
/// Some outputs of a graph. Its receiver frees it with `MXSymbolFree`.
pub type SymbolHandle = *mut c_void;
pub type AtomicSymbolHandle = *mut c_void;
/// A symbol bound to arrays.
pub type ExecutorHandle = *mut c_void;
/// A kind of data iterator. It is never freed.
pub type DataIterCreator = *mut c_void;
pub type DataIterHandle = *mut c_void;
pub type KVStoreHandle = *mut c_void;
/// A reader or writer of records.
pub type RecordIOHandle = *mut c_void;
pub type RtcHandle = *mut c_void;
pub type CudaModuleHandle = *mut c_void;
pub type CudaKernelHandle = *mut c_void;
/// A domain, span or counter of the profiler.
pub type ProfileHandle = *mut c_void;
/// The address of a `DLManagedTensor`.
pub type DLManagedTensorHandle = *mut c_void;
/// The address of a device type and a device id, both 32-bit.
pub type ContextHandle = *const c_void;
/// The address of a scheduling hint.
pub type EngineFnPropertyHandle = *const c_void;
/// The address of a list of engine variables.
pub type EngineVarHandle = *mut c_void;

pub type EngineAsyncFunc =
    Option<unsafe extern "C" fn(run_context: *mut c_void, on_complete: *mut c_void, param: *mut c_void)>;
pub type EngineSyncFunc = Option<unsafe extern "C" fn(run_context: *mut c_void, param: *mut c_void)>;
pub type EngineFuncParamDeleter = Option<unsafe extern "C" fn(param: *mut c_void)>;

pub type ExecutorMonitorCallback =
    Option<unsafe extern "C" fn(name: *const c_char, array: NDArrayHandle, state: *mut c_void)>;
pub type CachedOpMonitorCallback =
    Option<unsafe extern "C" fn(name: *const c_char, op_name: *const c_char, array: NDArrayHandle)>;

/// Merges a pushed value into the stored one.
pub type MXKVStoreUpdater = Option<
    unsafe extern "C" fn(key: c_int, pushed: NDArrayHandle, stored: NDArrayHandle, state: *mut c_void),
>;
/// `MXKVStoreUpdater` for string keys.
pub type MXKVStoreStrUpdater = Option<
    unsafe extern "C" fn(
        key: *const c_char,
        pushed: NDArrayHandle,
        stored: NDArrayHandle,
        state: *mut c_void,
    ),
>;
/// Receives the commands that workers send to a server.
pub type MXKVStoreServerController =
    Option<unsafe extern "C" fn(command: c_int, body: *const c_char, state: *mut c_void)>;

/// Something that a build of the library may or may not have.
#[repr(C)]
pub struct LibFeature {
    pub name: *const c_char,
    pub enabled: bool,
}

/// The callbacks of a `_Native` operator. Each is passed the `p_` field of the same name.
#[repr(C)]
pub struct NativeOpInfo {
    pub forward: Option<
        unsafe extern "C" fn(c_int, *mut *mut f32, *mut c_int, *mut *mut c_uint, *mut c_int, *mut c_void),
    >,
    pub backward: Option<
        unsafe extern "C" fn(c_int, *mut *mut f32, *mut c_int, *mut *mut c_uint, *mut c_int, *mut c_void),
    >,
    pub infer_shape: Option<unsafe extern "C" fn(c_int, *mut c_int, *mut *mut c_uint, *mut c_void)>,
    pub list_outputs: Option<unsafe extern "C" fn(*mut *mut *mut c_char, *mut c_void)>,
    pub list_arguments: Option<unsafe extern "C" fn(*mut *mut *mut c_char, *mut c_void)>,
    pub p_forward: *mut c_void,
    pub p_backward: *mut c_void,
    pub p_infer_shape: *mut c_void,
    pub p_list_outputs: *mut c_void,
    pub p_list_arguments: *mut c_void,
}

/// The callbacks of an `_NDArray` operator. Each is passed the `p_` field of the same name.
#[repr(C)]
pub struct NDArrayOpInfo {
    pub forward: Option<unsafe extern "C" fn(c_int, *mut *mut c_void, *mut c_int, *mut c_void) -> bool>,
    pub backward: Option<unsafe extern "C" fn(c_int, *mut *mut c_void, *mut c_int, *mut c_void) -> bool>,
    pub infer_shape: Option<unsafe extern "C" fn(c_int, *mut c_int, *mut *mut c_uint, *mut c_void) -> bool>,
    pub list_outputs: Option<unsafe extern "C" fn(*mut *mut *mut c_char, *mut c_void) -> bool>,
    pub list_arguments: Option<unsafe extern "C" fn(*mut *mut *mut c_char, *mut c_void) -> bool>,
    pub declare_backward_dependency: Option<
        unsafe extern "C" fn(
            *const c_int,
            *const c_int,
            *const c_int,
            *mut c_int,
            *mut *mut c_int,
            *mut c_void,
        ) -> bool,
    >,
    pub p_forward: *mut c_void,
    pub p_backward: *mut c_void,
    pub p_infer_shape: *mut c_void,
    pub p_list_outputs: *mut c_void,
    pub p_list_arguments: *mut c_void,
    pub p_declare_backward_dependency: *mut c_void,
}

/// Any callback, before it is cast to its real type.
pub type MXGenericCallback = Option<unsafe extern "C" fn() -> c_int>;

/// Callbacks, each with the state that it is passed last. They return nonzero for success.
#[repr(C)]
pub struct MXCallbackList {
    pub num_callbacks: c_int,
    pub callbacks: *mut MXGenericCallback,
    pub contexts: *mut *mut c_void,
}

/// Positions in the `MXCallbackList` of a custom operator.
#[repr(C)]
pub enum CustomOpCallbacks {
    kCustomOpDelete,
    kCustomOpForward,
    kCustomOpBackward,
}

/// Positions in the `MXCallbackList` that describes a kind of custom operator.
#[repr(C)]
pub enum CustomOpPropCallbacks {
    kCustomOpPropDelete,
    kCustomOpPropListArguments,
    kCustomOpPropListOutputs,
    kCustomOpPropListAuxiliaryStates,
    kCustomOpPropInferShape,
    kCustomOpPropDeclareBackwardDependency,
    kCustomOpPropCreateOperator,
    kCustomOpPropInferType,
    kCustomOpPropInferStorageType,
    kCustomOpPropBackwardInferStorageType,
}

/// Positions in the `MXCallbackList` of `MXCustomFunctionRecord`.
#[repr(C)]
pub enum CustomFunctionCallbacks {
    kCustomFunctionBackward,
    kCustomFunctionDelete,
}

/// Runs forward or backward. Tags: 0 input, 1 output, 2 input gradient, 3 output gradient, 4 auxiliary.
pub type CustomOpFBFunc = Option<
    unsafe extern "C" fn(
        count: c_int,
        arrays: *mut *mut c_void,
        tags: *mut c_int,
        requests: *const c_int,
        is_train: c_int,
        state: *mut c_void,
    ) -> c_int,
>;
pub type CustomOpDelFunc = Option<unsafe extern "C" fn(state: *mut c_void) -> c_int>;
/// Gives a list of names that ends with null.
pub type CustomOpListFunc =
    Option<unsafe extern "C" fn(names: *mut *mut *mut c_char, state: *mut c_void) -> c_int>;
pub type CustomOpInferShapeFunc = Option<
    unsafe extern "C" fn(
        count: c_int,
        ranks: *mut c_int,
        shapes: *mut *mut c_int,
        state: *mut c_void,
    ) -> c_int,
>;
pub type CustomOpInferStorageTypeFunc =
    Option<unsafe extern "C" fn(count: c_int, storage_types: *mut c_int, state: *mut c_void) -> c_int>;
pub type CustomOpBackwardInferStorageTypeFunc = Option<
    unsafe extern "C" fn(
        count: c_int,
        storage_types: *mut c_int,
        tags: *mut c_int,
        state: *mut c_void,
    ) -> c_int,
>;
pub type CustomOpInferTypeFunc =
    Option<unsafe extern "C" fn(count: c_int, dtypes: *mut c_int, state: *mut c_void) -> c_int>;
/// Chooses the arrays that backward needs.
pub type CustomOpBwdDepFunc = Option<
    unsafe extern "C" fn(
        output_gradients: *const c_int,
        inputs: *const c_int,
        outputs: *const c_int,
        num_needed: *mut c_int,
        needed: *mut *mut c_int,
        state: *mut c_void,
    ) -> c_int,
>;
pub type CustomOpCreateFunc = Option<
    unsafe extern "C" fn(
        context: *const c_char,
        num_inputs: c_int,
        shapes: *mut *mut c_uint,
        ranks: *const c_int,
        dtypes: *const c_int,
        callbacks: *mut MXCallbackList,
        state: *mut c_void,
    ) -> c_int,
>;
pub type CustomOpPropCreator = Option<
    unsafe extern "C" fn(
        op_type: *const c_char,
        num_params: c_int,
        keys: *mut *const c_char,
        values: *mut *const c_char,
        callbacks: *mut MXCallbackList,
    ) -> c_int,
>;
pub type CustomFunctionBwdFunc = Option<
    unsafe extern "C" fn(
        num_output_gradients: c_int,
        num_input_gradients: c_int,
        arrays: *mut *mut c_void,
        requests: *const c_int,
        is_train: c_int,
        state: *mut c_void,
    ) -> c_int,
>;
pub type CustomFunctionDelFunc = Option<unsafe extern "C" fn(state: *mut c_void) -> c_int>;
