//! Inference of shapes and dtypes.

use std::ffi::{c_char, c_int};

use mxrs_core::{DType, Error, Fact, PartialShape, PerAxis, Result, ensure};
use mxrs_graph::{Graph, GraphNode, Inputs};
use mxrs_runtime::settings::is_numpy_shape;

use super::symbol::SYMBOLS;
use super::types::SymbolHandle;
use crate::abi::returns::{self, Kind};
use crate::abi::shapes::{Width, encode, widen};
use crate::abi::{guard, optional_texts, output, slice};

/// What must be known for inference to report that it is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Everything,
    Anything,
}

/// Infers from what was given for some variables. `seed` combines that with what a variable declares.
/// Returns the facts of the arguments, the outputs and the auxiliary states, and whether all tensors in the
/// graph are `known`.
fn infer<T>(
    symbol: SymbolHandle,
    keys: Option<Vec<&str>>,
    given: &[T],
    seed: impl Fn(&GraphNode, Option<&T>) -> Result<Fact>,
    known: impl Fn(&Fact) -> bool,
) -> Result<([Vec<Fact>; 3], bool)> {
    let graph = SYMBOLS.get(symbol)?.graph();
    let positions = match_variables(&graph, keys, given.len())?;
    let mut facts = graph.blank_facts();
    for node in graph.inputs(Inputs::All) {
        facts[node][0] = seed(&graph.nodes[node], positions[node].map(|position| &given[position]))?;
    }
    graph.infer(&mut facts, is_numpy_shape())?;
    let of_inputs = |which| graph.inputs(which).into_iter().map(|node| facts[node][0].clone()).collect();
    let of_outputs = graph.outputs.iter().map(|port| facts[port.node][port.output].clone()).collect();
    let lists = [of_inputs(Inputs::Arguments), of_outputs, of_inputs(Inputs::Auxiliary)];
    Ok((lists, facts.iter().flatten().all(known)))
}

/// For each node, which of the `count` given items is about it.
fn match_variables(graph: &Graph, keys: Option<Vec<&str>>, count: usize) -> Result<Vec<Option<usize>>> {
    let mut positions = vec![None; graph.nodes.len()];
    let Some(keys) = keys else {
        let arguments = graph.inputs(Inputs::Arguments);
        ensure!(
            count <= arguments.len(),
            "the symbol has {} arguments, but {count} were given",
            arguments.len()
        );
        (0..count).for_each(|position| positions[arguments[position]] = Some(position));
        return Ok(positions);
    };
    let variables = graph.inputs(Inputs::All);
    let name = |&node: &usize| graph.nodes[node].name.as_str();
    for (position, key) in keys.into_iter().enumerate() {
        // Several variables may share a name.
        let named: Vec<&usize> = variables.iter().filter(|node| name(node) == key).collect();
        let all_names = || variables.iter().map(name).collect::<Vec<_>>().join(", ");
        ensure!(!named.is_empty(), "there is no variable '{key}'; the variables are {}", all_names());
        named.into_iter().for_each(|&node| positions[node] = Some(position));
    }
    Ok(positions)
}

/// A complete shape overrides the variable's own. An incomplete one adds to it, where they agree.
fn seed_shape(variable: &GraphNode, given: Option<&PartialShape>) -> Result<Fact> {
    if let Some(shape) = given.filter(|shape| shape.known().is_some()) {
        return Ok(Fact { shape: shape.clone(), dtype: None });
    }
    let mut shape = variable.declared_shape(is_numpy_shape())?;
    let _ = shape.merge(given.unwrap_or(&PartialShape::UNKNOWN));
    Ok(Fact { shape, dtype: None })
}

fn seed_dtype(variable: &GraphNode, given: Option<&c_int>) -> Result<Fact> {
    let dtype = match given {
        None | Some(-1) => variable.declared_dtype()?,
        Some(&code) => Some(DType::from_code(code)?),
    };
    Ok(Fact { shape: PartialShape::UNKNOWN, dtype })
}

