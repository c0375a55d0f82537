//! The instruction sets that the tests run on.
//!
//! By default these are all that the processor has, and each of the others is reported as
//! `SKIPPED`. `ARMNN_TEST_ISA=avx512,avx512-vnni` names the ones to test, and makes it a failure
//! to lack one.

use std::sync::LazyLock;

use armnn::RuntimeBuilder;

use crate::skip::skipped;
use crate::support::builder;

/// The values of CpuAcc's option `isa`, oldest first.
const ALL: &[&str] = if cfg!(target_arch = "x86_64") {
    &["avx2", "avx-vnni", "avx512", "avx512-vnni"]
} else {
    &["neon", "dot", "i8mm", "sme2"]
};

/// The instruction set whose GEMMs run on a matrix unit, for which CpuAcc plans differently.
pub(crate) const WITH_MATRIX_UNIT: &str = "sme2";

static TESTED: LazyLock<Vec<String>> = LazyLock::new(|| {
    if let Ok(names) = std::env::var("ARMNN_TEST_ISA") {
        return names.split(',').map(String::from).collect();
    }
    let mut present = Vec::new();
    for &isa in ALL {
        match forcing(isa).build().unwrap().device_name("CpuAcc") {
            Ok(_) => present.push(isa.to_owned()),
            Err(error) if error.to_string().contains("the processor lacks") => {
                skipped(&format!("CpuAcc's {isa} kernels: {error}"));
            }
            Err(error) => panic!("{isa}: {error}"),
        }
    }
    assert!(!present.is_empty(), "CpuAcc cannot run on this processor");
    present
});

/// The instruction sets to test. There is at least one.
pub(crate) fn tested() -> impl Iterator<Item = &'static str> {
    TESTED.iter().map(String::as_str)
}

/// Whether an instruction set lacks an int8 dot product, so that CpuAcc needs other algorithms.
pub(crate) fn lacks_dot_product(isa: &str) -> bool {
    matches!(isa, "avx2" | "avx512" | "neon")
}

/// A runtime whose CpuAcc uses exactly this instruction set, or fails to open.
pub(crate) fn forcing(isa: &str) -> RuntimeBuilder {
    builder().backend_option("CpuAcc", "isa", isa)
}
