//! Operators that work along whole axes.

use armnn_plugin_api::ops::{Extreme, PadMode, ReduceFunction};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::{Result, Site, calc, invalid};

pub(super) fn reduce(site: &mut Site<'_, '_>, function: ReduceFunction) -> Result {
    let (x, node) = (site.input(0)?, site.node);
    let (own, rank) = (site.type_of(x), site.rank(x));
    let axes = match site.list("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(listed) => site.axes(&listed, rank)?,
        None if node.flag("noop_with_empty_axes") => Vec::new(),
        None => (0..rank).collect(),
    };
    let needs_floats = matches!(node.name.as_str(), "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp") && !own.is_float();
    let x = if needs_floats { site.cast(x, DataType::F64)? } else { x };
    let fold = |site: &mut Site<'_, '_>, terms| site.reduce(function, terms, &axes);
    let terms = match node.name.as_str() {
        "ReduceL1" => calc!(site, Abs(x)),
        "ReduceL2" | "ReduceSumSquare" => calc!(site, Mul(x, x)),
        _ => x,
    };
    let result = match node.name.as_str() {
        "ReduceL2" => calc!(site, Sqrt({ fold(site, terms)? })),
        "ReduceLogSum" => calc!(site, Log({ fold(site, terms)? })),
        "ReduceLogSumExp" => {
            let greatest = site.reduce(ReduceFunction::Max, x, &axes)?;
            let shift = calc!(site, Where(Less(Abs(greatest), { f64::INFINITY }), greatest, 0.0));
            let powers = calc!(site, Exp(Sub(x, shift)));
            calc!(site, Add(Log({ fold(site, powers)? }), shift))
        }
        _ => fold(site, terms)?,
    };
    let result = site.cast(result, own)?;
    Ok(if node.int("keepdims", 1) != 0 { result } else { site.squeeze(result, &axes)? })
}

pub(super) fn arg_reduce(site: &mut Site<'_, '_>, function: Extreme) -> Result {
    let x = site.input(0)?;
    let (axis, last) = (site.axis_of(x, "axis", 0)?, site.node.flag("select_last_index"));
    let ordered = if last { site.reverse(x, &[axis])? } else { x };
    let mut places = site.add_as(Op::ArgReduce { function, axis }, [ordered], DataType::I64)?;
    if last {
        places = calc!(site, Sub({ site.shape(x)[axis] as f64 - 1.0 }, places));
    }
    Ok(if site.node.int("keepdims", 1) != 0 { places } else { site.squeeze(places, &[axis])? })
}

pub(super) fn top_k(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let x = site.input(0)?;
    let k = if site.node.opset < 10 { site.count("k", 0)? } else { site.fixed_sizes::<1>(1)?[0] };
    let (axis, last) = (site.axis_of(x, "axis", -1)?, site.rank(x) - 1);
    let function = if site.node.int("largest", 1) != 0 { Extreme::Max } else { Extreme::Min };
    let rows = site.move_axis(x, axis, last)?;
    let results = site.add_node(Op::TopK { function, k }, [rows], &[])?;
    let places = site.cast(results[1], DataType::I64)?;
    Ok(vec![site.move_axis(results[0], last, axis)?, site.move_axis(places, last, axis)?])
}

pub(super) fn cumulative(site: &mut Site<'_, '_>) -> Result {
    let (x, exclusive, reverse) = (site.input(0)?, site.node.flag("exclusive"), site.node.flag("reverse"));
    let shape = site.shape(x);
    let axis = site.axis_input(1, shape.rank())?;
    if site.node.name == "CumSum" {
        return Ok(site.add(Op::CumulativeSum { axis, exclusive, reverse }, [x])?);
    }
    // A product doubles its reach at each step.
    let one = site.number_like(x, 1.0)?;
    let shifted = |site: &mut Site<'_, '_>, values, distance: usize| {
        let mut pads = vec![[0; 2]; shape.rank()];
        pads[axis][usize::from(reverse)] = distance;
        let padded = site.pad(values, PadMode::Constant, &pads, Some(one))?;
        site.narrow(padded, axis, if reverse { distance } else { 0 }, shape[axis])
    };
    let mut product = if exclusive { shifted(site, x, 1)? } else { x };
    for distance in (0..usize::BITS).map(|step| 1 << step).take_while(|&distance| distance < shape[axis]) {
        product = calc!(site, Mul(product, { shifted(site, product, distance)? }));
    }
    Ok(product)
}

/// Before opset 13, all the axes from the given one on count as one.
pub(super) fn normalize(site: &mut Site<'_, '_>, name: &str, opset: i64, default_axis: i64) -> Result {
    let (x, is_old) = (site.input(0)?, opset < 13);
    let (shape, axis) = (site.shape(x), site.axis_of(x, "axis", default_axis)?);
    let rows = if is_old {
        site.reshape(x, &[&shape[..axis], &[shape[axis..].iter().product()]].concat())
    } else {
        site.move_axis(x, axis, shape.rank() - 1)
    }?;
    let last = site.rank(rows) - 1;
    let result = match name {
        "Softmax" => site.add(Op::Softmax { axis: last, beta: 1.0 }, [rows])?,
        "LogSoftmax" => site.add(Op::LogSoftmax { axis: last, beta: 1.0 }, [rows])?,
        _ if shape.element_count() == 0 => return invalid("its input is empty"),
        _ => {
            let (best, size, data_type) = (
                site.add(Op::ArgReduce { function: Extreme::Max, axis: last }, [rows])?,
                site.shape(rows)[last],
                site.type_of(x),
            );
            let chosen = calc!(site, Equal(best, { site.positions(DataType::I32, size, 1)? }));
            site.cast(chosen, data_type)?
        }
    };
    Ok(if is_old { site.reshape(result, &shape) } else { site.move_axis(result, last, axis) }?)
}
