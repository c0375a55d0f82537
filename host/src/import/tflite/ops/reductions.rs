//! Operators that work along whole axes.

use armnn_plugin_api::ops::{BinaryFunction, Extreme, ReduceFunction};
use armnn_plugin_api::{Op, TensorId};

use super::{Result, Site};

pub(super) fn reduce(site: &mut Site<'_, '_>, function: ReduceFunction) -> Result {
    let input = site.input(0)?;
    let rank = site.shape(input).rank();
    let listed = if rank == 0 { Vec::new() } else { site.integers(1)? };
    let axes = site.axes(&listed, rank)?;
    let reduced = match function {
        ReduceFunction::Max | ReduceFunction::Min => site.reduce(function, input, &axes)?,
        _ => site.add_declared(Op::Reduce { function, axes: axes.clone() }, [input])?,
    };
    Ok(if site.options().flag(0)? { reduced } else { site.squeeze(reduced, &axes)? })
}

pub(super) fn arg_reduce(site: &mut Site<'_, '_>, function: Extreme) -> Result {
    let input = site.input(0)?;
    let rank = site.shape(input).rank();
    let axis = site.axis_input(1, rank)?;
    let places = site.add_declared(Op::ArgReduce { function, axis }, [input])?;
    Ok(site.squeeze(places, &[axis])?)
}

pub(super) fn top_k(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (input, [k], index_type) = (site.input(0)?, site.fixed_sizes(1)?, site.declared(1)?);
    let mut results = site.add_node(Op::TopK { function: Extreme::Max, k }, [input], &[])?;
    results[1] = site.cast(results[1], index_type)?;
    Ok(results)
}

pub(super) fn cumulative_sum(site: &mut Site<'_, '_>) -> Result {
    let (input, options) = (site.input(0)?, site.options());
    let rank = site.shape(input).rank();
    let axis = site.axis_input(1, rank)?;
    Ok(site.add(Op::CumulativeSum { axis, exclusive: options.flag(0)?, reverse: options.flag(1)? }, [input])?)
}

pub(super) fn softmax(site: &mut Site<'_, '_>) -> Result {
    let (mut input, mut beta, output) = (site.input(0)?, site.options().number::<f32>(0)?, site.declared(0)?);
    if beta <= 0.0 && output.data_type.is_float() {
        (input, beta) = (site.binary_scalar(BinaryFunction::Mul, input, beta.into())?, 1.0);
    }
    let axis = site.axis(-1, site.shape(input).rank())?;
    Ok(site.softmax(input, axis, beta, output)?)
}

pub(super) fn log_softmax(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    let axis = site.axis(-1, site.shape(input).rank())?;
    site.add_declared(Op::LogSoftmax { axis, beta: 1.0 }, [input])
}

pub(super) fn l2_normalize(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    let normalized = site.add_declared(Op::L2Normalize { epsilon: 1e-6 }, [input])?;
    site.then_fused(0, normalized)
}

pub(super) fn local_response(site: &mut Site<'_, '_>) -> Result {
    let (input, options) = (site.input(0)?, site.options());
    let mut reach = vec![0; site.shape(input).rank()];
    if let Some(channels) = reach.last_mut() {
        *channels = site.count_option(0, 0)?;
    }
    let (bias, alpha, beta) = (options.number(1)?, options.number(2)?, options.number(3)?);
    Ok(site.add(Op::LocalResponseNorm { before: reach.clone(), after: reach, bias, alpha, beta }, [input])?)
}
