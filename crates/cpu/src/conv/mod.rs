//! Convolutions and their adjoints: the choice of method.

mod chunks;
mod depthwise_gradient;
mod direct_gradient;
mod gradient;
mod narrow;
mod spread;
mod winograd;

use mxrs_core::{Compiled, Conv, ConvRole, Epilogue, Error, KernelCall, Layout, Result};
use smallvec::smallvec;

use crate::isa::Isa;
use crate::lanes::{ForLanes, Lanes};
use crate::matmul::batch::{BatchAxis, Origin};
use crate::matmul::epilogue::EpilogueOperands;
use crate::matmul::product::Product;
use crate::matmul::weights::Weights;
use crate::region::Regions;
use crate::window::Geometry;

pub fn compile(isa: Isa, conv: &Conv, epilogue: &Epilogue, call: &KernelCall<'_>) -> Result<Compiled> {
    let misfit =
        || Error::internal(format!("{conv:?} does not fit {:?} and {:?}", call.inputs, call.outputs));
    let (x, w, y) = match (conv.role, call.inputs, call.outputs) {
        (ConvRole::Forward, [x, w, ..], [y])
        | (ConvRole::Data, [y, w], [x])
        | (ConvRole::Filter, [x, y], [w]) => (x, w, y),
        _ => return Err(misfit()),
    };
    let geometry = Geometry::new(&conv.window, x, y)?;
    if [w.dtype, y.dtype] != [x.dtype; 2]
        || !has_filters_for(w, conv, &geometry)
        || call.outputs[0].shape.contains(&0)
    {
        return Err(misfit());
    }
    let epilogue = EpilogueOperands::new(epilogue, call, geometry.y_channels)?;
    Convolution { role: conv.role, groups: conv.groups, geometry, epilogue, call }.compile_for(isa, x.dtype)
}

pub fn has_filters_for(w: &Layout, conv: &Conv, geometry: &Geometry) -> bool {
    let [filters, channels, size @ ..] = &w.shape[..] else {
        return false;
    };
    (*filters == geometry.y_channels && conv.groups > 0 && filters.is_multiple_of(conv.groups))
        && channels.checked_mul(conv.groups) == Some(geometry.x_channels)
        && size == &conv.window.size[..]
        && (w.is_row_major() || w.shape.contains(&0))
}

struct Convolution<'a> {
    role: ConvRole,
    groups: usize,
    geometry: Geometry,
    epilogue: EpilogueOperands,
    call: &'a KernelCall<'a>,
}

impl ForLanes for Convolution<'_> {
    fn compile<L: Lanes>(self, lanes: L) -> Result<Compiled> {
        Ok(if self.role == ConvRole::Filter { self.for_filters(lanes) } else { self.for_images(lanes) })
    }
}

impl Convolution<'_> {
    fn for_filters<L: Lanes>(self, lanes: L) -> Compiled {
        if self.is_depthwise() {
            gradient::compile(lanes, depthwise_gradient::Depthwise::new::<L>(&self.geometry), self.call)
        } else if const { winograd::suits::<L>() }
            && let Some(problem) = self.for_winograd()
        {
            problem.compile_gradient(lanes, self.call)
        } else {
            gradient::compile(lanes, direct_gradient::Dense::new::<L>(&self.geometry, self.groups), self.call)
        }
    }

    fn for_images<L: Lanes>(self, lanes: L) -> Compiled {
        let weights @ Weights { depth, columns, taps, .. } = self.weights();
        if self.is_depthwise() || narrow::suits::<L>(self.groups, &weights) {
            narrow::compile(lanes, self.call, self.regions(), self.groups, weights, self.epilogue)
        } else if const { winograd::suits::<L>() }
            && let Some(problem) = self.for_winograd()
        {
            problem.compile(lanes, weights, self.epilogue, self.call)
        } else if self.role == ConvRole::Data && self.groups == 1 && spread::pays::<L>(&self.geometry) {
            spread::compile(lanes, &self.geometry, weights, self.call)
        } else {
            let [input, group_len, output] = [depth, depth * columns * taps, columns].map(|len| len as isize);
            let strides = Origin { input, weights: group_len, output, channel: columns };
            let (batch, rows) = (smallvec![BatchAxis { count: self.groups, strides }], self.regions());
            Product { batch, rows, input_stride: 1, weights, epilogue: self.epilogue }
                .compile(lanes, self.call)
        }
    }

    fn is_depthwise(&self) -> bool {
        [self.geometry.x_channels, self.geometry.y_channels] == [self.groups; 2]
    }

    fn for_winograd(&self) -> Option<winograd::Problem> {
        (self.groups == 1)
            .then(|| winograd::Problem::new(&self.geometry, self.role, self.call.steady_weights))?
    }

    fn regions(&self) -> Regions {
        if self.role == ConvRole::Forward { self.geometry.forward() } else { self.geometry.adjoint() }
    }

    /// Those of one group, from the input's channels to the output's.
    fn weights(&self) -> Weights {
        let Geometry { x_channels, y_channels, .. } = self.geometry;
        let (channels, filters, taps) =
            (x_channels / self.groups, y_channels / self.groups, self.geometry.taps());
        let [per_channel, per_filter] = [taps, channels * taps].map(|len| len as isize);
        if self.role == ConvRole::Forward {
            Weights {
                depth: channels,
                columns: filters,
                taps,
                depth_stride: per_channel,
                column_stride: per_filter,
            }
        } else {
            Weights {
                depth: filters,
                columns: channels,
                taps,
                depth_stride: per_filter,
                column_stride: per_channel,
            }
        }
    }
}
