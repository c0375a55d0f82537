//! Lowers TFLite's operators to ours, with the results of LiteRT's reference kernels.

pub(super) mod code;
mod custom;
mod elementwise;
mod generate;
mod indexing;
mod movement;
mod products;
mod recurrent;
mod reductions;
mod signal;
mod site;
mod spatial;

use armnn_plugin_api::ops::{
    BinaryFunction as Binary, Comparison, Extreme, PoolFunction, ReduceFunction, ResizeMethod, ScatterFunction,
    UnaryFunction as Unary,
};
use armnn_plugin_api::{Constant, TensorId};
pub(super) use code::name;
use site::Site;

use super::flat::{self, Damage, Table};
use super::tensor::{Declared, Kind};
use crate::model::{LowerError, Lowering};

type Result<T = TensorId> = std::result::Result<T, LowerError>;

impl From<Damage> for LowerError {
    fn from(Damage(problem): Damage) -> Self {
        Self::Invalid(format!("its options are damaged: {problem}"))
    }
}

/// One operator of a file, with all that its lowering reads.
pub(super) struct Operator {
    pub(super) code: i32,
    pub(super) name: String,
    pub(super) file: Constant,
    /// The place in the file of its table of options.
    pub(super) options: Option<usize>,
    pub(super) custom_options: Option<Constant>,
    /// Of the inputs that are present.
    pub(super) input_kinds: Vec<Kind>,
    pub(super) outputs: Vec<Declared>,
    pub(super) intermediates: Vec<Declared>,
}

impl Operator {
    pub(super) fn options(&self) -> Table<'_> {
        Table::at(self.file.bytes(), self.options)
    }

    /// The inputs that it overwrites. Its lowering gives their new values after its outputs.
    pub(super) fn changed_inputs(&self) -> flat::Result<&'static [usize]> {
        Ok(match self.code {
            code::LSTM if recurrent::is_basic(self.options())? => &recurrent::BASIC_STATE,
            code::LSTM | code::UNIDIRECTIONAL_SEQUENCE_LSTM => &recurrent::STATE,
            _ => &[],
        })
    }

    /// Why the kinds of its tensors keep it from running, if they do.
    pub(super) fn obstacle(&self) -> Option<String> {
        use code::*;
        let takes_complex =
            matches!(self.code, RESHAPE | SQUEEZE | EXPAND_DIMS | RFFT2D | COMPLEX_ABS | REAL | IMAG | SHAPE);
        let inputs = self.input_kinds.iter().filter(|kind| !matches!(kind, Kind::Packed(_)));
        inputs.chain(self.outputs.iter().map(|output| &output.kind)).find_map(|kind| match kind {
            Kind::Real => None,
            Kind::Complex if takes_complex => None,
            Kind::Complex => Some("it is not implemented for complex tensors".into()),
            Kind::Packed(bits) => Some(format!("only constants can have {bits} bits")),
            Kind::Unsupported(reason) => Some(reason.clone()),
        })
    }

    pub(super) fn lower(&self, graph: &mut Lowering<'_>) -> Result<Vec<TensorId>> {
        let mut site = Site::new(self, graph);
        let mut results = several_outputs(&mut site)?;
        for (index, result) in results.iter_mut().enumerate().take(self.outputs.len()) {
            *result = site.as_declared(*result, index)?;
        }
        Ok(results)
    }
}

fn several_outputs(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    use code::*;
    match site.code() {
        CUSTOM => custom::lower(site),
        LSTM | UNIDIRECTIONAL_SEQUENCE_LSTM => recurrent::lstm(site),
        SPLIT => movement::split(site),
        SPLIT_V => movement::split_by_sizes(site),
        TOPK_V2 => reductions::top_k(site),
        UNPACK => movement::unpack(site),
        _ => Ok(vec![one_output(site)?]),
    }
}

