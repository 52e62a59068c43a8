//! [`Kernel::ArgSort`](mxrs_core::Kernel::ArgSort).

use mxrs_core::{DType, Error, Executable, KernelCall, Launch, Result, Storage, lock};

use crate::operand::Operand;
use crate::team;

/// A task sorts at least this many elements.
const TASK_ELEMENTS: usize = 1 << 14;
/// Elements are first tested this many at a time, without branches, since few of them make a short list.
const CHUNK: usize = 32;

/// An element's rank in the order asked for, and its position; comparing both makes the order stable.
type Entry = [u64; 2];

trait Element: Copy + PartialOrd + Send + Sync + 'static {
    /// Grows with the value. NaN is the largest, and both zeros are equal.
    fn rank(self) -> u64;
}

impl Element for i64 {
    fn rank(self) -> u64 {
        self as u64 ^ 1 << 63
    }
}

impl Element for f64 {
    fn rank(self) -> u64 {
        let bits = (self + 0.0).to_bits();
        if self.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
    }
}

impl Element for f32 {
    fn rank(self) -> u64 {
        let bits = (self + 0.0).to_bits();
        u64::from(if self.is_nan() { u32::MAX } else { bits ^ ((bits as i32 >> 31) as u32 | 1 << 31) })
    }
}

pub fn compile(descending: bool, call: &KernelCall<'_>) -> Result<Box<dyn Executable>> {
    let ([input], [output]) = (call.inputs, call.outputs) else {
        return Err(Error::internal("a sort has one input"));
    };
    let last = input.shape.rank() - 1;
    let (length, kept) = (input.shape[last], output.shape[last]);
    let fits = output.shape == input.shape.with(last, kept) && kept <= length && output.dtype == DType::I64;
    assert!(fits && input.is_row_major() && output.is_row_major(), "cannot sort {input:?} into {output:?}");
    Ok(Box::new(Sort {
        run_as: match input.dtype {
            DType::F32 => Sort::run_as::<f32>,
            DType::F64 => Sort::run_as::<f64>,
            DType::I64 => Sort::run_as::<i64>,
            dtype => return Err(Error::internal(format!("cannot sort {dtype}"))),
        },
        input: Operand::new(input),
        output: Operand::new(output),
        rows: output.shape.elements() / kept,
        length,
        kept,
        flip: if descending { u64::MAX } else { 0 },
    }))
}

struct Sort {
    run_as: fn(&Self, &Launch<'_>) -> Result<()>,
    input: Operand,
    output: Operand,
    rows: usize,
    length: usize,
    kept: usize,
    flip: u64,
}

impl Executable for Sort {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        (self.run_as)(self, launch)
    }
}

impl Sort {
    fn run_as<T: Element>(&self, launch: &Launch<'_>) -> Result<()> {
        let (input, output) =
            (self.input.locate::<T>(&launch.inputs[0])?, self.output.locate::<i64>(&launch.outputs[0])?);
        let (per_task, outcome) = (TASK_ELEMENTS.div_ceil(self.length), std::sync::Mutex::new(Ok(())));
        let capacity = self.length.min(2 * self.kept + 4 * CHUNK);
        team::for_each(self.rows.div_ceil(per_task), &|task| {
            let mut scratch = match Storage::allocate(capacity * size_of::<Entry>()) {
                Ok(scratch) => scratch,
                Err(error) => return *lock(&outcome) = Err(error),
            };
            for row in task * per_task..self.rows.min((task + 1) * per_task) {
                // SAFETY: both operands are located and row-major, and this row belongs to this task alone.
                let (values, positions) = unsafe {
                    (
                        std::slice::from_raw_parts(input.get().add(row * self.length), self.length),
                        std::slice::from_raw_parts_mut(output.get().add(row * self.kept), self.kept),
                    )
                };
                self.sort_row(values, bytemuck::cast_slice_mut(scratch.bytes_mut()), positions);
            }
        });
        lock(&outcome).clone()
    }

    /// Whether no element comes before `bar`. Comparing values is cheaper than ranking them; a NaN gives false.
    #[inline]
    fn all_follow<T: Element>(&self, chunk: &[T], bar: T) -> bool {
        let Ok(chunk) = <&[T; CHUNK]>::try_from(chunk) else { return false };
        match self.flip {
            0 => chunk.iter().fold(true, |all, &value| all & (value >= bar)),
            _ => chunk.iter().fold(true, |all, &value| all & (value <= bar)),
        }
    }

    /// Collects candidates in `entries`. Whenever that fills up, the best stay, and the last of them becomes
    /// the bar that later elements must beat.
    fn sort_row<T: Element>(&self, values: &[T], entries: &mut [Entry], positions: &mut [i64]) {
        let (mut count, mut bar) = (0, None);
        for (chunk, start) in values.chunks(CHUNK).zip((0..).step_by(CHUNK)) {
            let ranks = || chunk.iter().map(|value| value.rank() ^ self.flip);
            if bar.is_some_and(|[_, position]: Entry| self.all_follow(chunk, values[position as usize])) {
                continue;
            }
            if count + chunk.len() > entries.len() {
                bar = Some(entries[..count].select_nth_unstable(self.kept - 1).1.to_owned());
                count = self.kept;
            }
            for (rank, position) in
                ranks().zip(start..).filter(|&(rank, _)| bar.is_none_or(|[bar, _]| rank < bar))
            {
                entries[count] = [rank, position];
                count += 1;
            }
        }
        if count > self.kept {
            entries[..count].select_nth_unstable(self.kept - 1);
        }
        entries[..self.kept].sort_unstable();
        positions.iter_mut().zip(entries).for_each(|(position, entry)| *position = entry[1] as i64);
    }
}

#[cfg(test)]
mod tests {
    use mxrs_core::{Buffer, Layout, TensorType};

    use super::*;

    #[test]
    fn the_order_is_stable_and_puts_nan_at_the_top() {
        let special = [f32::NAN, -0.0, 0.0, f32::NEG_INFINITY, -f32::NAN];
        let value = |i: usize| special.get(i % 97).copied().unwrap_or((i * 7919 % 53) as f32 - 20.0);
        for (length, kept, descending) in
            [(1, 1, false), (700, 700, false), (700, 700, true), (9000, 5, true), (9000, 300, false)]
        {
            let values: Vec<f32> = (0..3 * length).map(value).collect();
            let layouts = [(DType::F32, length), (DType::I64, kept)]
                .map(|(dtype, n)| Layout::row_major(&TensorType::new(dtype, [3, n])));
            let [input, output] = [0, 1].map(|i| Storage::allocate(layouts[i].bytes_reached()).unwrap());
            input.write(0, bytemuck::cast_slice(&values));
            let kernel = &mxrs_core::Kernel::ArgSort { descending };
            let call =
                KernelCall { kernel, inputs: &layouts[..1], outputs: &layouts[1..], steady_weights: false };
            let [inputs, outputs] = [&input, &output].map(|storage| [Buffer { storage, start: 0 }]);
            let launch = Launch { inputs: &inputs, outputs: &outputs, scalars: &[], device_id: 0 };
            compile(descending, &call).unwrap().run(&launch).unwrap();

            for (row, found) in
                values.chunks(length).zip(bytemuck::cast_slice::<u8, i64>(output.bytes()).chunks(kept))
            {
                let mut expected: Vec<i64> = (0..length as i64).collect();
                expected.sort_by(|&i, &j| {
                    let [a, b] = if descending { [j, i] } else { [i, j] }.map(|i| row[i as usize]);
                    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
                });
                assert_eq!(found, &expected[..kept]);
            }
        }
    }
}
