use mxrs_core::{Conv, ConvRole, DType, Epilogue, Kernel, Layout, TensorType, Window};

use crate::harness::{Dice, Tensor, check};
use crate::windows::{Link, Slide};

struct Layer {
    slide: Slide,
    dtype: DType,
    batch: usize,
    groups: usize,
    /// Of one group, as are the filters.
    channels: usize,
    filters: usize,
}

impl Layer {
    fn dense(slide: Slide, batch: usize, channels: usize, filters: usize) -> Self {
        Self { slide, dtype: DType::F32, batch, groups: 1, channels, filters }
    }

    /// Checks all three roles.
    fn check(&self, dice: &mut Dice, tolerance: f64) {
        let Self { ref slide, dtype, batch, groups, channels, filters } = *self;
        let [x, y] = slide.images(dtype, batch, [groups * channels, groups * filters]);
        let w = Layout::row_major(&TensorType::new(
            dtype,
            &[&[groups * filters, channels], &slide.window.size[..]].concat()[..],
        ));
        let [mut dx, mut dw, mut result] = [&x, &w, &y].map(|layout| Tensor::zeros(layout.clone()));
        let [x, w, dy] = [x, w, y].map(|layout| dice.tensor(layout));

        let taps: usize = slide.window.size.iter().product();
        for (y_pixel, links) in slide.links(batch).iter().enumerate() {
            for (Link { tap, x_pixel }, filter) in
                links.iter().flat_map(|link| (0..groups * filters).map(move |filter| (link, filter)))
            {
                let in_y = y_pixel * groups * filters + filter;
                for channel in 0..channels {
                    let in_x = (x_pixel * groups + filter / filters) * channels + channel;
                    let in_w = (filter * channels + channel) * taps + tap;
                    result.memory[in_y] += x.memory[in_x] * w.memory[in_w];
                    dx.memory[in_x] += dy.memory[in_y] * w.memory[in_w];
                    dw.memory[in_w] += x.memory[in_x] * dy.memory[in_y];
                }
            }
        }

        let plain_result = result.clone();
        let mut forward_inputs = vec![x.clone(), w.clone()];
        let epilogue = dice.epilogue(1, &mut forward_inputs, &mut result);
        // A clamp hides how large the sums were, and their errors with them.
        let largest = |tensor: &Tensor| tensor.memory.iter().fold(1.0, |most, value| value.abs().max(most));
        let cases = [
            (
                ConvRole::Forward,
                epilogue,
                forward_inputs,
                tolerance * largest(&plain_result) / largest(&result),
                result,
            ),
            (ConvRole::Data, Epilogue::default(), vec![dy.clone(), w], tolerance, dx),
            (ConvRole::Filter, Epilogue::default(), vec![x, dy], tolerance, dw),
        ];
        for (role, epilogue, inputs, tolerance, expected) in
            cases.into_iter().filter(|case| !case.4.memory.is_empty())
        {
            let conv = Conv { role, window: slide.window.clone(), groups };
            check(&Kernel::Conv(conv, epilogue), &inputs, &expected, tolerance);
        }
    }
}

#[test]
fn any_geometry_convolves() {
    let dice = &mut Dice::new(3);
    for _ in 0..400 {
        let [channels, filters] = [(); 2].map(|()| dice.pick(&[0, 1, 1, 2, 3, 3, 7, 16, 17, 25, 33, 70]));
        let (slide, dtype) = (Slide::any(dice), dice.dtype());
        let (batch, groups) = (dice.pick(&[0, 1, 1, 1, 2, 2, 3]), dice.pick(&[1, 1, 2, 3]));
        Layer { slide, dtype, batch, groups, channels, filters }.check(dice, 0.0);
    }
}

#[test]
fn any_geometry_convolves_depthwise() {
    let dice = &mut Dice::new(4);
    for _ in 0..200 {
        let (slide, dtype, batch, groups) =
            (Slide::any(dice), dice.dtype(), dice.between(1, 3), dice.between(1, 90));
        Layer { slide, dtype, batch, groups, channels: 1, filters: 1 }.check(dice, 0.0);
    }
}

#[test]
fn any_geometry_convolves_in_narrow_groups() {
    let dice = &mut Dice::new(10);
    for _ in 0..200 {
        let [channels, filters] = [(); 2].map(|()| dice.pick(&[1, 2, 2, 3, 4, 4, 5, 8]));
        let (slide, batch, groups) = (Slide::any(dice), dice.between(1, 2), dice.between(2, 19));
        Layer { slide, dtype: DType::F32, batch, groups, channels, filters }.check(dice, 0.0);
    }
}

