//! What a file says about how to use its model. It has no effect on a run.

/// What a TFLite file's metadata says.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Metadata {
    /// In the order of the inputs. There may be fewer.
    pub inputs: Vec<InputHints>,
    /// The file of class names, in the ZIP archive at the end of the model's file.
    pub label_file: Option<String>,
}

/// How to prepare one input.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct InputHints {
    /// For an image.
    pub normalization: Option<Normalization>,
    /// For a sound, in hertz.
    pub sample_rate: Option<u32>,
}

/// A pixel from 0 to 255 becomes `(pixel - mean) / std`.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalization {
    /// One value, or one for each channel.
    pub mean: Vec<f32>,
    /// Likewise.
    pub std: Vec<f32>,
}
