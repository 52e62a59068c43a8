//! The likelihood of self-exciting point processes.

use mxrs_core::prelude::*;

use crate::sequence::check_unrolling;

const MARKS: usize = 5;

/// The log-likelihood of each sequence of events under K independent Hawkes processes, and their states at
/// `max_time`.
///
/// A process has the intensity `lda + alpha * beta * state`. Its state decays at the rate `beta`, and grows
/// by one at each event that bears its number in `marks`. `lags` holds the times between events, of which the
/// first `valid_length` count. `lda` and `state` have shape (batch, K), `alpha` and `beta` (K,), and `lags`
/// and `marks` (batch, events).
#[derive(Params)]
struct HawkesLikelihood {}

impl Operator for HawkesLikelihood {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(["output", "out_state"]);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype(facts.all().filter(|&slot| slot != In(MARKS)))?;
        facts.require_float(In(0))?;
        facts.set_dtype(In(MARKS), DType::I32)?;
        facts.set_rank(In(0), 2)?;
        facts.same_shape([In(0), In(3), Out(1)])?;
        let [batch, processes] = [0, 1].map(|axis| facts.dim(In(0), axis));
        [In(1), In(2)].into_iter().try_for_each(|slot| facts.set_shape(slot, [processes]))?;
        [In(6), In(7), Out(0)].into_iter().try_for_each(|slot| facts.set_shape(slot, [batch]))?;
        facts.set_shape(In(4), [batch, None])?;
        facts.same_shape([In(4), In(MARKS)])?;
        check_unrolling(facts.dim(In(4), 1).unwrap_or(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [base, alpha, beta, first, lags, marks, valid_length, max_time] = call.take().map(Value::widen);
        let (dtype, events, processes) = (base.dtype(), lags.dim(1), base.dim(1));
        let is_valid = call.positions(&lags.shape(), 1).cast(dtype).less(valid_length.expand(1));
        let (lags, marks) = (is_valid.select(lags, 0.0), marks.cast(DType::I64));
        let is_known = marks.greater_equal(0.0) * marks.less(processes as f64);
        let message = "each mark must be the number of a process";
        let marks =
            is_valid.select(marks, -1.0).checked(is_valid.select(is_known, 1.0), ErrorKind::Mxnet, message);

        // These two have shape (batch, events, processes).
        let jumps = marks.expand(2).equal(call.positions(&[processes].into(), 0)).cast(dtype);
        let decays = (-lags.expand(2) * beta).exp();
        let (mut state, mut before_events) = (first, vec![first.expand(1).slice_axis(1, 0..0)]);
        for event in 0..events {
            let now = |all: Value<'b>| all.slice_axis(1, event..event + 1).as_matrix(1);
            let decayed = state * now(decays);
            before_events.push(decayed.expand(1));
            state = decayed + now(jumps);
        }
        let max_time = max_time.expand(1);
        let last = state * ((lags.sum(&[1]) - max_time) * beta).exp();

        let intensities = base.expand(1) + alpha * beta * Value::concat(&before_events, 1);
        let observed = jumps.select(intensities, 1.0).log().sum(&[1]).as_matrix(1);
        // The integral of `beta * state` is all that the state has lost.
        let expected = base * max_time + alpha * (first + jumps.sum(&[1]).as_matrix(1) - last);
        let outputs = [(observed - expected).sum(&[1]).flatten(), last];
        Ok(outputs.into_iter().map(|output| output.cast(call.output().dtype)).collect())
    }
}

pub(super) fn rows() -> Vec<OpDef> {
    let inputs = &["lda", "alpha", "beta", "state", "lags", "marks", "valid_length", "max_time"];
    vec![OpDef::of::<HawkesLikelihood>("_contrib_hawkesll", inputs)]
}
