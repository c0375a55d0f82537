//! Each built-in operator that is implemented: its newest version, its table of options, and its lowering.
//!
//! A version mostly adds an element type or an option. It is listed once all that it adds is either implemented, or
//! refused by name where the type or the option is read.

use armnn_plugin_api::TensorId;
use armnn_plugin_api::ops::{
    BinaryFunction as Binary, Comparison, Extreme, PadMode, PoolFunction, ReduceFunction,
    ResizeMethod, ScatterFunction, UnaryFunction as Unary,
};

use super::super::options::{self, Options, TableType};
use super::elementwise::{self, binary, bounded, compare, unary};
use super::host::{self, Call};
use super::{
    Result, Site, code, generate, indexing, movement, products, random, recurrent, reductions, rnn,
    signal, spatial, stablehlo, windows,
};
use crate::Tensor;
use crate::model::LowerError;

/// What the importer implements of one operator.
pub(in crate::import::tflite) struct Builtin {
    pub(in crate::import::tflite) newest_version: i32,
    pub(in crate::import::tflite) options: Option<TableType>,
}

/// What a lowering gives: one tensor, or several.
trait Outputs {
    fn into_list(self) -> Vec<TensorId>;
}

impl Outputs for TensorId {
    fn into_list(self) -> Vec<TensorId> {
        vec![self]
    }
}

impl Outputs for Vec<TensorId> {
    fn into_list(self) -> Vec<TensorId> {
        self
    }
}

/// Each line is `NAME newest_version (Table pattern) => lowering`, where the pattern binds the options. In the second
/// list, the expression computes the outputs on the host.
macro_rules! builtins {
    (
        |$site:ident| $($name:ident $version:literal $(($table:ident $options:pat))? => $lowering:expr,)+
        |$call:ident| $($host:ident $host_version:literal $(($host_table:ident $host_options:pat))? => $outputs:expr,)+
    ) => {
        pub(in crate::import::tflite) fn builtin(code: i32) -> Option<Builtin> {
            match code {
                $(code::$name => Some(builtins!(@entry $version $($table)?)),)+
                $(code::$host => Some(builtins!(@entry $host_version $($host_table)?)),)+
                _ => None,
            }
        }

        pub(super) fn runs_on_host(code: i32) -> bool {
            [$(code::$host),+].contains(&code)
        }

        pub(super) fn compute($call: &Call<'_>) -> Result<Vec<Tensor>> {
            match ($call.operator.code, &$call.operator.options) {
                $((code::$host, builtins!(@pattern $($host_table $host_options)?)) => $outputs,)+
                _ => Err(LowerError::Unsupported(super::NOT_IMPLEMENTED.into())),
            }
        }

        pub(super) fn lower($site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
            let operator = $site.operator;
            match (operator.code, &operator.options) {
                $((code::$name, builtins!(@pattern $($table $options)?)) => $lowering.map(Outputs::into_list),)+
                _ => Err(LowerError::Unsupported(super::NOT_IMPLEMENTED.into())),
            }
        }
    };
    (@entry $version:literal $($table:ident)?) => {
        Builtin { newest_version: $version, options: None$(.or(Some(options::$table::TYPE)))? }
    };
    (@pattern) => { Options::None };
    (@pattern $table:ident $options:pat) => { Options::$table($options) };
}

