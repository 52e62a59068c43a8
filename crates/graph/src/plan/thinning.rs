//! Computes only the pixels that are read. A convolution of one tap and a stride skips most of its input, so the
//! convolution that makes that input can take the stride itself, and pass it on in turn.

use mxrs_core::{
    Builder, Conv, ConvRole, Instr, PerAxis, Prim, Program, Span, TensorType, Value, ValueId, Values,
};

/// Along each spatial axis, how far apart the pixels of an image are that someone reads.
type Steps = PerAxis<usize>;

#[derive(Clone, PartialEq)]
enum Demand {
    Nothing,
    Every(Steps),
    All,
}

fn forward_conv(instr: &Instr) -> Option<&Conv> {
    match &instr.prim {
        Prim::Conv(conv, _) if conv.role == ConvRole::Forward => Some(conv),
        _ => None,
    }
}

fn residual_index(instr: &Instr) -> Option<usize> {
    matches!(&instr.prim, Prim::Conv(_, epilogue) if epilogue.residual).then(|| instr.operands.len() - 1)
}

/// The convolution's stride, once it computes only every so many pixels.
fn stride_for(conv: &Conv, steps: Option<&Steps>) -> Steps {
    let strides = conv.window.stride.iter().enumerate();
    strides.map(|(axis, stride)| stride * steps.map_or(1, |steps| steps[axis])).collect()
}

/// The steps of each convolution that can be thinned.
fn find_steps(program: &Program) -> Vec<Option<Steps>> {
    let mut demands = vec![Demand::Nothing; program.instrs.len()];
    program.results().for_each(|result| demands[result] = Demand::All);
    let mut thinned = vec![None; program.instrs.len()];
    for (id, instr) in program.instrs.iter().enumerate().rev() {
        let conv = forward_conv(instr);
        if let (Some(_), Demand::Every(steps)) = (conv, &demands[id]) {
            // Bounded, so that a chain of huge strides cannot overflow.
            let bounded =
                steps.iter().zip(&instr.result.shape[2..]).map(|(&step, &length)| step.min(length).max(1));
            thinned[id] = Some(bounded.collect::<Steps>()).filter(|steps| steps.iter().any(|&step| step > 1));
        }
        let reads_one_pixel = |conv: &&Conv| {
            conv.window.size.iter().all(|&size| size == 1)
                && conv.window.padding.iter().all(|&padding| padding == 0)
        };
        for (index, &operand) in instr.operands.iter().enumerate() {
            let steps = match index {
                0 => conv.filter(reads_one_pixel).map(|conv| stride_for(conv, thinned[id].as_ref())),
                _ => thinned[id].clone().filter(|_| residual_index(instr) == Some(index)),
            };
            let demand = steps.map_or(Demand::All, Demand::Every);
            let agrees = demands[operand] == Demand::Nothing || demands[operand] == demand;
            demands[operand] = if agrees { demand } else { Demand::All };
        }
    }
    thinned
}

/// The program must have no dead instructions.
pub(super) fn thinned(program: Program) -> Program {
    if !program
        .instrs
        .iter()
        .flat_map(forward_conv)
        .any(|conv| conv.window.stride.iter().any(|&stride| stride > 1))
    {
        return program;
    }
    let steps = find_steps(&program);
    if steps.iter().all(Option::is_none) {
        return program;
    }
    let builder = Builder::default();
    let mut copies: Vec<Value<'_>> = Vec::with_capacity(program.instrs.len());
    for (instr, own_steps) in program.instrs.iter().zip(&steps) {
        builder.set_origin(instr.origin.clone());
        let mut operands: Values<'_> = instr.operands.iter().map(|&operand| copies[operand]).collect();
        let (mut prim, mut result) = (instr.prim.clone(), instr.result.clone());
        let is_thinned = |index: usize| steps[instr.operands[index]].is_some();
        if let Prim::Conv(conv, _) = &mut prim {
            let mut changed = Conv::clone(conv);
            changed.window.stride = stride_for(conv, own_steps.as_ref());
            if is_thinned(0) {
                changed.window.stride.fill(1);
            }
            *conv = changed.into();
        }
        if let Some(own_steps) = own_steps {
            let spans = kept(&result, own_steps);
            result.shape = spans.iter().map(|span| span.length).collect();
            if let Some(index) = residual_index(instr).filter(|&index| !is_thinned(index)) {
                operands[index] = operands[index].slice(&spans);
            }
        }
        copies.push(builder.push(prim, &operands, result));
    }
    let ids: Vec<ValueId> = copies.iter().map(|value| value.id()).collect();
    builder.finish_as_copy_of(&program, &ids)
}

fn kept(image: &TensorType, steps: &Steps) -> Vec<Span> {
    let span = |(length, &step): (&usize, &usize)| Span {
        start: 0,
        length: length.div_ceil(step),
        step: step as isize,
    };
    image.shape.iter().zip([1, 1].iter().chain(steps)).map(span).collect()
}

#[cfg(test)]
mod tests {
    use mxrs_core::{DType, Window};

    use super::*;

    /// The side of each result in a chain of convolutions, given as sizes and strides, on an image of side 9.
    fn sides(layers: &[[usize; 2]]) -> Vec<usize> {
        let builder = Builder::default();
        let input = |side: usize| builder.input(TensorType::new(DType::F32, [1, 1, side, side]));
        let last = layers.iter().fold(input(9), |x, &[size, stride]| {
            let side = (x.dim(2) - size) / stride + 1;
            let [size_of, stride, dilation, padding] = [size, stride, 1, 0].map(|n| PerAxis::from_elem(n, 2));
            let window = Window { size: size_of, stride, dilation, padding };
            x.conv(
                input(size),
                Conv { role: ConvRole::Forward, window, groups: 1 },
                [1, 1, side, side].into(),
            )
        });
        let outputs = vec![last.id()];
        let program = thinned(builder.finish(outputs));
        let convs = program.instrs.iter().filter(|instr| forward_conv(instr).is_some());
        convs.map(|instr| instr.result.shape[2]).collect()
    }

    #[test]
    fn a_stride_moves_back_as_far_as_the_first_wide_window() {
        assert_eq!(sides(&[[1, 1], [3, 1], [1, 1], [1, 2]]), [9, 4, 4, 4]);
        assert_eq!(sides(&[[1, 1], [1, 2], [1, 2]]), [3, 3, 3]);
        assert_eq!(sides(&[[1, 1], [3, 2]]), [9, 4]);
    }
}
