//! Elementwise operators: their dense definitions, applied to the stored values alone.

use mxrs_core::StorageType::{self, Csr, Dense, RowSparse};
use mxrs_core::{Groups, Op, Result, Shape};
use mxrs_runtime::sparse::{Rule, Sparse, SparseCall, kernels, update_rows};

use crate::{Array, Rules, contents, for_each_of, param};

/// Where the result can differ from zero.
#[derive(Clone, Copy, PartialEq)]
enum Support {
    /// Where any input is stored; they all have one format.
    Union,
    /// Where both inputs are stored; they have one format.
    Intersection,
    /// Where this input is stored.
    Input(usize),
    Everywhere,
}

/// Gives `None` for inputs that need the fallback.
#[derive(Clone, Copy)]
struct Elementwise(fn(&Op, &[StorageType]) -> Option<Support>);

fn storage_types(arrays: &[Array]) -> Vec<StorageType> {
    arrays.iter().map(|array| array.storage_type()).collect()
}

/// What each input holds at the places that `model` stores. A dense input of a CSR model may broadcast.
fn sampled(model: &Sparse, inputs: &[Array]) -> Result<Vec<Array>> {
    let sample = |input: &Array| {
        let shape = &input.describe()?.0.shape;
        if *shape == model.shape {
            return model.sample(input);
        }
        let (rows, columns) = (shape.iter().rev().nth(1).map_or(1, |&n| n), shape.last().map_or(1, |&n| n));
        let positions =
            model.pattern.coordinates().map(|(row, column)| row % rows * columns + column % columns);
        kernels::select(input, positions.collect(), model.stored_shape(model.count()))
    };
    inputs.iter().map(sample).collect()
}

/// Adds arrays of one format in their order, in one pass over the stored values.
fn sum(terms: &[Sparse]) -> Result<Array> {
    let places: Vec<usize> = terms.iter().flat_map(|term| term.places().into_owned()).collect();
    let (Groups { keys, members }, first) = (Groups::of(&places, terms[0].capacity()), &terms[0]);
    let values: Vec<Array> = terms.iter().map(|term| term.values.clone()).collect();
    let sums = kernels::combine(&values, members.into(), None, first.stored_shape(keys.len()))?;
    Sparse::at_places(first.storage, first.shape.clone(), keys, sums)?.into_array()
}

/// Their gradient can be other than zero where the result's is zero: a loss ignores it, and zero times an infinite
/// slope is NaN.
const UNBOUNDED_GRADIENTS: [&str; 9] = [
    "make_loss",
    "sqrt",
    "cbrt",
    "log1p",
    "arcsin",
    "arctanh",
    "_hypot",
    "broadcast_div",
    "_scatter_elemwise_div",
];

fn is_sum(op: &Op) -> bool {
    matches!(op.name(), "add_n" | "elemwise_add" | "_grad_add")
}

impl Elementwise {
    fn support(&self, call: &SparseCall<'_>) -> Support {
        let stretches = |input: &Array| {
            input.storage_type().is_sparse()
                && input.tensor_type().is_some_and(|ty| ty.shape != call.ty.shape)
        };
        let support = self.0(call.op, &storage_types(call.inputs));
        support.filter(|_| !call.inputs.iter().any(stretches)).unwrap_or(Support::Everywhere)
    }
}

