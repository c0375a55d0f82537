//! Builds a graph node by node, and validates each node as it is added.

use armnn_plugin_api::ops::Presence;
use armnn_plugin_api::{
    Constant, ElementType, GraphTensor, Node, NodeRef, Op, Shape, Subgraph, TensorId, TensorInfo,
};

use super::error::require;
use super::infer::{check_tensor, infer};
use super::{Graph, GraphError, Violation};

/// Builds a [`Graph`]. Each call infers its outputs' shapes, and fails at once if the node breaks a rule.
///
/// ```
/// use armnn::ops::{BinaryFunction, UnaryFunction};
/// use armnn::{DataType, GraphBuilder, TensorInfo};
///
/// let mut builder = GraphBuilder::new();
/// let x = builder.input(TensorInfo::new(DataType::F32, [2, 3]))?;
/// let offsets = builder.values([3], &[1.0f32, 2.0, 3.0])?;
/// let sum = builder.binary(BinaryFunction::Add, x, offsets)?;
/// let y = builder.unary(UnaryFunction::Tanh, sum)?;
/// let graph = builder.finish([y])?;
/// assert_eq!(*graph.tensor(y).info.shape, [2, 3]);
/// # Ok::<(), armnn::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct GraphBuilder {
    graph: Subgraph,
    /// One for each tensor.
    provenances: Vec<Provenance>,
    name: Option<String>,
    /// Adding a node fails once the graph has more nodes than this.
    node_limit: Option<usize>,
}

/// What a tensor follows from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Provenance {
    /// An input of the graph.
    Variable,
    /// Constants alone, through the node at this position.
    Static(usize),
    /// Constants alone, in a way that the builder does not know. Either it has the tensor's data, or it cannot compute it.
    Withheld,
}

impl GraphBuilder {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// A builder that stops accepting nodes just past `limit`, so that a lowering that expands into
    /// a huge graph ends early. The caller reports the exceeded limit itself.
    pub(crate) fn with_node_limit(limit: usize) -> Self {
        Self {
            node_limit: Some(limit),
            ..Self::default()
        }
    }

    /// A builder that can take a copy of `graph` without moving in memory.
    pub(crate) fn with_room_for(graph: &Subgraph) -> Self {
        let mut builder = Self::default();
        builder.graph.nodes.reserve(graph.nodes.len());
        builder.graph.tensors.reserve(graph.tensors.len());
        builder
    }

    /// Carries on with a valid graph whose tensors are numbered in the order in which they were added.
    pub(crate) fn resume(graph: Subgraph, provenances: Vec<Provenance>, node_limit: usize) -> Self {
        Self {
            graph,
            provenances,
            name: Some(String::new()),
            node_limit: Some(node_limit),
        }
    }