fn one_output(site: &mut Site<'_, '_>) -> Result {
    use code::*;
    use elementwise::{arithmetic, binary, bounded, compare, unary};
    match site.code() {
        ABS => unary(site, Unary::Abs),
        CEIL => unary(site, Unary::Ceil),
        COS => unary(site, Unary::Cos),
        ELU => unary(site, Unary::Elu),
        EXP => unary(site, Unary::Exp),
        FLOOR => unary(site, Unary::Floor),
        GELU => unary(site, if site.options().flag(0)? { Unary::GeluTanh } else { Unary::Gelu }),
        HARD_SWISH => unary(site, Unary::HardSwish),
        LOG => unary(site, Unary::Log),
        LOGICAL_NOT => unary(site, Unary::Not),
        LOGISTIC => unary(site, Unary::Sigmoid),
        NEG => elementwise::negate(site),
        ROUND => unary(site, Unary::Round),
        RSQRT => unary(site, Unary::Rsqrt),
        SIGN => unary(site, Unary::Sign),
        SIN => unary(site, Unary::Sin),
        SQRT => unary(site, Unary::Sqrt),
        TANH => unary(site, Unary::Tanh),
        RELU => bounded(site, 0.0, f32::INFINITY),
        RELU6 => bounded(site, 0.0, 6.0),
        RELU_0_TO_1 => bounded(site, 0.0, 1.0),
        RELU_N1_TO_1 => bounded(site, -1.0, 1.0),
        LEAKY_RELU => elementwise::leaky_relu(site),
        SQUARE => elementwise::square(site),

        ADD => arithmetic(site, Binary::Add),
        DIV => arithmetic(site, Binary::Div),
        MUL => arithmetic(site, Binary::Mul),
        SUB => arithmetic(site, Binary::Sub),
        ATAN2 => binary(site, Binary::Atan2),
        BITWISE_XOR => binary(site, Binary::Xor),
        FLOOR_DIV => binary(site, Binary::FloorDiv),
        FLOOR_MOD => binary(site, Binary::FloorMod),
        LOGICAL_AND => binary(site, Binary::And),
        LOGICAL_OR => binary(site, Binary::Or),
        POW => binary(site, Binary::Pow),
        PRELU => elementwise::prelu(site),
        RIGHT_SHIFT => binary(site, Binary::ShiftRight),
        SQUARED_DIFFERENCE => binary(site, Binary::SquaredDifference),
        MAXIMUM => elementwise::extreme(site, Binary::Max),
        MINIMUM => elementwise::extreme(site, Binary::Min),
        ADD_N => elementwise::add_all(site),
        EQUAL => compare(site, Comparison::Equal),
        GREATER => compare(site, Comparison::Greater),
        GREATER_EQUAL => compare(site, Comparison::GreaterOrEqual),
        LESS => compare(site, Comparison::Less),
        LESS_EQUAL => compare(site, Comparison::LessOrEqual),
        NOT_EQUAL => compare(site, Comparison::NotEqual),
        SELECT | SELECT_V2 => elementwise::select(site),
        CAST => elementwise::cast(site),
        DEQUANTIZE => elementwise::dequantize(site),
        FAKE_QUANT => elementwise::fake_quantize(site),
        QUANTIZE => elementwise::quantize(site),

        BATCH_MATMUL => products::batch_matmul(site),
        CONV_2D => products::conv_2d(site),
        CONV_3D => products::conv_3d(site),
        CONV_3D_TRANSPOSE => products::transpose_conv_3d(site),
        DEPTHWISE_CONV_2D => products::depthwise_conv(site),
        FULLY_CONNECTED => products::fully_connected(site),
        TRANSPOSE_CONV => products::transpose_conv(site),

        AVERAGE_POOL_2D => spatial::pool(site, PoolFunction::Average),
        L2_POOL_2D => spatial::pool(site, PoolFunction::L2),
        MAX_POOL_2D => spatial::pool(site, PoolFunction::Max),
        RESIZE_BILINEAR => spatial::resize(site, ResizeMethod::Bilinear),
        RESIZE_NEAREST_NEIGHBOR => spatial::resize(site, ResizeMethod::Nearest),
        BATCH_TO_SPACE_ND | SPACE_TO_BATCH_ND => spatial::move_batch(site),
        DEPTH_TO_SPACE | SPACE_TO_DEPTH => spatial::move_depth(site),

        ARG_MAX => reductions::arg_reduce(site, Extreme::Max),
        ARG_MIN => reductions::arg_reduce(site, Extreme::Min),
        MEAN => reductions::reduce(site, ReduceFunction::Mean),
        REDUCE_MAX | REDUCE_ANY => reductions::reduce(site, ReduceFunction::Max),
        REDUCE_MIN | REDUCE_ALL => reductions::reduce(site, ReduceFunction::Min),
        REDUCE_PROD => reductions::reduce(site, ReduceFunction::Product),
        SUM => reductions::reduce(site, ReduceFunction::Sum),
        CUMSUM => reductions::cumulative_sum(site),
        L2_NORMALIZATION => reductions::l2_normalize(site),
        LOCAL_RESPONSE_NORMALIZATION => reductions::local_response(site),
        LOG_SOFTMAX => reductions::log_softmax(site),
        SOFTMAX => reductions::softmax(site),

        BROADCAST_TO => movement::broadcast(site),
        CONCATENATION => movement::concatenate(site),
        DENSIFY => site.input(0),
        EXPAND_DIMS => movement::expand_dims(site),
        MIRROR_PAD | PAD | PADV2 => movement::pad(site),
        PACK => movement::pack(site),
        RESHAPE => movement::reshape(site),
        REVERSE_V2 => movement::reverse(site),
        SLICE => movement::slice(site),
        SQUEEZE => movement::squeeze(site),
        STRIDED_SLICE => movement::strided_slice(site),
        TILE => movement::tile(site),
        TRANSPOSE => movement::transpose(site),

        DYNAMIC_UPDATE_SLICE => indexing::update_slice(site),
        EMBEDDING_LOOKUP => indexing::embedding_lookup(site),
        GATHER => indexing::gather(site),
        GATHER_ND => indexing::gather_nd(site),
        ONE_HOT => indexing::one_hot(site),
        REVERSE_SEQUENCE => indexing::reverse_sequence(site),
        SCATTER_ND => indexing::scatter_nd(site),
        SPARSE_TO_DENSE => indexing::sparse_to_dense(site),
        SEGMENT_SUM | UNSORTED_SEGMENT_SUM => indexing::segments(site, ScatterFunction::Add),
        UNSORTED_SEGMENT_MAX => indexing::segments(site, ScatterFunction::Max),
        UNSORTED_SEGMENT_MIN => indexing::segments(site, ScatterFunction::Min),
        UNSORTED_SEGMENT_PROD => indexing::segments(site, ScatterFunction::Mul),

        BROADCAST_ARGS => generate::broadcast_shapes(site),
        FILL => generate::fill(site),
        RANGE => site.range(),
        RANK | SHAPE => generate::shape(site),
        WHERE => generate::true_places(site),
        ZEROS_LIKE => generate::zeros_like(site),

        COMPLEX_ABS => signal::magnitude(site),
        IMAG => signal::part(site, 1),
        REAL => signal::part(site, 0),
        RFFT2D => signal::real_fourier(site),

        _ => Err(LowerError::Unsupported("the operator is not implemented".into())),
    }
}
