//! The tensors that an operator takes and gives, once its parameters are known.

use std::borrow::Cow;

use crate::{Result, ensure};

/// More inputs or outputs than this is taken for a mistake, before anything is allocated for them.
const MOST_PORTS: usize = 1 << 20;

pub type PortName = Cow<'static, str>;

#[derive(Clone, Debug)]
pub struct Ports {
    pub inputs: Vec<PortName>,
    pub outputs: Vec<PortName>,
    /// Later outputs are hidden: they count in JSON, but are not listed or returned.
    pub visible_outputs: usize,
    /// The inputs that the operator writes; in a symbol, its auxiliary states.
    pub mutated: Vec<usize>,
    /// Attributes for the variables that feed an input, unless they have their own: input, key and text.
    pub input_attrs: Vec<(usize, &'static str, &'static str)>,
    /// How many graphs the operator takes, before its inputs.
    pub subgraphs: usize,
}

impl Ports {
    pub(super) fn new(inputs: &[&'static str]) -> Self {
        Self {
            inputs: inputs.iter().map(|&name| name.into()).collect(),
            outputs: vec!["output".into()],
            visible_outputs: 1,
            mutated: Vec::new(),
            input_attrs: Vec::new(),
            subgraphs: 0,
        }
    }

    /// `prefix0`, `prefix1` and so on.
    pub fn numbered(prefix: &str, count: usize) -> Result<Vec<PortName>> {
        ensure!((1..=MOST_PORTS).contains(&count), "needs from 1 to {MOST_PORTS} arrays, not {count}");
        Ok((0..count).map(|i| format!("{prefix}{i}").into()).collect())
    }

    pub fn drop_input_if(&mut self, absent: bool, name: &str) {
        self.inputs.retain(|input| !(absent && input == name));
    }

    /// Sets the outputs, all visible.
    pub fn set_outputs(&mut self, names: impl IntoIterator<Item = impl Into<PortName>>) {
        self.outputs = names.into_iter().map(Into::into).collect();
        self.visible_outputs = self.outputs.len();
    }
}
