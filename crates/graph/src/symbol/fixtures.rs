//! Operators with the ports of real ones, for tests of symbols. They infer, but cannot run.

use std::sync::{Arc, LazyLock};

use mxrs_core::{Call, Error, Facts, In, OpDef, Operator, Out, Params, Ports, Registry, Result, Values};

use crate::{Arguments, Symbol};

/// Any parameter that a test gives.
#[derive(Params)]
struct Settings {
    /// The width of a dense layer.
    num_hidden: Option<i64>,
    /// The number of parts of a split.
    num_outputs: Option<i64>,
    /// Ignored.
    axis: Option<i64>,
}

struct Fixture {
    name: &'static str,
    settings: Settings,
}

impl Operator for Fixture {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        if let Some(parts) = self.settings.num_outputs {
            ports.set_outputs(Ports::numbered("output", parts as usize)?);
        }
        if self.name == "BatchNorm" {
            ports.set_outputs(["output", "mean"]);
            ports.visible_outputs = 1;
            ports.mutated = vec![2];
            ports.input_attrs = vec![(2, "__init__", "zero")];
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Settings { num_hidden: Some(width), axis: None, .. } = self.settings else {
            return facts.all_alike();
        };
        facts.one_dtype()?;
        facts.set_rank(In(0), 2)?;
        facts.set_shape(In(1), [Some(width as usize), None])?;
        facts.set_shape(Out(0), [None, Some(width as usize)])?;
        facts.same_dim((In(0), 0), (Out(0), 0))?;
        facts.same_dim((In(0), 1), (In(1), 1))
    }

    fn lower<'b>(&self, _call: &Call<'b, '_>) -> Result<Values<'b>> {
        Err(Error::internal("fixtures cannot run"))
    }
}

pub(crate) static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| {
        let rows: [(&str, &[&str]); 7] = [
            ("BatchNorm", &["data", "gamma", "moving_mean"]),
            ("FullyConnected", &["data", "weight"]),
            ("SliceChannel", &["data"]),
            ("amp_cast", &["data"]),
            ("argmax", &["data"]),
            ("elemwise_add", &["lhs", "rhs"]),
            ("relu", &["data"]),
        ];
        Registry::new(rows.map(|(name, inputs)| {
            OpDef::family(name, inputs, "", move |settings| Fixture { name, settings })
        }))
    });

pub(crate) fn atomic(op: &str, attrs: &[(&str, &str)]) -> Symbol {
    let attrs = attrs.iter().map(|&(key, text)| (key.into(), text.into())).collect();
    Symbol::atomic(Arc::new(REGISTRY.find(op).unwrap().instantiate(attrs).unwrap()))
}

pub(crate) fn apply(op: &str, name: &str, attrs: &[(&str, &str)], inputs: &[&Symbol]) -> Symbol {
    let mut symbol = atomic(op, attrs);
    let inputs: Vec<Symbol> = inputs.iter().map(|&input| input.clone()).collect();
    symbol.compose(Some(name), Arguments::Positional(&inputs)).unwrap();
    symbol
}
