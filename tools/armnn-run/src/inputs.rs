//! Reads a model's inputs from files.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use armnn::model::Input;
use armnn::{DataType, Element, Shape, Tensor, TensorInfo, bf16, f16, npy};

use crate::files::is_npy;

/// One tensor for each input, from the files or, with none, all zeros.
pub(crate) fn read(inputs: &[Input], files: &[PathBuf]) -> Result<Vec<Tensor>> {
    if files.is_empty() {
        if !inputs.is_empty() {
            tracing::warn!("no input files were given with -d, so the inputs are zeros");
        }
        return inputs.iter().map(zeros).collect();
    }
    if files.len() != inputs.len() {
        let list: Vec<_> = inputs.iter().map(|input| format!("`{}` {input}", input.name)).collect();
        bail!("-d names {} files, but the model has {} inputs: {}", files.len(), inputs.len(), list.join(", "));
    }
    let read = |(input, path): (&Input, &PathBuf)| {
        read_file(input, path).with_context(|| format!("cannot use {} as input `{}`", path.display(), input.name))
    };
    inputs.iter().zip(files).map(read).collect()
}

fn zeros(input: &Input) -> Result<Tensor> {
    let shape = input.default_shape.ok_or_else(|| open_dimensions(input))?;
    Ok(Tensor::zeroed(TensorInfo::new(input.element.data_type, shape))?)
}

fn open_dimensions(input: &Input) -> anyhow::Error {
    anyhow!("input `{}` is {input}, which leaves its shape open; give it as a .npy file with -d", input.name)
}

fn read_file(input: &Input, path: &Path) -> Result<Tensor> {
    let bytes = fs::read(path)?;
    if !is_npy(path) {
        return read_text(input, str::from_utf8(&bytes).context("it is neither text nor named .npy")?);
    }
    let tensor = npy::read(&bytes)?;
    let info = tensor.info();
    ensure!(
        info.data_type() == input.element.data_type && input.accepts(&info.shape),
        "expected {input}, found {info}"
    );
    Ok(tensor)
}

/// Stored values in row-major order, between white space, commas, semicolons or colons.
fn read_text(input: &Input, text: &str) -> Result<Tensor> {
    let is_separator = |c: char| c.is_whitespace() || ",;:\u{feff}".contains(c);
    let tokens: Vec<_> = (text.lines().zip(1..))
        .flat_map(|(line, number)| line.split(is_separator).filter(|token| !token.is_empty()).map(move |t| (t, number)))
        .collect();
    let mut tensor = Tensor::zeroed(TensorInfo::new(input.element.data_type, shape_for(input, tokens.len())?))?;
    match input.element.data_type {
        DataType::F32 => parse::<f32>(&tokens, &mut tensor),
        DataType::F16 => parse::<f16>(&tokens, &mut tensor),
        DataType::Bf16 => parse::<bf16>(&tokens, &mut tensor),
        DataType::F64 => parse::<f64>(&tokens, &mut tensor),
        DataType::I8 => parse::<i8>(&tokens, &mut tensor),
        DataType::I16 => parse::<i16>(&tokens, &mut tensor),
        DataType::I32 => parse::<i32>(&tokens, &mut tensor),
        DataType::I64 => parse::<i64>(&tokens, &mut tensor),
        DataType::U16 => parse::<u16>(&tokens, &mut tensor),
        DataType::U32 => parse::<u32>(&tokens, &mut tensor),
        DataType::U64 => parse::<u64>(&tokens, &mut tensor),
        _ => parse::<u8>(&tokens, &mut tensor),
    }?;
    Ok(tensor)
}

fn parse<T: Element + FromStr>(tokens: &[(&str, usize)], tensor: &mut Tensor) -> Result<()> {
    let data_type = tensor.info().data_type();
    for (element, &(token, line)) in tensor.as_mut_slice::<T>()?.iter_mut().zip(tokens) {
        let value = token.parse().ok().filter(|_| data_type != DataType::Bool || matches!(token, "0" | "1"));
        *element = value.with_context(|| format!("line {line}: `{token}` is not a value of type {data_type}"))?;
    }
    Ok(())
}

/// The input's shape for `count` values: its default one, or else with its only open dimension to suit.
fn shape_for(input: &Input, count: usize) -> Result<Shape> {
    if let Some(shape) = input.default_shape.filter(|shape| shape.element_count() == count) {
        return Ok(shape);
    }
    let dims = input.dims.as_ref().ok_or_else(|| open_dimensions(input))?;
    let fixed = dims.iter().flatten().fold(1usize, |product, &dim| product.saturating_mul(dim));
    match dims.iter().filter(|dim| dim.is_none()).count() {
        0 => bail!("expected {fixed} values for {input}, found {count}"),
        1 => ensure!(
            count > 0 && count.is_multiple_of(fixed),
            "expected a multiple of {fixed} values for {input}, found {count}"
        ),
        _ => return Err(open_dimensions(input)),
    }
    Ok(Shape::new(&dims.iter().map(|dim| dim.unwrap_or(count / fixed)).collect::<Vec<_>>())?)
}
