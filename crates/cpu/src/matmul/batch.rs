//! Several products in one kernel.

/// An axis along which there are separate products: of a batch, or of the groups of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct BatchAxis {
    pub count: usize,
    pub strides: Origin,
}

/// Where one product starts, in each operand and among the epilogue's channels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub input: isize,
    pub weights: isize,
    pub output: isize,
    pub channel: usize,
}

impl Origin {
    pub fn of(mut matrix: usize, batch: &[BatchAxis]) -> Self {
        let mut origin = Self::default();
        for BatchAxis { count, strides } in batch.iter().rev() {
            let index = matrix % count;
            matrix /= count;
            origin.input += index as isize * strides.input;
            origin.weights += index as isize * strides.weights;
            origin.output += index as isize * strides.output;
            origin.channel += index * strides.channel;
        }
        origin
    }
}
