//! Parameters of things that are not operators, such as data iterators.

use super::params::{ParamReader, Params};
use super::value::ScalarValues;
use crate::Result;

/// Reads the parameters that `P` declares, and ignores the others.
pub fn read_params<P: Params>(attrs: &[(String, String)]) -> Result<P> {
    P::read(&mut ParamReader { attrs, scalars: ScalarValues::new() })
}
