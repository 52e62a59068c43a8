//! The functions that can be called, and the objects that they take.

use std::sync::Arc;

use mxrs_core::{Result, bail, ensure};
use mxrs_runtime::{NDArray, call};

/// Tuples are dropped by recursion, and no function reads a deeper one than this.
const DEEPEST_TUPLE: usize = 32;

#[derive(Clone)]
pub(super) enum Object {
    Integer(i64),
    Tuple { items: Arc<[Object]>, depth: usize },
}

impl Object {
    fn depth(&self) -> usize {
        match self {
            Self::Integer(_) => 0,
            Self::Tuple { depth, .. } => *depth,
        }
    }

    /// An integer or a tuple of them, as an operator's parameter.
    fn as_list(&self) -> Result<String> {
        let integer = |item: &Self| match item {
            Self::Integer(integer) => Ok(integer.to_string()),
            Self::Tuple { .. } => bail!("expected a tuple of integers, but it holds a tuple"),
        };
        match self {
            Self::Integer(_) => integer(self),
            Self::Tuple { items, .. } => {
                Ok(format!("({})", items.iter().map(integer).collect::<Result<Vec<_>>>()?.join(",")))
            }
        }
    }
}

/// Also a result.
pub(super) enum Argument<'a> {
    None,
    Float,
    Text(&'a str),
    Object(Object),
    Array(Arc<NDArray>),
}

type Function = fn(&[Argument<'_>]) -> Result<Argument<'static>>;

pub(super) const FUNCTIONS: [(&str, Function); 5] = [
    ("_ADT", tuple),
    ("_Integer", integer),
    ("_nop", |_| Ok(Argument::None)),
    ("_npi.tensordot", tensordot),
    ("_npi.zeros", zeros),
];

fn tuple(arguments: &[Argument<'_>]) -> Result<Argument<'static>> {
    let item = |argument: &Argument<'_>| match argument {
        Argument::Object(object) => Ok(object.clone()),
        _ => bail!("it takes integers and tuples"),
    };
    let items: Arc<[Object]> = arguments.iter().map(item).collect::<Result<_>>()?;
    let depth = 1 + items.iter().map(Object::depth).max().unwrap_or(0);
    ensure!(depth <= DEEPEST_TUPLE, "tuples nest at most {DEEPEST_TUPLE} deep");
    Ok(Argument::Object(Object::Tuple { items, depth }))
}

fn integer(arguments: &[Argument<'_>]) -> Result<Argument<'static>> {
    let [Argument::Object(integer @ Object::Integer(_))] = arguments else { bail!("it takes one integer") };
    Ok(Argument::Object(integer.clone()))
}

fn tensordot(arguments: &[Argument<'_>]) -> Result<Argument<'static>> {
    let [Argument::Array(a), Argument::Array(b), Argument::Object(axes)] = arguments else {
        bail!("it takes two arrays, and a number or a pair of axes")
    };
    let inputs = [a.clone(), b.clone()];
    let product = match axes {
        Object::Integer(count) => call("_npi_tensordot_int_axes", &inputs, &[("axes", &count.to_string())]),
        Object::Tuple { items, .. } => {
            let [a_axes, b_axes] = &items[..] else {
                bail!("axes has {} entries, but must be a pair", items.len())
            };
            let attrs = [("a_axes_summed", &*a_axes.as_list()?), ("b_axes_summed", &*b_axes.as_list()?)];
            call("_npi_tensordot", &inputs, &attrs)
        }
    };
    product.map(Argument::Array)
}

fn zeros(arguments: &[Argument<'_>]) -> Result<Argument<'static>> {
    const USAGE: &str = "it takes a shape of integers, a dtype's name or None, and a context's name or None";
    let [Argument::Object(shape), dtype, context] = arguments else { bail!("{USAGE}") };
    let shape = shape.as_list()?;
    let mut attrs = vec![("shape", &*shape)];
    for (key, argument) in [("dtype", dtype), ("ctx", context)] {
        match argument {
            Argument::Text(text) => attrs.push((key, text)),
            Argument::None => {}
            _ => bail!("{USAGE}"),
        }
    }
    call("_npi_zeros", &[], &attrs).map(Argument::Array)
}