/// Shapes as they are returned: `pointers` leads into `lengths`.
struct ShapeList<Rank, Length> {
    ranks: Vec<Rank>,
    lengths: Vec<PerAxis<Length>>,
    pointers: Vec<*const Length>,
}

impl<Rank: Width, Length: Width> ShapeList<Rank, Length> {
    fn new(facts: Vec<Fact>) -> Result<Self> {
        let (ranks, lengths) = facts
            .iter()
            .map(|fact| encode::<Rank, Length>(&fact.shape, is_numpy_shape()))
            .collect::<Result<_>>()?;
        let mut list = Self { ranks, lengths, pointers: Vec::new() };
        list.pointers = list.lengths.iter().map(|lengths| lengths.as_ptr()).collect();
        Ok(list)
    }
}

/// Shape `i` is `lengths[starts[i]..starts[i + 1]]`.
///
/// # Safety
/// The pointers keep the pointer contract.
pub unsafe fn read_shapes(
    count: u32,
    starts: *const impl Width,
    lengths: *const impl Width,
) -> Result<Vec<PartialShape>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: by the pointer contract; there is one more start than there are shapes.
    let starts = widen(unsafe { slice(starts, u64::from(count) + 1, "starts")? });
    // SAFETY: by the pointer contract; the last start is the number of lengths.
    let lengths = widen(unsafe { slice(lengths, starts[count as usize], "lengths")? });
    let shape = |ends: &[i64]| match lengths.get(ends[0] as usize..ends[1] as usize) {
        Some(lengths) => PartialShape::from_user(lengths, is_numpy_shape()),
        None => Err(Error::new(format!("`starts` must ascend from zero, but is {starts:?}"))),
    };
    starts.windows(2).map(shape).collect()
}

/// The whole body of a function that infers shapes.
///
/// # Safety
/// The pointers keep the pointer contract.
unsafe fn infer_shapes<Count: TryFrom<usize>, Rank: Width, Length: Width>(
    symbol: SymbolHandle,
    (num_given, keys, starts, lengths): (u32, *mut *const c_char, *const impl Width, *const Length),
    lists: [(*mut Count, *mut *const Rank, *mut *mut *const Length); 3],
    complete: *mut c_int,
    goal: Goal,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (keys, given, complete) = unsafe {
            (
                optional_texts(keys, num_given, "keys")?,
                read_shapes(num_given, starts, lengths)?,
                output(complete, "complete")?,
            )
        };
        let (facts, all_known) =
            infer(symbol, keys, &given, seed_shape, |fact| fact.shape.known().is_some())?;
        let inferred: Vec<ShapeList<Rank, Length>> =
            facts.into_iter().map(ShapeList::new).collect::<Result<_>>()?;
        complete.set((all_known || goal == Goal::Anything).into());
        returns::with(Kind::InferredShapes, |kept| {
            *kept = inferred;
            for (list, (count, ranks, shapes)) in kept.iter_mut().zip(lists) {
                let length = list
                    .ranks
                    .len()
                    .try_into()
                    .map_err(|_| Error::new("there are too many shapes to count"))?;
                // SAFETY: by the pointer contract.
                unsafe {
                    output(count, "count")?.set(length);
                    output(ranks, "ranks")?.set(list.ranks.as_ptr());
                    output(shapes, "shapes")?.set(list.pointers.as_mut_ptr());
                }
            }
            Ok(())
        })
    })
}

/// The whole body of a function that infers dtypes.
///
/// # Safety
/// The pointers keep the pointer contract.
unsafe fn infer_dtypes(
    symbol: SymbolHandle,
    (num_given, keys, dtypes): (u32, *mut *const c_char, *const c_int),
    lists: [(*mut u32, *mut *const c_int); 3],
    complete: *mut c_int,
    goal: Goal,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (keys, given, complete) = unsafe {
            (
                optional_texts(keys, num_given, "keys")?,
                slice(dtypes, num_given, "dtypes")?,
                output(complete, "complete")?,
            )
        };
        let (facts, all_known) = infer(symbol, keys, given, seed_dtype, |fact| fact.dtype.is_some())?;
        complete.set((all_known || goal == Goal::Anything).into());
        returns::with(Kind::InferredTypes, |kept: &mut [Vec<c_int>; 3]| {
            *kept = facts.map(|facts| facts.iter().map(|fact| fact.dtype.map_or(-1, DType::code)).collect());
            for (codes, (count, dtypes)) in kept.iter().zip(lists) {
                // SAFETY: by the pointer contract.
                unsafe {
                    output(count, "count")?.set(codes.len() as u32);
                    output(dtypes, "dtypes")?.set(codes.as_ptr());
                }
            }
            Ok(())
        })
    })
}

