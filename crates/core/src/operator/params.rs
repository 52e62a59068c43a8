//! Parameter structs: their parser, and the description that the C API reports.

use super::value::{ParamValue, ScalarValues};
use crate::{Error, Result, bail};

/// An operator's parameters. Derive it:
///
/// - the struct's doc comment becomes the operator's help text, and each field's its parameter's;
/// - the order of the fields is public, because Python passes parameters by position too;
/// - `#[param(default = …)]` gives a default, as a literal or as the text that Python would send; an
///   `Option` defaults to `None`, and any other field is required;
/// - `#[param(name = "…")]` gives a name that is not a Rust identifier;
/// - `#[param(flatten)]` includes the fields of another `Params` struct.
///
/// `#[derive(Choice)]` makes an enum usable as a field; its words are the variants' names in lower case.
pub trait Params: Sized {
    const DOC: &'static str;

    fn describe(list: &mut Vec<ParamInfo>);

    fn read(reader: &mut ParamReader<'_>) -> Result<Self>;
}

impl Params for () {
    const DOC: &'static str = "";

    fn describe(_list: &mut Vec<ParamInfo>) {}

    fn read(_reader: &mut ParamReader<'_>) -> Result<Self> {
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct ParamInfo {
    pub name: &'static str,
    pub doc: &'static str,
    /// `None` when the parameter is required.
    pub default: Option<&'static str>,
    pub(super) run_time: bool,
    type_name: fn() -> String,
}

impl ParamInfo {
    pub fn of<T: ParamValue>(name: &'static str, doc: &'static str, default: Option<&'static str>) -> Self {
        Self { name, doc, default: default_of::<T>(default), run_time: T::RUN_TIME, type_name: T::type_name }
    }

    /// The type and default, in the form that MXNet's wrapper generators parse.
    pub fn type_text(&self) -> String {
        let type_name = (self.type_name)();
        let default = match self.default {
            None => return format!("{type_name}, required"),
            Some("false") => "0".into(),
            Some("true") => "1".into(),
            Some(word) if type_name.starts_with(['{', 's']) => format!("'{word}'"),
            Some(other) => other.replace('(', "[").replace(')', "]"),
        };
        format!("{type_name}, optional, default={default}")
    }
}

fn default_of<T: ParamValue>(declared: Option<&'static str>) -> Option<&'static str> {
    declared.or(T::OPTIONAL.then_some("None"))
}

/// The text last given for a key.
pub(super) fn lookup<'a>(attrs: &'a [(impl AsRef<str>, impl AsRef<str>)], key: &str) -> Option<&'a str> {
    attrs.iter().rev().find(|(name, _)| name.as_ref() == key).map(|(_, text)| text.as_ref().trim())
}

pub struct ParamReader<'a> {
    pub(super) attrs: &'a [(String, String)],
    pub(super) scalars: ScalarValues,
}

impl ParamReader<'_> {
    /// Every parameter, as it was given.
    pub fn attrs(&self) -> &[(String, String)] {
        self.attrs
    }

    pub fn read<T: ParamValue>(&mut self, name: &str, default: Option<&'static str>) -> Result<T> {
        let Some(text) = lookup(self.attrs, name).or(default_of::<T>(default)) else {
            bail!("the required parameter '{name}' ({}) is missing", T::type_name());
        };
        let invalid =
            || Error::new(format!("parameter '{name}' is '{text}', but must be {}", T::type_name()));
        let mut value = T::parse(text).ok_or_else(invalid)?;
        value.bind(&mut self.scalars);
        Ok(value)
    }
}
