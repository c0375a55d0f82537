//! Operators that a file names: the few that common models use, and those that only a plugin knows.

use armnn_plugin_api::ops::{Bounds, Hybrid, PoolFunction, Rounding, Window};
use armnn_plugin_api::{Constant, Op, TensorId};
use flexbuffers::{MapReader, Reader};

use super::products::Operands;
use super::spatial::{Padding, add_pool, image_size};
use super::{Result, Site};
use crate::model::LowerError;

pub(super) fn lower(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let operator = site.operator;
    let options = operator.custom_options.as_ref().map_or(&[][..], Constant::bytes);
    match operator.name.as_str() {
        "TFLite_Detection_PostProcess" => detection(site, &Options::read(options)?),
        "AveragePool3D" => Ok(vec![pool_3d(site, PoolFunction::Average, &Options::read(options)?)?]),
        "MaxPool3D" => Ok(vec![pool_3d(site, PoolFunction::Max, &Options::read(options)?)?]),
        "Convolution2DTransposeBias" => Ok(vec![transpose_conv_with_bias(site, options)?]),
        name => {
            let inputs: Vec<_> = (0..site.input_count()).map(|index| site.optional_input(index)).collect();
            let outputs: Vec<_> = operator.outputs.iter().map(|output| output.info.clone()).collect();
            Ok(site.custom(name, options.to_vec(), inputs, &outputs)?)
        }
    }
}

/// Options as a FlexBuffers map.
struct Options<'a>(MapReader<&'a [u8]>);

impl<'a> Options<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self> {
        let map = Reader::get_root(bytes).and_then(|root| root.get_map());
        map.map(Self).map_err(|error| LowerError::Invalid(format!("its options are damaged: {error}")))
    }

    fn get(&self, key: &str) -> Result<Reader<&'a [u8]>> {
        self.0.index(key).map_err(|_| LowerError::Invalid(format!("the option `{key}` is absent")))
    }

    fn count(&self, key: &str) -> Result<usize> {
        Ok(self.get(key)?.as_u32() as usize)
    }

    fn real(&self, key: &str) -> Result<f32> {
        Ok(self.get(key)?.as_f32())
    }
}

fn detection(site: &mut Site<'_, '_>, options: &Options<'_>) -> Result<Vec<TensorId>> {
    let mut inputs = site.inputs::<3>()?;
    for input in &mut inputs {
        if site.info(*input).quantization().is_some() {
            *input = site.add(Op::Dequantize, [*input])?;
        }
        site.folded(*input)?;
    }
    let op = Op::DetectionPostProcess {
        classes: options.count("num_classes")?,
        max_detections: options.count("max_detections")?,
        per_class: options.get("use_regular_nms").is_ok_and(|flag| flag.as_bool()),
        detections_per_class: options.count("detections_per_class").unwrap_or(100),
        classes_per_detection: options.count("max_classes_per_detection")?,
        score_threshold: options.real("nms_score_threshold")?,
        iou_threshold: options.real("nms_iou_threshold")?,
        scales: ["y_scale", "x_scale", "h_scale", "w_scale"]
            .map(|key| options.real(key))
            .into_iter()
            .collect::<Result<_>>()?,
    };
    Ok(site.add_node(op, inputs, &[])?)
}

fn pool_3d(site: &mut Site<'_, '_>, function: PoolFunction, options: &Options<'_>) -> Result {
    let padding = match (options.get("data_format")?.as_str(), options.get("padding")?.as_str()) {
        ("NDHWC", "SAME") => Padding::Same,
        ("NDHWC", "VALID") => Padding::Valid,
        (layout, padding) => {
            return Err(LowerError::Unsupported(format!("layout {layout} with padding {padding} is not implemented")));
        }
    };
    let (sizes, strides) = (options.get("ksize")?.as_vector(), options.get("strides")?.as_vector());
    let windows = [1, 2, 3].map(|axis| Window {
        stride: strides.idx(axis).as_u32() as usize,
        ..Window::new(sizes.idx(axis).as_u32() as usize)
    });
    add_pool(site, function, &windows, padding, Bounds::NONE)
}

/// MediaPipe's operator. Its options are three integers: the padding, where 1 is SAME, and the strides across and down.
fn transpose_conv_with_bias(site: &mut Site<'_, '_>, options: &[u8]) -> Result {
    let Some(Ok([padding, across, down])) = options.get(..12).map(bytemuck::try_pod_read_unaligned::<[u32; 3]>) else {
        return Err(LowerError::Invalid("its options are cut off".into()));
    };
    let operands = Operands::read(site, [0, 1, 2])?;
    let (input, taps) = (image_size(site, operands.input, 2)?, image_size(site, operands.weights, 2)?);
    let axis = |(axis, stride): (usize, u32)| {
        let (last, stride) = (input[axis].saturating_sub(1), stride.max(1) as usize);
        let cropped = if padding == 1 { taps[axis].saturating_sub(last % stride + 1) } else { 0 };
        let size = last.saturating_mul(stride).saturating_add(taps[axis] - cropped);
        (Window { stride, pad_before: cropped / 2, ..Window::new(taps[axis]) }, size)
    };
    let (window, size) = [(0, down), (1, across)].map(axis).into_iter().unzip();
    let (rounding, hybrid, clamp) = (Rounding::Double, Hybrid::Off, Bounds::NONE);
    site.add_declared(Op::TransposeConv { window, size, groups: 1, rounding, hybrid, clamp }, operands.all())
}
