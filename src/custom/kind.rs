//! A kind of custom operator with its parameters: what Python calls a `CustomOpProp`.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Mutex;

use mxrs_core::prelude::*;
use mxrs_core::{Context, StorageType, lock};

use crate::abi::foreign::Callbacks;
use crate::abi::returns::{TextList, c_text};
use crate::abi::shapes::{encode, widen};
use crate::abi::{read, slice, text};
use crate::c_api::types::CustomOpPropCallbacks::{self, *};
use crate::c_api::types::{CustomOpPropCreator, MXCallbackList};

static CREATORS: Mutex<BTreeMap<String, CustomOpPropCreator>> = Mutex::new(BTreeMap::new());

pub fn register(name: &str, creator: CustomOpPropCreator) -> Result<()> {
    ensure!(creator.is_some(), "the creator of the custom operator '{name}' is null");
    lock(&CREATORS).insert(name.into(), creator);
    Ok(())
}

pub(super) struct Kind {
    pub name: String,
    pub arguments: Vec<String>,
    pub outputs: Vec<String>,
    pub auxiliary: Vec<String>,
    callbacks: Callbacks,
}

/// # Safety
/// If it succeeds, `list` must have stored the address of strings that end at a null pointer.
pub(super) unsafe fn names_from(
    list: impl FnOnce(*mut *mut *mut c_char) -> Result<()>,
) -> Result<Vec<String>> {
    let (mut start, mut names) = (std::ptr::null_mut(), Vec::new());
    list(&raw mut start)?;
    // SAFETY: by this function's contract.
    unsafe {
        while let Some(name) =
            Some(read(start.wrapping_add(names.len()), "names")?).filter(|name| !name.is_null())
        {
            names.push(text(name, "names")?.to_owned());
        }
    }
    Ok(names)
}

fn list_names(callbacks: &Callbacks, which: CustomOpPropCallbacks) -> Result<Vec<String>> {
    type List = unsafe extern "C" fn(*mut *mut *mut c_char, *mut c_void) -> c_int;
    // SAFETY: it is a `CustomOpListFunc`, which gives strings up to a null pointer.
    unsafe {
        names_from(|names| {
            callbacks.call(which as usize, "listing names", |list: List, state| list(names, state))
        })
    }
}

/// Shows `infer` the count, ranks and lengths of some tensors, and merges what it leaves there.
///
/// # Safety
/// Any shape that `infer` stores must have its rank's length, and outlast the call.
pub(super) unsafe fn infer_shapes_with(
    facts: &mut Facts<'_>,
    slots: &[Slot],
    infer: impl FnOnce(c_int, *mut c_int, *mut *mut c_int) -> Result<()>,
) -> Result<()> {
    let numpy_shape = facts.numpy_shape();
    let encoded = slots.iter().map(|&slot| encode::<c_int, c_int>(facts.shape(slot), numpy_shape));
    let (mut ranks, mut lengths): (Vec<c_int>, Vec<_>) = encoded.collect::<Result<_>>()?;
    let mut shapes: Vec<*mut c_int> = lengths.iter_mut().map(|lengths| lengths.as_mut_ptr()).collect();
    infer(slots.len() as c_int, ranks.as_mut_ptr(), shapes.as_mut_ptr())?;
    let given = slots.iter().zip(shapes.into_iter().zip(ranks)).filter(|(_, (_, rank))| *rank >= 0);
    for (&slot, (shape, rank)) in given {
        // SAFETY: each shape is ours, or one that the callback keeps until its next call.
        let lengths = widen(unsafe { slice(shape, rank, "an inferred shape")? });
        // An input that the rule passes back without axes is unknown, even in NumPy mode.
        if !lengths.is_empty() || matches!(slot, Out(_)) {
            facts.set_shape(slot, PartialShape::from_user(&lengths, numpy_shape)?)?;
        }
    }
    Ok(())
}

fn decode_storage(codes: &[c_int]) -> Result<Vec<StorageType>> {
    codes.iter().map(|&code| StorageType::from_code(code.max(0))).collect()
}

