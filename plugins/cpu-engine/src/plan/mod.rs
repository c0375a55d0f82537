//! Decides how a graph will run, without building any kernel.
//!
//! [`Retyped`] and [`rewrite`] change the graph itself, [`fuse`] groups its nodes into [`Step`]s, and [`select`]
//! chooses the algorithm for each convolution. Everything here is plain data.

mod blocks;
mod cache_tiling;
mod fuse;
mod plain_product;
mod problem;
mod quantization;
mod retype;
pub(crate) mod select;
mod step;
mod unsigned;
mod weights;
mod widen;

use std::borrow::Cow;

use armnn_plugin_api::sdk::{Error, Result};
use armnn_plugin_api::{NodeRef, Subgraph, TensorInfo};
pub(crate) use blocks::BlockMatrix;
pub(crate) use cache_tiling::may_tile;
pub(crate) use fuse::fuse;
pub(crate) use plain_product::PlainProduct;
pub(crate) use problem::{
    Axis, BatchItem, ConvProblem, Geometry, InputType, Subconv, broadcast_batch, is_conv,
};
pub(crate) use retype::Retyped;
pub(crate) use step::{
    Activation, ChainStep, Chunking, ConcatStep, ConvStep, MatMulPairStep, PairOperands, Step,
    table_by_bits,
};
pub(crate) use weights::{FilterSums, WeightView};
pub(crate) use widen::WideConstants;

use crate::config::Config;

/// The graph that the engine compiles in place of the one that it is given.
pub(crate) struct Rewritten<'a> {
    pub(crate) graph: Cow<'a, Subgraph>,
    /// `None` if the nodes have kept their numbers.
    pub(crate) origins: Option<Origins>,
}

pub(crate) struct Origins {
    /// For each node, the one of the host's that it came from.
    pub(crate) of_node: Vec<u32>,
    /// The new tensors with the host's nodes, from which a schedule takes the names of its steps.
    pub(crate) named_graph: Subgraph,
}

/// Cuts large tensors into tiles that stay in cache.
pub(crate) fn rewrite<'a>(graph: &'a Subgraph, config: &Config) -> Result<Rewritten<'a>> {
    let Some(tiled) = cache_tiling::tile(graph, config)? else {
        return Ok(Rewritten {
            graph: Cow::Borrowed(graph),
            origins: None,
        });
    };
    let named_graph = Subgraph {
        nodes: graph.nodes.clone(),
        ..tiled.graph.clone()
    };
    Ok(Rewritten {
        graph: Cow::Owned(tiled.graph),
        origins: Some(Origins {
            of_node: tiled.origins,
            named_graph,
        }),
    })
}

/// The reason for declining a node whose types no kernel takes.
pub(crate) fn no_kernel(node: NodeRef<'_>) -> Error {
    let type_of =
        |info: Option<&TensorInfo>| info.map_or("nothing".into(), |info| info.element.to_string());
    let from = type_of(node.inputs().next());
    let to = type_of(node.outputs().next());
    Error::unsupported(format!(
        "no kernel takes this {} from {from} to {to}",
        node.op()
    ))
}
