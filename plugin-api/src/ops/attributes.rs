//! The types of operators' attributes.

use crate::{DataType, wire_enum};

/// How a filter slides along one spatial axis. It crosses the ABI as its five fields, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The number of taps.
    pub size: usize,
    /// The distance between one position of the filter and the next.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// Cells added before the first one.
    pub pad_before: usize,
    /// Cells added after the last one.
    pub pad_after: usize,
}

impl Window {
    /// `size` adjacent taps that move by one cell, without padding.
    pub const fn new(size: usize) -> Self {
        Self {
            size,
            stride: 1,
            dilation: 1,
            pad_before: 0,
            pad_after: 0,
        }
    }

    /// The cells from the first tap to the last.
    pub const fn extent(&self) -> usize {
        self.size
            .saturating_sub(1)
            .saturating_mul(self.dilation)
            .saturating_add(1)
    }

    /// The input cell that tap `tap` reads at output `position`, or `None` if it reads padding.
    pub fn source(&self, position: usize, tap: usize, input_size: usize) -> Option<usize> {
        (position * self.stride + tap * self.dilation)
            .checked_sub(self.pad_before)
            .filter(|&cell| cell < input_size)
    }
}

/// An inclusive range of stored values. For a quantized tensor these are its integers, not the real numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// The least value, or minus infinity.
    pub min: f64,
    /// The greatest value, or infinity.
    pub max: f64,
}

impl Bounds {
    /// Bounds that hold every value.
    pub const NONE: Self = Self {
        min: f64::NEG_INFINITY,
        max: f64::INFINITY,
    };

    /// The least and greatest value of an integer type within these bounds. For other types, those of `i64`.
    pub fn integers(&self, data_type: DataType) -> (i64, i64) {
        let (least, greatest) = data_type
            .integer_range()
            .unwrap_or((i64::MIN.into(), i64::MAX.into()));
        let fit =
            |bound: f64| (bound as i64).clamp(least as i64, greatest.min(i64::MAX.into()) as i64);
        (fit(self.min), fit(self.max))
    }

    /// The bounds of a single clamp that has the effect of clamping to `self` and then to `outer`.
    pub fn then(&self, outer: &Self) -> Self {
        let clamp = |bound: f64| bound.max(outer.min).min(outer.max);
        Self {
            min: clamp(self.min),
            max: clamp(self.max),
        }
    }
}

wire_enum! {
    /// How an integer `x` is multiplied by a real multiplier and rounded.
    /// [`Rescale`](crate::integer::Rescale) implements each rule, as does `armnn_rescale_apply` in `armnn_integer.h`.
    ///
    /// The multiplier is computed from the scales in f64, and `m * 2^-s` is its nearest value with
    /// `m` in Q31. Nodes that do not rescale ignore this attribute.
    Rounding {
        /// As `Single`, but for `s > 31` it also adds `2^30` where `x >= 0` and subtracts it elsewhere.
        Double = 1,
        /// `(x * m + 2^(s-1)) >> s`.
        Single = 2,
        /// `Single` on the magnitude, with the sign restored.
        SingleAway = 3,
        /// `Single` with `m` rounded to 15 bits, for 64-bit accumulators.
        Narrow = 4,
        /// The product in f64, with ties away from zero.
        F64Away = 5,
        /// The multiplier and the product in f32, with ties to even.
        F32Even = 6,
    }
}

wire_enum! {
    /// How a value that is halfway between two integers is rounded.
    Ties {
        /// Away from zero.
        Away = 1,
        /// To the even one.
        Even = 2,
    }
}

wire_enum! {
    /// How a float input is multiplied by int8 weights. A row is a vector that the weights
    /// multiply, or for a convolution one item of the batch.
    Hybrid {
        /// The input is used as it is, with the real values of the weights.
        Off = 0,
        /// Each row is first quantized to -127..=127, by its greatest magnitude.
        Symmetric = 1,
        /// Each row is first quantized to -128..=127, by its range extended to zero.
        Asymmetric = 2,
    }
}

wire_enum! {
    /// A function of one element. They take floats, and say so if they also take unquantized
    /// integers or bools.
    UnaryFunction {
        /// `|x|`, also for integers.
        Abs = 1,
        /// `-x`, also for integers.
        Neg = 2,
        /// -1, 0 or 1, also for integers.
        Sign = 3,
        /// The least integer that is not below `x`.
        Ceil = 4,
        /// The greatest integer that is not above `x`.
        Floor = 5,
        /// The nearest integer, with ties to even.
        Round = 6,
        /// `e^x`.
        Exp = 7,
        /// The natural logarithm.
        Log = 8,
        /// The square root.
        Sqrt = 9,
        /// `1 / sqrt(x)`.
        Rsqrt = 10,
        /// The sine.
        Sin = 11,
        /// The cosine.
        Cos = 12,
        /// The hyperbolic tangent.
        Tanh = 13,
        /// `1 / (1 + e^-x)`.
        Sigmoid = 14,
        /// The error function.
        Erf = 15,
        /// `x * (1 + erf(x / sqrt(2))) / 2`.
        Gelu = 16,
        /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
        GeluTanh = 17,
        /// `x * clamp(x + 3, 0, 6) / 6`.
        HardSwish = 18,
        /// `x` if `x > 0`, else `e^x - 1`.
        Elu = 19,
        /// `log(1 + e^x)`.
        Softplus = 20,
        /// Only for bools and integers: each bit inverted.
        Not = 21,
        /// The tangent.
        Tan = 22,
        /// The inverse sine.
        Asin = 23,
        /// The inverse cosine.
        Acos = 24,
        /// The inverse tangent.
        Atan = 25,
        /// The hyperbolic sine.
        Sinh = 26,
        /// The hyperbolic cosine.
        Cosh = 27,
        /// The inverse hyperbolic sine.
        Asinh = 28,
        /// The inverse hyperbolic cosine.
        Acosh = 29,
        /// The inverse hyperbolic tangent.
        Atanh = 30,
    }
}

