//! Lowers ONNX's operators to ours, with the meaning that each has in its opset.

mod attention;
mod data;
mod einsum;
mod elementwise;
mod generate;
mod indexing;
mod losses;
mod microsoft;
mod movement;
mod normalize;
mod pools;
mod products;
mod qdq;
mod quantized;
mod recurrent;
mod reductions;
mod regions;
mod resize;
mod sampling;
mod signal;
mod site;

use armnn_plugin_api::ops::{
    BinaryFunction as Binary, Comparison, Extreme, PoolFunction, ReduceFunction, UnaryFunction as Unary,
};
use armnn_plugin_api::{Constant, TensorId, TensorInfo};
use prost::Message;
use site::{Site, calc};

use super::proto;
use crate::model::{LowerError, Lowering, ModelBuilder, Operation, ValueId};
use crate::{Limits, Tensor};

type Result<T = TensorId> = std::result::Result<T, LowerError>;

fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(LowerError::Invalid(problem.into()))
}

fn unimplemented<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(LowerError::Unsupported(format!("{what} is not implemented")))
}

/// One node of a file, with all that its lowering reads.
pub(super) struct Operator {
    pub(super) name: String,
    pub(super) opset: i64,
    pub(super) attributes: Vec<proto::Attribute>,
    /// Its attribute that is a tensor.
    pub(super) value: Option<(TensorInfo, Constant)>,
    /// For each output, whether it has a name.
    pub(super) wanted: Vec<bool>,
}

impl Operator {
    pub(super) fn attribute(&self, name: &str) -> Option<&proto::Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub(super) fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.int.unwrap_or(0))
    }

    pub(super) fn ints(&self, name: &str) -> Option<&[i64]> {
        self.attribute(name).map(|attribute| &attribute.ints[..])
    }

    fn float(&self, name: &str, default: f32) -> f64 {
        self.attribute(name).map_or(default, |attribute| attribute.float.unwrap_or(0.0)).into()
    }

    fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.attribute(name).map_or(default, |attribute| str::from_utf8(&attribute.text).unwrap_or("?"))
    }

    fn wants(&self, output: usize) -> bool {
        self.wanted.get(output) == Some(&true)
    }
}

/// How an operator becomes a step.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    One(fn(&mut Site<'_, '_>) -> Result),
    Several(fn(&mut Site<'_, '_>) -> Result<Vec<TensorId>>),
    /// The host computes it, since its shapes depend on its data, or its data on chance.
    Computed(fn(&Operator, data::Inputs<'_, '_>, &Limits) -> Result<Vec<Tensor>>),
}

impl Kind {
    pub(super) fn add(self, builder: &mut ModelBuilder, operation: Operation, operator: Operator) -> Vec<ValueId> {
        fn cut<T>(mut results: Vec<T>, operator: &Operator) -> Vec<T> {
            results.truncate(operator.wanted.len());
            results
        }
        match self {
            Self::One(lower) => {
                builder.lower(operation, move |graph| Ok(vec![lower(&mut Site::new(&operator, graph))?]))
            }
            Self::Several(lower) => {
                builder.lower(operation, move |graph| Ok(cut(lower(&mut Site::new(&operator, graph))?, &operator)))
            }
            Self::Computed(compute) => builder
                .compute(operation, move |inputs, limits| Ok(cut(compute(&operator, inputs, limits)?, &operator))),
        }
    }
}

/// An operator of another domain. Its options are a `NodeProto` that has only the attributes.
pub(super) fn custom(
    graph: &mut Lowering<'_>,
    name: &str,
    operator: &Operator,
    outputs: &[TensorInfo],
) -> Result<Vec<TensorId>> {
    let options = proto::Node { attributes: operator.attributes.clone(), ..proto::Node::default() }.encode_to_vec();
    let inputs: Vec<_> = (0..graph.input_count()).map(|index| graph.optional_input(index)).collect();
    Ok(graph.custom(name, options, inputs, outputs)?)
}

/// The standard domain is the empty one here.
pub(super) fn find(domain: &str, name: &str) -> Option<Kind> {
    match domain {
        "" => find_standard(name),
        "com.microsoft" => microsoft::find(name),
        _ => None,
    }
}

