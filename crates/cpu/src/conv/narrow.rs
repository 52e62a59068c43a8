//! Convolutions whose groups are so narrow that a vector holds several, and their adjoints. In a depthwise one each
//! channel sees only itself; in the others a shuffle brings each input channel of a group to all its outputs.

use mxrs_core::{Compiled, Executable, KernelCall, Launch, Result};
use smallvec::SmallVec;

use crate::ahead::{self, Ahead};
use crate::lanes::{Lanes, Order, Part};
use crate::matmul::epilogue::{EpilogueOperands, Finish};
use crate::matmul::weights::{Packing, Weights, WeightsOperand};
use crate::nest::{Loop, Nest, Offsets};
use crate::operand::{Operand, Shared};
use crate::region::{Region, Regions};

/// Positions that share each load of a weight.
const TOGETHER: usize = 6;

/// Whether groups with these weights each are worth shuffling.
pub fn suits<L: Lanes>(groups: usize, weights: &Weights) -> bool {
    L::SHUFFLES && groups > 1 && weights.depth > 0 && 2 * weights.depth.max(weights.columns) <= L::LEN
}

/// The regions must be inside the call's images. The weights are those of one group.
pub fn compile<L: Lanes>(
    lanes: L,
    call: &KernelCall<'_>,
    regions: Regions,
    groups: usize,
    weights: Weights,
    epilogue: EpilogueOperands,
) -> Compiled {
    let Weights { depth, columns, .. } = weights;
    // Any group may start a whole vector.
    let width = (groups * columns + L::LEN - 1).next_multiple_of(L::LEN);
    let packing = ByTap { lanes, groups, weights, width };
    let order = |level: usize| std::array::from_fn(|lane| ((lane / columns * depth + level) % L::LEN) as u32);
    let orders = (0..depth).map(order).collect();
    let (weights, packer) = WeightsOperand::new(&call.inputs[1], &packing, call.steady_weights);
    let (input, output) = (Operand::new(&call.inputs[0]), Operand::new(&call.outputs[0]));
    let narrow =
        Narrow { packing, regions, orders, input, weights, output, epilogue, prefetches: ahead::pays(call) };
    Compiled { executable: Box::new(narrow), packer }
}

/// Weights arranged as `[tap][input of a group][output]`.
#[derive(Clone)]
struct ByTap<L> {
    lanes: L,
    groups: usize,
    weights: Weights,
    width: usize,
}

impl<L: Lanes> ByTap<L> {
    fn is_depthwise(&self) -> bool {
        [self.weights.depth, self.weights.columns] == [1; 2]
    }

    fn groups_per_vector(&self) -> usize {
        L::LEN / self.weights.depth.max(self.weights.columns)
    }

    fn tap_len(&self) -> usize {
        self.weights.depth * self.width
    }
}

impl<L: Lanes> Packing for ByTap<L> {
    type Item = L::Item;

    fn packed_len(&self) -> usize {
        self.weights.taps * self.tap_len()
    }

    fn format(&self) -> Vec<usize> {
        self.weights.format("narrow", &[self.groups, self.width])
    }

    unsafe fn pack_all(&self, weights: Shared<L::Item>, packed: Shared<L::Item>) -> Result<()> {
        let Weights { depth, columns, taps, .. } = self.weights;
        // The groups of a depthwise convolution are the columns of one matrix.
        let (matrices, matrix) = match self.is_depthwise() {
            true => (1, Weights { columns: self.groups, column_stride: taps as isize, ..self.weights }),
            false => (self.groups, self.weights),
        };
        // SAFETY: this much is writable. Lanes past the last group are loaded too, though never stored.
        unsafe { packed.get().write_bytes(0, self.packed_len()) };
        for index in 0..matrices {
            // SAFETY: a line has room for a vector from any group on. The next group overwrites its padding.
            unsafe {
                let (source, target) =
                    (weights.get().add(index * depth * columns * taps), packed.get().add(index * columns));
                matrix.pack(self.lanes, source, [0..depth, 0..matrix.columns], self.width, target);
            }
        }
        Ok(())
    }
}

struct Narrow<L> {
    packing: ByTap<L>,
    regions: Regions,
    /// For each input of a group, the lane that holds it for each output of a vector.
    orders: Vec<Order>,
    input: Operand,
    weights: WeightsOperand,
    output: Operand,
    epilogue: EpilogueOperands,
    prefetches: bool,
}

impl<L: Lanes> Executable for Narrow<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the operand was made with this packing.
        let (weights, _packed_now) = unsafe { self.weights.packed(launch, &self.packing) }?;
        let pass = Pass {
            packing: &self.packing,
            orders: &self.orders,
            input: self.input.locate(&launch.inputs[0])?,
            weights,
            output: self.output.locate(&launch.outputs[0])?,
            finish: self.epilogue.locate(launch.inputs)?,
        };
        let vectors = self.packing.groups.div_ceil(self.packing.groups_per_vector());
        self.regions.for_each_run(3 * vectors * self.orders.len(), &|region, positions| {
            let ahead = &Ahead::of(region, positions, self.prefetches);
            // SAFETY: the operands were located, and each position is in one run.
            unsafe {
                if const { L::SHUFFLES } && !self.packing.is_depthwise() {
                    pass.convolve::<true>(region, positions, ahead);
                } else {
                    pass.convolve::<false>(region, positions, ahead);
                }
            }
        });
        Ok(())
    }
}