impl Rule for Elementwise {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let support = inputs.iter().any(|kind| kind.is_sparse()).then(|| self.0(op, inputs)).flatten();
        Ok(support.map(|support| match support {
            Support::Union | Support::Intersection => inputs[0],
            Support::Input(input) => inputs[input],
            Support::Everywhere => Dense,
        }))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let model = match self.support(call) {
            Support::Input(input) => call.inputs[input].sparse()?,
            Support::Intersection => {
                let [first, second] = [call.inputs[0].sparse()?, call.inputs[1].sparse()?];
                first.restricted_to(first.shared_places(&second))?
            }
            Support::Union => match &contents(call.inputs)?[..] {
                [first, rest @ ..] if rest.iter().all(|other| other.pattern == first.pattern) => {
                    first.clone()
                }
                all if is_sum(call.op) => return sum(all),
                all => all[0].restricted_to(Sparse::union(all))?,
            },
            // Adding a few rows to a dense array in place leaves its other rows alone.
            Support::Everywhere if call.overwrites(0) && storage_types(call.inputs) == [Dense, RowSparse] => {
                update_rows(call.op, call.inputs, &call.inputs[1].sparse()?)?;
                return Ok(call.inputs[0].clone());
            }
            Support::Everywhere => return call.dense(&call.dense_inputs()?),
        };
        model.with_values(call.dense(&sampled(&model, call.inputs)?)?).into_array()
    }

    /// Where the result's gradient is zero, so is that of each input.
    fn gradient(&self, call: &SparseCall<'_>, seed: &Array, input: usize) -> Result<Option<Array>> {
        if is_sum(call.op) {
            return Ok(Some(seed.clone()));
        }
        let has_shape = |shape: &Shape| {
            call.inputs.iter().all(|input| input.tensor_type().is_some_and(|ty| ty.shape == *shape))
        };
        if !seed.storage_type().is_sparse()
            || !has_shape(&call.ty.shape)
            || UNBOUNDED_GRADIENTS.contains(&call.op.name())
        {
            return Ok(None);
        }
        let seed = seed.sparse()?;
        let gradient = call.dense_gradient(&sampled(&seed, call.inputs)?, &seed.values, input)?;
        seed.with_values(gradient).into_array().map(Some)
    }
}

fn union(inputs: &[StorageType]) -> Option<Support> {
    inputs.iter().all(|&kind| kind == inputs[0]).then_some(Support::Union)
}

fn only_if(keeps_zeros: bool) -> Option<Support> {
    keeps_zeros.then_some(Support::Input(0))
}

fn scalar(op: &Op) -> f64 {
    param(op, "scalar")
}

/// These give zero for zero, or else are defined to change the stored values alone.
const KEEP_THEIR_PATTERN: &str = "abs arcsin arcsinh arctan arctanh cbrt ceil degrees expm1 fix floor log1p \
    negative radians relu rint round sign sin sinh sqrt square tan tanh trunc BlockGrad make_loss \
    _contrib_round_ste _contrib_sign_ste _contrib_gradientmultiplier _mul_scalar _div_scalar \
    _scatter_plus_scalar _scatter_minus_scalar";

pub(crate) fn rules() -> Rules {
    type Choose = fn(&Op, &[StorageType]) -> Option<Support>;
    let table: [(&str, Choose); 15] = [
        (KEEP_THEIR_PATTERN, |_, _| only_if(true)),
        ("_plus_scalar _minus_scalar _not_equal_scalar", |op, _| {
            only_if(scalar(op) == 0.0).or(Some(Support::Everywhere))
        }),
        ("_equal_scalar", |op, _| only_if(scalar(op) != 0.0)),
        ("_greater_scalar", |op, _| only_if(scalar(op) >= 0.0)),
        ("_greater_equal_scalar", |op, _| only_if(scalar(op) > 0.0)),
        ("_lesser_scalar", |op, _| only_if(scalar(op) <= 0.0)),
        ("_lesser_equal_scalar", |op, _| only_if(scalar(op) < 0.0)),
        ("clip", |op, _| only_if(param::<f64>(op, "a_min") <= 0.0 && param::<f64>(op, "a_max") >= 0.0)),
        ("_contrib_quadratic", |op, inputs| only_if(inputs == [Csr] && param::<f64>(op, "c") == 0.0)),
        ("add_n", |_, inputs| union(inputs).filter(|_| inputs[0] == RowSparse).or(Some(Support::Everywhere))),
        ("elemwise_add elemwise_sub _grad_add", |_, inputs| union(inputs).or(Some(Support::Everywhere))),
        ("_maximum _minimum _hypot", |_, inputs| union(inputs)),
        ("elemwise_mul", |_, inputs| match inputs {
            [Dense, _] => Some(Support::Input(1)),
            [_, Dense] => Some(Support::Input(0)),
            [Csr, Csr] => Some(Support::Intersection),
            _ => union(inputs),
        }),
        ("broadcast_mul broadcast_div", |_, inputs| only_if(inputs == [Csr, Dense])),
        ("_scatter_elemwise_div", |_, inputs| only_if(inputs[0].is_sparse())),
    ];
    table.into_iter().flat_map(|(names, choose)| for_each_of(names, Elementwise(choose))).collect()
}
