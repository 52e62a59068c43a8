//! The types of DLPack 0.2, by which libraries share tensors without copying.

#![allow(dead_code, non_camel_case_types, clippy::enum_variant_names, reason = "these are C's names")]

use std::ffi::{c_int, c_uint, c_void};

#[repr(C)]
pub enum DLDeviceType {
    kDLCPU = 1,
    kDLGPU = 2,
    kDLCPUPinned = 3,
    kDLOpenCL = 4,
    kDLVulkan = 7,
    kDLMetal = 8,
    kDLVPI = 9,
    kDLROCM = 10,
    kDLExtDev = 12,
}

/// `DLDeviceType` in the header. Another library may use a value that the enum could not hold.
pub type DLDeviceCode = c_uint;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DLContext {
    pub device_type: DLDeviceCode,
    pub device_id: c_int,
}

#[repr(C)]
pub enum DLDataTypeCode {
    kDLInt = 0,
    kDLUInt = 1,
    kDLFloat = 2,
    kDLBfloat = 4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct DLDataType {
    /// A `DLDataTypeCode`.
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DLTensor {
    pub data: *mut c_void,
    pub ctx: DLContext,
    pub ndim: c_int,
    pub dtype: DLDataType,
    pub shape: *mut i64,
    /// Counted in elements. Null means row-major.
    pub strides: *mut i64,
    /// From `data` to the first element.
    pub byte_offset: u64,
}

/// A borrowed tensor. The borrower calls `deleter`, if there is one, when it has finished.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DLManagedTensor {
    pub dl_tensor: DLTensor,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(tensor: *mut DLManagedTensor)>,
}
