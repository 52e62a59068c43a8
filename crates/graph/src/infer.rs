//! Inference of shapes and dtypes over a whole graph.

use std::collections::VecDeque;

use mxrs_core::{DType, Error, Fact, ParamValue, PartialShape, Result, StorageType, TensorType};

use crate::{Graph, GraphNode};

impl Graph {
    /// Facts for [`Self::infer`] that know nothing yet.
    pub fn blank_facts(&self) -> Vec<Vec<Fact>> {
        self.nodes.iter().map(|node| vec![Fact::default(); node.output_count()]).collect()
    }

    /// Spreads what is known, forwards and backwards, until no operator learns more. `facts` has an entry for
    /// each output of each node. Facts that stay incomplete are not an error.
    pub fn infer(&self, facts: &mut [Vec<Fact>], numpy_shape: bool) -> Result<()> {
        let mut consumers = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|port| consumers[port.node].push(index));
            facts[index].iter().try_for_each(check_addressable).map_err(|error| node.blame(error))?;
        }
        let mut pending = Worklist::of_all(self.nodes.len());
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        while let Some(index) = pending.pop() {
            let node = &self.nodes[index];
            let Some(op) = &node.op else { continue };
            inputs.clear();
            inputs.extend(node.inputs.iter().map(|port| facts[port.node][port.output].clone()));
            outputs.clone_from(&facts[index]);
            if !op.infer(&mut inputs, &mut outputs, numpy_shape).map_err(|error| node.blame(error))? {
                continue;
            }
            if outputs != facts[index] {
                std::mem::swap(&mut outputs, &mut facts[index]);
                pending.extend(&consumers[index]);
            }
            for (port, learnt) in node.inputs.iter().zip(&inputs) {
                let known = &mut facts[port.node][port.output];
                // Only a tensor that feeds two inputs of this node can disagree with it now.
                let progress = known.merge(learnt).map_err(|_| {
                    let source = &self.nodes[port.node].name;
                    node.blame(Error::new(format!("'{source}' would have to be both {known} and {learnt}")))
                })?;
                if progress {
                    pending.extend(&[port.node]);
                    pending.extend(&consumers[port.node]);
                }
            }
        }
        Ok(())
    }
}

/// Operators multiply lengths freely, so they must never see a shape that is too large to address.
fn check_addressable(fact: &Fact) -> Result<()> {
    let lengths = fact.shape.dims().into_iter().flatten().map(|dim| dim.unwrap_or(1));
    TensorType::checked(DType::U8, lengths.collect()).map(drop)
}

impl GraphNode {
    /// The shape in a variable's `__shape__` attribute.
    pub fn declared_shape(&self, numpy_shape: bool) -> Result<PartialShape> {
        let Some(text) = self.variable_attrs.get("__shape__") else { return Ok(PartialShape::UNKNOWN) };
        let shape = match <Option<Vec<i64>>>::parse(text.trim()) {
            Some(Some(lengths)) => PartialShape::from_user(&lengths, numpy_shape),
            Some(None) => Ok(PartialShape::UNKNOWN),
            None => Err(Error::new(format!("__shape__ is '{text}', which is not a shape"))),
        };
        shape.map_err(|error| self.blame(error))
    }

    /// The storage type in a variable's `__storage_type__` attribute, or else dense.
    pub fn declared_storage(&self) -> Result<StorageType> {
        let Some(text) = self.variable_attrs.get("__storage_type__") else { return Ok(StorageType::Dense) };
        let storage = match text.trim().parse() {
            Ok(-1) => Ok(StorageType::Dense),
            Ok(code) => StorageType::from_code(code),
            Err(_) => Err(Error::new(format!(
                "__storage_type__ is '{text}', which is not the code of a storage type"
            ))),
        };
        storage.map_err(|error| self.blame(error))
    }

    /// The dtype in a variable's `__dtype__` attribute.
    pub fn declared_dtype(&self) -> Result<Option<DType>> {
        let Some(text) = self.variable_attrs.get("__dtype__") else { return Ok(None) };
        let dtype = match text.trim().parse() {
            Ok(-1) => Ok(None),
            Ok(code) => DType::from_code(code).map(Some),
            Err(_) => Err(Error::new(format!("__dtype__ is '{text}', which is not the code of a dtype"))),
        };
        dtype.map_err(|error| self.blame(error))
    }
}

