//! Operators along axes.

use armnn_plugin_api::Op;
use armnn_plugin_api::integer::{Rescale, mean_multiplier};
use armnn_plugin_api::ops::{Extreme, ReduceFunction, Rounding};

use super::convert::{widen, wrap};
use super::quantized::{Centred, centre, finish};
use super::{Builder, Site, Value, calc, inexpressible, scale, type_of};
use crate::block::Code::*;
use crate::block::{DOUBLE_ROUND, Field, IGNORE_NAN, Result, Type};

pub(super) fn reduce(b: &mut Builder, site: &Site<'_>, function: ReduceFunction, axes: &[usize]) -> Result<Value> {
    use ReduceFunction::*;
    let (x, info, output) = (site.input(0)?, site.node.input(0), site.result());
    let count: usize = axes.iter().map(|&axis| x.shape[axis]).product();
    match (function, x.kind) {
        (Max, kind) => b.reduce(if kind == Type::Bool { REDUCE_ANY } else { REDUCE_MAX }, x, axes),
        (Min, kind) => b.reduce(if kind == Type::Bool { REDUCE_ALL } else { REDUCE_MIN }, x, axes),
        (Sum, Type::F32) => b.reduce(REDUCE_SUM, x, axes),
        (Mean, Type::F32) => mean(b, x, axes),
        (Product, Type::F32) => b.reduce(REDUCE_PRODUCT, x, axes),
        (Sum | Mean, Type::Int8 | Type::Int16) if count < 1 << (31 - 8 * x.kind.size()) => {
            if info.quantization().is_none() {
                let sum = widen(b, x, info).and_then(|wide| b.reduce(REDUCE_SUM, wide, axes))?;
                let result = if function == Mean { calc!(b, INTDIV(sum, { count as f64 })) } else { sum };
                return wrap(b, result, output);
            }
            let (Centred { value, reach }, from, to) = (centre(b, x, info)?, scale(info)?, scale(output)?);
            let multiplier = if function == Mean {
                mean_multiplier(from, to, count)
            } else {
                Rescale::between(from, to, Rounding::Double).multiplier()
            };
            let sum = Centred { value: b.reduce(REDUCE_SUM, value, axes)?, reach: reach * count as f64 };
            finish(b, sum, &[multiplier], DOUBLE_ROUND, output)
        }
        _ => inexpressible(format_args!("{function:?} of {count} integers, which may overflow")),
    }
}

fn mean(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    Ok(calc!(
        b,
        MUL({ b.reduce(REDUCE_SUM, x, axes)? }, { axes.iter().fold(1.0, |share, &axis| share / x.shape[axis] as f64) })
    ))
}

pub(super) fn arg_reduce(b: &mut Builder, site: &Site<'_>, function: Extreme, axis: usize) -> Result<Value> {
    let mut x = site.input(0)?;
    type_of(site.result())?;
    if x.kind == Type::Int32 {
        // ARGMAX takes no int32, but finds the first place of a mark.
        let marks = calc!(
            b,
            EQUAL(x, { b.reduce(if function == Extreme::Max { REDUCE_MAX } else { REDUCE_MIN }, x, &[axis])? })
        );
        x = b.cast(marks, Type::Int8)?;
    } else if function == Extreme::Min {
        x = if x.kind.is_float() { calc!(b, MUL(x, { -1.0 })) } else { calc!(b, BITWISE_NOT(x)) };
    }
    let places = b
        .add(ARGMAX, vec![Field::Int(axis as i32), IGNORE_NAN], &[x])
        .and_then(|places| b.reshape(places, &site.result().shape))?;
    // Nothing beats a NaN in the first place.
    let first = b.narrow(x, axis, 0, 1)?;
    Ok(if x.kind.is_float() { calc!(b, SELECT(EQUAL(first, first), places, 0.0)) } else { places })
}

/// The operators that are only lowered for floats.
pub(super) fn of_floats(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    let last = [x.shape.rank().saturating_sub(1)];
    Ok(match *site.node.op() {
        Op::Softmax { axis, beta } | Op::LogSoftmax { axis, beta } => {
            let exponents = calc!(b, MUL(SUB(x, { b.reduce(REDUCE_MAX, x, &[axis])? }), { f64::from(beta) }));
            let powers = calc!(b, EXP(exponents));
            let sum = b.reduce(REDUCE_SUM, powers, &[axis])?;
            if matches!(site.node.op(), Op::Softmax { .. }) {
                calc!(b, MUL(powers, RECIPROCAL(sum)))
            } else {
                calc!(b, SUB(exponents, LOG(sum)))
            }
        }
        Op::LayerNorm { epsilon } => {
            let centred = calc!(b, SUB(x, { mean(b, x, &last)? }));
            let squares = calc!(b, MUL(centred, centred));
            let normal = calc!(b, MUL(centred, RSQRT(ADD({ mean(b, squares, &last)? }, { f64::from(epsilon) }))));
            let mut steps =
                [MUL, ADD].into_iter().zip(&site.inputs[1..]).filter_map(|(code, term)| Some((code, (*term)?)));
            steps.try_fold(normal, |value, (code, term)| b.apply(code, &[value.into(), term.into()]))?
        }
        Op::L2Normalize { epsilon } => {
            let squares = calc!(b, MUL(x, x));
            calc!(b, MUL(x, MINIMUM(RSQRT({ b.reduce(REDUCE_SUM, squares, &last)? }), { f64::from(epsilon).recip() })))
        }
        Op::LocalResponseNorm { ref before, ref after, bias, alpha, beta } => {
            let mut sums = calc!(b, MUL(x, x));
            for (axis, own) in (0..x.shape.rank()).map(|axis| (axis, x.shape[axis] as isize - 1)) {
                let (terms, reach) = (sums, -own.min(before[axis] as isize)..=own.min(after[axis] as isize));
                sums = reach.filter(|&by| by != 0).try_fold(terms, |sum, by| {
                    Ok::<_, crate::TosaError>(calc!(b, ADD(sum, { shifted(b, terms, axis, by)? })))
                })?;
            }
            calc!(
                b,
                MUL(x, EXP(MUL(LOG(ADD(MUL(sums, { f64::from(alpha) }), { f64::from(bias) })), { f64::from(-beta) })))
            )
        }
        Op::CumulativeSum { axis, exclusive, reverse } => {
            // Each step doubles how far the sums reach.
            let (direction, size) = (if reverse { 1 } else { -1 }, x.shape[axis]);
            let (start, steps) =
                (shifted(b, x, axis, direction * isize::from(exclusive))?, 0..size.next_power_of_two().ilog2());
            steps.into_iter().try_fold(start, |sums, step| {
                Ok::<_, crate::TosaError>(calc!(b, ADD(sums, { shifted(b, sums, axis, direction << step)? })))
            })?
        }
        ref other => return inexpressible(other),
    })
}

/// Cell `i` along the axis is cell `i + by`, or zero.
fn shifted(b: &mut Builder, x: Value, axis: usize, by: isize) -> Result<Value> {
    let mut pads = vec![[0; 2]; x.shape.rank()];
    pads[axis][usize::from(by > 0)] = by.unsigned_abs();
    b.pad(x, &pads, 0.0).and_then(|padded| b.narrow(padded, axis, by.max(0) as usize, x.shape[axis]))
}
