//! Data iterators.

use std::ffi::{CString, c_char, c_int};
use std::sync::{Arc, LazyLock, Mutex};

use mxrs_core::{Context, Error, Result, lock};
use mxrs_data::{Array, Batch, Csr, DataIter, Dense, KINDS};
use mxrs_runtime::NDArray;

use super::ndarray::ARRAYS;
use super::types::{DataIterCreator, DataIterHandle, NDArrayHandle};
use crate::abi::returns::{self, Kind, TextList, c_text};
use crate::abi::{HandleKind, Table, guard, output, pairs};

static ITERATORS: Table<Arc<Iteration>> = Table::new(HandleKind::DataIter);

struct Iteration {
    batches: Box<dyn DataIter>,
    /// The last batch. It outlasts the epoch and a reset, because the frontend may ask for it then.
    current: Mutex<Option<Arc<Current>>>,
}

struct Current {
    data: Arc<NDArray>,
    label: Arc<NDArray>,
    index: Vec<u64>,
    pad: usize,
}

fn to_array(array: Array, context: Context) -> Result<Arc<NDArray>> {
    let dense = |Dense { ty, storage }| NDArray::from_storage(storage, ty, context);
    match array {
        Array::Dense(array) => dense(array),
        Array::Csr(parts) => {
            let Csr { shape, values, indptr, indices } = *parts;
            NDArray::csr(shape, context, dense(values)?, dense(indptr)?, dense(indices)?)
        }
    }
}

fn current(iterator: DataIterHandle) -> Result<Arc<Current>> {
    let current = lock(&ITERATORS.get(iterator)?.current).clone();
    current.ok_or_else(|| Error::new("the iterator has no batch yet: call MXDataIterNext first"))
}

/// A kind of iterator as the API describes it.
struct Description {
    name: CString,
    doc: CString,
    /// The parameters' names, types and documentation.
    args: [TextList; 3],
}

/// Made on first use and kept, because callers keep the strings.
static DESCRIPTIONS: LazyLock<Vec<Description>> = LazyLock::new(|| {
    let describe = |kind: &mxrs_data::Kind| {
        let params = kind.params();
        let args = [
            TextList::new(params.iter().map(|param| param.name)),
            TextList::new(params.iter().map(|param| param.type_text())),
            TextList::new(params.iter().map(|param| param.doc)),
        ];
        Description { name: c_text(kind.name), doc: c_text(kind.doc), args }
    };
    KINDS.iter().map(describe).collect()
});

/// Lists the kinds of iterator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXListDataIters(count: *mut u32, creators: *mut *mut DataIterCreator) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, creators) = unsafe { (output(count, "count")?, output(creators, "creators")?) };
        let handles = (0..KINDS.len()).map(|index| HandleKind::DataIterCreator.permanent(index));
        creators.set(returns::list(Kind::IteratorKinds, handles));
        count.set(KINDS.len() as u32);
        Ok(())
    })
}

/// The name, documentation and parameters of a kind of iterator. The strings are permanent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterGetIterInfo(
    creator: DataIterCreator,
    name: *mut *const c_char,
    description: *mut *const c_char,
    num_args: *mut u32,
    arg_names: *mut *mut *const c_char,
    arg_types: *mut *mut *const c_char,
    arg_descriptions: *mut *mut *const c_char,
) -> c_int {
    guard(|| {
        let about = HandleKind::DataIterCreator.find(&DESCRIPTIONS, creator)?;
        let [names, types, docs] = &about.args;
        // SAFETY: by the pointer contract.
        unsafe {
            output(name, "name")?.set(about.name.as_ptr());
            output(description, "description")?.set(about.doc.as_ptr());
            output(num_args, "num_args")?.set(names.count());
            output(arg_names, "arg_names")?.set(names.as_ptr());
            output(arg_types, "arg_types")?.set(types.as_ptr());
            output(arg_descriptions, "arg_descriptions")?.set(docs.as_ptr());
        }
        Ok(())
    })
}

/// Makes an iterator from keyword parameters. Unknown ones are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterCreateIter(
    creator: DataIterCreator,
    num_params: u32,
    keys: *mut *const c_char,
    values: *mut *const c_char,
    iterator: *mut DataIterHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (params, iterator) = unsafe { (pairs(keys, values, num_params)?, output(iterator, "iterator")?) };
        let params: Vec<_> = params.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let batches = HandleKind::DataIterCreator.find(&KINDS, creator)?.open(&params)?;
        iterator.set(ITERATORS.insert(Arc::new(Iteration { batches, current: Mutex::default() })));
        Ok(())
    })
}

/// Frees an iterator. The arrays that it gave stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterFree(iterator: DataIterHandle) -> c_int {
    guard(|| ITERATORS.free(iterator))
}

/// Moves to the next batch. `found` becomes 0 at the end of the epoch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterNext(iterator: DataIterHandle, found: *mut c_int) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let found = unsafe { output(found, "found")? };
        let iteration = ITERATORS.get(iterator)?;
        let Some(Batch { data, label, context, index, pad }) = iteration.batches.next()? else {
            found.set(0);
            return Ok(());
        };
        let batch = Current { data: to_array(data, context)?, label: to_array(label, context)?, index, pad };
        let _dropped_after_unlocking = lock(&iteration.current).replace(Arc::new(batch));
        found.set(1);
        Ok(())
    })
}

/// Starts another epoch.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterBeforeFirst(iterator: DataIterHandle) -> c_int {
    guard(|| ITERATORS.get(iterator).map(|iteration| iteration.batches.reset()))
}

/// The data of the current batch. Later batches do not overwrite it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterGetData(iterator: DataIterHandle, data: *mut NDArrayHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        unsafe { output(data, "data")? }.set(ARRAYS.insert(current(iterator)?.data.detach()));
        Ok(())
    })
}

/// Which examples the current batch holds: their row numbers, or the ids of image records. The list stays
/// valid until the iterator moves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterGetIndex(
    iterator: DataIterHandle,
    index: *mut *mut u64,
    size: *mut u64,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (index, size) = unsafe { (output(index, "index")?, output(size, "size")?) };
        let batch = current(iterator)?;
        index.set(batch.index.as_ptr().cast_mut());
        size.set(batch.index.len() as u64);
        Ok(())
    })
}

/// How many examples at the end of the current batch are padding.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterGetPadNum(iterator: DataIterHandle, pad: *mut c_int) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        unsafe { output(pad, "pad")? }.set(current(iterator)?.pad as c_int);
        Ok(())
    })
}

/// The labels of the current batch, as a vector if each example has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterGetLabel(iterator: DataIterHandle, label: *mut NDArrayHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        unsafe { output(label, "label")? }.set(ARRAYS.insert(current(iterator)?.label.detach()));
        Ok(())
    })
}
