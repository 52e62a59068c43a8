//! The expected numbers come from MXNet 1.9.1 on Linux.

use mxrs_core::Distribution::{self, Normal, Uniform};
use mxrs_core::{Backend, DType, Kernel};
use mxrs_cpu::Cpu;

use crate::arrays::Array;
use crate::launch;

fn draw(cpu: &Cpu, distribution: Distribution, dtype: DType, len: usize) -> Array {
    let output = Array::dense(dtype, [len]);
    launch(cpu, &Kernel::Random(distribution), &[], std::slice::from_ref(&output), &[]).unwrap();
    output
}

#[test]
fn an_unseeded_generator_draws_the_original_numbers() {
    assert_eq!(draw(&Cpu::new(), Uniform, DType::F32, 3).items::<f32>(), [0.5488135, 0.5928446, 0.71518934]);
}

#[test]
fn successive_seeded_draws_are_the_original_numbers() {
    // Each ends with its last number, and the wrapping sum of the bits of all its numbers.
    let draws = [
        (Uniform, DType::F32, 3, 0.5581813454627991, 0xbda29690),
        (Normal, DType::F32, 200, -0.10965007543563843, 0x603657de75),
        (Uniform, DType::F64, 130, 0.2966638050870585, 0x6d0d656f55acdc02),
        (Normal, DType::F64, 70_000, -0.6027755943942188, 0x25906f7bc0952188),
        (Uniform, DType::F32, 100_001, 0.40177595615386963, 0x5fbf2c62805b),
        (Normal, DType::F32, 300_000, -0.07362892478704453, 0x2454687bca63b),
    ];
    let cpu = Cpu::new();
    for (threads, context) in [(1, None), (3, Some(2))] {
        cpu.set_threads(threads);
        cpu.seed(context, 42);
        for (distribution, dtype, len, last, checksum) in draws {
            let numbers = draw(&cpu, distribution, dtype, len);
            assert!((numbers.get(&[len - 1]).to_f64() - last).abs() < 1e-7, "{distribution:?} {dtype} {len}");
            // The last bit of a normal number depends on the C library's logarithm.
            if distribution == Uniform || cfg!(all(target_env = "gnu", target_arch = "x86_64")) {
                let sum = match dtype {
                    DType::F32 => numbers.items::<u32>().iter().map(|&bits| u64::from(bits)).sum(),
                    _ => numbers.items::<u64>().iter().fold(0_u64, |sum, &bits| sum.wrapping_add(bits)),
                };
                assert_eq!(sum, checksum, "{distribution:?} {dtype} {len}");
            }
        }
    }
}
