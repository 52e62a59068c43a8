//! What the operators share: checks of parameters and images, and small tensors.

use mxrs_core::prelude::*;

pub(crate) const HEIGHT: usize = 2;
pub(crate) const WIDTH: usize = 3;

/// Larger sizes, strides and counts are mistakes, and their products could overflow.
const LARGEST_SIZE: usize = 1 << 20;

/// Checks a parameter that is a size, a stride or a count.
pub(crate) fn size(name: &str, given: usize, least: usize) -> Result<usize> {
    ensure!(
        (least..=LARGEST_SIZE).contains(&given),
        "{name} is {given}, but must be from {least} to {LARGEST_SIZE}"
    );
    Ok(given)
}

/// Checks a parameter that is a list of `N` numbers.
pub(crate) fn entries<T: Copy + std::fmt::Debug, const N: usize>(name: &str, given: &[T]) -> Result<[T; N]> {
    given.try_into().map_err(|_| Error::new(format!("{name} is {given:?}, but must have {N} entries")))
}

/// Checks a parameter that has a size for the height and one for the width.
pub(crate) fn sizes(name: &str, given: &[usize], least: usize) -> Result<[usize; 2]> {
    let [height, width] = entries(name, given)?;
    Ok([size(name, height, least)?, size(name, width, least)?])
}

/// All the operator's tensors have one float dtype.
pub(crate) fn one_float_dtype(facts: &mut Facts<'_>) -> Result<()> {
    facts.one_dtype()?;
    facts.require_float(In(0))
}

/// The tensor holds images that have pixels.
pub(crate) fn require_images(facts: &mut Facts<'_>, slot: Slot) -> Result<()> {
    facts.set_rank(slot, 4)?;
    let has_pixels = [HEIGHT, WIDTH].iter().all(|&axis| facts.dim(slot, axis) != Some(0));
    ensure!(
        has_pixels,
        "{} has shape {}, but its images must have pixels",
        facts.name(slot),
        facts.shape(slot)
    );
    Ok(())
}

/// The lengths of a tensor that must have `N` axes.
pub(crate) fn dims<const N: usize>(facts: &mut Facts<'_>, slot: Slot) -> Result<[Dim; N]> {
    facts.set_rank(slot, N)?;
    Ok(std::array::from_fn(|axis| facts.dim(slot, axis)))
}

/// The output is the input's batch of images, at this height and width.
pub(crate) fn infer_resized(facts: &mut Facts<'_>, [height, width]: [Dim; 2]) -> Result<()> {
    facts.set_shape(Out(0), [None, None, height, width])?;
    (0..HEIGHT).try_for_each(|axis| facts.same_dim((In(0), axis), (Out(0), axis)))
}

/// Names the outputs, of which only the first is visible.
pub(crate) fn set_hidden_outputs(ports: &mut Ports, hidden: &[&'static str]) {
    ports.outputs.extend(hidden.iter().map(|&name| name.into()));
}

/// The result, followed by zeros for the hidden outputs in which MXNet keeps its scratch space.
pub(crate) fn with_unused_outputs<'b>(call: &Call<'b, '_>, result: Value<'b>) -> Values<'b> {
    let unused = call.outputs[1..].iter().map(|hidden| call.full(0, hidden));
    [result.cast(call.output().dtype)].into_iter().chain(unused).collect()
}

/// For operators that MXNet gives a gradient of zero.
pub(crate) fn constant_inputs<'b, const N: usize>(call: &Call<'b, '_>) -> [Value<'b>; N] {
    call.take().map(|input| input.widen().stop_gradient())
}

/// The lengths of a value that has `N` axes.
pub(crate) fn lengths<const N: usize>(value: Value<'_>) -> [usize; N] {
    std::array::from_fn(|axis| value.dim(axis))
}

/// 0, 1, 2 and so on, as an `I64` vector.
pub(crate) fn range<'b>(call: &Call<'b, '_>, length: usize) -> Value<'b> {
    call.positions(&[length].into(), 0)
}

/// A vector of a few numbers.
pub(crate) fn table<'b>(
    call: &Call<'b, '_>,
    dtype: DType,
    numbers: impl IntoIterator<Item = f64>,
) -> Value<'b> {
    let entry = TensorType::new(dtype, [1]);
    Value::concat(&numbers.into_iter().map(|number| call.full(number, &entry)).collect::<Vec<_>>(), 0)
}

/// One position of the last axis, without that axis.
pub(crate) fn field(records: Value<'_>, index: usize) -> Value<'_> {
    let last = records.rank() - 1;
    records.slice_axis(last, index..index + 1).reshape(&records.shape()[..last])
}

/// Joins tensors along a new last axis. They broadcast.
pub(crate) fn stack<'b>(fields: &[Value<'b>]) -> Value<'b> {
    let common =
        |shape: Shape, field: &Value<'_>| shape.broadcast(&field.shape()).expect("the fields line up");
    let shape = fields.iter().fold(Shape::scalar(), common);
    let columns: Vec<_> =
        fields.iter().map(|field| field.broadcast_to(&shape).expand(shape.rank())).collect();
    Value::concat(&columns, shape.rank())
}