/// With few channels and many lines, the adjoint multiplies whole rows of a window.
#[test]
fn any_geometry_convolves_few_channels() {
    let dice = &mut Dice::new(11);
    for _ in 0..150 {
        let mut slide = Slide::any(dice);
        let last = slide.x_lens.len() - 1;
        (slide.window.size[last], slide.window.dilation[last]) = (dice.pick(&[3, 4, 7, 25]), 1);
        let (channels, filters) = (dice.pick(&[1, 1, 2, 3, 5, 20]), dice.pick(&[9, 40]));
        Layer { dtype: dice.dtype(), ..Layer::dense(slide, 8, channels, filters) }.check(dice, 0.0);
    }
    Layer::dense(Slide::plane([9, 230], 5, 1, 2), 1, 3, 12).check(dice, 0.0);
}

#[test]
fn layers_of_many_blocks_convolve() {
    let dice = &mut Dice::new(5);
    let layers = [
        Layer::dense(Slide::plane([50, 46], 7, 2, 3), 2, 3, 64),
        Layer::dense(Slide::plane([28, 28], 5, 1, 0), 4, 1, 20),
        Layer::dense(Slide::plane([12, 12], 5, 1, 0), 6, 20, 50),
        Layer::dense(Slide::plane([9, 7], 3, 2, 1), 3, 200, 130),
        Layer::dense(Slide::plane([20, 19], 1, 1, 0), 1, 800, 24),
        Layer::dense(Slide::plane([14, 14], 1, 2, 0), 2, 128, 192),
        Layer::dense(Slide::plane([3, 700], 3, 1, 1), 2, 5, 9),
        Layer::dense(Slide::plane([31, 30], 29, 1, 1), 1, 2, 3),
        Layer { groups: 144, ..Layer::dense(Slide::plane([28, 28], 3, 1, 1), 2, 1, 1) },
        Layer { groups: 32, ..Layer::dense(Slide::plane([40, 40], 3, 2, 1), 3, 1, 1) },
    ];
    layers.iter().for_each(|layer| layer.check(dice, 0.0));
}

/// Layers for which Winograd's method is chosen, with small tiles and with large, so that results are
/// rounded.
#[test]
fn wide_3x3_layers_convolve() {
    let dice = &mut Dice::new(9);
    for _ in 0..30 {
        let mut slide = Slide::plane([dice.between(3, 15), dice.between(3, 15)], 3, 1, dice.between(0, 2));
        slide.y_lens[0] += dice.pick(&[0, 0, 0, 5]);
        let [channels, filters] = [(); 2].map(|()| dice.pick(&[32, 48, 64, 80]));
        Layer::dense(slide, dice.between(1, 3), channels, filters).check(dice, 1e-5);
    }
    Layer::dense(Slide::plane([4, 4], 3, 1, 1), 8, 160, 144).check(dice, 1e-5);
    Layer::dense(Slide::plane([6, 6], 3, 1, 1), 1, 256, 272).check(dice, 1e-5);
    Layer::dense(Slide::plane([30, 41], 3, 1, 1), 2, 64, 64).check(dice, 1e-5);
}

#[test]
fn wide_3x3_layers_may_be_dilated_or_of_frames_or_of_any_channels() {
    let dice = &mut Dice::new(12);
    for _ in 0..40 {
        let mut slide = Slide::plane([dice.between(9, 20), dice.between(9, 20)], 3, 1, 1);
        for axis in 0..2 {
            let dilation = dice.pick(&[1, 2, 2, 3, 4]);
            let padding = dice.pick(&[0, 1, dilation, dilation, 2 * dilation]);
            (slide.window.dilation[axis], slide.window.padding[axis]) = (dilation, padding);
            slide.y_lens[axis] = slide.x_lens[axis] + 2 * padding - 2 * dilation;
        }
        if dice.one_in(3) {
            let Window { size, stride, dilation, padding } = &mut slide.window;
            [size, stride, dilation].into_iter().for_each(|list| list.insert(0, 1));
            padding.insert(0, 0);
            [&mut slide.x_lens, &mut slide.y_lens].into_iter().for_each(|lens| lens.insert(0, 2));
        }
        let [channels, filters] = [(); 2].map(|()| dice.pick(&[32, 33, 45, 66]));
        Layer::dense(slide, dice.between(1, 2), channels, filters).check(dice, 1e-5);
    }
}

#[test]
fn enormous_parameters_do_not_overflow() {
    let dice = &mut Dice::new(6);
    let huge = 1 << 60;
    for [stride, dilation, padding] in [[huge, 1, 0], [1, huge, 0], [1, 1, huge], [huge, huge, huge]] {
        let mut slide = Slide::plane([4, 4], 2, 1, 0);
        (slide.window.stride[0], slide.window.dilation[0], slide.window.padding[0]) =
            (stride, dilation, padding);
        Layer::dense(slide, 2, 30, 5).check(dice, 0.0);
    }
}
