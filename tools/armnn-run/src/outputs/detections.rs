//! The outputs of a detector, as a table and on the photo.

use std::io::{self, Cursor, Write};
use std::path::Path;

use armnn::Tensor;
use image::{ImageFormat, Rgb, RgbImage};

use super::classes::Labels;
use crate::terminal::table;

const COLOURS: [[u8; 3]; 6] =
    [[230, 40, 60], [0, 150, 70], [30, 110, 240], [220, 110, 0], [160, 50, 210], [0, 140, 160]];

pub(super) struct Detection {
    pub(super) class: usize,
    pub(super) label: String,
    pub(super) score: f32,
    /// Top, left, bottom and right, as shares of the photo.
    corners: [f64; 4],
}

/// The detections, if these are the four outputs of a post-processing node: in its own order, or in TensorFlow 2's.
pub(super) fn find(outputs: &[(&str, Tensor)], labels: &Labels, min_score: f32) -> Option<Vec<Detection>> {
    let [(_, a), (_, b), (_, c), (_, d)] = outputs else { return None };
    let fits = |[boxes, classes, scores, count]: &[&Tensor; 4]| {
        matches!(*boxes.info().shape, [1, rows, 4] if [classes, scores].iter().all(|list| *list.info().shape == [1, rows]))
            && *count.info().shape == [1]
    };
    let [boxes, classes, scores, count] =
        [[a, b, c, d], [b, d, a, c], [d, c, b, a]].into_iter().find(fits)?.map(|tensor| super::reals(&tensor.view()));
    let rows = boxes.as_chunks().0.iter().zip(classes).zip(scores).take(count[0] as usize);
    let detection = |((&corners, class), score): ((&[f64; 4], f64), f64)| Detection {
        class: class as usize,
        label: labels.name(class as usize),
        score: score as f32,
        corners,
    };
    Some(rows.map(detection).filter(|detection| detection.score >= min_score).collect())
}

pub(super) fn print(detections: &[Detection], out: &mut dyn Write) -> io::Result<()> {
    let row = |Detection { label, score, corners, .. }: &Detection| {
        let [top, left, bottom, right] = corners.map(|share| format!("{share:.3}"));
        [format!("{score:.3}"), label.clone(), top, left, bottom, right]
    };
    let heading = ["score", "label", "top", "left", "bottom", "right"].map(String::from);
    writeln!(out, "{} detections:", detections.len())?;
    table(&[heading].into_iter().chain(detections.iter().map(row)).collect::<Vec<_>>(), out)
}

pub(super) fn draw(mut photo: RgbImage, detections: &[Detection], path: &Path, file: &mut dyn Write) -> io::Result<()> {
    let (width, height) = photo.dimensions();
    let dot = (width.max(height) / 400).max(1);
    let mut fill = |[left, top]: [u32; 2], [across, down]: [u32; 2], colour| {
        (top..(top + down).min(height))
            .for_each(|y| (left..(left + across).min(width)).for_each(|x| photo.put_pixel(x, y, Rgb(colour))));
    };
    for Detection { class, label, score, corners } in detections.iter().rev() {
        let [top, left, bottom, right] = std::array::from_fn(|side| {
            (corners[side].clamp(0.0, 1.0) * f64::from([height, width][side % 2].saturating_sub(dot))) as u32
        });
        let (colour, [across, down]) =
            (COLOURS[class % COLOURS.len()], [right.saturating_sub(left) + dot, bottom.saturating_sub(top) + dot]);
        [top, bottom].into_iter().for_each(|y| fill([left, y], [across, dot], colour));
        [left, right].into_iter().for_each(|x| fill([x, top], [dot, down], colour));
        for (letter, place) in format!("{label} {score:.2}").chars().zip(0..64) {
            let start = left + place * 8 * dot;
            fill([start, top], [8 * dot + dot, 10 * dot], colour);
            for (bits, y) in font8x8::legacy::BASIC_LEGACY[if letter.is_ascii() { letter } else { '?' } as usize]
                .into_iter()
                .zip(1..)
            {
                (0..8)
                    .filter(|x| bits >> x & 1 != 0)
                    .for_each(|x| fill([start + (x + 1) * dot, top + y * dot], [dot; 2], [255; 3]));
            }
        }
    }
    let mut encoded = Cursor::new(Vec::new());
    photo.write_to(&mut encoded, ImageFormat::from_path(path).unwrap_or(ImageFormat::Png)).map_err(io::Error::other)?;
    file.write_all(encoded.get_ref())
}
