//! Adding and subtracting values of different scales.

use super::Rescale;
use crate::DataType;
use crate::ops::Rounding;

/// Brings two quantized values to a common scale with bits to spare, and their sum or difference to the output's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AddRule {
    /// Each input, less its zero point, is first shifted left by this much.
    pub headroom: u32,
    /// Takes each shifted input to the common scale.
    pub inputs: [Rescale; 2],
    /// Takes the sum or difference to the output's scale.
    pub output: Rescale,
}

impl AddRule {
    /// The rule for inputs and an output of this data type and these scales.
    pub fn new(data_type: DataType, input_scales: [f32; 2], output_scale: f32, rounding: Rounding) -> Self {
        let headroom = if data_type.size() == 1 { 20 } else { 15 };
        let common = 2.0 * f64::from(input_scales[0].max(input_scales[1]));
        Self {
            headroom,
            inputs: input_scales.map(|scale| Rescale::new(f64::from(scale) / common, rounding)),
            output: Rescale::new(common / (f64::from(1 << headroom) * f64::from(output_scale)), rounding),
        }
    }

    /// Input number `side`, less its zero point, at the common scale.
    pub fn operand(&self, side: usize, centred: i32) -> i64 {
        self.inputs[side].apply(i64::from(centred) << self.headroom).into()
    }
}
