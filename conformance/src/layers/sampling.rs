//! Sampling an image at places that a tensor gives.

use armnn::Op;
use armnn::ops::{Interpolation, PadMode};

use super::Families;
use crate::array::{Array, indices};
use crate::draw::{Draw, Result};
use crate::kind::*;

pub(super) fn add(families: &mut Families) {
    for &method in Interpolation::ALL {
        families
            .add("Sample", &[FLOATS], move |d| sample(d, method))
            .variant(method);
    }
}

fn sample(d: &mut Draw, method: Interpolation) -> Result {
    use PadMode::*;
    let padding = [Constant, Edge, Reflect, Symmetric][d.turn % 4];
    let axes = d.pick(&[1, 2, 2, 3]);
    let size: Vec<_> = (0..axes).map(|_| d.number(1..=6)).collect();
    let (batch, points, channels) = (d.number(1..=2), d.number(1..=60 / axes), d.width().min(40));
    let x = d.operand(&[&[batch], &size[..], &[channels]].concat())?;
    // Eighths are exact in every type, and include whole cells and ties.
    let eighths = Array::build(&[batch, points, axes], |index| {
        let cells = size[axes - 1 - index[2]];
        let margin = d.pick(&[1, 1, 3, 20]);
        d.number(0..=8 * (cells - 1 + 2 * margin)) as f64 / 8.0 - margin as f64
    });
    let element = d.element_like(&x);
    let constant = d.one_in(5);
    let places = d.given(&element, &eighths, constant)?;
    let y = d.add(Op::Sample { method, padding }, [x.id, places.id])?;

    let taps = Array::build(&[batch, points, axes, 6], |index| {
        let place = places.at(&[index[0], index[1], axes - 1 - index[2]]);
        let own = size[index[2]] as i64;
        // The weights of all the cells near the place that stand for this one.
        let near = (place as i64 - 3)..=(place as i64 + 3);
        near.filter(|&cell| source(padding, cell, own) == index[3] as i64)
            .map(|cell| weight(method, place, cell))
            .sum()
    });
    let cells: Vec<_> = indices(&size).collect();
    let mut worked = Array::build(&[batch, points, channels], |_| 0.0);
    for (point, sums) in indices(&[batch, points]).zip(worked.values.chunks_mut(channels)) {
        for cell in &cells {
            let factors = (0..axes).map(|axis| taps.at(&[point[0], point[1], axis, cell[axis]]));
            let factor: f64 = factors.product();
            let pixel = x.offset(&[&point[..1], cell, &[0]].concat());
            (sums.iter_mut().zip(&x.values[pixel..]))
                .for_each(|(sum, value)| *sum += factor * value);
        }
    }
    d.expect(y, worked)
}

fn weight(method: Interpolation, place: f64, cell: i64) -> f64 {
    const A: f64 = -0.75;
    let distance = (place - cell as f64).abs();
    match (method, distance) {
        (Interpolation::Nearest, _) => {
            f64::from(distance < 0.5 || (distance == 0.5 && cell % 2 == 0))
        }
        (Interpolation::Linear, _) => (1.0 - distance).max(0.0),
        (_, ..1.0) => (A + 2.0) * distance.powi(3) - (A + 3.0) * distance.powi(2) + 1.0,
        (_, ..2.0) => A * (distance.powi(3) - 5.0 * distance.powi(2) + 8.0 * distance - 4.0),
        _ => 0.0,
    }
}

/// The cell that stands for another, after as many reflections as it takes, or else -1.
fn source(padding: PadMode, cell: i64, size: i64) -> i64 {
    let repeats = i64::from(padding == PadMode::Symmetric);
    match padding {
        _ if (0..size).contains(&cell) => cell,
        PadMode::Constant => -1,
        _ if padding == PadMode::Edge || size == 1 => cell.clamp(0, size - 1),
        _ if cell < 0 => source(padding, -cell - repeats, size),
        _ => source(padding, 2 * (size - 1) - cell + repeats, size),
    }
}
