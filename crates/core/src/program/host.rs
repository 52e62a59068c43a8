//! Host functions: plain Rust over slices, for the irregular operators that no primitive expresses.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use super::{Builder, Prim, Value, Values};
use crate::{DType, Result, TensorType, lock};

/// Calls a function for each task number, on several threads.
pub type ForEach = fn(usize, &(dyn Fn(usize) + Sync));

type Body = dyn Fn(&mut Host<'_>) -> Result<()> + Send + Sync;

/// Its outputs lie one after another in a single result of bytes, from which [`Prim::Field`] takes them.
#[derive(Clone)]
pub struct HostFunction {
    output_bytes: Arc<[usize]>,
    body: Arc<Body>,
}

/// What a host function sees. Every tensor is row-major, and the outputs start as zeros.
pub struct Host<'a> {
    inputs: &'a [&'a [u8]],
    outputs: Vec<Option<&'a mut [u8]>>,
    for_each: ForEach,
}

fn padded(bytes: usize) -> usize {
    bytes.next_multiple_of(DType::F64.size())
}

impl HostFunction {
    /// For back ends. `result` must be aligned for `f64`.
    pub fn call(&self, inputs: &[&[u8]], mut result: &mut [u8], for_each: ForEach) -> Result<()> {
        result.fill(0);
        let mut next = |&bytes: &usize| {
            let room = result.split_off_mut(..padded(bytes).min(result.len()))?;
            Some(&mut room[..bytes])
        };
        (self.body)(&mut Host {
            inputs,
            outputs: self.output_bytes.iter().map(&mut next).collect(),
            for_each,
        })
    }
}

impl<'a> Host<'a> {
    /// `T` must match the input's dtype.
    pub fn input<T: Pod>(&self, index: usize) -> &'a [T] {
        match self.inputs[index] {
            [] => &[],
            bytes => bytemuck::cast_slice(bytes),
        }
    }

    /// `T` must match the output's dtype. Each output can be taken once.
    pub fn output<T: Pod>(&mut self, index: usize) -> &'a mut [T] {
        match self.outputs[index].take().expect("an output is taken once") {
            [] => &mut [],
            bytes => bytemuck::cast_slice_mut(bytes),
        }
    }

    /// Works on the items in parallel, and gives the error of the first that fails.
    pub fn for_each<I: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<()> + Sync,
    ) -> Result<()> {
        let tasks: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), Ok(())))).collect();
        (self.for_each)(tasks.len(), &|task| {
            let (item, outcome) = &mut *lock(&tasks[task]);
            *outcome = item.take().map_or(Ok(()), &work);
        });
        tasks.iter().try_for_each(|task| lock(task).1.clone())
    }
}

impl Builder {
    /// Runs `body` when the plan runs. Its error is deferred. No gradient passes through it, unless the
    /// results are given one with [`Value::with_gradient`].
    pub fn host<'b>(
        &'b self,
        inputs: &[Value<'b>],
        outputs: &[TensorType],
        body: impl Fn(&mut Host<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Values<'b> {
        let output_bytes: Arc<[usize]> = outputs.iter().map(TensorType::bytes).collect();
        let (mut starts, mut end) = (Vec::new(), 0usize);
        for &bytes in &*output_bytes {
            starts.push(padded(end));
            end = padded(end).saturating_add(bytes).min(isize::MAX as usize);
        }
        let function = HostFunction { output_bytes, body: Arc::new(body) };
        let result = self.push(Prim::Host(function), inputs, TensorType::new(DType::U8, [end]));
        starts
            .into_iter()
            .zip(outputs)
            .map(|(start, ty)| self.push(Prim::Field(start), &[result], ty.clone()))
            .collect()
    }
}

impl fmt::Debug for HostFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "host function with {} outputs", self.output_bytes.len())
    }
}

impl PartialEq for HostFunction {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body)
    }
}

impl Eq for HostFunction {}

impl Hash for HostFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.output_bytes.hash(state);
    }
}
