//! Convolutions and their adjoints: the choice of method.

mod depthwise;
mod direct_gradient;
mod gradient;
mod winograd;

use mxrs_core::{Compiled, Conv, ConvRole, Epilogue, Error, KernelCall, Layout, Result};
use smallvec::smallvec;

use crate::isa::Isa;
use crate::lanes::{ForLanes, Lanes};
use crate::matmul::batch::{BatchAxis, Origin};
use crate::matmul::epilogue::EpilogueOperands;
use crate::matmul::product::Product;
use crate::matmul::weights::Weights;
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
    if w.dtype != x.dtype || !has_filters_for(w, conv, &geometry) || call.outputs[0].shape.contains(&0) {
        return Err(misfit());
    }
    let epilogue = EpilogueOperands::new(epilogue, call, geometry.y_channels)?;
    Convolution { role: conv.role, groups: conv.groups, geometry, epilogue, call }.compile_for(isa, x.dtype)
}

fn has_filters_for(w: &Layout, conv: &Conv, geometry: &Geometry) -> bool {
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
        let Self { role, groups, geometry, epilogue, call } = self;
        let (channels, filters, taps) =
            (geometry.x_channels / groups, geometry.y_channels / groups, geometry.taps());
        let is_depthwise = (channels, filters) == (1, 1);
        // Double precision is asked for when accuracy matters most.
        let allows_winograd = const { size_of::<L::Item>() == size_of::<f32>() };
        let winograd =
            (groups == 1).then(|| winograd::Problem::new(&geometry, role, call.steady_weights)).flatten();
        if role == ConvRole::Filter {
            return Ok(match winograd {
                Some(problem) if allows_winograd => problem.compile_gradient(lanes, call),
                _ if is_depthwise => {
                    gradient::compile(lanes, direct_gradient::Depthwise::new::<L>(&geometry), call)
                }
                _ => gradient::compile(lanes, direct_gradient::Dense::new::<L>(&geometry, groups), call),
            });
        }

        let rows = || {
            if role == ConvRole::Forward { geometry.forward() } else { geometry.adjoint() }
        };
        if is_depthwise {
            return Ok(depthwise::compile(lanes, call, rows(), [groups, taps], epilogue));
        }
        let (along_channels, along_filters) =
            ((channels, taps as isize), (filters, (channels * taps) as isize));
        let ((depth, depth_stride), (columns, column_stride)) = if role == ConvRole::Forward {
            (along_channels, along_filters)
        } else {
            (along_filters, along_channels)
        };
        let weights = Weights { depth, columns, taps, depth_stride, column_stride };
        if allows_winograd && let Some(problem) = winograd {
            return Ok(problem.compile(lanes, weights, epilogue, call));
        }
        let group_len = (filters * channels * taps) as isize;
        let strides =
            Origin { input: depth as isize, weights: group_len, output: columns as isize, channel: columns };
        let batch = smallvec![BatchAxis { count: groups, strides }];
        Ok(Product { batch, rows: rows(), input_stride: 1, weights, epilogue }.compile(lanes, call))
    }
}
