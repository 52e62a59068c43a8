//! The one vector that holds all weights and biases of a recurrent network.

use mxrs_core::prelude::*;

/// Larger counts and widths are mistakes, and could overflow.
const LARGEST_SIZE: usize = i32::MAX as usize;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub layers: usize,
    pub directions: usize,
    pub gates: usize,
    pub state: usize,
    pub projection: Option<usize>,
}

impl Sizes {
    pub(super) fn check(self) -> Result<()> {
        let named =
            [("num_layers", self.layers), ("state_size", self.state), ("projection_size", self.output())];
        for (name, size) in named {
            ensure!((1..=LARGEST_SIZE).contains(&size), "{name} is {size}, but must be 1 to {LARGEST_SIZE}");
        }
        Ok(())
    }

    /// A run is one layer in one direction.
    pub(super) fn runs(self) -> usize {
        self.layers * self.directions
    }

    /// The width of one run's output.
    pub(super) fn output(self) -> usize {
        self.projection.unwrap_or(self.state)
    }

    /// The length of the vector, for data with this many features.
    pub(super) fn parameters(self, features: usize) -> usize {
        let [layers, directions, rows, output, features] =
            [self.layers, self.directions, self.gates * self.state, self.output(), features]
                .map(|size| size as u128);
        let inputs = features + (layers - 1) * directions * output;
        let projection = self.projection.map_or(0, |width| width * self.state) as u128;
        let total = directions * (rows * inputs + layers * (rows * (output + 2) + projection));
        total.try_into().unwrap_or(usize::MAX)
    }
}

/// One run's views of the vector. Each matrix has a row for each of its outputs.
pub(super) struct Weights<'b> {
    pub input: Value<'b>,
    pub recurrent: Value<'b>,
    pub projection: Option<Value<'b>>,
    pub input_bias: Value<'b>,
    pub recurrent_bias: Value<'b>,
}

impl<'b> Weights<'b> {
    pub(super) fn split(vector: Value<'b>, sizes: Sizes, features: usize) -> Vec<Self> {
        let rows = sizes.gates * sizes.state;
        let next = |position: &mut usize, shape: [usize; 2]| {
            let start = std::mem::replace(position, *position + shape[0] * shape[1]);
            vector.slice_axis(0, start..*position).reshape(shape)
        };
        let (mut weights, mut biases) = (0, vector.dim(0) - 2 * rows * sizes.runs());
        let run = |run: usize| {
            let inputs = if run < sizes.directions { features } else { sizes.directions * sizes.output() };
            Self {
                input: next(&mut weights, [rows, inputs]),
                recurrent: next(&mut weights, [rows, sizes.output()]),
                projection: sizes.projection.map(|width| next(&mut weights, [width, sizes.state])),
                input_bias: next(&mut biases, [1, rows]),
                recurrent_bias: next(&mut biases, [1, rows]),
            }
        };
        (0..sizes.runs()).map(run).collect()
    }
}

/// Joins arrays like `Concat`, but can also infer the first layer's input weights from the total length.
#[derive(Params)]
pub(super) struct Concat {
    /// How many arrays there are.
    num_args: usize,
    /// The axis.
    #[param(default = 1)]
    dim: i64,
}

impl Operator for Concat {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("arg", self.num_args)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(rank) = facts.same_rank(facts.all())? else { return Ok(()) };
        let joined = resolve_axis(self.dim, rank)?;
        for axis in (0..rank).filter(|&axis| axis != joined) {
            facts.inputs().try_for_each(|input| facts.same_dim((Out(0), axis), (input, axis)))?;
        }
        let known =
            facts.inputs().filter_map(|input| facts.dim(input, joined)).fold(0, usize::saturating_add);
        let unknown: Vec<Slot> = facts.inputs().filter(|&input| facts.dim(input, joined).is_none()).collect();
        match (unknown.len(), facts.dim(Out(0), joined)) {
            (0, _) => facts.set_dim(Out(0), joined, Some(known)),
            // There is one for each direction, and they are alike.
            (count @ (1 | 2), Some(total)) => {
                ensure!(known <= total, "the inputs have length {known} or more, but the output has {total}");
                unknown
                    .iter()
                    .try_for_each(|&slot| facts.set_dim(slot, joined, Some((total - known) / count)))
            }
            _ => Ok(()),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![Value::concat(call.inputs, resolve_axis(self.dim, call.inputs[0].rank())?)])
    }
}
