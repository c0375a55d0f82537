//! Stops computing the pixels that a strided convolution of one tap never reads, as at the end of a ResNet's stages.
//!
//! Such a stride becomes a slice. Slices that are alike merge, and the slice then moves up through the nodes that it alone
//! reads, until a convolution takes it as a stride again.

use armnn_plugin_api::ops::{Hybrid, Window};
use armnn_plugin_api::{Op, TensorId};

use super::{Patch, Site, Value};

/// Splits the stride off a convolution, if only its like read its input, and the slice can then move.
pub(super) fn expose(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    let (input, steps) = (site.input(0)?, skipping_strides(site.op())?);
    let producer = input.producer()?;
    let can_move = producer.is_elementwise() || windows(&mut producer.op().clone()).is_some();
    (can_move && !input.is_static() && site.all_readers(0, |op| skipping_strides(op) == Some(steps))).then_some(())?;
    let mut op = site.op().clone();
    windows(&mut op)?.fill(Window::new(1));
    let sampled = sample(patch, input, &steps)?;
    Some(vec![patch.repeat(site, op, &[sampled])?])
}

/// Moves a slice that only skips pixels before the node that it reads.
pub(super) fn hoist(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    let Op::Slice { starts, steps, shape } = site.op() else { return None };
    let (input, producer) = (site.input(0)?, site.input(0)?.sole_producer()?);
    let is_whole = |axis: usize| {
        starts[axis] == 0 && steps[axis] > 0 && shape[axis] == input.shape()[axis].div_ceil(steps[axis] as usize)
    };
    (shape.rank() == 4 && (0..4).all(is_whole) && [steps[0], steps[3]] == [1, 1] && *shape != input.shape())
        .then_some(())?;
    let (steps, mut op) = ([steps[1] as usize, steps[2] as usize], producer.op().clone());
    let inputs = match windows(&mut op) {
        Some(window) => {
            window.iter_mut().zip(steps).for_each(|(axis, step)| axis.stride = axis.stride.saturating_mul(step));
            Vec::new()
        }
        _ if producer.is_elementwise() => {
            let operand = |value: Value<'_>| match value.shape() {
                own if own == input.shape() => sample(patch, value, &steps),
                own if own.element_count() == own.last().copied().unwrap_or(1) => Some(patch.tap(value)),
                _ => None,
            };
            producer.operands().map(operand).collect::<Option<_>>()?
        }
        _ => return None,
    };
    Some(vec![patch.repeat(producer, op, &inputs)?])
}

/// Those of a convolution, unless it is hybrid and so takes its scale from all of its input, even what it skips.
fn windows(op: &mut Op) -> Option<&mut [Window]> {
    match op {
        Op::Conv { window, hybrid: Hybrid::Off, .. } | Op::DepthwiseConv { window, hybrid: Hybrid::Off, .. } => {
            Some(window)
        }
        _ => None,
    }
}

/// The strides of a convolution of images that reads one pixel in so many, and no other.
fn skipping_strides(op: &Op) -> Option<[usize; 2]> {
    let Op::Conv { window, hybrid: Hybrid::Off, .. } = op else { return None };
    let &[down, across] = &window[..] else { return None };
    let is_bare = |axis: Window| axis == Window { stride: axis.stride, ..Window::new(1) };
    (is_bare(down) && is_bare(across) && down.stride.max(across.stride) > 1).then_some([down.stride, across.stride])
}

fn sample(patch: &mut Patch, image: Value<'_>, &[down, across]: &[usize; 2]) -> Option<TensorId> {
    let mut shape = image.shape();
    (shape[1], shape[2]) = (shape[1].div_ceil(down), shape[2].div_ceil(across));
    let steps = vec![1, down.try_into().ok()?, across.try_into().ok()?, 1];
    let image = patch.tap(image);
    patch.add(Op::Slice { starts: vec![0; 4], steps, shape }, [image]).ok()
}
