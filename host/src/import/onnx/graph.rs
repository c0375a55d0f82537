//! Turns a graph's nodes into the steps of a model.

use foldhash::{HashMap, HashSet};

use super::options::StoredTensor;
use super::order::names_read;
use super::order::topological_order;
use super::sequence::KnownSequence;
use super::tensor::{not_a_tensor, unsupported};
use super::weights::QuantizedMatrix;
use super::{File, Result, damaged, proto};
use crate::model::{MapKeys, Metadata, ModelBuilder, Output, ValueId};
use crate::{ImportError, Model};

/// How deep graphs and calls of functions may nest. The limit also stops a function that calls
/// itself.
const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 1 << 22;

pub(super) fn main(file: &File<'_>, graph: &proto::Graph) -> Result<Model> {
    let mut builder = ModelBuilder::new();
    let mut scope = Scope {
        file,
        opsets: &file.model.opsets,
        depth: 0,
        names: HashMap::default(),
        dequantized: HashMap::default(),
        packed: HashMap::default(),
        arguments: Vec::new(),
        prefix: String::new(),
    };
    // Old files list their weights among their inputs.
    let weights: HashSet<_> = graph
        .initializers
        .iter()
        .map(|tensor| &tensor.name)
        .collect();
    for input in graph
        .inputs
        .iter()
        .filter(|input| !weights.contains(&input.name))
    {
        scope.bind(&input.name, builder.input(input.as_input()?));
    }
    scope.add_contents(&mut builder, graph)?;
    let mut outputs = Vec::new();
    for output in &graph.outputs {
        outputs.push(scope.model_output(&mut builder, output)?);
    }
    let mut model = builder.finish_declared(outputs);
    model.new_body().metadata = metadata(file.model, graph);
    Ok(model)
}

fn metadata(model: &proto::Model, graph: &proto::Graph) -> Metadata {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Metadata {
        description: text(&model.description),
        producer: text(&model.producer),
        domain: text(&model.domain),
        version: model.version,
        graph_name: text(&graph.name),
        graph_description: text(&graph.description),
        properties: (model.properties.iter())
            .map(|property| (text(&property.key), text(&property.value)))
            .collect(),
        ..Metadata::default()
    }
}

/// What a name stands for. With neither field, it is an input of a function that the call leaves out.
#[derive(Clone, Default)]
pub(super) struct Named {
    /// Its value in the model. Something that is `known` gets one only when a step reads it.
    pub(super) value: Option<ValueId>,
    pub(super) known: Option<Known>,
}

/// What the importer knows at import, without a step of the model.
#[derive(Clone)]
pub(super) enum Known {
    /// A nested graph that reads it gets a constant of its own.
    Constant(StoredTensor),
    Sequence(KnownSequence),
    /// The labels of a classifier whose classes are strings. No step can read them.
    StringLabels,
    /// The result of `ZipMap`, with the scores that it was made of. It can only be an output of the model.
    Maps(ValueId, MapKeys),
}

impl From<ValueId> for Named {
    fn from(value: ValueId) -> Self {
        Self {
            value: Some(value),
            known: None,
        }
    }
}

impl From<Known> for Named {
    fn from(known: Known) -> Self {
        Self {
            value: None,
            known: Some(known),
        }
    }
}

/// What a graph says about the types and shapes of its values.
#[derive(Default)]
pub(super) struct Declared<'g> {
    pub(super) inputs: &'g [proto::Value],
    pub(super) by_name: HashMap<&'g str, &'g proto::Value>,
}

/// One graph, or one call of a function.
pub(super) struct Scope<'a> {
    pub(super) file: &'a File<'a>,
    pub(super) opsets: &'a [proto::Opset],
    depth: usize,
    pub(super) names: HashMap<String, Named>,
    /// The result of each `DequantizeLinear`, with its weights if those can stay packed.
    pub(super) dequantized: HashMap<String, Option<QuantizedMatrix>>,
    /// The weights that were packed into blocks, by their name and the axis of their rows.
    pub(super) packed: HashMap<(String, usize), Vec<ValueId>>,
    /// The attributes of the call.
    arguments: Vec<proto::Attribute>,
    /// Keeps the names of nodes from different calls apart.
    prefix: String,
}

fn unwritten(name: &str) -> ImportError {
    damaged(format!("tensor `{name}` is read before it is written"))
}

impl<'a> Scope<'a> {
    /// An empty scope within this one.
    pub(super) fn inner(&self) -> Result<Self> {
        if self.depth >= MAX_DEPTH {
            let reason = format!("its graphs and functions nest more than {MAX_DEPTH} deep");
            return Err(ImportError::Unsupported {
                place: "the model".into(),
                reason,
            });
        }
        Ok(Self {
            depth: self.depth + 1,
            names: HashMap::default(),
            dequantized: HashMap::default(),
            packed: HashMap::default(),
            arguments: self.arguments.clone(),
            prefix: self.prefix.clone(),
            ..*self
        })
    }

