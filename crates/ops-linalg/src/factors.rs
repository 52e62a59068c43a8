//! Factorisations and solves, as host functions on non-empty `F32` or `F64` matrices. Their gradients use
//! primitives and these same functions, so they differentiate again.

use mxrs_core::prelude::*;
use mxrs_factor::Lu;

use crate::matrix::{Matrices, coordinates, with_tail};

/// Small matrices share a task, until it has about this many elements.
const TASK_ELEMENTS: usize = 1 << 10;
/// Keeps the gradient of repeated eigenvalues finite.
const SMALLEST_GAP: f64 = 1e-30;

/// Runs `work` in `f64` on each matrix of the inputs. Each time it fills a tensor whose shape is `tail`.
fn for_each_matrix<'b, const N: usize>(
    inputs: [Value<'b>; N],
    tail: &[usize],
    work: impl Fn([&[f64]; N], &mut [f64]) -> Result<()> + Send + Sync + 'static,
) -> Value<'b> {
    let (sizes, result_size) = (inputs.map(|x| x.rows() * x.columns()), tail.iter().product::<usize>());
    let per_task = TASK_ELEMENTS.div_ceil(sizes[0].max(1));
    let result = TensorType::new(DType::F64, with_tail(&inputs[0].shape(), 2, tail));
    let results = inputs[0].builder().host(&inputs.map(|x| x.cast(DType::F64)), &[result], move |host| {
        let inputs: [&[f64]; N] = std::array::from_fn(|index| host.input(index));
        let tasks = host.output::<f64>(0).chunks_mut(result_size.saturating_mul(per_task)).enumerate();
        host.for_each(tasks, |(task, results)| {
            (task * per_task..).zip(results.chunks_mut(result_size)).try_for_each(|(matrix, result)| {
                work(std::array::from_fn(|i| &inputs[i][matrix * sizes[i]..][..sizes[i]]), result)
            })
        })
    });
    results[0].cast(inputs[0].dtype())
}

/// Two results that depend on each other travel as one vector, which gives them one gradient rule.
fn split(joined: Value<'_>, first_length: usize) -> (Value<'_>, Value<'_>) {
    let last = joined.rank() - 1;
    (joined.slice_axis(last, 0..first_length), joined.slice_axis(last, first_length..joined.columns()))
}

/// The `x` of `a x = b`, from one triangle of `a`.
pub(crate) fn solve<'b>(a: Value<'b>, lower: bool, b: Value<'b>) -> Value<'b> {
    let order = a.rows();
    let x = for_each_matrix([a, b], &[order, b.columns()], move |[a, b], x| {
        mxrs_factor::solve_triangular(order, a, lower, b, x);
        Ok(())
    });
    x.with_gradient(&[a, b], &[], move |back| {
        let b_gradient = solve(back.inputs[0].transpose(), !lower, back.gradient);
        values![-b_gradient.matmul(back.result.transpose()).triangle(lower), b_gradient]
    })
}

