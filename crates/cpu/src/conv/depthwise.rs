//! Convolutions in which each channel sees only itself, and their adjoints: a vector of channels at a time.

use mxrs_core::{Compiled, Executable, KernelCall, Launch, Result};
use smallvec::SmallVec;

use crate::lanes::{Lanes, Part};
use crate::matmul::epilogue::{EpilogueOperands, Finish};
use crate::matmul::weights::{Packing, Weights, WeightsOperand};
use crate::nest::{Loop, Nest, Offsets};
use crate::operand::{Operand, Shared};
use crate::region::{Region, Regions};

/// Positions that share each load of a weight.
const GROUP: usize = 6;

/// The regions must be inside the call's images, which have `channels`.
pub fn compile<L: Lanes>(
    lanes: L,
    call: &KernelCall<'_>,
    regions: Regions,
    [channels, taps]: [usize; 2],
    epilogue: EpilogueOperands,
) -> Compiled {
    let weights =
        Weights { depth: 1, columns: channels, taps, depth_stride: 0, column_stride: taps as isize };
    let packing = ByTap { lanes, weights, width: channels.next_multiple_of(L::LEN) };
    let (weights, packer) = WeightsOperand::new(&call.inputs[1], &packing, call.steady_weights);
    let (input, output) = (Operand::new(&call.inputs[0]), Operand::new(&call.outputs[0]));
    Compiled {
        executable: Box::new(Depthwise { packing, regions, input, weights, output, epilogue }),
        packer,
    }
}

/// Weights arranged as `[tap][channel]`.
#[derive(Clone)]
struct ByTap<L> {
    lanes: L,
    weights: Weights,
    width: usize,
}

impl<L: Lanes> Packing for ByTap<L> {
    type Item = L::Item;

    fn packed_len(&self) -> usize {
        self.weights.taps * self.width
    }

    fn format(&self) -> Vec<usize> {
        self.weights.format("depthwise", &[self.width])
    }

    unsafe fn pack_all(&self, weights: Shared<L::Item>, packed: Shared<L::Item>) -> Result<()> {
        let whole = [0..1, 0..self.weights.columns];
        // SAFETY: one level of `width` for each tap is `packed_len`.
        unsafe { self.weights.pack(self.lanes, weights.get(), whole, self.width, packed.get()) };
        Ok(())
    }
}

struct Depthwise<L> {
    packing: ByTap<L>,
    regions: Regions,
    input: Operand,
    weights: WeightsOperand,
    output: Operand,
    epilogue: EpilogueOperands,
}

impl<L: Lanes> Executable for Depthwise<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the operand was made with this packing.
        let (weights, _packed_now) = unsafe { self.weights.packed(launch, &self.packing) }?;
        let pass = Pass {
            packing: &self.packing,
            input: self.input.locate(&launch.inputs[0])?,
            weights,
            output: self.output.locate(&launch.outputs[0])?,
            finish: self.epilogue.locate(launch.inputs)?,
        };
        self.regions.for_each_run(3 * self.packing.width / L::LEN, &|region, positions| {
            // SAFETY: the operands were located, and each position is in one run.
            unsafe { pass.convolve(region, positions) };
        });
        Ok(())
    }
}

struct Pass<'a, L: Lanes> {
    packing: &'a ByTap<L>,
    input: Shared<L::Item>,
    weights: Shared<L::Item>,
    output: Shared<L::Item>,
    finish: Finish<L::Item>,
}

impl<L: Lanes> Pass<'_, L> {
    unsafe fn convolve(&self, region: &Region, positions: &[Offsets]) {
        let ByTap { lanes, width, .. } = *self.packing;
        let in_weights =
            |Loop { count, strides: [input, tap] }| Loop::new(count, [input, tap * width as isize]);
        let (nest, mut taps) = (Nest::new(region.taps.map(in_weights)), SmallVec::<[Offsets; 64]>::new());
        nest.list([0, 0], 0..nest.steps(), &mut taps);
        let taps = &taps[..];
        let weights = self.weights.get().wrapping_add(region.first_tap * width);
        lanes.vectorize(
            #[inline(always)]
            || {
                for group in positions.chunks(GROUP) {
                    // SAFETY: regions reach only what exists.
                    unsafe {
                        if group.len() <= GROUP / 3 {
                            self.all_channels::<{ GROUP / 3 }>(taps, weights, group);
                        } else {
                            self.all_channels::<GROUP>(taps, weights, group);
                        }
                    }
                }
            },
        );
    }

    /// A group of fewer than `N` positions computes its last one several times.
    #[inline(always)]
    unsafe fn all_channels<const N: usize>(
        &self,
        taps: &[Offsets],
        weights: *const L::Item,
        group: &[Offsets],
    ) {
        let group: [Offsets; N] = std::array::from_fn(|index| group[index.min(group.len() - 1)]);
        let channels = self.packing.weights.columns;
        let whole = channels - channels % L::LEN;
        // SAFETY: the vectors cover the channels exactly.
        unsafe {
            for channel in (0..whole).step_by(L::LEN) {
                self.one_vector(taps, weights, &group, channel, Part::WHOLE);
            }
            if whole < channels {
                self.one_vector(taps, weights, &group, whole, self.packing.lanes.part(channels - whole));
            }
        }
    }

    #[inline(always)]
    unsafe fn one_vector<const N: usize>(
        &self,
        taps: &[Offsets],
        weights: *const L::Item,
        group: &[Offsets; N],
        channel: usize,
        part: Part<L>,
    ) {
        let lanes = self.packing.lanes;
        let (input, weights) = (self.input.get().wrapping_add(channel), weights.wrapping_add(channel));
        let mut sums = [[lanes.zero()]; N];
        // SAFETY: the taps and channels are inside the images, and the packed weights have whole vectors.
        unsafe {
            for &[in_input, in_weights] in taps {
                let (pixel, weight) = (input.offset(in_input), lanes.load(weights.offset(in_weights)));
                for ([sum], &[start, _]) in sums.iter_mut().zip(group) {
                    *sum = lanes.mul_add(lanes.load_part(pixel.offset(start), part), weight, *sum);
                }
            }
            self.finish.apply(lanes, &mut sums, group.map(|[_, output]| output), channel, part);
            for ([sum], [_, offset]) in sums.iter().zip(group) {
                lanes.store_part(self.output.get().offset(*offset).add(channel), part, *sum);
            }
        }
    }
}
