//! JPEG and PNG files, turned upright, resized, laid out and normalised for an input.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use armnn::model::Normalization;
use armnn::{ElementType, Shape, Tensor};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};

use super::Target;
use super::numbers::{self, Number};
use crate::args::PhotoArgs;
use crate::terminal::note;

pub(crate) fn decode(bytes: &[u8]) -> Result<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    Ok(photo)
}

pub(super) fn read(target: &Target<'_>, bytes: &[u8], args: &PhotoArgs) -> Result<Tensor> {
    let (input, photo) = (&target.input, decode(bytes)?);
    let mut dims = input.dims.clone().unwrap_or_default();
    if let Some(stored) = input.default_shape.filter(|shape| shape.iter().filter(|&&dim| dim > 4).count() >= 2) {
        dims = stored.iter().copied().map(Some).collect();
    }
    // Which of the batch, the channels, the height and the width each axis is.
    let roles: &[usize] = match dims[..] {
        [None | Some(1), _, _, Some(1 | 3 | 4)] => &[0, 2, 3, 1],
        [None | Some(1), Some(1 | 3 | 4), _, _] => &[0, 1, 2, 3],
        [None | Some(2..), _, Some(1 | 3 | 4)] => &[2, 3, 1],
        [Some(3), _, _] => &[1, 2, 3],
        [None | Some(1), Some(2..), Some(2..)] => &[0, 2, 3],
        [Some(2..), Some(2..)] => &[2, 3],
        _ => bail!("it is a photo, but {input} is not the shape of one image"),
    };
    let mut sizes = [1, 1, photo.height() as usize, photo.width() as usize];
    roles.iter().zip(&dims).for_each(|(&role, dim)| sizes[role] = dim.unwrap_or(sizes[role]));
    let ([_, channels, height, width], channels_first) = (sizes, roles.ends_with(&[1, 2, 3]));
    ensure!(height.max(width) < 1 << 15 && height.min(width) > 0, "{input} is too large or too small for a photo");
    let resized = photo.resize_exact(width as u32, height as u32, FilterType::Triangle);
    let pixels = match channels {
        1 => resized.into_luma8().into_raw(),
        3 => resized.into_rgb8().into_raw(),
        _ => resized.into_rgba8().into_raw(),
    };

    let (Normalization { mean, std }, source) = normalization(target, args, channels_first && channels == 3);
    let is_valid = [&mean, &std]
        .iter()
        .all(|list| [1, channels].contains(&list.len()) && list.iter().all(|value| value.is_finite()));
    ensure!(
        is_valid && !std.contains(&0.0),
        "mean {mean:?} and std {std:?}, {source}, do not suit {channels} channels"
    );
    let order = if channels == 1 {
        "grey"
    } else if args.bgr {
        "BGR"
    } else {
        "RGB"
    };
    note(format_args!(
        "photos are resized to {width}x{height} {order}, and normalised with mean {mean:?} and std {std:?}, {source}"
    ));

    let bytes_as_they_are = args.mean.is_empty()
        && args.std.is_empty()
        && spans_its_type(&input.element, mean[0], std[0])
        && mean.len() + std.len() == 2;
    let value = |position: usize| {
        let (pixel, channel) = if channels_first {
            (position % (height * width), position / (height * width))
        } else {
            (position / channels, position % channels)
        };
        let byte =
            pixels[pixel * channels + if args.bgr && channels > 1 && channel < 3 { 2 - channel } else { channel }];
        match input.element.data_type.integer_range().filter(|_| bytes_as_they_are) {
            Some((least, _)) => Number::Integer(least + i128::from(byte)),
            None => Number::Real(((f32::from(byte) - mean[channel % mean.len()]) / std[channel % std.len()]).into())
                .quantized(&input.element),
        }
    };
    let shape = Shape::new(&roles.iter().map(|&role| sizes[role]).collect::<Vec<_>>())?;
    numbers::tensor(input.element.data_type, shape, (0..pixels.len()).map(value), |_| "a normalised pixel".into())
        .context("the input needs another --mean and --std")
}

/// The normalisation to use, and where it comes from.
fn normalization(target: &Target<'_>, args: &PhotoArgs, is_torch_like: bool) -> (Normalization, &'static str) {
    let (element, of) =
        (&target.input.element, |mean: &[f32], std: &[f32]| Normalization { mean: mean.into(), std: std.into() });
    if !args.mean.is_empty() || !args.std.is_empty() {
        let [mean, std] = [(&args.mean, &[0.0]), (&args.std, &[1.0])]
            .map(|(given, default)| if given.is_empty() { default } else { &given[..] });
        return (of(mean, std), "from the flags");
    } else if let Some(own) = target
        .hints
        .and_then(|hints| hints.normalization.clone())
        .filter(|own| !own.mean.is_empty() && !own.std.is_empty())
    {
        return (own, "from the model's metadata");
    }
    match element.per_tensor().zip(element.data_type.integer_range()) {
        Some(((scale, zero), (least, _))) if element.data_type.size() == 1 => (
            of(&[(i128::from(zero) - least) as f32], &[1.0 / scale]),
            "the default for a quantized input, which spans its range",
        ),
        None if element.data_type.is_integer() => (
            of(&[if element.data_type == armnn::DataType::I8 { 128.0 } else { 0.0 }], &[1.0]),
            "the default for integers",
        ),
        _ if is_torch_like => (
            of(&[123.675, 116.28, 103.53], &[58.395, 57.12, 57.375]),
            "the default for channels-first inputs, which is ImageNet's",
        ),
        _ => (of(&[127.5], &[127.5]), "the default, which gives -1 to 1"),
    }
}

/// Whether black and white land on the ends of an 8-bit type, give or take rounding. Such models are meant to get the
/// bytes unchanged.
fn spans_its_type(element: &ElementType, mean: f32, std: f32) -> bool {
    let (Some((scale, zero)), Some((least, _))) = (element.per_tensor(), element.data_type.integer_range()) else {
        return false;
    };
    element.data_type.size() == 1
        && [0.0, 255.0]
            .iter()
            .all(|pixel| ((pixel - mean) / std / scale + zero as f32 - least as f32 - pixel).abs() < 1.5)
}
