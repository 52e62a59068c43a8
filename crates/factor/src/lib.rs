//! Factorisations of dense, row-major `f64` matrices, each on the calling thread.
//!
//! Nothing here is generic, so `faer`'s slow instantiations are compiled once, in this crate alone.

#![forbid(unsafe_code)]

use faer::linalg::solvers::{DenseSolveCore, PartialPivLu, Solve};
use faer::{MatMut, MatRef, Side};

/// Up to this order, `faer` takes longer to allocate a Cholesky factor than to find it.
const SMALL_ORDER: usize = 8;

/// Rounding a matrix to single precision can split a double eigenvalue by this share of its elements.
const IMAGINARY_NOISE: f64 = 1e-3;

/// The matrix has no such factorisation, or the iteration that finds it did not converge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

fn view(elements: &[f64], rows: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(elements, rows, elements.len() / rows)
}

fn view_mut(elements: &mut [f64], rows: usize) -> MatMut<'_, f64> {
    let columns = elements.len() / rows;
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

/// Finds the lower triangular `l` of `a = l lᵀ`, from the lower triangle of `a`.
pub fn cholesky(order: usize, a: &[f64], l: &mut [f64]) -> Result<(), Failed> {
    if order <= SMALL_ORDER {
        return small_cholesky(order, a, l);
    }
    let factors = view(a, order).llt(Side::Lower).map_err(|_| Failed)?;
    view_mut(l, order).copy_from(factors.L());
    Ok(())
}

fn small_cholesky(order: usize, a: &[f64], l: &mut [f64]) -> Result<(), Failed> {
    l.fill(0.0);
    for row in 0..order {
        for column in 0..=row {
            let known: f64 = (0..column).map(|k| l[row * order + k] * l[column * order + k]).sum();
            let rest = a[row * order + column] - known;
            l[row * order + column] = match column < row {
                true => rest / l[column * order + column],
                false if rest > 0.0 => rest.sqrt(),
                false => return Err(Failed),
            };
        }
    }
    Ok(())
}

/// Solves `a x = b`, reading one triangle of `a`.
pub fn solve_triangular(order: usize, a: &[f64], lower: bool, b: &[f64], x: &mut [f64]) {
    x.copy_from_slice(b);
    let (a, x) = (view(a, order), view_mut(x, order));
    if lower { a.solve_lower_triangular_in_place(x) } else { a.solve_upper_triangular_in_place(x) }
}

/// Finds `a = l q` with `l` lower triangular and the rows of `q` orthonormal. `a` has no more rows than
/// columns.
pub fn lq(rows: usize, a: &[f64], l: &mut [f64], q: &mut [f64]) {
    let factors = view(a, rows).transpose().qr();
    view_mut(l, rows).copy_from(factors.thin_R().transpose());
    view_mut(q, rows).copy_from(factors.compute_thin_Q().transpose());
}

/// Finds the ascending eigenvalues of the symmetric matrix whose lower triangle `a` holds, and its
/// eigenvectors as rows.
pub fn symmetric_eigen(a: &[f64], values: &mut [f64], vectors: &mut [f64]) -> Result<(), Failed> {
    let order = values.len();
    // The iteration would run to its limit before giving up.
    if !a.chunks(order).enumerate().all(|(index, row)| row[..=index].iter().all(|x| x.is_finite())) {
        return Err(Failed);
    }
    let eigen = view(a, order).self_adjoint_eigen(Side::Lower).map_err(|_| Failed)?;
    view_mut(values, order).col_mut(0).copy_from(eigen.S().column_vector());
    view_mut(vectors, order).copy_from(eigen.U().transpose());
    Ok(())
}

/// Finds `a = u diag(s) v`, with descending `s` and the rows of `v` orthonormal. `a` has no more rows than
/// columns.
pub fn svd(a: &[f64], u: &mut [f64], s: &mut [f64], v: &mut [f64]) -> Result<(), Failed> {
    let rows = s.len();
    if !a.iter().all(|x| x.is_finite()) {
        return Err(Failed);
    }
    let factors = view(a, rows).thin_svd().map_err(|_| Failed)?;
    view_mut(u, rows).copy_from(factors.U());
    view_mut(s, rows).col_mut(0).copy_from(factors.S().column_vector());
    view_mut(v, rows).copy_from(factors.V().transpose());
    Ok(())
}

/// Finds the eigenvalues of `a`, and its eigenvectors as columns of length one. It fails unless they are real.
pub fn real_eigen(a: &[f64], values: &mut [f64], vectors: &mut [f64]) -> Result<(), Failed> {
    let order = values.len();
    if !a.iter().all(|x| x.is_finite()) {
        return Err(Failed);
    }
    let eigen = view(a, order).eigen().map_err(|_| Failed)?;
    let largest = a.iter().fold(0.0, |largest, x| x.abs().max(largest));
    for (column, value) in eigen.S().column_vector().iter().enumerate() {
        if value.im.abs() > IMAGINARY_NOISE * largest {
            return Err(Failed);
        }
        values[column] = value.re;
        let vector = eigen.U().col(column);
        let length = vector.iter().fold(0.0, |length, x| x.re.hypot(length));
        vector.iter().enumerate().for_each(|(row, x)| vectors[row * order + column] = x.re / length);
    }
    Ok(())
}

/// An LU factorisation with partial pivoting.
pub struct Lu(PartialPivLu<f64>);

impl Lu {
    pub fn new(order: usize, a: &[f64]) -> Self {
        Self(view(a, order).partial_piv_lu())
    }

    fn pivots(&self) -> impl Iterator<Item = f64> {
        self.0.U().diagonal().column_vector().iter().copied()
    }

    fn is_singular(&self) -> bool {
        self.pivots().any(|pivot| pivot == 0.0)
    }

    /// The sign of the determinant, and the logarithm of its magnitude.
    pub fn log_determinant(&self) -> (f64, f64) {
        // The pivots after a zero are not numbers.
        if self.is_singular() {
            return (0.0, f64::NEG_INFINITY);
        }
        let sign = self.pivots().map(f64::signum).product::<f64>();
        let logarithm = self.pivots().map(|pivot| pivot.abs().ln()).sum();
        (sign * permutation_sign(self.0.P().arrays().0.to_vec()), logarithm)
    }

    /// Solves `a x = b`.
    pub fn solve(&self, b: &[f64], x: &mut [f64]) -> Result<(), Failed> {
        if self.is_singular() {
            return Err(Failed);
        }
        x.copy_from_slice(b);
        self.0.solve_in_place(view_mut(x, self.0.U().nrows()));
        Ok(())
    }

    pub fn invert(&self, inverse: &mut [f64]) -> Result<(), Failed> {
        if self.is_singular() {
            return Err(Failed);
        }
        view_mut(inverse, self.0.U().nrows()).copy_from(self.0.inverse());
        Ok(())
    }
}

fn permutation_sign(mut targets: Vec<usize>) -> f64 {
    let mut sign = 1.0;
    for position in 0..targets.len() {
        while targets[position] != position {
            let target = targets[position];
            targets.swap(position, target);
            sign = -sign;
        }
    }
    sign
}