/// A queue that holds each node at most once.
struct Worklist {
    queue: VecDeque<usize>,
    queued: Vec<bool>,
}

impl Worklist {
    fn of_all(nodes: usize) -> Self {
        Self { queue: (0..nodes).collect(), queued: vec![true; nodes] }
    }

    fn pop(&mut self) -> Option<usize> {
        self.queue.pop_front().inspect(|&node| self.queued[node] = false)
    }

    fn extend(&mut self, nodes: &[usize]) {
        for &node in nodes {
            if !std::mem::replace(&mut self.queued[node], true) {
                self.queue.push_back(node);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Symbol;
    use crate::symbol::fixtures::apply;

    /// The facts of every node's first output, given those of some nodes.
    fn infer(symbol: &Symbol, given: &[(&str, Fact)]) -> Result<Vec<String>> {
        let graph = symbol.graph();
        let mut facts = graph.blank_facts();
        for (name, fact) in given {
            facts[graph.nodes.iter().position(|node| node.name == *name).unwrap()][0] = fact.clone();
        }
        graph.infer(&mut facts, false)?;
        Ok(graph
            .nodes
            .iter()
            .zip(facts)
            .map(|(node, facts)| format!("{}: {}", node.name, facts[0]))
            .collect())
    }

    fn shape(lengths: &[i64]) -> Fact {
        Fact { shape: PartialShape::from_user(lengths, false).unwrap(), dtype: None }
    }

    #[test]
    fn facts_travel_both_ways_a_length_at_a_time() {
        let dense = apply("FullyConnected", "fc", &[("num_hidden", "7")], &[&Symbol::variable("x")]);
        let sum = apply("elemwise_add", "sum", &[], &[&dense, &Symbol::variable("y")]);
        let y = Fact { dtype: Some(DType::F16), ..shape(&[4, 0]) };
        let expected =
            ["x: float16 (4, 5)", "fc_weight: float16 (7, 5)", "fc: float16 (4, 7)", "y: float16 (4, 7)"];
        assert_eq!(infer(&sum, &[("x", shape(&[0, 5])), ("y", y)]).unwrap()[..4], expected);
        assert_eq!(infer(&sum, &[]).unwrap()[4], "sum: unknown dtype (?, 7)");
    }

    #[test]
    fn a_tensor_that_feeds_two_inputs_combines_what_each_learns() {
        let x = Symbol::variable("x");
        let square = apply("FullyConnected", "fc", &[("num_hidden", "3")], &[&x, &x]);
        assert_eq!(infer(&square, &[]).unwrap(), ["x: unknown dtype (3, ?)", "fc: unknown dtype (3, 3)"]);
        let error = infer(&square, &[("fc", shape(&[2, 0]))]).unwrap_err();
        assert!(error.message().contains("'x' would have to be both"), "{error}");
    }

    #[test]
    fn a_conflict_names_the_node() {
        let sum = apply("elemwise_add", "sum", &[], &[&Symbol::variable("a"), &Symbol::variable("b")]);
        let error = infer(&sum, &[("a", shape(&[2])), ("b", shape(&[3]))]).unwrap_err();
        assert!(error.message().starts_with("operator 'sum' (elemwise_add): "), "{error}");
        let error = infer(&sum, &[("b", shape(&[1 << 40, 1 << 40]))]).unwrap_err();
        assert!(error.message().starts_with("variable 'b': ") && error.message().contains("too large"));
    }

    #[test]
    fn variables_declare_shapes_and_dtypes() {
        let declaring = |key: &str, text: &str| GraphNode {
            variable_attrs: [(key.into(), text.into())].into(),
            ..GraphNode::variable("w")
        };
        assert_eq!(declaring("__shape__", "(0, 3)").declared_shape(false), Ok([None, Some(3)].into()));
        assert_eq!(declaring("__shape__", "[0,-1]").declared_shape(true), Ok([Some(0), None].into()));
        assert_eq!(declaring("__shape__", "None").declared_shape(true), Ok(PartialShape::UNKNOWN));
        assert_eq!(declaring("__dtype__", "2").declared_dtype(), Ok(Some(DType::F16)));
        assert!(declaring("__shape__", "big").declared_shape(false).unwrap_err().message().contains("'w'"));
        assert!(declaring("__dtype__", "float").declared_dtype().is_err());
    }
}
