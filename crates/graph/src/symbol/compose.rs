//! Connecting symbols.

use std::sync::Arc;

use mxrs_core::{Op, Result, Subgraph, bail, ensure};
use rustc_hash::FxHashMap;

use super::node::{Node, NodeState, Output};
use super::{Symbol, qualified_name};

/// What a symbol is composed with. Each must have one output.
#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    Positional(&'a [Symbol]),
    Keyword(&'a [(&'a str, Symbol)]),
}

impl Symbol {
    /// Gives an atomic symbol its inputs, making a variable for each one that is missing. In any other symbol
    /// it replaces variables, by name. Nodes change in place, and only if there is no error.
    pub fn compose(&mut self, name: Option<&str>, arguments: Arguments) -> Result<()> {
        let name = name.filter(|name| !name.is_empty());
        let Some(head) = self.outputs.first().map(|output| output.node.clone()) else {
            bail!("a symbol without outputs cannot be composed");
        };
        let state = head.state().clone();
        let unconnected = state.inputs.is_empty() && state.control_deps.is_empty();
        match (state.op.filter(|_| unconnected && self.sole_node().is_some()), arguments) {
            (Some(op), _) => {
                let connected = self.connect(&head, &op, name.unwrap_or(&state.name), arguments);
                connected.map_err(|error| error.within(op.name()))?;
            }
            (None, Arguments::Keyword(replacements)) => self.replace_variables(replacements)?,
            (None, Arguments::Positional(symbols)) => {
                ensure!(
                    symbols.is_empty(),
                    "the variables of a composed symbol can be replaced only by keyword"
                );
            }
        }
        if let Some(name) = name {
            head.state().name = name.to_owned();
        }
        Ok(())
    }

    fn connect(&self, node: &Node, op: &Arc<Op>, name: &str, arguments: Arguments) -> Result<()> {
        let (op, arguments) = &take_subgraphs(op, arguments)?;
        let arguments = *arguments;
        let ports = op.ports();
        let given = match_inputs(op, arguments)?;
        // Walking the arguments at every step would make a chain quadratic. A new node is held only by this
        // symbol's outputs and by `compose`, so nothing else can lead to it.
        let is_new = node.reference_count() == self.outputs.len() + 1;
        if !is_new {
            refuse_cycle(&Symbol::of(given.iter().flatten().cloned()), std::slice::from_ref(node))?;
        }
        let new_variable = |port: &str| {
            let variable_attrs = op.attrs().iter().cloned().collect();
            Node::new(NodeState { name: qualified_name(name, port), variable_attrs, ..NodeState::default() })
        };
        let inputs = given.into_iter().zip(&ports.inputs);
        let inputs: Vec<_> =
            inputs.map(|(given, port)| given.unwrap_or_else(|| new_variable(port).output(0))).collect();
        check_mutated(op, &inputs)?;
        for &(position, key, text) in &ports.input_attrs {
            let mut source = inputs[position].node.state();
            if source.op.is_none() {
                source.variable_attrs.entry(key.into()).or_insert_with(|| text.into());
            }
        }
        let mut state = node.state();
        (state.inputs, state.op) = (inputs, Some(op.clone()));
        Ok(())
    }

    fn replace_variables(&mut self, replacements: &[(&str, Symbol)]) -> Result<()> {
        let nodes = self.walk().items;
        let variables = nodes.iter().filter(|(_, state)| state.op.is_none());
        let names: Vec<&str> = variables.clone().map(|(_, state)| state.name.as_str()).collect();
        let mut by_name = FxHashMap::default();
        for (key, symbol) in replacements {
            ensure!(
                names.contains(key),
                "there is no variable '{key}'; the variables are {}",
                names.join(", ")
            );
            by_name.insert(*key, single_output(symbol, key)?);
        }
        let replacement: FxHashMap<&Node, &Output> =
            variables.filter_map(|(node, state)| Some((node, by_name.get(state.name.as_str())?))).collect();
        let replaced = |output: &Output| replacement.get(&output.node).copied().unwrap_or(output).clone();

        let (mut readers, mut new_inputs) = (Vec::new(), Vec::new());
        for (node, state) in &nodes {
            if let Some(op) = &state.op
                && state.inputs.iter().any(|input| replacement.contains_key(&input.node))
            {
                let inputs: Vec<Output> = state.inputs.iter().map(replaced).collect();
                check_mutated(op, &inputs).map_err(|error| error.within(&state.name))?;
                readers.push(node.clone());
                new_inputs.push(inputs);
            }
        }
        refuse_cycle(&Symbol::of(by_name.values().cloned()), &readers)?;
        for (reader, inputs) in readers.iter().zip(new_inputs) {
            reader.state().inputs = inputs;
        }
        *self = Self::of(self.outputs.iter().map(replaced));
        Ok(())
    }

