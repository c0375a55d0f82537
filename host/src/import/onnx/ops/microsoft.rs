//! The operators of the domain `com.microsoft` that ONNX Runtime's quantizer and optimizer write into files.

use armnn_plugin_api::ops::{PoolFunction, ReduceFunction};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::quantized::{self, element, labelled, plain};
use super::{Kind, Result, Site, calc, elementwise, invalid, pools, products, qdq, reductions, unimplemented};

pub(super) fn find(name: &str) -> Option<Kind> {
    use Kind::*;
    Some(match name {
        "QuantizeLinear" => One(quantized::quantize),
        "DequantizeLinear" => One(quantized::dequantize),
        "QLinearAdd" | "QLinearMul" => One(binary),
        "QLinearAveragePool"
        | "QLinearGlobalAveragePool"
        | "QLinearLeakyRelu"
        | "QLinearSigmoid"
        | "QLinearSoftmax" => One(unary),
        "QLinearConcat" => One(concat),
        "QGemm" => One(gemm),
        "Gelu" | "BiasGelu" | "FastGelu" | "QuickGelu" => One(gelu),
        "SkipLayerNormalization" => Several(skip_layer_norm),
        _ => return None,
    })
}

/// The real values of the input at `index`, which its scale and zero point follow.
fn real(site: &mut Site<'_, '_>, index: usize, axis: usize) -> Result {
    let stored = labelled(site, index, axis)?;
    Ok(site.add(Op::Dequantize, [stored])?)
}

/// Quantizes to the scale at `scale` and the zero point after it. Without that, the type is that of input `like`.
fn stored(site: &mut Site<'_, '_>, real: TensorId, scale: usize, like: usize) -> Result {
    let data_type = site.type_of(site.given(scale + 1).map_or_else(|| site.input(like), Ok)?);
    let output = element(site, data_type, Some(scale), scale + 1, 0)?;
    let result = qdq::quantize(site, real, output)?;
    plain(site, result)
}

fn binary(site: &mut Site<'_, '_>) -> Result {
    let (a, b) = (real(site, 0, 0)?, real(site, 3, 0)?);
    let result = if site.node.name == "QLinearAdd" { calc!(site, Add(a, b)) } else { calc!(site, Mul(a, b)) };
    stored(site, result, 6, 0)
}

fn unary(site: &mut Site<'_, '_>) -> Result {
    if site.node.flag("channels_last") {
        return unimplemented("`channels_last`");
    }
    let (x, node) = (real(site, 0, 0)?, site.node);
    let result = site.with_inputs(&[Some(x)], |site| match node.name.trim_start_matches("QLinear") {
        "AveragePool" => Ok(pools::pool(site, PoolFunction::Average)?[0]),
        "GlobalAveragePool" => pools::global(site, ReduceFunction::Mean),
        "Softmax" => reductions::normalize(site, "Softmax", node.int("opset", 13), -1),
        name => elementwise::named(site, name, x, Some(node.float("alpha", 0.01)), None),
    })?;
    stored(site, result, 3, 0)
}

fn concat(site: &mut Site<'_, '_>) -> Result {
    let parts = (2..site.input_count()).step_by(3).map(|index| real(site, index, 0)).collect::<Result<Vec<_>>>()?;
    let Some(&first) = parts.first() else { return invalid("it has nothing to join") };
    let axis = site.axis_of(first, "axis", 0)?;
    let joined = site.concat(&parts, axis)?;
    stored(site, joined, 0, 2)
}

fn gemm(site: &mut Site<'_, '_>) -> Result {
    let (node, alpha) = (site.node, site.node.float("alpha", 1.0));
    let operands = [real(site, 0, 0)?, real(site, 3, usize::from(!node.flag("transB")))?];
    let mut result = products::product(site, operands, [node.flag("transA"), node.flag("transB")])?;
    if let Some(bias) = site.given(6) {
        let unit = calc!(site, Mul({ site.input(1)? }, { site.input(4)? }));
        result = calc!(site, Add(result, Mul({ site.cast(bias, DataType::F32)? }, unit)));
    }
    if alpha != 1.0 {
        result = calc!(site, Mul(result, alpha));
    }
    if site.given(7).is_some() { stored(site, result, 7, 0) } else { Ok(result) }
}

fn gelu(site: &mut Site<'_, '_>) -> Result {
    let (mut x, node) = (site.input(0)?, site.node);
    if let Some(bias) = site.given(1) {
        x = calc!(site, Add(x, bias));
    }
    Ok(match node.name.as_str() {
        "FastGelu" => calc!(site, GeluTanh(x)),
        "QuickGelu" => calc!(site, Mul(x, Sigmoid(Mul(x, { node.float("alpha", 1.702) })))),
        _ => calc!(site, Gelu(x)),
    })
}

fn skip_layer_norm(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    if site.node.wants(1) || site.node.wants(2) {
        return unimplemented("giving the statistics");
    }
    let ([x, skip, scale], shift, epsilon) = (site.inputs()?, site.given(3), site.node.float("epsilon", 1e-12) as f32);
    let biased = if let Some(bias) = site.given(4) { calc!(site, Add(x, bias)) } else { x };
    let sum = calc!(site, Add(biased, skip));
    Ok(vec![site.add(Op::LayerNorm { epsilon }, [Some(sum), Some(scale), shift])?, sum, sum, sum])
}
