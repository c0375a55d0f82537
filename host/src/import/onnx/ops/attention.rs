//! Attention, and the rotation that gives it positions.

use armnn_plugin_api::ops::PadMode;
use armnn_plugin_api::{DataType, Op, TensorId};

use super::indexing::diagonals;
use super::products::product;
use super::{Result, Site, calc, invalid};

/// An input as `[batch, heads, sequence, size]`. It may have come with the heads in its last axis.
fn by_head(site: &mut Site<'_, '_>, index: usize, heads: &str) -> Result {
    let (x, heads) = (site.input(index)?, site.count(heads, 0)?);
    match *site.shape(x) {
        [_, _, _, _] => Ok(x),
        [batch, length, size] if heads > 0 => {
            let split = site.reshape(x, &[batch, length, heads, size / heads])?;
            Ok(site.move_axis(split, 2, 1)?)
        }
        _ => invalid(format!("input {index} has neither 4 axes, nor 3 and a number of heads")),
    }
}

/// The inverse of [`by_head`], for the first input.
fn like_first(site: &mut Site<'_, '_>, x: TensorId) -> Result {
    let shape = site.shape(x);
    Ok(if site.rank(site.input(0)?) == 4 {
        x
    } else {
        site.rearrange(x, &shape, &[0, 2, 1, 3], &[shape[0], shape[2], shape[1] * shape[3]])?
    })
}

pub(super) fn attention(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (queries, node) = (by_head(site, 0, "q_num_heads")?, site.node);
    let (mut present, mut shared, shape) = (Vec::new(), Vec::new(), site.shape(queries));
    for (index, past) in [(1, 4), (2, 5)] {
        let own = by_head(site, index, "kv_num_heads")?;
        let all = site.given(past).map_or(Ok(own), |past| site.concat(&[past, own], 2))?;
        // Each head of keys and values serves a group of successive heads of queries.
        let dims = site.shape(all);
        let grouped = site
            .unsqueeze(all, 2)
            .and_then(|all| site.broadcast(all, &[dims[0], dims[1], shape[1] / dims[1].max(1), dims[2], dims[3]]))?;
        present.push(all);
        shared.push(site.reshape(grouped, &[dims[0], shape[1], dims[2], dims[3]])?);
    }
    let (total, past) = (site.shape(present[0])[2], site.given(4).map_or(0, |past| site.shape(past)[2]));
    let scaled = calc!(site, Mul(queries, { node.float("scale", (shape[3] as f32).sqrt().recip()) }));
    let scores = product(site, [scaled, shared[0]], [false, true])?;

    let (mut masked, barred) = (scores, f64::NEG_INFINITY);
    if let Some(mask) = site.given(3) {
        let (mut pads, is_bool) = (vec![[0; 2]; site.rank(mask)], site.type_of(mask) == DataType::Bool);
        pads.last_mut()
            .into_iter()
            .zip(site.shape(mask).last())
            .for_each(|(pad, &size)| pad[1] = if size == 1 { 0 } else { total.saturating_sub(size) });
        let outside = site.number_like(mask, if is_bool { 0.0 } else { barred })?;
        let mask = site.pad(mask, PadMode::Constant, &pads, Some(outside))?;
        masked = if is_bool { calc!(site, Where(mask, masked, barred)) } else { calc!(site, Add(masked, mask)) };
    }
    if node.flag("is_causal") {
        masked =
            calc!(site, Where(LessOrEqual({ diagonals(site, shape[2], total)? }, { past as f64 }), masked, barred));
    }
    if let Some(lengths) = site.given(6) {
        masked = calc!(
            site,
            Where(Less({ site.positions(DataType::I64, total, 1)? }, { site.along(lengths, 0, 4)? }), masked, barred)
        );
    }
    let cap = node.float("softcap", 0.0);
    let capped = if cap > 0.0 { calc!(site, Mul(Tanh(Div(masked, cap)), cap)) } else { masked };
    let weights = site.add(Op::Softmax { axis: 3, beta: 1.0 }, [capped])?;
    let mixed = product(site, [weights, shared[1]], [false; 2])?;
    let shown = [scores, masked, capped, weights][site.count("qk_matmul_output_mode", 0)?.min(3)];
    Ok(vec![like_first(site, mixed)?, present[0], present[1], shown])
}

pub(super) fn rotary(site: &mut Site<'_, '_>) -> Result {
    let (x, interleaved) = (by_head(site, 0, "num_heads")?, site.node.flag("interleaved"));
    let shape = site.shape(x);
    let turned = Some(site.count("rotary_embedding_dim", 0)?).filter(|&size| size > 0).unwrap_or(shape[3]);
    let parts = site.split(x, 3, &[turned, shape[3].saturating_sub(turned)])?;
    let mut table = |index: usize| -> Result {
        let all = site.input(index)?;
        let rows =
            site.given(3).map_or(Ok(all), |places| site.add(Op::Gather { axis: 0, batch_dims: 0 }, [all, places]))?;
        let rows = site.narrow(rows, 2, 0, turned / 2)?;
        Ok(site.unsqueeze(rows, 1)?)
    };
    let (cosine, sine, axis) = (table(1)?, table(2)?, if interleaved { 4 } else { 3 });
    let pairs =
        site.reshape(parts[0], &[&shape[..3], &if interleaved { [turned / 2, 2] } else { [2, turned / 2] }].concat())?;
    let halves = site.unstack(pairs, axis)?;
    let (real, imaginary) = (halves[0], halves[1]);
    let rotated = [
        calc!(site, Sub(Mul(real, cosine), Mul(imaginary, sine))),
        calc!(site, Add(Mul(real, sine), Mul(imaginary, cosine))),
    ];
    let rotated =
        site.stack(&rotated, axis).and_then(|pairs| site.reshape(pairs, &[&shape[..3], &[turned]].concat()))?;
    let joined = if turned == shape[3] { rotated } else { site.concat(&[rotated, parts[1]], 3)? };
    like_first(site, joined)
}