    /// An empty scope for a copy of a graph in the same model, whose nodes' names start with `name`.
    fn inlined(&self, name: &str) -> Result<Self> {
        Ok(Self {
            prefix: format!("{name}/"),
            ..self.inner()?
        })
    }

    pub(super) fn bind(&mut self, name: &str, value: ValueId) {
        self.names.insert(name.into(), value.into());
    }

    pub(super) fn value(&mut self, builder: &mut ModelBuilder, name: &str) -> Result<ValueId> {
        let named = self.names.get_mut(name).ok_or_else(|| unwritten(name))?;
        let value = match (named.value, &named.known) {
            (Some(value), _) => value,
            (None, Some(Known::Constant((info, data)))) => {
                builder.constant(name, info.clone(), data.clone())?
            }
            (None, Some(Known::Sequence(sequence))) => sequence.materialize(builder),
            (None, Some(Known::StringLabels)) => {
                let reason = "it holds a classifier's labels as strings, which are not implemented; export the model \
                              with integer classes, or with only its scores as an output";
                return Err(unsupported(name, reason));
            }
            (None, Some(Known::Maps(..))) => {
                return Err(unsupported(
                    name,
                    "the result of ZipMap can only be an output of the model",
                ));
            }
            (None, None) => return Err(unwritten(name)),
        };
        Ok(*named.value.insert(value))
    }

    fn model_output(
        &mut self,
        builder: &mut ModelBuilder,
        output: &proto::Value,
    ) -> Result<(Output, ValueId)> {
        match &self.named(&output.name)?.known {
            Some(Known::Maps(scores, keys)) => {
                let declared = Output {
                    map_keys: Some(keys.clone()),
                    ..Output::undeclared(&output.name)
                };
                return Ok((declared, *scores));
            }
            Some(Known::Sequence(_)) => return Err(not_a_tensor(&output.name)),
            _ => {}
        }
        let value = self.value(builder, &output.name)?;
        let declared = match output.kind {
            Some(_) => Output::like(output.as_input()?),
            None => Output::undeclared(&output.name),
        };
        Ok((declared, value))
    }

    pub(super) fn named(&self, name: &str) -> Result<&Named> {
        self.names.get(name).ok_or_else(|| unwritten(name))
    }

