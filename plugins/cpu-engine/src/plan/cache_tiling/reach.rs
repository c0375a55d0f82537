//! Which rows of its inputs a node reads for some rows of its output.

use std::ops::Range;

use armnn_plugin_api::ops::{Hybrid, PadMode, Window};
use armnn_plugin_api::{NodeRef, Op};

use crate::config::Config;
use crate::plan::Chunking;
use crate::plan::select::may_use_winograd;

pub(super) struct RowReach {
    window: Window,
    height: usize,
    /// A bit for each input that is an image. The others are the same for every row.
    images: u64,
}

pub(super) struct RowsRead {
    pub(super) rows: Range<usize>,
    pub(super) pad_before: usize,
    pub(super) pad_after: usize,
}

impl RowReach {
    /// `None` unless the node works row by row on images.
    pub(super) fn of(config: &Config, node: NodeRef<'_>) -> Option<Self> {
        let input = node.optional_input(0)?.shape;
        let output = node.outputs().next()?.shape;
        (output.rank() == 4 && node.node().inputs.len() < 64).then_some(())?;
        let if_others_are_constant = |window| {
            let rest_are_fixed = (1..node.node().inputs.len())
                .all(|port| node.optional_input(port).is_none() || node.constant(port).is_some());
            (rest_are_fixed && input.rank() == 4 && input[0] == output[0]).then(|| Self {
                window,
                height: input[1],
                images: 1,
            })
        };
        match *node.op() {
            // Winograd's rounding errors depend on where its tiles lie.
            Op::Conv { .. } if may_use_winograd(config, node) => None,
            Op::Conv { ref window, hybrid: Hybrid::Off, .. }
            | Op::DepthwiseConv { ref window, hybrid: Hybrid::Off, .. }
            // A strip is padded for the last window of `ceil`, which a mean must not count.
            | Op::Pool { ref window, ceil: false, .. }
            | Op::Pool { ref window, count_padding: false, .. } => if_others_are_constant(window[0]),
            Op::Pad { mode: PadMode::Constant, ref before, .. } => {
                if_others_are_constant(Window { pad_before: before[1], ..Window::new(1) })
            }
            Op::Table | Op::ArgReduce { axis: 3, .. } | Op::Softmax { axis: 3, .. } | Op::LayerNorm { .. } => {
                if_others_are_constant(Window::new(1))
            }
            // A strip would need its own part of the scales.
            Op::Quantize { .. } | Op::Dequantize if Chunking::of(node).is_none() => None,
            Op::Unary { .. }
            | Op::Binary { .. }
            | Op::Clamp { .. }
            | Op::Cast
            | Op::Quantize { .. }
            | Op::Dequantize
            | Op::Requantize { .. }
            | Op::Concat { axis: 3 } => {
                let mut images = 0;
                for (port, info) in node.inputs().enumerate() {
                    let outer = &info.shape[..info.shape.rank().saturating_sub(2)];
                    match *outer == output[..2] {
                        true => images |= 1 << port,
                        false => outer.iter().all(|&size| size == 1).then_some(())?,
                    }
                }
                Some(Self { window: Window::new(1), height: output[1], images })
            }
            _ => None,
        }
    }

    pub(super) fn is_image(&self, port: usize) -> bool {
        self.images >> port & 1 == 1
    }

    /// The rows of the input that some rows of the output read.
    pub(super) fn rows(&self, outputs: Range<usize>) -> RowsRead {
        let Window {
            stride, pad_before, ..
        } = self.window;
        let start = outputs.start * stride;
        let end = (outputs.end - 1) * stride + self.window.extent();
        let inside = |row: usize| row.saturating_sub(pad_before).min(self.height);
        RowsRead {
            rows: inside(start)..inside(end),
            pad_before: pad_before.saturating_sub(start),
            pad_after: end.saturating_sub(pad_before + self.height),
        }
    }
}