    /// Detaches the body of a control-flow operator, which is the nodes with the first output's
    /// `__subgraph_name__`, from the graph around it. Each value from outside gives way to a variable of the
    /// same name. The result has that value once for each time that it was read.
    pub fn cut_subgraph(&self) -> Vec<Symbol> {
        let body_of = |node: &Node| node.state().attrs().remove("__subgraph_name__");
        let Some(body) = self.outputs.first().and_then(|output| body_of(&output.node)) else {
            return Vec::new();
        };
        let is_inside = |node: &Node| body_of(node).as_ref() == Some(&body);
        let (mut cut, mut variables) = (Vec::new(), FxHashMap::default());
        for (node, mut state) in self.walk().items.into_iter().filter(|(node, _)| is_inside(node)) {
            for input in state.inputs.iter_mut().filter(|input| !is_inside(&input.node)) {
                let outer = Symbol::of([input.clone()]);
                let new = || Symbol::variable(outer.output_names().remove(0)).outputs[0].clone();
                *input = variables.entry((input.node.clone(), input.index)).or_insert_with(new).clone();
                cut.push(outer);
            }
            node.state().inputs = state.inputs;
        }
        cut
    }

    /// Orders this symbol's node after those that give the outputs of `earlier`.
    pub fn add_control_deps(&self, earlier: &Symbol) -> Result<()> {
        let node = single_output(self, "symbol")?.node;
        refuse_cycle(earlier, std::slice::from_ref(&node))?;
        node.state().control_deps.extend(earlier.heads());
        Ok(())
    }
}

/// A control-flow operator's first arguments are its graphs, which it keeps as they are now.
fn take_subgraphs<'a>(op: &Arc<Op>, arguments: Arguments<'a>) -> Result<(Arc<Op>, Arguments<'a>)> {
    let (bodies, rest) = match (op.ports().subgraphs, arguments) {
        (0, _) => return Ok((op.clone(), arguments)),
        (count, Arguments::Positional(symbols)) if symbols.len() >= count => symbols.split_at(count),
        (count, _) => bail!("its first {count} arguments must be its graphs, by position"),
    };
    let subgraphs = bodies.iter().map(|body| Arc::new(body.graph()) as Subgraph).collect();
    let op = op.entry().instantiate(op.attrs().to_vec())?.with_subgraphs(subgraphs)?;
    Ok((Arc::new(op), Arguments::Positional(rest)))
}

/// What was given for each of the operator's inputs.
fn match_inputs(op: &Op, arguments: Arguments) -> Result<Vec<Option<Output>>> {
    let names = &op.ports().inputs;
    let mut given = vec![None; names.len()];
    match arguments {
        Arguments::Positional(symbols) => {
            let (most, count) = (names.len(), symbols.len());
            ensure!(count <= most, "takes {most} inputs ({}), but got {count}", names.join(", "));
            for ((slot, symbol), name) in given.iter_mut().zip(symbols).zip(names) {
                *slot = Some(single_output(symbol, name)?);
            }
        }
        Arguments::Keyword(symbols) => {
            for (key, symbol) in symbols {
                let Some(position) = names.iter().position(|name| name == key) else {
                    bail!("there is no input '{key}'; the inputs are {}", names.join(", "));
                };
                given[position] = Some(single_output(symbol, key)?);
            }
        }
    }
    Ok(given)
}

fn single_output(symbol: &Symbol, role: &str) -> Result<Output> {
    match &symbol.outputs[..] {
        [output] => Ok(output.clone()),
        outputs => bail!("'{role}' must have one output, but has {}", outputs.len()),
    }
}

fn check_mutated(op: &Op, inputs: &[Output]) -> Result<()> {
    for &position in &op.ports().mutated {
        let name = &op.ports().inputs[position];
        ensure!(
            inputs[position].node.is_variable(),
            "the input '{name}' is written, so it must be a variable"
        );
    }
    Ok(())
}

/// Fails if making `sources` precede `targets` could close a loop.
fn refuse_cycle(sources: &Symbol, targets: &[Node]) -> Result<()> {
    let reached = sources.walk();
    ensure!(targets.iter().all(|node| reached.position(node).is_none()), "a symbol cannot depend on itself");
    Ok(())
}
