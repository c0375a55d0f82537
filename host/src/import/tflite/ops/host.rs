//! Operators that the host computes itself, since no graph of fixed shapes expresses them.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use armnn_plugin_api::{DataType, Shape, TensorInfo};

use super::{Operator, Result, code};
use crate::import::data::{Distinct, coordinates, ordered_corners, overlap, take, true_places};
use crate::model::LowerError;
use crate::{Limits, Tensor, TensorView};

/// An operator with the data of its inputs.
pub(super) struct Call<'a> {
    pub(super) operator: &'a Operator,
    pub(super) inputs: &'a [Option<TensorView<'a>>],
    pub(super) limits: &'a Limits,
}

impl<'a> Call<'a> {
    pub(super) fn input(&self, index: usize) -> Result<&'a TensorView<'a>> {
        let input = self.inputs.get(index).and_then(Option::as_ref);
        input.ok_or_else(|| LowerError::Invalid(format!("input {index} is absent")))
    }

    fn number(&self, index: usize) -> Result<f64> {
        match self.input(index)?.to_f64()[..] {
            [value] => Ok(value),
            _ => Err(LowerError::Invalid(format!(
                "input {index} must be one number"
            ))),
        }
    }

    pub(super) fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        let values = self.input(index)?.to_integers();
        let sizes = values.and_then(|values| {
            values
                .into_iter()
                .map(|value| usize::try_from(value).ok())
                .collect()
        });
        sizes.ok_or_else(|| {
            LowerError::Invalid(format!("input {index} must be integers from zero up"))
        })
    }

    pub(super) fn size(&self, index: usize) -> Result<usize> {
        self.number(index)?;
        Ok(self.sizes(index)?[0])
    }

    /// Zeros of an output's declared type.
    pub(super) fn output(&self, index: usize, dims: &[usize]) -> Result<Tensor> {
        let info = TensorInfo::new(self.operator.declared(index)?, Shape::new(dims)?);
        self.limits
            .check_tensor(&self.operator.outputs[index].name, &info)?;
        Ok(Tensor::zeroed(info)?)
    }

    /// An int32 or int64 output that starts with `values`, and is zero after them.
    pub(super) fn indices(
        &self,
        index: usize,
        dims: &[usize],
        values: impl Iterator<Item = usize>,
    ) -> Result<Tensor> {
        let mut output = self.output(index, dims)?;
        if output.info().data_type() == DataType::I64 {
            output
                .as_mut_slice()?
                .iter_mut()
                .zip(values)
                .for_each(|(to, value): (&mut i64, _)| *to = value as i64);
        } else {
            output
                .as_mut_slice()?
                .iter_mut()
                .zip(values)
                .for_each(|(to, value): (&mut i32, _)| *to = value as i32);
        }
        Ok(output)
    }
}

/// The distinct values of a vector in order of first occurrence, and each element's index among
/// them.
pub(super) fn unique(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let input = call.input(0)?;
    let shape = input.info().shape;
    if shape.rank() != 1 {
        return Err(LowerError::Invalid(format!(
            "its input must be a vector, but is {shape}"
        )));
    }
    let distinct = Distinct::find(input, shape, 0, false);
    let values = take(input, shape, 0, &distinct.firsts)?;
    let values = Tensor::from_bytes(
        TensorInfo::new(call.operator.declared(0)?, values.info().shape),
        values.bytes(),
    )?;
    Ok(vec![
        values,
        call.indices(1, &shape, distinct.inverse.into_iter())?,
    ])
}

/// A row of coordinates for each element that is not zero.
pub(super) fn true_coordinates(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let input = call.input(0)?;
    let shape = input.info().shape;
    let places = true_places(input);
    let mut axes: Vec<_> = (0..shape.rank())
        .map(|axis| coordinates(&places, shape, axis))
        .collect();
    let cells = (0..shape.rank())
        .cycle()
        .map_while(|axis| axes[axis].next());
    Ok(vec![call.indices(
        0,
        &[places.len(), shape.rank()],
        cells,
    )?])
}

/// Casting to a narrower type adds a last axis, and casting to a wider one removes it.
pub(super) fn bitcast(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let input = call.input(0)?;
    let from = input.info().data_type();
    let to = call.operator.declared(0)?.data_type;
    if to == DataType::Bool {
        return Err(LowerError::Invalid(
            "its output must be numbers, but is bool".into(),
        ));
    }
    let mut dims = input.info().shape.to_vec();
    if from.size() > to.size() {
        dims.push(from.size() / to.size());
    } else if from.size() < to.size() && dims.pop() != Some(to.size() / from.size()) {
        return Err(LowerError::Invalid(format!(
            "the last axis of {} does not make one {to}",
            input.info()
        )));
    }
    let mut output = call.output(0, &dims)?;
    output.bytes_mut().copy_from_slice(input.bytes());
    Ok(vec![output])
}

