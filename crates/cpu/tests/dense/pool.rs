use mxrs_core::{DType, Kernel, Pool, PoolRole};

use crate::harness::{Dice, Tensor, check};
use crate::windows::Slide;

/// Checks every role. The values have many ties, and some are infinite or NaN.
fn check_pooling(dice: &mut Dice, slide: &Slide, dtype: DType, batch: usize, channels: usize) {
    let [x, y] = slide.images(dtype, batch, [channels; 2]);
    let [mut sum, mut max, mut at_max] = [(); 3].map(|()| Tensor::zeros(y.clone()));
    let [mut sum_adjoint, mut max_adjoint] = [(); 2].map(|()| Tensor::zeros(x.clone()));
    let [mut x, v, dy] = [x.clone(), x, y].map(|layout| dice.tensor(layout));
    for value in &mut x.memory {
        if dice.one_in(12) {
            *value = dice.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY]);
        }
    }

    for (y_pixel, links) in slide.links(batch).iter().enumerate() {
        for channel in 0..channels {
            let in_y = y_pixel * channels + channel;
            let window = || links.iter().map(|link| link.x_pixel * channels + channel);
            for in_x in window() {
                sum.memory[in_y] += x.memory[in_x];
                sum_adjoint.memory[in_x] += dy.memory[in_y];
            }
            let first_largest =
                || window().reduce(|best, at| if x.memory[at] > x.memory[best] { at } else { best });
            if let Some(winner) = window().find(|&at| x.memory[at].is_nan()).or_else(first_largest) {
                (max.memory[in_y], at_max.memory[in_y]) = (x.memory[winner], v.memory[winner]);
                max_adjoint.memory[winner] += dy.memory[in_y];
            }
        }
    }

    let cases = [
        (PoolRole::Sum, vec![x.clone()], sum),
        (PoolRole::SumAdjoint, vec![dy.clone()], sum_adjoint),
        (PoolRole::Max, vec![x.clone()], max),
        (PoolRole::MaxAdjoint, vec![x.clone(), dy], max_adjoint),
        (PoolRole::AtMax, vec![x, v], at_max),
    ];
    for (role, inputs, expected) in cases.into_iter().filter(|case| !case.2.memory.is_empty()) {
        check(&Kernel::Pool(Pool { role, window: slide.window.clone() }), &inputs, &expected, 0.0);
    }
}

#[test]
fn any_geometry_pools() {
    let dice = &mut Dice::new(7);
    for _ in 0..300 {
        let (slide, dtype, batch, channels) =
            (Slide::any(dice), dice.dtype(), dice.between(1, 3), dice.between(1, 40));
        check_pooling(dice, &slide, dtype, batch, channels);
    }
}

#[test]
fn layers_of_many_blocks_pool() {
    let dice = &mut Dice::new(8);
    check_pooling(dice, &Slide::plane([56, 50], 3, 2, 1), DType::F32, 1, 70);
    check_pooling(dice, &Slide::plane([24, 24], 2, 2, 0), DType::F32, 9, 20);
    check_pooling(dice, &Slide::plane([7, 7], 7, 1, 0), DType::F32, 2, 2048);
}