/// Infers the shapes of a symbol's arguments, outputs and auxiliary states.
///
/// Given shape `i` runs from `lengths[starts[i]]` to before `lengths[starts[i + 1]]`. It belongs to the
/// variable `keys[i]`, or to argument `i` if `keys` is null. An unknown rank or length is 0, or -1 under
/// NumPy shape semantics. `complete` says whether every shape in the graph is now known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShapeEx(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    starts: *const u32,
    lengths: *const c_int,
    arg_count: *mut u32,
    arg_ranks: *mut *const c_int,
    arg_shapes: *mut *mut *const c_int,
    out_count: *mut u32,
    out_ranks: *mut *const c_int,
    out_shapes: *mut *mut *const c_int,
    aux_count: *mut u32,
    aux_ranks: *mut *const c_int,
    aux_shapes: *mut *mut *const c_int,
    complete: *mut c_int,
) -> c_int {
    let lists = [
        (arg_count, arg_ranks, arg_shapes),
        (out_count, out_ranks, out_shapes),
        (aux_count, aux_ranks, aux_shapes),
    ];
    // SAFETY: by the pointer contract.
    unsafe { infer_shapes(symbol, (num_given, keys, starts, lengths), lists, complete, Goal::Everything) }
}

/// `MXSymbolInferShapeEx` with 64-bit lengths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShapeEx64(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    starts: *const i64,
    lengths: *const i64,
    arg_count: *mut usize,
    arg_ranks: *mut *const c_int,
    arg_shapes: *mut *mut *const i64,
    out_count: *mut usize,
    out_ranks: *mut *const c_int,
    out_shapes: *mut *mut *const i64,
    aux_count: *mut usize,
    aux_ranks: *mut *const c_int,
    aux_shapes: *mut *mut *const i64,
    complete: *mut c_int,
) -> c_int {
    let lists = [
        (arg_count, arg_ranks, arg_shapes),
        (out_count, out_ranks, out_shapes),
        (aux_count, aux_ranks, aux_shapes),
    ];
    // SAFETY: by the pointer contract.
    unsafe { infer_shapes(symbol, (num_given, keys, starts, lengths), lists, complete, Goal::Everything) }
}

/// `MXSymbolInferShapeEx` with unsigned lengths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShape(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    starts: *const u32,
    lengths: *const u32,
    arg_count: *mut u32,
    arg_ranks: *mut *const u32,
    arg_shapes: *mut *mut *const u32,
    out_count: *mut u32,
    out_ranks: *mut *const u32,
    out_shapes: *mut *mut *const u32,
    aux_count: *mut u32,
    aux_ranks: *mut *const u32,
    aux_shapes: *mut *mut *const u32,
    complete: *mut c_int,
) -> c_int {
    let lists = [
        (arg_count, arg_ranks, arg_shapes),
        (out_count, out_ranks, out_shapes),
        (aux_count, aux_ranks, aux_shapes),
    ];
    // SAFETY: by the pointer contract.
    unsafe { infer_shapes(symbol, (num_given, keys, starts, lengths), lists, complete, Goal::Everything) }
}