/// The lower triangular `l` of `a = l lᵀ`. The gradient is symmetric, as `a` is taken to be.
pub(crate) fn cholesky(a: Value<'_>) -> Value<'_> {
    let order = a.rows();
    let l = for_each_matrix([a], &[order, order], move |[a], l| {
        mxrs_factor::cholesky(order, a, l).map_err(|_| Error::new("input 'A' is not positive definite"))
    });
    l.with_gradient(&[a], &[], |back| {
        let upper = back.result.transpose();
        let half_solved = solve(upper, false, upper.matmul(back.gradient).mirrored());
        values![solve(upper, false, half_solved.transpose()) * 0.5]
    })
}

/// What the inverse of a singular matrix is.
#[derive(Clone, Copy)]
pub enum Singular {
    Fails,
    Zeros,
}

pub fn inverse(a: Value<'_>, singular: Singular) -> Value<'_> {
    let order = a.rows();
    let inverse = for_each_matrix([a], &[order, order], move |[a], inverse| {
        match (Lu::new(order, a).invert(inverse), singular) {
            (Err(_), Singular::Fails) => bail!("input 'A' is singular"),
            _ => Ok(()),
        }
    });
    inverse.with_gradient(&[a], &[], |back| {
        let transposed = back.result.transpose();
        values![-transposed.matmul(back.gradient).matmul(transposed)]
    })
}

/// The sign of the determinant and the logarithm of its magnitude, each on a last axis of length one. As in
/// MXNet, a singular matrix has a gradient of zero.
pub(crate) fn log_determinant(a: Value<'_>) -> (Value<'_>, Value<'_>) {
    let order = a.rows();
    let joined = for_each_matrix([a], &[2], move |[a], result| {
        (result[0], result[1]) = Lu::new(order, a).log_determinant();
        Ok(())
    });
    let (sign, logarithm) = split(joined, 1);
    let logarithm = logarithm.with_gradient(&[a], &[], |back| {
        values![back.gradient.rolled(1, 1) * inverse(back.inputs[0], Singular::Zeros).transpose()]
    });
    (sign, logarithm)
}

/// The `q` and `l` of `a = l q`.
pub(crate) fn lq(a: Value<'_>) -> (Value<'_>, Value<'_>) {
    fn factors(joined: Value<'_>, rows: usize, columns: usize) -> (Value<'_>, Value<'_>) {
        let (q, l) = split(joined, rows * columns);
        (q.rolled(rows, columns), l.rolled(rows, rows))
    }

    let (rows, columns) = (a.rows(), a.columns());
    let joined = for_each_matrix([a], &[rows * (columns + rows)], move |[a], joined| {
        let (q, l) = joined.split_at_mut(a.len());
        mxrs_factor::lq(rows, a, l, q);
        Ok(())
    });
    let joined = joined.with_gradient(&[a], &[], move |back| {
        let [(q, l), (q_gradient, l_gradient)] =
            [back.result, back.gradient].map(|x| factors(x, rows, columns));
        let coupling = l.transpose().matmul(l_gradient) - q_gradient.matmul(q.transpose());
        values![solve(l.transpose(), false, q_gradient + coupling.mirrored().matmul(q))]
    });
    factors(joined, rows, columns)
}

/// The eigenvectors, as rows, and the ascending eigenvalues. The gradient is symmetric, as `a` is taken to
/// be.
pub fn symmetric_eigen(a: Value<'_>) -> (Value<'_>, Value<'_>) {
    fn parts(joined: Value<'_>, order: usize) -> (Value<'_>, Value<'_>) {
        let (vectors, eigenvalues) = split(joined, order * order);
        (vectors.rolled(order, order), eigenvalues)
    }

    let order = a.rows();
    let joined = for_each_matrix([a], &[order * (order + 1)], |[a], joined| {
        let (vectors, eigenvalues) = joined.split_at_mut(a.len());
        mxrs_factor::symmetric_eigen(a, eigenvalues, vectors)
            .map_err(|_| Error::new("the eigenvalues of input 'A' did not converge; it must be finite"))
    });
    let joined = joined.with_gradient(&[a], &[], move |back| {
        let ((vectors, eigenvalues), gradients) = (parts(back.result, order), parts(back.gradient, order));
        let rotation = gradients.0.matmul(vectors.transpose());
        let gaps = (eigenvalues.rolled(order, 1) - eigenvalues.rolled(1, order)).maximum(SMALLEST_GAP);
        let [row, column] = coordinates(vectors);
        let off_diagonal = (rotation - rotation.transpose()) / (gaps * 2.0);
        let middle = row.equal(column).select(gradients.1.rolled(1, order), off_diagonal.mirrored());
        values![vectors.transpose().matmul(middle).matmul(vectors)]
    });
    parts(joined, order)
}

/// The `x` of `a x = b`.
pub fn solve_general<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let order = a.rows();
    let x = for_each_matrix([a, b], &[order, b.columns()], move |[a, b], x| {
        Lu::new(order, a).solve(b, x).map_err(|_| Error::new("the matrix is singular"))
    });
    x.with_gradient(&[a, b], &[], |back| {
        let b_gradient = solve_general(back.inputs[0].transpose(), back.gradient);
        values![-b_gradient.matmul(back.result.transpose()), b_gradient]
    })
}

/// `1 / x`, but zero at zero.
fn reciprocal_or_zero(x: Value<'_>) -> Value<'_> {
    x.select(1.0 / x.select(x, 1.0), 0.0)
}

/// The `u`, descending `s` and `v` of `a = u diag(s) v`. `a` has no more rows than columns.
pub fn svd(a: Value<'_>) -> [Value<'_>; 3] {
    fn parts(joined: Value<'_>, rows: usize, columns: usize) -> [Value<'_>; 3] {
        let (u, rest) = split(joined, rows * rows);
        let (s, v) = split(rest, rows);
        [u.rolled(rows, rows), s, v.rolled(rows, columns)]
    }

    let (rows, columns) = (a.rows(), a.columns());
    let joined = for_each_matrix([a], &[rows * (rows + 1 + columns)], move |[a], joined| {
        let (u, rest) = joined.split_at_mut(rows * rows);
        let (s, v) = rest.split_at_mut(rows);
        mxrs_factor::svd(a, u, s, v)
            .map_err(|_| Error::new("the singular values did not converge; the matrix must be finite"))
    });
    let joined = joined.with_gradient(&[a], &[], move |back| {
        let [[u, s, v], [u_gradient, s_gradient, v_gradient]] =
            [back.result, back.gradient].map(|x| parts(x, rows, columns));
        let (across, down) = (s.rolled(1, rows), s.rolled(rows, 1));
        let (left, right) = (u.transpose().matmul(u_gradient), v_gradient.matmul(v.transpose()));
        let rotations = (left - left.transpose()) * across + down * (right.transpose() - right);
        let middle =
            rotations * reciprocal_or_zero(across.square() - down.square()) + s_gradient.on_diagonal(0);
        let outside = (v_gradient - right.matmul(v)) * reciprocal_or_zero(down);
        values![u.matmul(middle.matmul(v) + outside)]
    });
    parts(joined, rows, columns)
}

/// The eigenvectors, as columns, and the eigenvalues, which must be real. They have no gradient.
pub fn real_eigen(a: Value<'_>) -> (Value<'_>, Value<'_>) {
    let order = a.rows();
    let joined = for_each_matrix([a], &[order * (order + 1)], |[a], joined| {
        let (vectors, eigenvalues) = joined.split_at_mut(a.len());
        mxrs_factor::real_eigen(a, eigenvalues, vectors)
            .map_err(|_| Error::new("input 'A' must be finite, and have real eigenvalues alone"))
    });
    let (vectors, eigenvalues) = split(joined, order * order);
    (vectors.rolled(order, order), eigenvalues)
}