    /// Sets the name of the nodes that are added from now on. Without a name, a node is named after
    /// its operator and position.
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.name = Some(name.into());
        self
    }

    /// Adds the graph's next input.
    pub fn input(&mut self, info: TensorInfo) -> Result<TensorId, GraphError> {
        let place = || format!("input {}", self.graph.inputs.len());
        check_tensor(&info).map_err(|violation| GraphError {
            place: place(),
            violation,
        })?;
        let constant = None;
        let id = self.push_tensor(GraphTensor { info, constant }, Provenance::Variable);
        self.graph.inputs.push(id);
        Ok(id)
    }

    /// Adds a constant, whose data is not copied unless it is misaligned.
    pub fn constant(&mut self, info: TensorInfo, data: Constant) -> Result<TensorId, GraphError> {
        let tensor =
            constant_tensor(info, data).map_err(|violation| self.error("a constant", violation))?;
        Ok(self.push_tensor(tensor, Provenance::Withheld))
    }

    /// Adds a node with one output, whose element type the operator implies. Usually that is the
    /// type of the first input.
    ///
    /// Inputs are [`TensorId`]s, or `Option`s of them where some are absent. Trailing optional
    /// inputs can be left out.
    pub fn add(
        &mut self,
        op: Op,
        inputs: impl IntoIterator<Item: Into<Option<TensorId>>>,
    ) -> Result<TensorId, GraphError> {
        self.add_single(op, inputs, &[])
    }

    /// Adds a node with one output of the given element type.
    pub fn add_as(
        &mut self,
        op: Op,
        inputs: impl IntoIterator<Item: Into<Option<TensorId>>>,
        output: impl Into<ElementType>,
    ) -> Result<TensorId, GraphError> {
        self.add_single(op, inputs, &[output.into()])
    }

    /// Adds a node with any number of outputs. Those past the end of `outputs` get their implied element types.
    pub fn add_node(
        &mut self,
        op: Op,
        inputs: impl IntoIterator<Item: Into<Option<TensorId>>>,
        outputs: &[ElementType],
    ) -> Result<Vec<TensorId>, GraphError> {
        self.push_node(op, inputs.into_iter().map(Into::into).collect(), |node| {
            infer(node, outputs)
        })
    }

    /// Adds an operator that only a third party's backend knows, so its outputs must be declared.
    pub fn custom(
        &mut self,
        name: impl Into<String>,
        options: Vec<u8>,
        inputs: impl IntoIterator<Item: Into<Option<TensorId>>>,
        outputs: &[TensorInfo],
    ) -> Result<Vec<TensorId>, GraphError> {
        let op = Op::Custom {
            name: name.into(),
            options,
        };
        self.push_node(op, inputs.into_iter().map(Into::into).collect(), |_| {
            Ok(outputs.to_vec())
        })
    }

    /// Adds a copy of all of `graph`, reading `inputs` in place of its own, and gives its outputs.
    pub fn inline(
        &mut self,
        graph: &Graph,
        inputs: &[TensorId],
    ) -> Result<Vec<TensorId>, GraphError> {
        let graph = graph.data();
        let checked = self.check_stand_ins(graph, inputs);
        checked.map_err(|violation| self.error("an inlined graph", violation))?;

        let mut ids: Vec<_> = (graph.tensors.iter())
            .map(|tensor| {
                tensor
                    .constant
                    .is_some()
                    .then(|| self.push_tensor(tensor.clone(), Provenance::Withheld))
            })
            .collect();
        graph
            .inputs
            .iter()
            .zip(inputs)
            .for_each(|(own, &given)| ids[own.index()] = Some(given));
        let outer_name = self.name.take();
        for node in graph.node_refs() {
            let inputs = node
                .node()
                .inputs
                .iter()
                .map(|input| input.and_then(|id| ids[id.index()]))
                .collect();
            let outputs = self.copy_node(node, inputs)?;
            node.node()
                .outputs
                .iter()
                .zip(outputs)
                .for_each(|(own, new)| ids[own.index()] = Some(new));
        }
        self.name = outer_name;
        Ok(graph
            .outputs
            .iter()
            .filter_map(|output| ids[output.index()])
            .collect())
    }

    /// Completes the graph, with these tensors as its outputs.
    pub fn finish(
        mut self,
        outputs: impl IntoIterator<Item = TensorId>,
    ) -> Result<Graph, GraphError> {
        self.graph.outputs = outputs.into_iter().collect();
        let known = self.check_known(self.graph.outputs.iter().copied());
        known.map_err(|violation| GraphError {
            place: "the graph's outputs".into(),
            violation,
        })?;
        Ok(Graph(self.graph))
    }

    /// The type and shape of a tensor.
    ///
    /// # Panics
    /// If the id is not from this builder.
    pub fn info(&self, id: TensorId) -> &TensorInfo {
        &self.graph[id].info
    }

    /// The shape of a tensor. It panics as [`info`](Self::info) does.
    pub fn shape(&self, id: TensorId) -> Shape {
        self.info(id).shape
    }

    /// Copies a node from a valid graph. `inputs` must have the types and shapes of its original
    /// inputs.
    pub(crate) fn copy_node(
        &mut self,
        node: NodeRef<'_>,
        inputs: Vec<Option<TensorId>>,
    ) -> Result<Vec<TensorId>, GraphError> {
        (self.name.get_or_insert_default()).clone_from(&node.node().name);
        self.push_node(node.op().clone(), inputs, |_| {
            Ok(node.outputs().cloned().collect())
        })
    }

    /// Whether it has no tensor yet, and would give nodes this name.
    pub(crate) fn is_untouched(&self, name: &str) -> bool {
        self.graph.tensors.is_empty() && self.name.as_deref() == Some(name)
    }

    /// The graph so far.
    pub(crate) fn data(&self) -> &Subgraph {
        &self.graph
    }

    /// The position of the node that writes a tensor. Tensors are numbered as they are added, so the nodes are sorted by
    /// their outputs.
    pub(crate) fn producer_position(&self, id: TensorId) -> Option<usize> {
        let nodes = &self.graph.nodes;
        let index = nodes.partition_point(|node| node.outputs.last().is_none_or(|&last| last < id));
        nodes.get(index)?.outputs.contains(&id).then_some(index)
    }

    /// Whether the tensor is *static*: constant, or computed from constants alone.
    pub(crate) fn is_static(&self, id: TensorId) -> bool {
        self.provenances[id.index()] != Provenance::Variable
    }

    /// Whether the tensor is static, and cannot be computed from what this builder has.
    pub(crate) fn is_withheld(&self, id: TensorId) -> bool {
        self.graph[id].constant.is_none() && self.provenances[id.index()] == Provenance::Withheld
    }

    /// The position of the node that computes a static tensor whose data is not known yet.
    pub(crate) fn pending_producer(&self, id: TensorId) -> Option<usize> {
        match self.provenances[id.index()] {
            Provenance::Static(node) if self.graph[id].constant.is_none() => Some(node),
            _ => None,
        }
    }

    /// Records the computed data of a static tensor.
    pub(crate) fn set_constant(&mut self, id: TensorId, data: Constant) {
        self.graph.tensors[id.index()].constant = Some(data);
    }

    pub(crate) fn error(&self, what: &str, violation: impl Into<Violation>) -> GraphError {
        let place = self
            .name
            .as_ref()
            .map_or_else(|| what.to_owned(), |name| format!("node `{name}` ({what})"));
        GraphError {
            place,
            violation: violation.into(),
        }
    }

    fn add_single(
        &mut self,
        op: Op,
        inputs: impl IntoIterator<Item: Into<Option<TensorId>>>,
        output: &[ElementType],
    ) -> Result<TensorId, GraphError> {
        let outputs = self.push_node(op, inputs.into_iter().map(Into::into).collect(), |node| {
            let outputs = infer(node, output)?;
            require!(
                outputs.len() == 1,
                "the number of outputs",
                "1",
                outputs.len()
            );
            Ok(outputs)
        })?;
        Ok(outputs[0])
    }

    fn push_node(
        &mut self,
        op: Op,
        inputs: Vec<Option<TensorId>>,
        outputs: impl FnOnce(NodeRef<'_>) -> Result<Vec<TensorInfo>, Violation>,
    ) -> Result<Vec<TensorId>, GraphError> {
        let index = self.graph.nodes.len();
        let name = self
            .name
            .clone()
            .unwrap_or_else(|| format!("{}_{index}", op.signature().name));
        let mut node = Node {
            name,
            op,
            inputs,
            outputs: Vec::new(),
        };
        let infos = self
            .check_inputs(&mut node)
            .and_then(|()| outputs(NodeRef::new(&node, &self.graph.tensors)))
            .and_then(|infos| infos.iter().try_for_each(check_tensor).map(|()| infos))
            .map_err(|violation| GraphError {
                place: format!("node `{}` ({})", node.name, node.op),
                violation,
            })?;

        let is_static = !matches!(node.op, Op::Custom { .. })
            && node.present_inputs().all(|id| self.is_static(id));
        let provenance = match is_static {
            false => Provenance::Variable,
            true if node.present_inputs().any(|id| self.is_withheld(id)) => Provenance::Withheld,
            true => Provenance::Static(index),
        };
        for info in infos {
            let constant = None;
            let output = self.push_tensor(GraphTensor { info, constant }, provenance);
            node.outputs.push(output);
        }
        let outputs = node.outputs.clone();
        self.graph.nodes.push(node);
        Ok(outputs)
    }

    fn push_tensor(&mut self, tensor: GraphTensor, provenance: Provenance) -> TensorId {
        self.graph.tensors.push(tensor);
        self.provenances.push(provenance);
        TensorId(self.graph.tensors.len() as u32 - 1)
    }

    /// Checks the inputs against the operator's ports, and fills in absent ones at the end.
    fn check_inputs(&self, node: &mut Node) -> Result<(), Violation> {
        let count = self.graph.nodes.len();
        let limit = self.node_limit.unwrap_or(usize::MAX);
        require!(
            count <= limit,
            "the number of nodes",
            "at most {limit}",
            count
        );
        self.check_known(node.present_inputs())?;
        let ports = node.op.signature().inputs;
        let fixed = ports
            .iter()
            .filter(|port| port.presence != Presence::Repeated)
            .count();
        let given = node.inputs.len();
        require!(
            given <= fixed || fixed < ports.len(),
            "the number of inputs",
            "at most {fixed}",
            given
        );
        node.inputs.resize(given.max(fixed), None);
        match ports
            .iter()
            .zip(&node.inputs)
            .find(|(port, id)| port.presence == Presence::Required && id.is_none())
        {
            Some((port, _)) => Err(Violation::MissingInput(port.name)),
            None => Ok(()),
        }
    }

    fn check_stand_ins(&self, graph: &Subgraph, inputs: &[TensorId]) -> Result<(), Violation> {
        self.check_known(inputs.iter().copied())?;
        let count = graph.inputs.len();
        require!(
            inputs.len() == count,
            "the number of inputs",
            "{count}",
            inputs.len()
        );
        for (index, (&own, &given)) in graph.inputs.iter().zip(inputs).enumerate() {
            let expected = &graph[own].info;
            let found = self.info(given);
            require!(
                found == expected,
                format_args!("input {index}"),
                "{expected}",
                found
            );
        }
        Ok(())
    }

    fn check_known(&self, mut ids: impl Iterator<Item = TensorId>) -> Result<(), Violation> {
        ids.find(|id| id.index() >= self.graph.tensors.len())
            .map_or(Ok(()), |id| Err(Violation::UnknownTensor(id.0)))
    }
}

/// Makes a constant tensor, after checking its type, its shape and the size of its data. Misaligned
/// data is copied.
pub(crate) fn constant_tensor(info: TensorInfo, data: Constant) -> Result<GraphTensor, Violation> {
    check_tensor(&info)?;
    let expected = info.byte_size();
    let found = data.byte_size();
    require!(
        found == expected,
        format_args!("the data of {info}"),
        "{expected} bytes",
        found
    );
    Ok(GraphTensor {
        constant: Some(data.aligned_to(info.data_type().size())?),
        info,
    })
}