/// `MXSymbolInferShapeEx`, except that `complete` always becomes 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShapePartialEx(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    starts: *const u32,
    lengths: *const c_int,
    arg_count: *mut u32,
    arg_ranks: *mut *const c_int,
    arg_shapes: *mut *mut *const c_int,
    out_count: *mut u32,
    out_ranks: *mut *const c_int,
    out_shapes: *mut *mut *const c_int,
    aux_count: *mut u32,
    aux_ranks: *mut *const c_int,
    aux_shapes: *mut *mut *const c_int,
    complete: *mut c_int,
) -> c_int {
    let lists = [
        (arg_count, arg_ranks, arg_shapes),
        (out_count, out_ranks, out_shapes),
        (aux_count, aux_ranks, aux_shapes),
    ];
    // SAFETY: by the pointer contract.
    unsafe { infer_shapes(symbol, (num_given, keys, starts, lengths), lists, complete, Goal::Anything) }
}

/// `MXSymbolInferShapePartialEx` with 64-bit lengths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShapePartialEx64(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    starts: *const i64,
    lengths: *const i64,
    arg_count: *mut usize,
    arg_ranks: *mut *const c_int,
    arg_shapes: *mut *mut *const i64,
    out_count: *mut usize,
    out_ranks: *mut *const c_int,
    out_shapes: *mut *mut *const i64,
    aux_count: *mut usize,
    aux_ranks: *mut *const c_int,
    aux_shapes: *mut *mut *const i64,
    complete: *mut c_int,
) -> c_int {
    let lists = [
        (arg_count, arg_ranks, arg_shapes),
        (out_count, out_ranks, out_shapes),
        (aux_count, aux_ranks, aux_shapes),
    ];
    // SAFETY: by the pointer contract.
    unsafe { infer_shapes(symbol, (num_given, keys, starts, lengths), lists, complete, Goal::Anything) }
}

/// `MXSymbolInferShapePartialEx` with unsigned lengths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShapePartial(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    starts: *const u32,
    lengths: *const u32,
    arg_count: *mut u32,
    arg_ranks: *mut *const u32,
    arg_shapes: *mut *mut *const u32,
    out_count: *mut u32,
    out_ranks: *mut *const u32,
    out_shapes: *mut *mut *const u32,
    aux_count: *mut u32,
    aux_ranks: *mut *const u32,
    aux_shapes: *mut *mut *const u32,
    complete: *mut c_int,
) -> c_int {
    let lists = [
        (arg_count, arg_ranks, arg_shapes),
        (out_count, out_ranks, out_shapes),
        (aux_count, aux_ranks, aux_shapes),
    ];
    // SAFETY: by the pointer contract.
    unsafe { infer_shapes(symbol, (num_given, keys, starts, lengths), lists, complete, Goal::Anything) }
}

/// Infers the dtypes of a symbol's arguments, outputs and auxiliary states.
///
/// `dtypes[i]` belongs to the variable `keys[i]`, or to argument `i` if `keys` is null. An unknown dtype is
/// -1. `complete` says whether every dtype in the graph is now known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferType(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    dtypes: *const c_int,
    arg_count: *mut u32,
    arg_dtypes: *mut *const c_int,
    out_count: *mut u32,
    out_dtypes: *mut *const c_int,
    aux_count: *mut u32,
    aux_dtypes: *mut *const c_int,
    complete: *mut c_int,
) -> c_int {
    let lists = [(arg_count, arg_dtypes), (out_count, out_dtypes), (aux_count, aux_dtypes)];
    // SAFETY: by the pointer contract.
    unsafe { infer_dtypes(symbol, (num_given, keys, dtypes), lists, complete, Goal::Everything) }
}

/// `MXSymbolInferType`, except that `complete` always becomes 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferTypePartial(
    symbol: SymbolHandle,
    num_given: u32,
    keys: *mut *const c_char,
    dtypes: *const c_int,
    arg_count: *mut u32,
    arg_dtypes: *mut *const c_int,
    out_count: *mut u32,
    out_dtypes: *mut *const c_int,
    aux_count: *mut u32,
    aux_dtypes: *mut *const c_int,
    complete: *mut c_int,
) -> c_int {
    let lists = [(arg_count, arg_dtypes), (out_count, out_dtypes), (aux_count, aux_dtypes)];
    // SAFETY: by the pointer contract.
    unsafe { infer_dtypes(symbol, (num_given, keys, dtypes), lists, complete, Goal::Anything) }
}
