//! Pooling and its adjoints, a vector of channels at a time.

use std::ops::Range;

use mxrs_core::{Compiled, Error, Executable, KernelCall, Launch, Layout, Pool, PoolRole, Result};

use crate::ahead::{self, Ahead};
use crate::isa::Isa;
use crate::lanes::{ForLanes, Lanes, Part};
use crate::nest::{Loop, Nest, Offsets};
use crate::operand::{Operand, Shared};
use crate::region::{MOST_POSITIONS, Region, Regions, Runs};
use crate::team;
use crate::window::Geometry;
use crate::work::{Blocks, estimate, threads_for};

/// Windows that are worked on at once, to hide the latency of each step.
const GROUP: usize = 4;

pub fn compile(isa: Isa, pool: &Pool, call: &KernelCall<'_>) -> Result<Compiled> {
    let is_twin = |a: &Layout, b: &Layout| {
        a.dtype == b.dtype && (a.strides_like(b) || a.shape == b.shape && a.shape.contains(&0))
    };
    let misfit =
        || Error::internal(format!("{pool:?} does not fit {:?} and {:?}", call.inputs, call.outputs));
    let (x, y) = match (pool.role, call.inputs, call.outputs) {
        (PoolRole::Sum | PoolRole::Max, [x], [y]) | (PoolRole::SumAdjoint, [y], [x]) => (x, y),
        (PoolRole::AtMax, [x, twin], [y]) | (PoolRole::MaxAdjoint, [x, y], [twin]) if is_twin(x, twin) => {
            (x, y)
        }
        _ => return Err(misfit()),
    };
    let geometry = Geometry::new(&pool.window, x, y)?;
    if geometry.x_channels != geometry.y_channels || x.dtype != y.dtype {
        return Err(misfit());
    }
    let regions = match pool.role {
        PoolRole::Sum | PoolRole::Max | PoolRole::AtMax => geometry.forward(),
        PoolRole::SumAdjoint => geometry.adjoint(),
        PoolRole::MaxAdjoint => Geometry { batch: 1, ..geometry }.forward(),
    };
    let operands = [&call.inputs[0], &call.inputs[call.inputs.len() - 1], &call.outputs[0]].map(Operand::new);
    Pooling { role: pool.role, geometry, regions, operands, prefetches: ahead::pays(call) }
        .compile_for(isa, x.dtype)
}

struct Pooling {
    role: PoolRole,
    geometry: Geometry,
    regions: Regions,
    /// The first input, the last (which may be the same), and the output.
    operands: [Operand; 3],
    prefetches: bool,
}

impl ForLanes for Pooling {
    fn compile<L: Lanes>(self, lanes: L) -> Result<Compiled> {
        Ok(Compiled { executable: Box::new(Driver { lanes, pooling: self }), packer: None })
    }
}

struct Driver<L> {
    lanes: L,
    pooling: Pooling,
}

impl<L: Lanes> Executable for Driver<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Pooling { role, geometry, regions, operands, prefetches } = &self.pooling;
        let images = Images {
            lanes: self.lanes,
            prefetches: *prefetches,
            first: operands[0].locate(&launch.inputs[0])?,
            last: operands[1].locate(&launch.inputs[launch.inputs.len() - 1])?,
            output: operands[2].locate(&launch.outputs[0])?,
        };
        let channels = geometry.x_channels;
        if *role == PoolRole::MaxAdjoint {
            // SAFETY: the operands were located, and the regions are those of one image.
            unsafe { images.spread_all(geometry, regions) };
        } else {
            regions.for_each_run(4 * channels.div_ceil(L::LEN), &|region, positions| {
                // SAFETY: the operands were located, and each position is in one run.
                unsafe { images.gather(*role, region, positions, channels) };
            });
        }
        Ok(())
    }
}

/// Through the input alone, since there are no weights to number.
pub fn taps_of(region: &Region) -> Nest {
    Nest::new(region.taps.map(|taps| Loop::new(taps.count, [taps.strides[0], 0])))
}

struct Images<L: Lanes> {
    lanes: L,
    prefetches: bool,
    first: Shared<L::Item>,
    last: Shared<L::Item>,
    output: Shared<L::Item>,
}

