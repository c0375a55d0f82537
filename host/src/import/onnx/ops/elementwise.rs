//! Operators that compute each element alone.

use armnn_plugin_api::ops::{BinaryFunction, Comparison, UnaryFunction};
use armnn_plugin_api::{DataType, TensorId};

use super::{Result, Site, calc, invalid, unimplemented};

pub(super) fn unary(site: &mut Site<'_, '_>, function: UnaryFunction) -> Result {
    let x = site.input(0)?;
    Ok(site.unary(function, x)?)
}

pub(super) fn activation(site: &mut Site<'_, '_>) -> Result {
    let (x, node) = (site.input(0)?, site.node);
    let alpha = |default| node.float("alpha", default);
    Ok(match node.name.as_str() {
        "Celu" => calc!(site, Mul(Elu(Div(x, { alpha(1.0) })), { alpha(1.0) })),
        "Gelu" if node.text("approximate", "none") == "tanh" => calc!(site, GeluTanh(x)),
        "Gelu" => calc!(site, Gelu(x)),
        "HardSwish" => calc!(site, HardSwish(x)),
        "Mish" => calc!(site, Mul(x, Tanh(Softplus(x)))),
        "Reciprocal" => calc!(site, Div(1.0, x)),
        "Selu" => calc!(site, Mul(Prelu(Elu(x), { alpha(1.673_263_2) }), { node.float("gamma", 1.050_701) })),
        "Shrink" => {
            let (bias, limit) = (node.float("bias", 0.0), node.float("lambd", 0.5));
            calc!(site, Where(Less(x, { -limit }), Add(x, bias), Where(Greater(x, limit), Sub(x, bias), 0.0)))
        }
        "Swish" if alpha(1.0) == 1.0 => calc!(site, Mul(x, Sigmoid(x))),
        "Swish" => calc!(site, Mul(x, Sigmoid(Mul(x, { alpha(1.0) })))),
        "IsNaN" => calc!(site, NotEqual(x, x)),
        "IsInf" => {
            // Nothing equals NaN.
            let wanted = |name, infinity: f64| if node.int(name, 1) != 0 { infinity } else { f64::NAN };
            calc!(
                site,
                Or(
                    Equal(x, { wanted("detect_positive", f64::INFINITY) }),
                    Equal(x, { wanted("detect_negative", f64::NEG_INFINITY) })
                )
            )
        }
        name => {
            let parameter = |name| node.attribute(name).map(|_| node.float(name, 0.0));
            named(site, name, x, parameter("alpha"), parameter("beta"))?
        }
    })
}

/// The functions that recurrent operators name too.
pub(super) fn named(site: &mut Site<'_, '_>, name: &str, x: TensorId, alpha: Option<f64>, beta: Option<f64>) -> Result {
    let alpha = |default: f32| alpha.unwrap_or(default.into());
    Ok(match name.to_lowercase().as_str() {
        "affine" => calc!(site, Add(Mul(x, { alpha(1.0) }), { beta.unwrap_or(0.0) })),
        "elu" if alpha(1.0) == 1.0 => calc!(site, Elu(x)),
        "elu" => calc!(site, Prelu(Elu(x), { alpha(1.0) })),
        "hardsigmoid" => calc!(site, Min(Max(Add(Mul(x, { alpha(0.2) }), { beta.unwrap_or(0.5) }), 0.0), 1.0)),
        "leakyrelu" => calc!(site, Prelu(x, { alpha(0.01) })),
        "relu" => site.clamp(x, 0.0, f64::INFINITY)?,
        "scaledtanh" => calc!(site, Mul(Tanh(Mul(x, { beta.unwrap_or(1.0) })), { alpha(1.0) })),
        "sigmoid" => calc!(site, Sigmoid(x)),
        "softplus" => calc!(site, Softplus(x)),
        "softsign" => calc!(site, Div(x, Add(Abs(x), 1.0))),
        "tanh" => calc!(site, Tanh(x)),
        "thresholdedrelu" => calc!(site, Where(Greater(x, { alpha(1.0) }), x, 0.0)),
        _ => return unimplemented(format_args!("the activation `{name}`")),
    })
}

/// Combines any number of inputs.
pub(super) fn fold(site: &mut Site<'_, '_>, function: BinaryFunction) -> Result {
    let (first, all) = (site.input(0)?, site.all_inputs()?);
    all[1..].iter().try_fold(first, |result, &next| site.combine(function, result, next))
}

pub(super) fn mean(site: &mut Site<'_, '_>) -> Result {
    let (sum, count) = (fold(site, BinaryFunction::Add)?, site.input_count() as f64);
    Ok(calc!(site, Div(sum, count)))
}

pub(super) fn shift(site: &mut Site<'_, '_>) -> Result {
    match site.node.text("direction", "") {
        "LEFT" => fold(site, BinaryFunction::ShiftLeft),
        "RIGHT" => fold(site, BinaryFunction::ShiftRight),
        other => invalid(format!("its direction is `{other}`")),
    }
}

/// The exponent may have another type.
pub(super) fn power(site: &mut Site<'_, '_>) -> Result {
    let [base, exponent] = site.inputs()?;
    let own = site.type_of(base);
    match site.known_scalar(1)?.filter(|_| site.rank(exponent) <= site.rank(base)) {
        Some(2.0) => return Ok(calc!(site, Mul(base, base))),
        Some(3.0) => return Ok(calc!(site, Mul(Mul(base, base), base))),
        Some(0.5) if own.is_float() => return Ok(calc!(site, Sqrt(base))),
        _ => {}
    }
    let working = if own.is_integer() && site.type_of(exponent).is_float() { DataType::F64 } else { own };
    let (base, exponent) = (site.cast(base, working)?, site.cast(exponent, working)?);
    let result = calc!(site, Pow(base, exponent));
    Ok(site.cast(result, own)?)
}

pub(super) fn compare(site: &mut Site<'_, '_>, function: Comparison) -> Result {
    let [a, b] = site.inputs()?;
    site.combine(function, a, b)
}

pub(super) fn select(site: &mut Site<'_, '_>) -> Result {
    let [condition, a, b] = site.inputs()?;
    site.choose(condition, a, b)
}

pub(super) fn cast(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let to = site.type_named("to", site.type_of(site.optional_input(1).unwrap_or(x)))?;
    Ok(site.cast(x, to)?)
}

/// Constant bounds become a clamp in the optimizer.
pub(super) fn clip(site: &mut Site<'_, '_>) -> Result {
    let mut x = site.input(0)?;
    for (name, index, function) in [("min", 1, BinaryFunction::Max), ("max", 2, BinaryFunction::Min)] {
        if site.node.attribute(name).is_some() {
            x = site.combine(function, x, site.node.float(name, 0.0))?;
        } else if let Some(bound) = site.given(index) {
            let bound = site.reshape(bound, &[])?;
            x = site.combine(function, x, bound)?;
        }
    }
    Ok(x)
}

pub(super) fn dropout(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let mut is_zero = |index: usize, default: bool| {
        site.given(index).map_or(Ok(default), |_| site.data(index).map(|data| data.view().to_f64()[0] == 0.0))
    };
    if !is_zero(2, true)? && !is_zero(1, false)? {
        return unimplemented("training");
    }
    let x = site.input(0)?;
    let (shape, mask_type) = (site.shape(x), if site.node.opset < 10 { site.type_of(x) } else { DataType::Bool });
    Ok(vec![x, site.filled(mask_type, 1.0, &shape)?])
}
