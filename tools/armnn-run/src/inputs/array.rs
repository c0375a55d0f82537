//! Fits an array that has a type and a shape of its own to an input.

use anyhow::{Result, bail, ensure};
use armnn::model::Input;
use armnn::{Shape, Tensor, TensorInfo};

use super::Target;
use super::numbers::{self, Number};

pub(super) fn fit(target: &Target<'_>, array: Tensor) -> Result<Tensor> {
    let (input, found, wanted) = (&target.input, array.info(), target.input.element.data_type);
    let Some(shape) = matching_shape(input, &found.shape) else {
        bail!("expected {input}, found {found}{}", layout_hint(input, &found.shape).unwrap_or_default());
    };
    if found.data_type() == wanted {
        return Ok(if shape == found.shape {
            array
        } else {
            Tensor::from_bytes(TensorInfo::new(wanted, shape), array.bytes())?
        });
    }
    let is_quantized = input.element.per_tensor().is_some();
    let numbers: Vec<_> = match array.view().to_integers() {
        Some(integers) => integers.into_iter().map(Number::Integer).collect(),
        None => {
            let hint = if is_quantized { "; with -q, real numbers are quantized" } else { "" };
            ensure!(wanted.is_float() || (target.quantize && is_quantized), "expected {input}, found {found}{hint}");
            array.view().to_f64().into_iter().map(|real| Number::Real(real).quantized(&input.element)).collect()
        }
    };
    numbers::tensor(wanted, shape, numbers, |position| format!("element {position} of {found}"))
}

/// The shape that holds the same elements in the same order: it may have more or fewer dimensions of size 1.
fn matching_shape(input: &Input, found: &Shape) -> Option<Shape> {
    let squeezed = |shape: &Shape| shape.iter().copied().filter(|&dim| dim != 1).collect::<Vec<_>>();
    let batched = Shape::new(&[&[1], &**found].concat()).ok();
    let unbatched = found.strip_prefix(&[1]).and_then(|dims| Shape::new(dims).ok());
    let default = input.default_shape.filter(|shape| squeezed(shape) == squeezed(found));
    [Some(*found), batched, unbatched, default].into_iter().flatten().find(|shape| input.accepts(shape))
}

fn layout_hint(input: &Input, found: &Shape) -> Option<&'static str> {
    let first = found.rank().checked_sub(3)?;
    let fits_after = |rotate: fn(&mut [usize], usize)| {
        let mut moved = *found;
        rotate(&mut moved[first..], 1);
        matching_shape(input, &moved).is_some()
    };
    match (fits_after(<[usize]>::rotate_left), fits_after(<[usize]>::rotate_right)) {
        (true, _) => {
            Some(". The data seems to be channels-first (NCHW), and the model takes channels-last (NHWC): transpose it")
        }
        (_, true) => {
            Some(". The data seems to be channels-last (NHWC), and the model takes channels-first (NCHW): transpose it")
        }
        _ => None,
    }
}
