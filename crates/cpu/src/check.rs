//! [`Kernel::Check`](mxrs_core::Kernel::Check).

use mxrs_core::{DType, Error, Executable, Expr, KernelCall, Launch, Result};

use crate::isa::Isa;
use crate::map;
use crate::tiles::{Axes, Grid, Operands, Origins};

pub fn compile(isa: Isa, failure: Error, call: &KernelCall<'_>) -> Result<Box<dyn Executable>> {
    let [input] = call.inputs else { return Err(Error::internal("a check has one input")) };
    let operands = Operands::new(call);
    let strides = operands.strides(&input.shape, call.inputs.iter().chain(call.outputs))?;
    let grid = Axes::new(&input.shape, &strides, 0).in_rows(usize::MAX);
    Ok(Box::new(Check { failure, operands, grid, copy: map::compile(isa, &Expr::copy(DType::Bool), call)? }))
}

struct Check {
    failure: Error,
    operands: Operands,
    grid: Grid,
    copy: Box<dyn Executable>,
}

impl Executable for Check {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let mut origins = Origins::new();
        self.operands.locate(launch, &mut origins)?;
        let mut cursor = self.grid.cursor(&origins, 0);
        for _ in 0..self.grid.tiles() {
            let flags = cursor.plane(0);
            // SAFETY: the input is located, and every position asked for is inside the tile.
            let holds = |row, column| unsafe { flags.at::<u8>(row, column).read() != 0 };
            let row_holds = |row| (0..cursor.extent.columns).all(|column| holds(row, column));
            if !(0..cursor.extent.rows).all(row_holds) {
                return Err(self.failure.clone());
            }
            cursor.advance();
        }
        self.copy.run(launch)
    }
}