/// A box that may yet be chosen. Candidates are ordered by their scores alone.
#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    score: f32,
    /// How many of the chosen boxes its score already accounts for.
    compared: usize,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.score + 0.0).total_cmp(&(other.score + 0.0))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

struct Suppression {
    max_count: usize,
    iou_threshold: f32,
    score_threshold: f32,
    /// If positive, this is soft NMS: an overlap below the threshold lowers a score, by a Gaussian
    /// with this parameter.
    sigma: f32,
}

impl Suppression {
    /// Ties must break as in LiteRT. They do if the same boxes enter the binary heap in the same
    /// order. So a chosen box is pushed back, as it is there, and is dropped when it is next
    /// popped.
    fn choose(&self, boxes: &[[f32; 4]], scores: &[f32]) -> Vec<Candidate> {
        let mut heap = BinaryHeap::new();
        for (index, &score) in scores
            .iter()
            .enumerate()
            .filter(|(_, score)| **score > self.score_threshold)
        {
            heap.push(Candidate {
                index,
                score,
                compared: 0,
            });
        }
        let mut chosen = Vec::new();
        while let Some(candidate) = heap.pop().filter(|_| chosen.len() < self.max_count) {
            let Some(score) = self.lowered_score(candidate, &chosen, boxes) else {
                continue;
            };
            heap.push(Candidate {
                score,
                compared: chosen.len(),
                ..candidate
            });
            if score == candidate.score {
                chosen.push(candidate);
            }
        }
        chosen
    }

    /// A candidate's score, lowered for the boxes that were chosen since it was last examined.
    /// `None` if one of them suppresses it.
    fn lowered_score(
        &self,
        candidate: Candidate,
        chosen: &[Candidate],
        boxes: &[[f32; 4]],
    ) -> Option<f32> {
        chosen[candidate.compared..]
            .iter()
            .rev()
            .try_fold(candidate.score, |score, better| {
                let iou = overlap(boxes[candidate.index], boxes[better.index]);
                let decay = if self.sigma > 0.0 {
                    libm::expf(-0.5 / self.sigma * iou * iou)
                } else {
                    1.0
                };
                let survives = iou < self.iou_threshold && better.index != candidate.index;
                Some(score * decay).filter(|&score| survives && score > self.score_threshold)
            })
    }
}

/// The indices of the chosen boxes, in V5 their scores too, and their number. The lists are padded with zeros.
pub(super) fn suppress(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let is_soft = call.operator.code == code::NON_MAX_SUPPRESSION_V5;
    let boxes = call.input(0)?;
    let scores = call.input(1)?.as_slice::<f32>()?;
    if *boxes.info().shape != [scores.len(), 4] {
        let problem = format!(
            "its boxes must be [{}, 4], but are {}",
            scores.len(),
            boxes.info().shape
        );
        return Err(LowerError::Invalid(problem));
    }
    let rule = Suppression {
        max_count: call.size(2)?,
        iou_threshold: call.number(3)? as f32,
        score_threshold: call.number(4)? as f32,
        sigma: if is_soft { call.number(5)? as f32 } else { 0.0 },
    };
    if rule.sigma < 0.0 {
        return Err(LowerError::Invalid(format!(
            "its sigma must not be negative, but is {}",
            rule.sigma
        )));
    }
    let boxes: Vec<_> = boxes
        .as_slice::<f32>()?
        .as_chunks()
        .0
        .iter()
        .map(ordered_corners)
        .collect();
    let chosen = rule.choose(&boxes, scores);
    let mut outputs = vec![call.indices(
        0,
        &[rule.max_count],
        chosen.iter().map(|chosen| chosen.index),
    )?];
    if is_soft {
        let mut scores = call.output(1, &[rule.max_count])?;
        scores
            .as_mut_slice::<f32>()?
            .iter_mut()
            .zip(&chosen)
            .for_each(|(to, chosen)| *to = chosen.score);
        outputs.push(scores);
    }
    outputs.push(call.indices(outputs.len(), &[], std::iter::once(chosen.len()))?);
    Ok(outputs)
}