builtins! { |site|
    ABS 5 => unary(site, Unary::Abs),
    CEIL 1 => unary(site, Unary::Ceil),
    COS 2 => unary(site, Unary::Cos),
    ELU 1 => unary(site, Unary::Elu),
    EXP 2 => unary(site, Unary::Exp),
    FLOOR 1 => unary(site, Unary::Floor),
    GELU 3 (Gelu options) => unary(site, if options.approximate { Unary::GeluTanh } else { Unary::Gelu }),
    HARD_SWISH 1 => unary(site, Unary::HardSwish),
    LOG 2 => unary(site, Unary::Log),
    LOGICAL_NOT 1 => unary(site, Unary::Not),
    LOGISTIC 3 => unary(site, Unary::Sigmoid),
    NEG 1 => elementwise::negate(site),
    ROUND 1 => unary(site, Unary::Round),
    RSQRT 3 => unary(site, Unary::Rsqrt),
    SIGN 2 => unary(site, Unary::Sign),
    SIN 2 => unary(site, Unary::Sin),
    SQRT 2 => unary(site, Unary::Sqrt),
    TANH 3 => unary(site, Unary::Tanh),
    RELU 3 => bounded(site, 0.0, f32::INFINITY),
    RELU6 3 => bounded(site, 0.0, 6.0),
    RELU_0_TO_1 1 => bounded(site, 0.0, 1.0),
    RELU_N1_TO_1 1 => bounded(site, -1.0, 1.0),
    LEAKY_RELU 2 (LeakyRelu options) => elementwise::leaky_relu(site, options.alpha),
    SQUARE 1 => elementwise::square(site),

    ADD 6 (Add options) => {
        elementwise::additive(site, Binary::Add, options.fused_activation_function, options.pot_scale_int16)
    },
    SUB 5 (Sub options) => {
        elementwise::additive(site, Binary::Sub, options.fused_activation_function, options.pot_scale_int16)
    },
    DIV 2 (Div options) => elementwise::arithmetic(site, Binary::Div, options.fused_activation_function),
    MUL 8 (Mul options) => elementwise::arithmetic(site, Binary::Mul, options.fused_activation_function),
    ATAN2 1 => binary(site, Binary::Atan2),
    BITWISE_XOR 1 => binary(site, Binary::Xor),
    FLOOR_DIV 3 => binary(site, Binary::FloorDiv),
    FLOOR_MOD 2 => binary(site, Binary::FloorMod),
    LOGICAL_AND 1 => binary(site, Binary::And),
    LOGICAL_OR 1 => binary(site, Binary::Or),
    POW 1 => binary(site, Binary::Pow),
    PRELU 1 => elementwise::prelu(site),
    RIGHT_SHIFT 1 => binary(site, Binary::ShiftRight),
    SQUARED_DIFFERENCE 2 => binary(site, Binary::SquaredDifference),
    MAXIMUM 4 => elementwise::extreme(site, Binary::Max),
    MINIMUM 4 => elementwise::extreme(site, Binary::Min),
    ADD_N 1 => elementwise::add_all(site),
    EQUAL 5 => compare(site, Comparison::Equal),
    GREATER 3 => compare(site, Comparison::Greater),
    GREATER_EQUAL 3 => compare(site, Comparison::GreaterOrEqual),
    LESS 3 => compare(site, Comparison::Less),
    LESS_EQUAL 2 => compare(site, Comparison::LessOrEqual),
    NOT_EQUAL 4 => compare(site, Comparison::NotEqual),
    SELECT 4 => elementwise::select(site),
    SELECT_V2 2 => elementwise::select(site),
    BUCKETIZE 1 (Bucketize options) => elementwise::bucketize(site, &options.boundaries),
    CAST 10 (Cast _) => elementwise::cast(site),
    DEQUANTIZE 10 => elementwise::dequantize(site),
    FAKE_QUANT 2 (FakeQuant options) => elementwise::fake_quantize(site, options),
    QUANTIZE 5 => elementwise::quantize(site),

    BATCH_MATMUL 5 (BatchMatMul options) => products::batch_matmul(site, options),
    CONV_2D 8 (Conv2D options) => products::conv_2d(site, options),
    CONV_3D 1 (Conv3D options) => products::conv_3d(site, options),
    CONV_3D_TRANSPOSE 1 (Conv3D options) => products::transpose_conv_3d(site, options),
    DEPTHWISE_CONV_2D 7 (DepthwiseConv2D options) => products::depthwise_conv(site, options),
    FULLY_CONNECTED 16 (FullyConnected options) => products::fully_connected(site, options),
    TRANSPOSE_CONV 5 (TransposeConv options) => products::transpose_conv(site, options),
    LSTM 4 (Lstm options) => recurrent::lstm(site, options),
    UNIDIRECTIONAL_SEQUENCE_LSTM 4 (UnidirectionalSequenceLstm options) => recurrent::sequence_lstm(site, options),
    BIDIRECTIONAL_SEQUENCE_LSTM 3 (BidirectionalSequenceLstm options) => recurrent::bidirectional_lstm(site, options),
    RNN 3 (Rnn options) => rnn::rnn(site, options),
    UNIDIRECTIONAL_SEQUENCE_RNN 3 (SequenceRnn options) => rnn::sequence_rnn(site, options),
    BIDIRECTIONAL_SEQUENCE_RNN 3 (BidirectionalSequenceRnn options) => rnn::bidirectional_rnn(site, options),
    SVDF 4 (Svdf options) => rnn::svdf(site, options),

    AVERAGE_POOL_2D 3 (Pool2D options) => spatial::pool(site, PoolFunction::Average, options),
    L2_POOL_2D 1 (Pool2D options) => spatial::pool(site, PoolFunction::L2, options),
    MAX_POOL_2D 3 (Pool2D options) => spatial::pool(site, PoolFunction::Max, options),
    RESIZE_BILINEAR 4 (ResizeBilinear options) => {
        spatial::resize(site, ResizeMethod::Bilinear, options.align_corners, options.half_pixel_centers)
    },
    RESIZE_NEAREST_NEIGHBOR 4 (ResizeNearestNeighbor options) => {
        spatial::resize(site, ResizeMethod::Nearest, options.align_corners, options.half_pixel_centers)
    },
    BATCH_TO_SPACE_ND 4 => spatial::move_batch(site),
    SPACE_TO_BATCH_ND 4 => spatial::move_batch(site),
    DEPTH_TO_SPACE 2 (DepthToSpace options) => spatial::move_depth(site, options.block_size),
    SPACE_TO_DEPTH 2 (SpaceToDepth options) => spatial::move_depth(site, options.block_size),

    ARG_MAX 3 (ArgMax options) => reductions::arg_reduce(site, Extreme::Max, options.output_type),
    ARG_MIN 3 (ArgMin options) => reductions::arg_reduce(site, Extreme::Min, options.output_type),
    MEAN 3 (Reducer options) => reductions::reduce(site, ReduceFunction::Mean, options),
    REDUCE_ALL 1 (Reducer options) => reductions::reduce(site, ReduceFunction::Min, options),
    REDUCE_ANY 1 (Reducer options) => reductions::reduce(site, ReduceFunction::Max, options),
    REDUCE_MAX 3 (Reducer options) => reductions::reduce(site, ReduceFunction::Max, options),
    REDUCE_MIN 3 (Reducer options) => reductions::reduce(site, ReduceFunction::Min, options),
    REDUCE_PROD 2 (Reducer options) => reductions::reduce(site, ReduceFunction::Product, options),
    SUM 2 (Reducer options) => reductions::reduce(site, ReduceFunction::Sum, options),
    CUMSUM 1 (Cumsum options) => reductions::cumulative_sum(site, options),
    L2_NORMALIZATION 2 (L2Norm options) => reductions::l2_normalize(site, options.fused_activation_function),
    LOCAL_RESPONSE_NORMALIZATION 1 (LocalResponseNormalization options) => reductions::local_response(site, options),
    LOG_SOFTMAX 2 => reductions::log_softmax(site),
    SOFTMAX 4 (Softmax options) => reductions::softmax(site, options.beta),
    TOPK_V2 3 => reductions::top_k(site),

    BROADCAST_TO 5 => movement::broadcast(site),
    CONCATENATION 7 (Concatenation options) => movement::concatenate(site, options),
    DENSIFY 1 => site.input(0),
    EXPAND_DIMS 1 => movement::expand_dims(site),
    MIRROR_PAD 3 (MirrorPad options) => movement::mirror_pad(site, options.mode),
    PACK 5 (Pack options) => movement::pack(site, options),
    PAD 6 => movement::pad(site, PadMode::Constant),
    PADV2 6 => movement::pad(site, PadMode::Constant),
    RESHAPE 1 (Reshape options) => movement::reshape(site, &options.new_shape),
    REVERSE_V2 4 => movement::reverse(site),
    SLICE 8 => movement::slice(site),
    SPLIT 5 (Split options) => movement::split(site, options.num_splits),
    SPLIT_V 3 (SplitV options) => movement::split_by_sizes(site, options.num_splits),
    SQUEEZE 2 (Squeeze options) => movement::squeeze(site, &options.squeeze_dims),
    STRIDED_SLICE 8 (StridedSlice options) => movement::strided_slice(site, options),
    TILE 3 => movement::tile(site),
    TRANSPOSE 9 => movement::transpose(site),
    UNPACK 6 (Unpack options) => movement::unpack(site, options),

    DYNAMIC_UPDATE_SLICE 6 => indexing::update_slice(site),
    EMBEDDING_LOOKUP 5 => indexing::embedding_lookup(site),
    EMBEDDING_LOOKUP_SPARSE 1 (EmbeddingLookupSparse options) => indexing::sparse_lookup(site, options.combiner),
    GATHER 8 (Gather options) => indexing::gather(site, options),
    GATHER_ND 6 => indexing::gather_nd(site),
    MATRIX_DIAG 1 => indexing::diagonal_matrices(site),
    MATRIX_SET_DIAG 1 => indexing::set_diagonal(site),
    ONE_HOT 1 (OneHot options) => indexing::one_hot(site, options.axis),
    REVERSE_SEQUENCE 1 (ReverseSequence options) => indexing::reverse_sequence(site, options),
    SCATTER_ND 1 => indexing::scatter_nd(site),
    SPARSE_TO_DENSE 3 (SparseToDense _) => indexing::sparse_to_dense(site),
    SEGMENT_SUM 1 => indexing::segments(site, ScatterFunction::Add),
    UNSORTED_SEGMENT_MAX 1 => indexing::segments(site, ScatterFunction::Max),
    UNSORTED_SEGMENT_MIN 1 => indexing::segments(site, ScatterFunction::Min),
    UNSORTED_SEGMENT_PROD 1 => indexing::segments(site, ScatterFunction::Mul),
    UNSORTED_SEGMENT_SUM 1 => indexing::segments(site, ScatterFunction::Add),

    BROADCAST_ARGS 1 => generate::broadcast_shapes(site),
    FILL 5 => generate::fill(site),
    RANGE 2 => generate::range(site),
    RANK 1 => generate::rank(site),
    SHAPE 1 (Shape options) => generate::shape(site, options.out_type),
    ZEROS_LIKE 1 => generate::zeros_like(site),

    COMPLEX_ABS 1 => signal::magnitude(site),
    IMAG 1 => signal::part(site, 1),
    REAL 1 => signal::part(site, 0),
    RFFT2D 1 => signal::real_fourier(site),

    STABLEHLO_ABS 1 => unary(site, Unary::Abs),
    STABLEHLO_COSINE 1 => unary(site, Unary::Cos),
    STABLEHLO_EXPONENTIAL 1 => unary(site, Unary::Exp),
    STABLEHLO_FLOOR 1 => unary(site, Unary::Floor),
    STABLEHLO_LOG 1 => unary(site, Unary::Log),
    STABLEHLO_LOGISTIC 1 => unary(site, Unary::Sigmoid),
    STABLEHLO_NEGATE 1 => unary(site, Unary::Neg),
    STABLEHLO_RSQRT 1 => unary(site, Unary::Rsqrt),
    STABLEHLO_TANH 1 => unary(site, Unary::Tanh),
    STABLEHLO_DIVIDE 1 => binary(site, Binary::Div),
    STABLEHLO_POWER 1 => binary(site, Binary::Pow),
    STABLEHLO_REMAINDER 1 => binary(site, Binary::Rem),
    STABLEHLO_SUBTRACT 1 => binary(site, Binary::Sub),
    STABLEHLO_ADD 1 => stablehlo::binary(site, Binary::Add),
    STABLEHLO_AND 1 => stablehlo::binary(site, Binary::And),
    STABLEHLO_MAXIMUM 1 => stablehlo::binary(site, Binary::Max),
    STABLEHLO_MINIMUM 1 => stablehlo::binary(site, Binary::Min),
    STABLEHLO_MULTIPLY 1 => stablehlo::binary(site, Binary::Mul),
    STABLEHLO_OR 1 => stablehlo::binary(site, Binary::Or),
    STABLEHLO_SHIFT_LEFT 1 => stablehlo::binary(site, Binary::ShiftLeft),
    STABLEHLO_CLAMP 1 => stablehlo::clamp(site),
    STABLEHLO_COMPARE 1 (StablehloCompare options) => stablehlo::compare(site, options),
    STABLEHLO_CONVERT 1 => stablehlo::convert(site),
    STABLEHLO_SELECT 1 => elementwise::select(site),
    STABLEHLO_GATHER 1 (StablehloGather options) => stablehlo::gather(site, options),
    STABLEHLO_SCATTER 1 (StablehloScatter options) => stablehlo::scatter(site, options),
    STABLEHLO_PAD 1 (StablehloPad options) => windows::pad(site, options),
    STABLEHLO_REDUCE_WINDOW 1 (StablehloReduceWindow options) => windows::padded_reduce_window(site, options),
    REDUCE_WINDOW 1 (ReduceWindow options) => windows::reduce_window(site, options.reduce_function),
    DILATE 1 => windows::dilate(site),

    IF 1 (If _) => followed_by_subgraph(),
    WHILE 1 (While _) => followed_by_subgraph(),
    STABLEHLO_COMPOSITE 1 (StableHloComposite _) => followed_by_subgraph(),
    STABLEHLO_CASE 1 (StablehloCase _) => followed_by_subgraph(),
    CALL_ONCE 1 (CallOnce _) => followed_by_subgraph(),
    VAR_HANDLE 1 (VarHandle _) => followed_by_subgraph(),
    READ_VARIABLE 1 => followed_by_subgraph(),
    ASSIGN_VARIABLE 1 => followed_by_subgraph(),

    |call|
    BITCAST 1 => host::bitcast(call),
    NON_MAX_SUPPRESSION_V4 1 => host::suppress(call),
    NON_MAX_SUPPRESSION_V5 1 => host::suppress(call),
    UNIQUE 1 (Unique _) => host::unique(call),
    WHERE 2 => host::true_coordinates(call),
    MULTINOMIAL 1 (Random options) => random::multinomial(call, options),
    RANDOM_STANDARD_NORMAL 1 (Random options) => random::normal(call, options),
    RANDOM_UNIFORM 1 (Random options) => random::uniform(call, options),
    STABLEHLO_RNG_BIT_GENERATOR 1 (StablehloRngBitGenerator options) => random::bits(call, options.algorithm),
}

/// The lowering of the operators that `subgraph` handles itself. It is reached only where that was
/// not possible.
fn followed_by_subgraph() -> Result {
    let reason = "a variable is only implemented outside branches and loops, once it has a value";
    Err(LowerError::Unsupported(reason.into()))
}