impl Kind {
    pub(super) fn create<'a>(
        name: &str,
        params: impl Iterator<Item = &'a (String, String)> + Clone,
    ) -> Result<Self> {
        let Some(Some(creator)) = lock(&CREATORS).get(name).copied() else {
            bail!("no custom operator is registered as '{name}'");
        };
        let (keys, values) =
            (TextList::new(params.clone().map(|(key, _)| key)), TextList::new(params.map(|(_, text)| text)));
        let op_type = c_text(name);
        // SAFETY: whoever registered the creator keeps it valid, and it gives `CustomOpPropCallbacks`.
        let callbacks = unsafe {
            Callbacks::created(&format!("creating '{name}'"), |list| {
                creator(op_type.as_ptr(), keys.count() as c_int, keys.as_ptr(), values.as_ptr(), list)
            })?
        };
        Ok(Self {
            name: name.into(),
            arguments: list_names(&callbacks, kCustomOpPropListArguments)?,
            outputs: list_names(&callbacks, kCustomOpPropListOutputs)?,
            auxiliary: list_names(&callbacks, kCustomOpPropListAuxiliaryStates)?,
            callbacks,
        })
    }

    /// Users' rules expect to know the first argument, so they are not asked before.
    pub(super) fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let (count, inputs) = (self.arguments.len(), facts.inputs());
        let slots: Vec<Slot> =
            inputs.clone().take(count).chain(facts.outputs()).chain(inputs.skip(count)).collect();
        if count == 0 || facts.rank(In(0)).is_some() {
            self.infer_shapes(facts, &slots)?;
        }
        if !self.callbacks.has(kCustomOpPropInferType as usize) {
            return facts.one_dtype();
        }
        if count == 0 || facts.dtype(In(0)).is_some() {
            self.infer_dtypes(facts, &slots)?;
        }
        Ok(())
    }

    fn infer_shapes(&self, facts: &mut Facts<'_>, slots: &[Slot]) -> Result<()> {
        type Infer = unsafe extern "C" fn(c_int, *mut c_int, *mut *mut c_int, *mut c_void) -> c_int;
        // SAFETY: it is a `CustomOpInferShapeFunc`, and the lists have an item for each tensor.
        unsafe {
            infer_shapes_with(facts, slots, |count, ranks, shapes| {
                let infer = |infer: Infer, state| infer(count, ranks, shapes, state);
                self.callbacks.call(kCustomOpPropInferShape as usize, "shape inference", infer)
            })
        }
    }

    fn infer_dtypes(&self, facts: &mut Facts<'_>, slots: &[Slot]) -> Result<()> {
        type Infer = unsafe extern "C" fn(c_int, *mut c_int, *mut c_void) -> c_int;
        let mut codes: Vec<c_int> =
            slots.iter().map(|&slot| facts.dtype(slot).map_or(-1, DType::code)).collect();
        // SAFETY: it is a `CustomOpInferTypeFunc`, and the list has an item for each tensor.
        unsafe {
            self.callbacks.call(
                kCustomOpPropInferType as usize,
                "type inference",
                |infer: Infer, state| infer(slots.len() as c_int, codes.as_mut_ptr(), state),
            )?;
        }
        let mut known = slots.iter().zip(codes).filter(|&(_, code)| code != -1);
        known.try_for_each(|(&slot, code)| facts.set_dtype(slot, DType::from_code(code)?))
    }

    /// The storage types of the arguments, the outputs and the auxiliary states, if there is a rule for them.
    pub(super) fn infer_storage(&self, inputs: &[StorageType]) -> Result<Option<Vec<StorageType>>> {
        type Infer = unsafe extern "C" fn(c_int, *mut c_int, *mut c_void) -> c_int;
        if !self.callbacks.has(kCustomOpPropInferStorageType as usize) {
            return Ok(None);
        }
        let mut codes: Vec<c_int> = inputs.iter().map(|kind| kind.code()).collect();
        let count = self.arguments.len();
        codes.splice(count..count, vec![-1; self.outputs.len()]);
        // SAFETY: it is a `CustomOpInferStorageTypeFunc`, and the list has an item for each tensor.
        unsafe {
            self.callbacks.call(
                kCustomOpPropInferStorageType as usize,
                "storage type inference",
                |infer: Infer, state| infer(codes.len() as c_int, codes.as_mut_ptr(), state),
            )?;
        }
        decode_storage(&codes[count..count + self.outputs.len()]).map(Some)
    }

    /// What the backward pass reads, numbered through the outputs' gradients, the arguments and the outputs.
    pub(super) fn backward_dependencies(&self) -> Result<Vec<c_int>> {
        type Declare = unsafe extern "C" fn(
            *const c_int,
            *const c_int,
            *const c_int,
            *mut c_int,
            *mut *mut c_int,
            *mut c_void,
        ) -> c_int;
        let (outputs, slot) = (self.outputs.len(), kCustomOpPropDeclareBackwardDependency as usize);
        let ids: Vec<c_int> = (0..).take(2 * outputs + self.arguments.len()).collect();
        if !self.callbacks.has(slot) {
            return Ok(ids);
        }
        let [seeds, arguments, results] =
            [0, outputs, ids.len() - outputs].map(|start| ids[start..].as_ptr());
        let (mut count, mut chosen) = (0, std::ptr::null_mut());
        // SAFETY: it is a `CustomOpBwdDepFunc`, whose list lasts until its next call.
        unsafe {
            self.callbacks.call(
                slot,
                "declaring the backward pass's dependencies",
                |declare: Declare, state| {
                    declare(seeds, arguments, results, &raw mut count, &raw mut chosen, state)
                },
            )?;
            slice(chosen, count, "dependencies").map(<[_]>::to_vec)
        }
    }

    /// Refines the storage types of a backward pass's arrays, which have these tags.
    pub(super) fn infer_backward_storage(
        &self,
        mut codes: Vec<c_int>,
        mut tags: Vec<c_int>,
    ) -> Result<Vec<StorageType>> {
        type Infer = unsafe extern "C" fn(c_int, *mut c_int, *mut c_int, *mut c_void) -> c_int;
        let slot = kCustomOpPropBackwardInferStorageType as usize;
        if self.callbacks.has(slot) {
            // SAFETY: it is a `CustomOpBackwardInferStorageTypeFunc`, and the lists have an item for each tensor.
            unsafe {
                self.callbacks.call(
                    slot,
                    "storage type inference for gradients",
                    |infer: Infer, state| {
                        infer(codes.len() as c_int, codes.as_mut_ptr(), tags.as_mut_ptr(), state)
                    },
                )?;
            }
        }
        decode_storage(&codes)
    }

    /// The `CustomOpCallbacks` of an operator for inputs of these types.
    pub(super) fn instantiate(&self, context: Context, inputs: &[TensorType]) -> Result<Callbacks> {
        type Create = unsafe extern "C" fn(
            *const c_char,
            c_int,
            *mut *mut c_uint,
            *const c_int,
            *const c_int,
            *mut MXCallbackList,
            *mut c_void,
        ) -> c_int;
        let encoded = inputs.iter().map(|ty| encode::<c_int, c_uint>(&(&ty.shape).into(), true));
        let (ranks, mut lengths): (Vec<c_int>, Vec<_>) = encoded.collect::<Result<_>>()?;
        let mut shapes: Vec<*mut c_uint> = lengths.iter_mut().map(|lengths| lengths.as_mut_ptr()).collect();
        let (dtypes, context) =
            (Vec::from_iter(inputs.iter().map(|ty| ty.dtype.code())), c_text(context.to_string()));
        let what = format!("creating an instance of '{}'", self.name);
        // SAFETY: it is a `CustomOpCreateFunc`, the lists have an item for each input, and it gives
        // `CustomOpCallbacks`.
        unsafe {
            Callbacks::created(&what, |list| {
                let create = |create: Create, state| {
                    create(
                        context.as_ptr(),
                        inputs.len() as c_int,
                        shapes.as_mut_ptr(),
                        ranks.as_ptr(),
                        dtypes.as_ptr(),
                        list,
                        state,
                    )
                };
                self.callbacks.call(kCustomOpPropCreateOperator as usize, &what, create).is_ok().into()
            })
        }
    }
}
