//! Sliding windows, pooling, resizing and sampling.

use armnn_plugin_api::ops::{PadMode, PoolFunction, ResizeMethod, Window};

use super::*;

/// With this bound, the product of two of a window's fields, or of a field and a position, fits in
/// 64 bits.
const MAX_WINDOW_FIELD: usize = 1 << 19;

pub(super) fn pool(
    input: &TensorInfo,
    function: PoolFunction,
    window: &[Window],
    ceil: bool,
    clamp: &Bounds,
) -> Result {
    check_windows(input, window)?;
    require_ordered(clamp)?;
    require!(
        input.data_type() != DataType::Bool,
        "the input",
        "numbers",
        input
    );
    require_one_scale("the input", input)?;
    if function != PoolFunction::Max {
        require_blendable(input)?;
    }
    let channels = input.shape[window.len() + 1];
    Ok(TensorInfo::new(
        input.element.clone(),
        slide(&input.shape, window, ceil, channels)?,
    ))
}

pub(super) fn resize(
    input: &TensorInfo,
    method: ResizeMethod,
    height: usize,
    width: usize,
) -> Result {
    let &[batch, (1..), (1..), channels] = &*input.shape else {
        return Err(Violation::mismatch(
            "the input",
            "[batch, height, width, channels] with pixels",
            input,
        ));
    };
    require_one_scale("the input", input)?;
    if method != ResizeMethod::Nearest {
        require_blendable(input)?;
    }
    Ok(TensorInfo::new(
        input.element.clone(),
        [batch, height, width, channels],
    ))
}

pub(super) fn sample(input: &TensorInfo, places: &TensorInfo, padding: PadMode) -> Result {
    require_float("the input", input)?;
    require_same_element("the places", places, &input.element)?;
    require!(padding != PadMode::Wrap, "the padding", "any other", "Wrap");
    let [batch, points, axes] = dims_of("the places", places)?;
    require!(
        (1..=3).contains(&axes),
        "the number of coordinates",
        "1 to 3",
        axes
    );
    let fits = input.shape.rank() == axes + 2
        && input.shape[0] == batch
        && !input.shape[1..=axes].contains(&0);
    require!(
        fits,
        "the input",
        "{batch} images that have pixels along {axes} axes",
        input
    );
    Ok(TensorInfo::new(
        input.element.clone(),
        [batch, points, input.shape[axes + 1]],
    ))
}

fn require_blendable(input: &TensorInfo) -> Result<()> {
    let data_type = input.data_type();
    let fits = data_type.is_float() || (data_type.is_integer() && data_type.size() <= 2);
    require!(
        fits,
        "the input",
        "floats, or integers of 8 or 16 bits",
        input
    );
    Ok(())
}

/// Checks that there is one valid window for each spatial axis of the input.
pub(super) fn check_windows(input: &TensorInfo, window: &[Window]) -> Result<()> {
    require!(
        matches!(window.len(), 2 | 3),
        "the number of windows",
        "2 or 3",
        window.len()
    );
    let rank = window.len() + 2;
    require!(
        input.shape.rank() == rank,
        "the input",
        "of rank {rank}",
        input
    );
    for axis in window {
        for (subject, value) in [
            ("a window's size", axis.size),
            ("a stride", axis.stride),
            ("a dilation", axis.dilation),
        ] {
            require!(
                (1..=MAX_WINDOW_FIELD).contains(&value),
                subject,
                "1 to {MAX_WINDOW_FIELD}",
                value
            );
        }
        let padding = axis.pad_before.max(axis.pad_after);
        require!(
            padding <= MAX_WINDOW_FIELD,
            "the padding",
            "at most {MAX_WINDOW_FIELD}",
            padding
        );
    }
    Ok(())
}

/// The shape that results from sliding checked windows over an input.
pub(super) fn slide(
    input: &Shape,
    window: &[Window],
    ceil: bool,
    channels: usize,
) -> Result<Shape> {
    let mut output = *input;
    output[window.len() + 1] = channels;
    for (dim, axis) in output[1..].iter_mut().zip(window) {
        let padded = *dim + axis.pad_before + axis.pad_after;
        let extent = axis.extent();
        let overhang = if ceil { axis.stride - 1 } else { 0 };
        require!(
            extent <= padded + overhang,
            "a window's extent",
            "at most the padded input's {padded}",
            extent
        );
        let last = (padded + overhang - extent) / axis.stride;
        let starts_past_input = ceil && last > 0 && last * axis.stride >= *dim + axis.pad_before;
        *dim = if starts_past_input { last } else { last + 1 };
    }
    Ok(output)
}