    /// The name of one of a node's inputs, unless the node or the call of its function leaves that input out.
    pub(super) fn input_name<'n>(&self, node: &'n proto::Node, index: usize) -> Option<&'n str> {
        let name = node.inputs.get(index).filter(|name| !name.is_empty())?;
        let is_left_out = matches!(
            self.names.get(name),
            Some(Named {
                value: None,
                known: None
            })
        );
        (!is_left_out).then_some(name)
    }

    pub(super) fn input(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        index: usize,
    ) -> Result<Option<ValueId>> {
        self.input_name(node, index)
            .map(|name| self.value(builder, name))
            .transpose()
    }

    pub(super) fn inputs(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
    ) -> Result<Vec<Option<ValueId>>> {
        (0..node.inputs.len())
            .map(|index| self.input(builder, node, index))
            .collect()
    }

    /// Adds a nested graph, and gives its outputs.
    pub(super) fn add_graph(
        &mut self,
        builder: &mut ModelBuilder,
        graph: &proto::Graph,
        inputs: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        if graph.inputs.len() < inputs.len() {
            let count = graph.inputs.len();
            return Err(damaged(format!(
                "a nested graph has {count} inputs, and is given {}",
                inputs.len()
            )));
        }
        graph
            .inputs
            .iter()
            .zip(inputs)
            .for_each(|(input, &value)| self.bind(&input.name, value));
        self.add_contents(builder, graph)?;
        graph
            .outputs
            .iter()
            .map(|output| self.value(builder, &output.name))
            .collect()
    }

    /// Adds a copy of a nested graph to the model that its node is in, and gives its outputs.
    pub(super) fn inline_graph(
        &self,
        builder: &mut ModelBuilder,
        name: &str,
        graph: &proto::Graph,
        inputs: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let mut scope = self.inlined(name)?;
        let outer = names_read([graph])
            .into_iter()
            .filter_map(|name| self.names.get_key_value(name));
        scope
            .names
            .extend(outer.map(|(name, named)| (name.clone(), named.clone())));
        scope.add_graph(builder, graph, inputs)
    }

    /// Adds the constants and nodes of a graph whose inputs are bound.
    fn add_contents(&mut self, builder: &mut ModelBuilder, graph: &proto::Graph) -> Result<()> {
        for sparse in &graph.sparse_initializers {
            let constant = Known::Constant(self.file.sparse_tensor(sparse)?);
            self.names.extend(
                sparse
                    .values
                    .as_ref()
                    .map(|values| (values.name.clone(), constant.into())),
            );
        }
        for tensor in &graph.initializers {
            self.names.insert(
                tensor.name.clone(),
                Known::Constant(self.file.tensor(tensor)?).into(),
            );
        }
        let typed = graph
            .inputs
            .iter()
            .chain(&graph.values)
            .chain(&graph.outputs);
        let typed = typed.filter(|value| value.tensor_kind().is_some());
        let mut by_name = HashMap::<_, &proto::Value>::default();
        for value in typed {
            if by_name
                .get(value.name.as_str())
                .is_none_or(|earlier| earlier.fixed().is_none())
            {
                by_name.insert(value.name.as_str(), value);
            }
        }
        self.add_nodes(
            builder,
            &graph.nodes,
            &Declared {
                inputs: &graph.inputs,
                by_name,
            },
        )
    }

    fn add_nodes(
        &mut self,
        builder: &mut ModelBuilder,
        nodes: &[proto::Node],
        declared: &Declared<'_>,
    ) -> Result<()> {
        self.file
            .nodes_read
            .set(self.file.nodes_read.get() + nodes.len() + 1);
        if self.file.nodes_read.get() > MAX_NODES {
            return Err(ImportError::Unsupported {
                place: "the model".into(),
                reason: format!("it has more than {MAX_NODES} nodes"),
            });
        }
        let mut taken = HashSet::default();
        for position in topological_order(nodes, |name| self.names.contains_key(name)) {
            let node = &nodes[position];
            // A node without a unique name is named after its output, since outputs' names are
            // always unique.
            let own = Some(&node.name).filter(|name| !name.is_empty() && taken.insert(*name));
            let name = format!(
                "{}{}",
                self.prefix,
                own.or(node.outputs.iter().find(|name| !name.is_empty()))
                    .unwrap_or(&node.operator)
            );
            let is_called = |function: &&proto::Function| {
                (&function.domain, &function.name, &function.overload)
                    == (&node.domain, &node.operator, &node.overload)
            };
            match self.file.model.functions.iter().find(is_called) {
                Some(function) => self.call(builder, node, function, name)?,
                None => self.add_node(builder, node, name, declared)?,
            }
        }
        Ok(())
    }

    /// A node's attributes. Inside a function, references to the caller's attributes are resolved.
    pub(super) fn attributes(&self, node: &proto::Node) -> Vec<proto::Attribute> {
        let resolve = |attribute: &proto::Attribute| match attribute.reference.as_str() {
            "" => Some(attribute.clone()),
            wanted => self
                .arguments
                .iter()
                .find(|given| given.name == wanted)
                .map(|given| proto::Attribute {
                    name: attribute.name.clone(),
                    ..given.clone()
                }),
        };
        node.attributes.iter().filter_map(resolve).collect()
    }

    /// Adds a function's nodes in place of a call.
    fn call(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        function: &'a proto::Function,
        name: String,
    ) -> Result<()> {
        let has_parameter = |name: &String| {
            function.parameters.contains(name)
                || function.defaults.iter().any(|own| own.name == *name)
        };
        if let Some(unknown) = node
            .attributes
            .iter()
            .find(|attribute| !has_parameter(&attribute.name))
        {
            let reason = format!(
                "the function `{}` has no attribute `{}`",
                function.name, unknown.name
            );
            return Err(ImportError::Unsupported {
                place: format!("node `{name}`"),
                reason,
            });
        }
        let arguments = [self.attributes(node), function.defaults.clone()].concat();
        let opsets = if function.opsets.is_empty() {
            self.opsets
        } else {
            &function.opsets
        };
        let mut scope = Self {
            opsets,
            arguments,
            ..self.inlined(&name)?
        };
        for (position, parameter) in function.inputs.iter().enumerate() {
            let given = self
                .input_name(node, position)
                .map(|name| self.named(name))
                .transpose()?;
            scope
                .names
                .insert(parameter.clone(), given.cloned().unwrap_or_default());
        }
        scope.add_nodes(builder, &function.nodes, &Declared::default())?;
        for (output, result) in node
            .outputs
            .iter()
            .zip(&function.outputs)
            .filter(|(output, _)| !output.is_empty())
        {
            self.names
                .insert(output.clone(), scope.named(result)?.clone());
        }
        Ok(())
    }
}
