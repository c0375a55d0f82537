//! Operators that work along whole axes.

use armnn_plugin_api::ops::ReduceFunction;

use super::*;

pub(super) fn reduce(
    input: &TensorInfo,
    function: ReduceFunction,
    axes: &[usize],
    request: Option<&ElementType>,
) -> Result {
    require!(axes.is_sorted_by(|a, b| a < b), "the list of axes", "increasing", format!("{axes:?}"));
    let mut shape = input.shape;
    for &axis in axes {
        dim_at(&shape, axis)?;
        shape[axis] = 1;
    }
    if matches!(function, ReduceFunction::Max | ReduceFunction::Min) {
        require_one_scale("the input", input)?;
        return Ok(TensorInfo::new(input.element.clone(), shape));
    }
    require!(input.data_type() != DataType::Bool, "the input", "numbers", input);
    Ok(TensorInfo::new(rescaled(input, request)?, shape))
}

pub(super) fn arg_reduce(input: &TensorInfo, axis: usize, request: Option<&ElementType>) -> Result {
    require_one_scale("the input", input)?;
    require!(dim_at(&input.shape, axis)? > 0, "the input", "not empty along axis {axis}", input);
    let mut output = TensorInfo::new(request.cloned().unwrap_or(DataType::I32.into()), input.shape);
    output.shape[axis] = 1;
    require_indices(&output)?;
    Ok(output)
}

pub(super) fn cumulative_sum(input: &TensorInfo, axis: usize) -> Result {
    dim_at(&input.shape, axis)?;
    let fits = is_plain(&input.element) && input.data_type() != DataType::Bool;
    require!(fits, "the input", "floats or plain integers", input);
    Ok(input.clone())
}

pub(super) fn top_k(input: &TensorInfo, k: usize) -> Result<Vec<TensorInfo>> {
    require_one_scale("the input", input)?;
    let size = last_dim("the input", input)?;
    require!(k <= size, "k", "at most {size}", k);
    let mut shape = input.shape;
    shape[input.shape.rank() - 1] = k;
    Ok(vec![TensorInfo::new(input.element.clone(), shape), TensorInfo::new(DataType::I32, shape)])
}

pub(super) fn softmax(node: NodeRef<'_>, axis: usize, beta: f32, request: Option<&ElementType>) -> Result {
    const TABLE_ENTRIES: usize = 513;
    let input = node.input(0);
    dim_at(&input.shape, axis)?;
    require!(beta > 0.0 && beta.is_finite(), "beta", "finite and above zero", beta);

    let tables = if input.data_type() == DataType::I16 && matches!(node.op(), Op::Softmax { .. }) { 2 } else { 0 };
    require!(node.inputs().count() == 1 + tables, "the number of tables", "{tables}", node.inputs().count() - 1);
    for table in node.inputs().skip(1) {
        let fits = table.data_type() == DataType::I16 && *table.shape == [TABLE_ENTRIES];
        require!(fits, "a table", "int16[{TABLE_ENTRIES}]", table);
    }
    if input.data_type().is_float() {
        return Ok(input.clone());
    }
    let output = request.unwrap_or(&input.element);
    for (subject, element) in [("the input", &input.element), ("the output", output)] {
        require!(is_quantized_activation(element), subject, "floats, or 8 or 16 bits with one scale", element);
    }
    Ok(TensorInfo::new(output.clone(), input.shape))
}

pub(super) fn layer_norm(node: NodeRef<'_>) -> Result {
    let input = node.input(0);
    require_float("the input", input)?;
    let expected = TensorInfo::new(input.element.clone(), [last_dim("the input", input)?]);
    for vector in node.inputs().skip(1) {
        require!(*vector == expected, "the scale or bias", "{expected}", vector);
    }
    Ok(input.clone())
}

pub(super) fn l2_normalize(input: &TensorInfo, request: Option<&ElementType>) -> Result {
    last_dim("the input", input)?;
    if is_plain(&input.element) {
        require_float("the input", input)?;
    }
    Ok(TensorInfo::new(rescaled(input, request)?, input.shape))
}

pub(super) fn fourier(input: &TensorInfo) -> Result {
    require_float("the input", input)?;
    require!(matches!(*input.shape, [.., _, 1 | 2]), "the input", "[.., length, 1 or 2]", input);
    let mut output = input.clone();
    output.shape[input.shape.rank() - 1] = 2;
    Ok(output)
}