fn find_standard(name: &str) -> Option<Kind> {
    use Kind::*;
    use elementwise::{compare, fold, unary};
    use reductions::reduce;
    Some(match name {
        "Abs" => One(|s| unary(s, Unary::Abs)),
        "Acos" => One(|s| unary(s, Unary::Acos)),
        "Acosh" => One(|s| unary(s, Unary::Acosh)),
        "Asin" => One(|s| unary(s, Unary::Asin)),
        "Asinh" => One(|s| unary(s, Unary::Asinh)),
        "Atan" => One(|s| unary(s, Unary::Atan)),
        "Atanh" => One(|s| unary(s, Unary::Atanh)),
        "Ceil" => One(|s| unary(s, Unary::Ceil)),
        "Cos" => One(|s| unary(s, Unary::Cos)),
        "Cosh" => One(|s| unary(s, Unary::Cosh)),
        "Erf" => One(|s| unary(s, Unary::Erf)),
        "Exp" => One(|s| unary(s, Unary::Exp)),
        "Floor" => One(|s| unary(s, Unary::Floor)),
        "Log" => One(|s| unary(s, Unary::Log)),
        "Neg" => One(|s| unary(s, Unary::Neg)),
        "Not" | "BitwiseNot" => One(|s| unary(s, Unary::Not)),
        "Round" => One(|s| unary(s, Unary::Round)),
        "Sign" => One(|s| unary(s, Unary::Sign)),
        "Sin" => One(|s| unary(s, Unary::Sin)),
        "Sinh" => One(|s| unary(s, Unary::Sinh)),
        "Sqrt" => One(|s| unary(s, Unary::Sqrt)),
        "Tan" => One(|s| unary(s, Unary::Tan)),
        "Celu" | "Elu" | "Gelu" | "HardSigmoid" | "HardSwish" | "LeakyRelu" | "Mish" | "Relu" | "Selu" | "Shrink"
        | "Sigmoid" | "Softplus" | "Softsign" | "Swish" | "Tanh" | "ThresholdedRelu" | "Reciprocal" | "IsInf"
        | "IsNaN" => One(elementwise::activation),
        "Add" | "Sum" => One(|s| fold(s, Binary::Add)),
        "And" | "BitwiseAnd" => One(|s| fold(s, Binary::And)),
        "Div" => One(|s| fold(s, Binary::Div)),
        "Max" => One(|s| fold(s, Binary::Max)),
        "Min" => One(|s| fold(s, Binary::Min)),
        "Mod" => One(|s| fold(s, if s.node.flag("fmod") { Binary::Rem } else { Binary::FloorMod })),
        "Mul" => One(|s| fold(s, Binary::Mul)),
        "Or" | "BitwiseOr" => One(|s| fold(s, Binary::Or)),
        "PRelu" => One(|s| fold(s, Binary::Prelu)),
        "Sub" => One(|s| fold(s, Binary::Sub)),
        "Xor" | "BitwiseXor" => One(|s| fold(s, Binary::Xor)),
        "BitShift" => One(elementwise::shift),
        "Mean" => One(elementwise::mean),
        "Pow" => One(elementwise::power),
        "Equal" => One(|s| compare(s, Comparison::Equal)),
        "Greater" => One(|s| compare(s, Comparison::Greater)),
        "GreaterOrEqual" => One(|s| compare(s, Comparison::GreaterOrEqual)),
        "Less" => One(|s| compare(s, Comparison::Less)),
        "LessOrEqual" => One(|s| compare(s, Comparison::LessOrEqual)),
        "Cast" | "CastLike" => One(elementwise::cast),
        "Clip" => One(elementwise::clip),
        "Dropout" => Several(elementwise::dropout),
        "Identity" => One(|s| s.input(0)),
        "Where" => One(elementwise::select),

        "Conv" => One(products::conv),
        "ConvTranspose" => One(products::conv_transpose),
        "Einsum" => One(einsum::einsum),
        "Gemm" => One(products::gemm),
        "MatMul" => One(products::matmul),
        "Attention" => Several(attention::attention),
        "RotaryEmbedding" => One(attention::rotary),
        "GRU" | "LSTM" | "RNN" => Several(recurrent::lower),

        "ConvInteger" => One(quantized::conv_integer),
        "DequantizeLinear" => One(quantized::dequantize),
        "DynamicQuantizeLinear" => Several(quantized::quantize_dynamically),
        "MatMulInteger" => One(quantized::matmul_integer),
        "QLinearConv" => One(quantized::linear_conv),
        "QLinearMatMul" => One(quantized::linear_matmul),
        "QuantizeLinear" => One(quantized::quantize),

        "AveragePool" => Several(|s| pools::pool(s, PoolFunction::Average)),
        "LpPool" => Several(|s| pools::pool(s, PoolFunction::L2)),
        "MaxPool" => Several(|s| pools::pool(s, PoolFunction::Max)),
        "GlobalAveragePool" => One(|s| pools::global(s, ReduceFunction::Mean)),
        "GlobalLpPool" => One(|s| pools::global(s, ReduceFunction::Sum)),
        "GlobalMaxPool" => One(|s| pools::global(s, ReduceFunction::Max)),
        "MaxUnpool" => One(pools::unpool),
        "RoiAlign" => Computed(regions::align),
        "Resize" | "Upsample" => One(resize::resize),
        "GridSample" => One(sampling::grid_sample),

        "ArgMax" => One(|s| reductions::arg_reduce(s, Extreme::Max)),
        "ArgMin" => One(|s| reductions::arg_reduce(s, Extreme::Min)),
        "CumProd" | "CumSum" => One(reductions::cumulative),
        "Hardmax" | "LogSoftmax" | "Softmax" => {
            One(|s| reductions::normalize(s, &s.node.name, s.node.opset, if s.node.opset < 13 { 1 } else { -1 }))
        }
        "ReduceMax" => One(|s| reduce(s, ReduceFunction::Max)),
        "ReduceMean" => One(|s| reduce(s, ReduceFunction::Mean)),
        "ReduceMin" => One(|s| reduce(s, ReduceFunction::Min)),
        "ReduceProd" => One(|s| reduce(s, ReduceFunction::Product)),
        "ReduceSum" | "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceSumSquare" => {
            One(|s| reduce(s, ReduceFunction::Sum))
        }
        "TopK" => Several(reductions::top_k),
        "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss" => Several(losses::loss),

        "BatchNormalization" => Several(normalize::batch),
        "GroupNormalization" => One(normalize::group),
        "InstanceNormalization" => One(normalize::instance),
        "LayerNormalization" => Several(normalize::layer),
        "LpNormalization" => One(normalize::lp),
        "LRN" => One(normalize::local_response),
        "MeanVarianceNormalization" => One(normalize::mean_variance),
        "RMSNormalization" => One(normalize::root_mean_square),

        "CenterCropPad" => One(movement::centre),
        "Concat" => One(movement::concat),
        "DepthToSpace" | "SpaceToDepth" => One(movement::move_depth),
        "Expand" => One(movement::expand),
        "Flatten" => One(movement::flatten),
        "Pad" => One(movement::pad),
        "Reshape" => One(movement::reshape),
        "Slice" => One(movement::slice),
        "Split" => Several(movement::split),
        "Squeeze" => One(movement::squeeze),
        "Tile" => One(movement::tile),
        "Transpose" => One(movement::transpose),
        "Unsqueeze" => One(movement::unsqueeze),

        "Gather" => One(indexing::gather),
        "GatherElements" => One(indexing::gather_elements),
        "GatherND" => One(indexing::gather_nd),
        "OneHot" => One(indexing::one_hot),
        "ReverseSequence" => One(indexing::reverse_sequence),
        "Scatter" | "ScatterElements" | "ScatterND" => One(indexing::scatter),
        "Trilu" => One(indexing::triangle),

        "ConstantOfShape" => One(generate::constant_of_shape),
        "EyeLike" => One(generate::eye),
        "Range" => One(|s| s.range()),
        "Shape" | "Size" => One(generate::shape),

        "BlackmanWindow" | "HammingWindow" | "HannWindow" => One(signal::window),
        "DFT" => One(signal::fourier),
        "STFT" => One(signal::short_time),

        "Compress" => Computed(data::compress),
        "NonMaxSuppression" => Computed(data::suppress),
        "NonZero" => Computed(data::non_zero),
        "RandomNormal" | "RandomNormalLike" | "RandomUniform" | "RandomUniformLike" => Computed(data::random),
        "Unique" => Computed(data::unique),
        _ => return None,
    })
}