wire_enum! {
    /// A function of two elements `a` and `b`.
    BinaryFunction {
        /// `a + b`.
        Add = 1,
        /// `a - b`.
        Sub = 2,
        /// `a * b`.
        Mul = 3,
        /// `a / b`, towards zero for integers.
        Div = 4,
        /// `floor(a / b)`.
        FloorDiv = 5,
        /// The remainder with the sign of `b`.
        FloorMod = 6,
        /// The remainder with the sign of `a`.
        Rem = 7,
        /// `a` to the power `b`.
        Pow = 8,
        /// The greater, or NaN if either is.
        Max = 9,
        /// The lesser, or NaN if either is.
        Min = 10,
        /// `(a - b)^2`.
        SquaredDifference = 11,
        /// `a` if `a >= 0`, else `a * b`.
        Prelu = 12,
        /// The angle of the point with `y = a` and `x = b`, for floats.
        Atan2 = 13,
        /// Bitwise, for bools and integers.
        And = 14,
        /// Bitwise, for bools and integers.
        Or = 15,
        /// Bitwise, for bools and integers.
        Xor = 16,
        /// `a << b`, for integers.
        ShiftLeft = 17,
        /// `a >> b`, for integers; arithmetic if they are signed.
        ShiftRight = 18,
    }
}

wire_enum! {
    /// A relation between `a` and `b`. Only `NotEqual` holds for a NaN.
    Comparison {
        /// `a == b`.
        Equal = 1,
        /// `a != b`.
        NotEqual = 2,
        /// `a < b`.
        Less = 3,
        /// `a <= b`.
        LessOrEqual = 4,
        /// `a > b`.
        Greater = 5,
        /// `a >= b`.
        GreaterOrEqual = 6,
    }
}

wire_enum! {
    /// The function that a pool applies to each window.
    PoolFunction {
        /// The greatest value. Padding is ignored.
        Max = 1,
        /// The mean. For quantized tensors, the sum of stored values divided by the count, with
        /// ties away from zero.
        Average = 2,
        /// The root of the mean square.
        L2 = 3,
    }
}

wire_enum! {
    /// How a reduction combines elements.
    ReduceFunction {
        /// Their sum.
        Sum = 1,
        /// Their mean.
        Mean = 2,
        /// Their product.
        Product = 3,
        /// The greatest; for bools, whether any is true.
        Max = 4,
        /// The least; for bools, whether all are true.
        Min = 5,
    }
}

wire_enum! {
    /// Which extreme value to look for.
    Extreme {
        /// The greatest.
        Max = 1,
        /// The least.
        Min = 2,
    }
}

wire_enum! {
    /// What fills the padding. The examples pad `a b c` by two cells on each side.
    PadMode {
        /// One value.
        Constant = 1,
        /// `c b | a b c | b a`.
        Reflect = 2,
        /// `b a | a b c | c b`.
        Symmetric = 3,
        /// `a a | a b c | c c`.
        Edge = 4,
        /// `b c | a b c | a b`.
        Wrap = 5,
    }
}

wire_enum! {
    /// How an update is combined with the value that is already in its place.
    ScatterFunction {
        /// The update replaces the value.
        Update = 1,
        /// The update is added.
        Add = 2,
        /// The update is subtracted.
        Sub = 3,
        /// The value is multiplied by the update.
        Mul = 4,
        /// The greater stays.
        Max = 5,
        /// The lesser stays.
        Min = 6,
    }
}

wire_enum! {
    /// How a resize interpolates.
    ResizeMethod {
        /// The nearest cell.
        Nearest = 1,
        /// The four cells around, weighted by distance.
        Bilinear = 2,
    }
}

wire_enum! {
    /// Which cells along an axis a place reads, and with which weights.
    Interpolation {
        /// The nearest cell, and of two the even one.
        Nearest = 1,
        /// The cells `floor(place)` and the next, each weighted by 1 less its distance.
        Linear = 2,
        /// Those two and one more on each side, weighted by Keys' cubic kernel with `a = -0.75`.
        Cubic = 3,
    }
}

wire_enum! {
    /// The function that an LSTM applies to its cell gate and its cell.
    LstmActivation {
        /// `x`.
        Identity = 1,
        /// `max(x, 0)`.
        Relu = 2,
        /// `clamp(x, -1, 1)`.
        Relu1 = 3,
        /// `clamp(x, 0, 6)`.
        Relu6 = 4,
        /// The hyperbolic tangent.
        Tanh = 5,
        /// `1 / (1 + e^-x)`.
        Sigmoid = 6,
    }
}
