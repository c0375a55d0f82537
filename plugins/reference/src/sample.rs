//! Sampling an image at places that a tensor gives.

use armnn_plugin_api::NodeRef;
use armnn_plugin_api::ops::{Interpolation, PadMode};
use armnn_plugin_api::sdk::Result;

use crate::kernel::{Kernel, kernel, undefined};

pub(crate) fn sample(node: NodeRef<'_>, method: Interpolation, padding: PadMode) -> Result<Kernel> {
    let taps: usize = match method {
        Interpolation::Nearest => 1,
        Interpolation::Linear => 2,
        Interpolation::Cubic => 4,
        _ => return Err(undefined(node)),
    };
    let shape = node.input(0).shape;
    let strides = shape.strides();
    let [_, points, axes] = node.input(1).shape.around(1);
    let channels = shape[axes + 1];
    kernel(node, move |[input, places], mut output| {
        for index in output.indices() {
            let point = index / channels;
            let term = |corner: usize| {
                let mut offset = point / points * strides[0] + index % channels;
                let mut weight = 1.0;
                for coordinate in 0..axes {
                    let place = places.real(point * axes + coordinate);
                    let (own, factor) =
                        tap(method, place, corner / taps.pow(coordinate as u32) % taps);
                    let axis = axes - coordinate;
                    offset += extended(padding, own, shape[axis])? * strides[axis];
                    weight *= factor;
                }
                Some(weight * input.real(offset))
            };
            let terms = (0..taps.pow(axes as u32)).filter_map(term);
            output.set_real(index, terms.fold(0.0, |sum, term| sum + term));
        }
        Ok(())
    })
}

/// One of the cells that a place reads along an axis, and its weight.
fn tap(method: Interpolation, place: f64, number: usize) -> (f64, f64) {
    let shift = match method {
        Interpolation::Nearest => return (place.round_ties_even(), 1.0),
        Interpolation::Linear => number as f64,
        _ => number as f64 - 1.0,
    };
    let distance = (place - place.floor() - shift).abs();
    let weight = match method {
        Interpolation::Linear => 1.0 - distance,
        _ if distance <= 1.0 => (1.25 * distance - 2.25) * distance * distance + 1.0,
        _ => -0.75 * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
    };
    (place.floor() + shift, weight)
}

/// The cell of an axis of `size` that stands for `cell`, unless that is constant padding.
fn extended(padding: PadMode, cell: f64, size: usize) -> Option<usize> {
    let last = (size - 1) as f64;
    let mirrored = |period: f64, turn: f64| match cell.rem_euclid(period) {
        phase if phase > last => turn - phase,
        phase => phase,
    };
    let inside = match padding {
        PadMode::Constant => Some(cell).filter(|cell| (0.0..=last).contains(cell))?,
        PadMode::Reflect => mirrored(2.0 * last, 2.0 * last),
        PadMode::Symmetric => mirrored(2.0 * last + 2.0, 2.0 * last + 1.0),
        _ => cell.clamp(0.0, last),
    };
    Some(inside as usize)
}
