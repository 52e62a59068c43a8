//! Operators that are classic ones under another name.

use mxrs_core::OpDef;

/// The name here, and the classic name. The input is called `x`.
macro_rules! same_stem {
    ($($stem:literal),* $(,)?) => {
        &[$((concat!("_npi_", $stem), $stem)),*]
    };
}

#[rustfmt::skip]
const FUNCTIONS: &[(&str, &str)] = same_stem![
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "cbrt", "ceil", "cos", "cosh", "degrees",
    "exp", "expm1", "fix", "floor", "log", "log10", "log1p", "log2", "negative", "radians", "reciprocal",
    "rint", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
];

/// The name here, the classic name, and the inputs.
const OTHERS: [(&str, &str, &[&str]); 15] = [
    ("_np_copy", "_copy", &["a"]),
    ("_npi_absolute", "abs", &["x"]),
    ("_npi_add_scalar", "_plus_scalar", &["data"]),
    ("_npi_cholesky", "_linalg_potrf", &["A"]),
    ("_npi_dsplit", "_split_v2", &["data"]),
    ("_npi_mod_scalar", "_mod_scalar", &["data"]),
    ("_npi_multiply_scalar", "_mul_scalar", &["data"]),
    ("_npi_power_scalar", "_power_scalar", &["data"]),
    ("_npi_rmod_scalar", "_rmod_scalar", &["data"]),
    ("_npi_rpower_scalar", "_rpower_scalar", &["data"]),
    ("_npi_rsubtract_scalar", "_rminus_scalar", &["data"]),
    ("_npi_stack", "stack", &["data"]),
    ("_npi_subtract_scalar", "_minus_scalar", &["data"]),
    ("_npx_relu", "relu", &["data"]),
    ("_npx_sigmoid", "sigmoid", &["data"]),
];

pub(crate) fn rows() -> Vec<OpDef> {
    let functions = FUNCTIONS.iter().map(|&(name, classic)| (name, classic, &["x"][..]));
    let twins: Vec<_> = functions.chain(OTHERS).collect();
    let renamed = |mut row: OpDef| {
        (row.name, _, row.inputs) = *twins.iter().find(|&&(_, classic, _)| classic == row.name)?;
        Some(row)
    };
    mxrs_ops_tensor::operators().into_iter().chain(mxrs_ops_linalg::operators()).filter_map(renamed).collect()
}