/// One vector of channels in several windows of a region, whose taps must all be inside the images.
struct Windows<'a, L: Lanes> {
    taps: &'a Nest,
    starts: [isize; GROUP],
    part: Part<L>,
}

impl<L: Lanes> Images<L> {
    /// Writes every channel of some output positions.
    unsafe fn gather(&self, role: PoolRole, region: &Region, positions: &[Offsets], channels: usize) {
        let (lanes, taps, ahead) =
            (self.lanes, taps_of(region), Ahead::of(region, positions, self.prefetches));
        let role = if taps.steps() == 0 { PoolRole::Sum } else { role };
        lanes.vectorize(
            #[inline(always)]
            || {
                for group in positions.chunks(GROUP) {
                    for channel in (0..channels).step_by(L::LEN) {
                        let windows = Windows::new(lanes, &taps, group, channel..channels);
                        let [input, output] =
                            [self.first, self.output].map(|image| image.get().wrapping_add(channel));
                        ahead.fetch(input, output, group);
                        // SAFETY: regions reach only what exists, and only sums have no taps.
                        unsafe {
                            let results = match role {
                                PoolRole::Max => self.at_winners(&windows, self.first),
                                PoolRole::AtMax => self.at_winners(&windows, self.last),
                                _ => self.sums(&windows),
                            };
                            for ([_, offset], result) in group.iter().zip(&results) {
                                lanes.store_part(
                                    self.output.get().offset(*offset).add(channel),
                                    windows.part,
                                    *result,
                                );
                            }
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn sums(&self, windows: &Windows<'_, L>) -> [L::Vector; GROUP] {
        let (lanes, image) = (self.lanes, self.first);
        let mut sums = [lanes.zero(); GROUP];
        windows.taps.for_each(
            #[inline(always)]
            |[tap, _]| {
                // SAFETY: the tap is inside the image.
                let items = unsafe { windows.load(lanes, image, tap) };
                for (sum, item) in sums.iter_mut().zip(&items) {
                    *sum = lanes.add(*sum, *item);
                }
            },
        );
        sums
    }

    /// The elements of `values` where the first input has its winners. The windows must not be empty.
    #[inline(always)]
    unsafe fn at_winners(&self, windows: &Windows<'_, L>, values: Shared<L::Item>) -> [L::Vector; GROUP] {
        let (lanes, image) = (self.lanes, self.first);
        // SAFETY: the first tap is inside both images.
        let (mut best, mut chosen) =
            unsafe { (windows.load(lanes, image, 0), windows.load(lanes, values, 0)) };
        windows.taps.for_each(
            #[inline(always)]
            |[tap, _]| {
                // SAFETY: the tap is inside both images.
                let (items, values) =
                    unsafe { (windows.load(lanes, image, tap), windows.load(lanes, values, tap)) };
                for window in 0..GROUP {
                    let loses = lanes.at_most(items[window], best[window]);
                    let is_open = lanes.equal(best[window], best[window]);
                    for (held, new) in
                        [(&mut best[window], items[window]), (&mut chosen[window], values[window])]
                    {
                        *held = lanes.select(is_open, lanes.select(loses, *held, new), *held);
                    }
                }
            },
        );
        chosen
    }

    /// The adjoint of the maximum. Windows overlap, so a task takes whole images of some channels.
    unsafe fn spread_all(&self, geometry: &Geometry, regions: &Regions) {
        let (batch, channels) = (geometry.batch, geometry.x_channels);
        let [x_len, y_len] = [geometry.x_strides()[0] as usize, geometry.y_strides()[0] as usize];
        let threads = threads_for(estimate([batch, regions.taps(), channels.div_ceil(L::LEN), 8]));
        let blocks = Blocks::new(channels, channels.div_ceil(threads.div_ceil(batch)), L::LEN);
        team::for_each_on(threads, batch * blocks.count, &|_, task| {
            let (index, block) = (task / blocks.count, blocks.get(task % blocks.count));
            let nth =
                |images: Shared<L::Item>, len: usize| Shared::new(images.get().wrapping_add(index * len));
            let (first, last, output) =
                (nth(self.first, x_len), nth(self.last, y_len), nth(self.output, x_len));
            let image = Self { first, last, output, ..*self };
            let (run, period) = if blocks.count == 1 { (x_len, x_len) } else { (block.len(), channels) };
            for start in (block.start..x_len).step_by(period) {
                // SAFETY: these channels of this image are this task's.
                unsafe { output.get().add(start).write_bytes(0, run) };
            }
            let mut runs = Runs::default();
            for positions in Blocks::new(regions.positions(), MOST_POSITIONS, 1).iter() {
                runs.select(regions, positions);
                for (region, positions) in runs.iter() {
                    // SAFETY: as above.
                    unsafe { image.spread(region, positions, block.clone()) };
                }
            }
        });
    }

    /// Adds elements of the last input to the output, at the winners of their windows.
    unsafe fn spread(&self, region: &Region, positions: &[Offsets], channels: Range<usize>) {
        let (lanes, taps, ahead) =
            (self.lanes, taps_of(region), Ahead::of(region, positions, self.prefetches));
        if taps.steps() == 0 {
            return;
        }
        lanes.vectorize(
            #[inline(always)]
            || {
                for group in positions.chunks(GROUP) {
                    for channel in channels.clone().step_by(L::LEN) {
                        let windows = Windows::new(lanes, &taps, group, channel..channels.end);
                        for x in [self.first, self.output] {
                            ahead.fetch(
                                x.get().wrapping_add(channel),
                                self.last.get().wrapping_add(channel),
                                group,
                            );
                        }
                        // SAFETY: regions reach only what exists, and the caller owns these channels.
                        unsafe {
                            let winners = self.at_winners(&windows, self.first);
                            let mut owed = [lanes.zero(); GROUP];
                            for (owed, [_, offset]) in owed.iter_mut().zip(group) {
                                *owed = lanes
                                    .load_part(self.last.get().offset(*offset).add(channel), windows.part);
                            }
                            self.pay(&windows, winners, owed);
                        }
                    }
                }
            },
        );
    }

    /// Adds what each window is owed at the first tap that equals its winner, or is NaN.
    #[inline(always)]
    unsafe fn pay(
        &self,
        windows: &Windows<'_, L>,
        winners: [L::Vector; GROUP],
        mut owed: [L::Vector; GROUP],
    ) {
        let (lanes, image, output, zero) = (self.lanes, self.first, self.output, self.lanes.zero());
        windows.taps.for_each(
            #[inline(always)]
            |[tap, _]| {
                // SAFETY: the tap is inside both images.
                unsafe {
                    let items = windows.load(lanes, image, tap);
                    for (window, &item) in items.iter().enumerate() {
                        let (wins, is_number) = (lanes.equal(item, winners[window]), lanes.equal(item, item));
                        let paid =
                            lanes.select(is_number, lanes.select(wins, owed[window], zero), owed[window]);
                        owed[window] = lanes.select(is_number, lanes.select(wins, zero, owed[window]), zero);
                        let target = output.get().offset(windows.starts[window] + tap);
                        lanes.store_part(
                            target,
                            windows.part,
                            lanes.add(lanes.load_part(target, windows.part), paid),
                        );
                    }
                }
            },
        );
    }
}

impl<'a, L: Lanes> Windows<'a, L> {
    /// Takes the first vector of `channels`. A short group repeats its last window.
    #[inline(always)]
    fn new(lanes: L, taps: &'a Nest, group: &[Offsets], channels: Range<usize>) -> Self {
        let starts =
            std::array::from_fn(|window| group[window.min(group.len() - 1)][0] + channels.start as isize);
        Self { taps, starts, part: lanes.part(channels.len()) }
    }

    #[inline(always)]
    unsafe fn load(&self, lanes: L, image: Shared<L::Item>, tap: isize) -> [L::Vector; GROUP] {
        let mut items = [lanes.zero(); GROUP];
        for (item, start) in items.iter_mut().zip(&self.starts) {
            // SAFETY: the caller names a tap of these windows.
            *item = unsafe { lanes.load_part(image.get().offset(start + tap), self.part) };
        }
        items
    }
}