struct Pass<'a, L: Lanes> {
    packing: &'a ByTap<L>,
    orders: &'a [Order],
    input: Shared<L::Item>,
    weights: Shared<L::Item>,
    output: Shared<L::Item>,
    finish: Finish<L::Item>,
}

/// What the positions of a run share.
struct Window<'a, T> {
    /// Through the input and `weights`.
    taps: &'a [Offsets],
    weights: *const T,
    ahead: &'a Ahead,
}

impl<L: Lanes> Pass<'_, L> {
    unsafe fn convolve<const SHUFFLED: bool>(&self, region: &Region, positions: &[Offsets], ahead: &Ahead) {
        let (lanes, tap_len) = (self.packing.lanes, self.packing.tap_len());
        let in_weights =
            |Loop { count, strides: [input, tap] }| Loop::new(count, [input, tap * tap_len as isize]);
        let (nest, mut taps) = (Nest::new(region.taps.map(in_weights)), SmallVec::<[Offsets; 64]>::new());
        nest.list([0, 0], 0..nest.steps(), &mut taps);
        let window = &Window {
            taps: &taps,
            weights: self.weights.get().wrapping_add(region.first_tap * tap_len),
            ahead,
        };
        lanes.vectorize(
            #[inline(always)]
            || {
                for positions in positions.chunks(TOGETHER) {
                    // SAFETY: regions reach only what exists.
                    unsafe {
                        if positions.len() <= TOGETHER / 3 {
                            self.all_groups::<{ TOGETHER / 3 }, SHUFFLED>(window, positions);
                        } else {
                            self.all_groups::<TOGETHER, SHUFFLED>(window, positions);
                        }
                    }
                }
            },
        );
    }

    /// With fewer than `N` positions it computes the last one several times.
    #[inline(always)]
    unsafe fn all_groups<const N: usize, const SHUFFLED: bool>(
        &self,
        window: &Window<'_, L::Item>,
        positions: &[Offsets],
    ) {
        let positions: [Offsets; N] = std::array::from_fn(|index| positions[index.min(positions.len() - 1)]);
        let ByTap { lanes, groups, weights: Weights { depth, columns, .. }, .. } = *self.packing;
        let (per_group, per_vector) =
            if SHUFFLED { ([depth, columns], self.packing.groups_per_vector()) } else { ([1; 2], L::LEN) };
        let whole = if per_group.map(|len| len * per_vector) == [L::LEN; 2] {
            groups - groups % per_vector
        } else {
            0
        };
        // SAFETY: the vectors cover the groups exactly.
        unsafe {
            for group in (0..whole).step_by(per_vector) {
                let channels = per_group.map(|len| group * len);
                self.one_vector::<N, SHUFFLED>(window, &positions, channels, [Part::WHOLE; 2]);
            }
            for group in (whole..groups).step_by(per_vector) {
                let count = per_vector.min(groups - group);
                let parts = [lanes.part(count * per_group[0]), lanes.part(count * per_group[1])];
                self.one_vector::<N, SHUFFLED>(window, &positions, per_group.map(|len| group * len), parts);
            }
        }
    }

    /// Takes the first channel and the part, each of the input and of the output.
    #[inline(always)]
    unsafe fn one_vector<const N: usize, const SHUFFLED: bool>(
        &self,
        window: &Window<'_, L::Item>,
        positions: &[Offsets; N],
        [input_channel, channel]: [usize; 2],
        [input_part, part]: [Part<L>; 2],
    ) {
        let ByTap { lanes, width, .. } = *self.packing;
        let (input, weights) =
            (self.input.get().wrapping_add(input_channel), window.weights.wrapping_add(channel));
        let mut sums = [[lanes.zero()]; N];
        // SAFETY: the taps and channels are inside the images, and the packed weights have whole vectors.
        unsafe {
            for &[in_input, in_weights] in window.taps {
                let mut pixels = [lanes.zero(); N];
                for (pixel, &[start, _]) in pixels.iter_mut().zip(positions) {
                    *pixel = lanes.load_part(input.offset(in_input).offset(start), input_part);
                }
                for level in 0..if SHUFFLED { self.orders.len() } else { 1 } {
                    let weight = lanes.load(weights.offset(in_weights).add(level * width));
                    for ([sum], &pixel) in sums.iter_mut().zip(&pixels) {
                        let pixel = if SHUFFLED { lanes.shuffle(pixel, &self.orders[level]) } else { pixel };
                        *sum = lanes.mul_add(pixel, weight, *sum);
                    }
                }
            }
            window.ahead.fetch(input, self.output.get().wrapping_add(channel), positions);
            self.finish.apply(lanes, &mut sums, positions.map(|[_, output]| output), channel, part);
            for ([sum], [_, offset]) in sums.iter().zip(positions) {
                lanes.store_part(self.output.get().offset(*offset).add(channel), part, *sum);
            }
        }
    }
}
