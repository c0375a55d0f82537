//! From a single-shot detector's raw outputs to its detections.

use std::cmp::Ordering;

use armnn_plugin_api::sdk::Result;
use armnn_plugin_api::{NodeRef, Op};
use bytemuck::{Pod, Zeroable};

use crate::kernel::{Kernel, ScratchSize, general_kernel, undefined};
use crate::values::Writer;

/// Top, left, bottom and right.
type Corners = [f32; 4];

/// A box, paired with one class and its score.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    score: f32,
    class: u32,
    anchor: u32,
}

impl Candidate {
    /// The greatest score first, and NaN last.
    fn by_score(&self, other: &Self) -> Ordering {
        other
            .score
            .partial_cmp(&self.score)
            .unwrap_or_else(|| self.score.is_nan().cmp(&other.score.is_nan()))
    }

    fn by_score_and_class(&self, other: &Self) -> Ordering {
        self.by_score(other)
            .then((self.class, self.anchor).cmp(&(other.class, other.anchor)))
    }
}

/// Non-maximum suppression.
struct Suppression<'a> {
    boxes: &'a [Corners],
    score_threshold: f32,
    iou_threshold: f32,
}

impl Suppression<'_> {
    /// Writes the boxes that survive to the start of `room`, best first, and gives their number.
    fn select(
        &self,
        candidates: impl Iterator<Item = Candidate>,
        most: usize,
        room: &mut [Candidate],
    ) -> usize {
        let mut count = 0;
        for candidate in candidates.filter(|candidate| candidate.score >= self.score_threshold) {
            room[count] = candidate;
            count += 1;
        }
        room[..count].sort_unstable_by(|a, b| a.by_score(b).then(a.anchor.cmp(&b.anchor)));
        let mut kept = 0;
        for next in 0..count {
            let corners = |candidate: &Candidate| self.boxes[candidate.anchor as usize];
            let hides = |better: &Candidate| {
                overlap(corners(better), corners(&room[next])) > self.iou_threshold
            };
            if kept < most && !room[..kept].iter().any(hides) {
                room[kept] = room[next];
                kept += 1;
            }
        }
        kept
    }
}

/// The greatest that is not NaN.
fn greatest(scores: &[f32]) -> Option<f32> {
    let numbers = scores.iter().copied().skip_while(|score| score.is_nan());
    numbers.reduce(|best, score| if score > best { score } else { best })
}

/// Intersection over union, which is zero if either box has no area.
fn overlap(a: Corners, b: Corners) -> f32 {
    let [a_area, b_area] = [a, b].map(|[top, left, bottom, right]| (bottom - top) * (right - left));
    let [height, width] =
        [0, 1].map(|axis| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0));
    if a_area <= 0.0 || b_area <= 0.0 {
        0.0
    } else {
        height * width / (a_area + b_area - height * width)
    }
}

/// Centres and half sizes are computed in f64, and corners from them in f32.
fn decode(encoding: &[f32], anchor: &[f32], scales: [f32; 4]) -> Corners {
    let [(y, half_height), (x, half_width)] = [0, 1].map(|axis| {
        let [shift, growth] =
            [axis, axis + 2].map(|field| f64::from(encoding[field]) / f64::from(scales[field]));
        let size = f64::from(anchor[axis + 2]);
        (
            (shift * size + f64::from(anchor[axis])) as f32,
            (0.5 * libm::exp(growth) * size) as f32,
        )
    });
    [
        y - half_height,
        x - half_width,
        y + half_height,
        x + half_width,
    ]
}

pub(crate) fn post_process(node: NodeRef<'_>) -> Result<Kernel> {
    let &Op::DetectionPostProcess {
        classes,
        max_detections,
        per_class,
        detections_per_class,
        classes_per_detection,
        score_threshold,
        iou_threshold,
        ref scales,
    } = node.op()
    else {
        return Err(undefined(node));
    };
    let scales = <[f32; 4]>::try_from(&scales[..]).map_err(|_| undefined(node))?;
    let [_, anchors, fields] = node.input(0).shape.around(1);
    let columns = node.input(1).shape[2];
    let size = ScratchSize::NONE
        .and::<Corners>(anchors)
        .and::<Candidate>(anchors + max_detections)
        .and::<Candidate>(classes);

    general_kernel(
        node,
        size,
        move |[encodings, scores, priors], outputs: [_; 4], mut scratch| {
            let boxes = scratch.take::<Corners>(anchors);
            for (index, corners) in boxes.iter_mut().enumerate() {
                *corners = decode(
                    &encodings.slice()[index * fields..],
                    &priors.slice()[index * 4..],
                    scales,
                );
            }
            let scores = scores.slice::<f32>();
            let scores_of = |anchor: usize| &scores[(anchor + 1) * columns - classes..][..classes];
            let candidate = |anchor: usize, class: usize| Candidate {
                score: scores_of(anchor)[class],
                class: class as u32,
                anchor: anchor as u32,
            };

            let [out_boxes, out_classes, out_scores, out_count] =
                outputs.map(Writer::into_slice::<f32>);
            [&mut *out_boxes, out_classes, out_scores]
                .into_iter()
                .for_each(|output| output.fill(0.0));
            let mut report = |row: usize, found: &Candidate| {
                out_boxes[4 * row..][..4].copy_from_slice(&boxes[found.anchor as usize]);
                (out_classes[row], out_scores[row]) = (found.class as f32, found.score);
            };

            let suppression = Suppression {
                boxes,
                score_threshold,
                iou_threshold,
            };
            let found = scratch.take(anchors + max_detections);
            let ranking = scratch.take::<Candidate>(classes);
            let mut count = 0;
            if per_class {
                for class in 0..classes {
                    let candidates = (0..anchors).map(|anchor| candidate(anchor, class));
                    count +=
                        suppression.select(candidates, detections_per_class, &mut found[count..]);
                    found[..count].sort_unstable_by(Candidate::by_score_and_class);
                    count = count.min(max_detections);
                }
                found[..count]
                    .iter()
                    .enumerate()
                    .for_each(|(row, found)| report(row, found));
            } else {
                let as_each_class =
                    |anchor: usize| (0..classes).map(move |class| candidate(anchor, class));
                // Only a box's best score decides whether it is kept. Its classes are ranked afterwards.
                let best = (0..anchors).filter_map(|anchor| {
                    Some(Candidate {
                        score: greatest(scores_of(anchor))?,
                        ..candidate(anchor, 0)
                    })
                });
                count = suppression.select(best, max_detections, found);
                for (detection, found) in found[..count].iter().enumerate() {
                    ranking
                        .iter_mut()
                        .zip(as_each_class(found.anchor as usize))
                        .for_each(|(place, each)| *place = each);
                    ranking.sort_unstable_by(Candidate::by_score_and_class);
                    for (rank, each) in ranking.iter().take(classes_per_detection).enumerate() {
                        report(detection * classes_per_detection + rank, each);
                    }
                }
            }
            out_count[0] = count as f32;
            Ok(())
        },
    )
}
