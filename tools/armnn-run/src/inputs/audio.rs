//! WAV files, as one channel of samples from -1 to 1.

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use armnn::Tensor;
use hound::{SampleFormat, WavReader};

use super::Target;
use super::numbers::{self, Number};
use crate::terminal::note;

pub(super) fn read(target: &Target<'_>, bytes: &[u8]) -> Result<Tensor> {
    let (input, mut reader) = (&target.input, WavReader::new(bytes)?);
    let spec = reader.spec();
    ensure!(
        (1000..=768_000).contains(&spec.sample_rate),
        "its sample rate of {} Hz is not plausible",
        spec.sample_rate
    );
    let full_scale = 2f64.powi(i32::from(spec.bits_per_sample) - 1);
    let interleaved: Vec<f64> = match spec.sample_format {
        SampleFormat::Float => reader.samples::<f32>().map(|sample| sample.map(f64::from)).collect::<Result<_, _>>(),
        SampleFormat::Int => {
            reader.samples::<i32>().map(|sample| sample.map(|value| f64::from(value) / full_scale)).collect()
        }
    }?;
    let mut samples: Vec<_> =
        interleaved.chunks(spec.channels.into()).map(|frame| frame.iter().sum::<f64>() / frame.len() as f64).collect();
    match target.hints.and_then(|hints| hints.sample_rate).filter(|rate| (1000..=768_000).contains(rate)) {
        Some(rate) if rate == spec.sample_rate => {}
        Some(rate) => {
            note(format_args!(
                "sounds are resampled from {} Hz to the {rate} Hz of the model's metadata",
                spec.sample_rate
            ));
            samples = resample(&samples, f64::from(rate) / f64::from(spec.sample_rate));
        }
        None => note(format_args!("the model names no sample rate, so sounds stay at their {} Hz", spec.sample_rate)),
    }

    let dims = input.dims.clone().unwrap_or(vec![None]);
    ensure!(
        dims.iter().filter(|dim| dim.is_some_and(|size| size != 1)).count() <= 1,
        "it is a sound, but {input} is not the shape of a waveform"
    );
    let time = dims.iter().position(|dim| dim.is_some_and(|size| size != 1)).or(dims.iter().rposition(Option::is_none));
    let sizes: Vec<_> = dims
        .iter()
        .enumerate()
        .map(|(axis, dim)| dim.unwrap_or(if Some(axis) == time { samples.len() } else { 1 }))
        .collect();
    let shape = armnn::Shape::new(&sizes)?;
    if shape.element_count() != samples.len() {
        let action = if shape.element_count() < samples.len() { "cut" } else { "padded with silence" };
        note(format_args!("a sound of {} samples is {action} to {}", samples.len(), shape.element_count()));
    }
    // A plain integer input takes the samples as PCM.
    let range = input.element.data_type.integer_range().filter(|_| input.element.quantization.is_none());
    let stored = samples.into_iter().chain(std::iter::repeat(0.0)).map(|sample| match range {
        Some(_) => Number::Real((sample * 32768.0).round().min(32767.0)),
        None => Number::Real(sample).quantized(&input.element),
    });
    numbers::tensor(input.element.data_type, shape, stored, |position| format!("sample {position}"))
}

/// With a Lanczos window that cuts off at the lower of the two rates. `ratio` is the new rate over the old.
fn resample(samples: &[f64], ratio: f64) -> Vec<f64> {
    const LOBES: f64 = 16.0;
    let (cutoff, sinc) = (ratio.min(1.0), |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) });
    let at = |place: f64| {
        let near = (place - LOBES / cutoff).ceil() as usize..((place + LOBES / cutoff) as usize + 1).min(samples.len());
        near.map(|index| (samples[index], (index as f64 - place) * cutoff))
            .map(|(sample, x)| sample * cutoff * sinc(x) * sinc(x / LOBES))
            .sum()
    };
    (0..(samples.len() as f64 * ratio) as usize).map(|index| at(index as f64 / ratio)).collect()
}
