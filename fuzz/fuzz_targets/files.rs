//! The readers of all that is not a model: .npy, text and CSV, the configuration, and TOSA files.
#![no_main]

use armnn::{Config, DataType, ElementType, Shape, npy};

// The program is no library, so its readers are compiled in, beside the little that they need of it.
#[path = "../../tools/armnn-run/src/inputs/numbers.rs"]
#[allow(dead_code)]
mod numbers;
#[path = "../../tools/armnn-run/src/inputs/text.rs"]
mod text;

struct Input {
    element: ElementType,
}

struct Target<'a> {
    input: &'a Input,
    quantize: bool,
}

impl Target<'_> {
    fn shape_for(&self, count: usize) -> anyhow::Result<Shape> {
        anyhow::ensure!(count % 5 != 0, "a count that does not fit");
        Ok([count].into())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = npy::read(bytes);
    let _ = armnn_tosa_ref::Block::from_bytes(bytes);

    let data_type = DataType::ALL[bytes.len() % DataType::ALL.len()];
    let quantize = data_type.is_integer() && bytes.len() % 2 == 0;
    let element = if quantize { ElementType::quantized(data_type, 0.5, 1) } else { data_type.into() };
    let _ = text::read(&Target { input: &Input { element }, quantize }, bytes);

    if str::from_utf8(bytes).is_ok() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let _ = Config::from_file(&file);
    }
});
