//! Turns a graph's nodes into the steps of a model.

use std::collections::{HashMap, HashSet};

use armnn_plugin_api::{Constant, DataType, TensorInfo};

use super::ops::{self, Operator};
use super::tensor::unsupported;
use super::{File, Result, damaged, proto};
use crate::model::{ModelBuilder, Operation, ValueId};
use crate::{ImportError, Model, Refusal, UnsupportedNode};

/// How deep graphs and calls of functions may nest. It also ends a cycle.
const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 1 << 22;
const OLDEST_OPSET: i64 = 7;

pub(super) fn main(file: &File<'_>, graph: &proto::Graph) -> Result<Model> {
    let mut builder = ModelBuilder::new();
    let mut scope = Scope {
        file,
        opsets: &file.model.opsets,
        depth: 0,
        names: HashMap::new(),
        arguments: Vec::new(),
        prefix: String::new(),
    };
    // Old files list their weights among their inputs.
    let weights: HashSet<_> = graph.initializers.iter().map(|tensor| &tensor.name).collect();
    for input in graph.inputs.iter().filter(|input| !weights.contains(&input.name)) {
        scope.bind(&input.name, builder.input(input.as_input()?));
    }
    graph.outputs.iter().filter(|output| output.kind.is_some()).try_for_each(|output| output.as_input().map(drop))?;
    let outputs = scope.add_graph(&mut builder, graph)?;
    Ok(builder.finish(graph.outputs.iter().map(|output| &output.name).zip(outputs)))
}

/// What a name stands for.
#[derive(Clone)]
pub(super) struct Named {
    /// A constant has none until it is read.
    pub(super) value: Option<ValueId>,
    /// A nested graph takes it as a constant of its own.
    pub(super) constant: Option<(TensorInfo, Constant)>,
}

/// One graph, or one call of a function.
pub(super) struct Scope<'a> {
    pub(super) file: &'a File<'a>,
    opsets: &'a [proto::Opset],
    depth: usize,
    pub(super) names: HashMap<String, Named>,
    /// The attributes of the call.
    arguments: Vec<proto::Attribute>,
    /// Keeps the names of nodes from different calls apart.
    prefix: String,
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl<'a> Scope<'a> {
    /// An empty scope within this one.
    pub(super) fn inner(&self) -> Result<Self> {
        if self.depth >= MAX_DEPTH {
            let reason = format!("its graphs and functions nest more than {MAX_DEPTH} deep");
            return Err(ImportError::Unsupported { place: "the model".into(), reason });
        }
        Ok(Self {
            depth: self.depth + 1,
            names: HashMap::new(),
            arguments: self.arguments.clone(),
            prefix: self.prefix.clone(),
            ..*self
        })
    }

    pub(super) fn bind(&mut self, name: &str, value: ValueId) {
        self.names.insert(name.into(), Named { value: Some(value), constant: None });
    }

    pub(super) fn value(&mut self, builder: &mut ModelBuilder, name: &str) -> Result<ValueId> {
        match self.names.get_mut(name) {
            Some(Named { value: Some(value), .. }) => Ok(*value),
            Some(Named { value, constant: Some((info, data)) }) => {
                Ok(*value.insert(builder.constant(name, info.clone(), data.clone())?))
            }
            _ => Err(damaged(format!("tensor `{name}` is read before it is written"))),
        }
    }

    /// The values of a node's inputs, of which those without a name are absent.
    pub(super) fn inputs(&mut self, builder: &mut ModelBuilder, node: &proto::Node) -> Result<Vec<Option<ValueId>>> {
        let present = |name: &String| {
            !name.is_empty()
                && !self.names.get(name).is_some_and(|named| named.value.is_none() && named.constant.is_none())
        };
        let names: Vec<_> = node.inputs.iter().map(|name| Some(name).filter(|name| present(name))).collect();
        names.into_iter().map(|name| name.map(|name| self.value(builder, name)).transpose()).collect()
    }

    /// Adds a graph whose inputs are bound, and gives its outputs.
    pub(super) fn add_graph(&mut self, builder: &mut ModelBuilder, graph: &proto::Graph) -> Result<Vec<ValueId>> {
        if let Some(values) = graph.sparse_initializers.iter().find_map(|sparse| sparse.values.as_ref()) {
            return Err(unsupported(&values.name, "sparse initializers are not implemented"));
        }
        for tensor in &graph.initializers {
            self.names.insert(tensor.name.clone(), Named { value: None, constant: Some(self.file.tensor(tensor)?) });
        }
        let declared =
            graph.values.iter().chain(&graph.outputs).filter_map(|value| Some((value.name.as_str(), value.fixed()?)));
        self.add_nodes(builder, &graph.nodes, &declared.collect())?;
        graph.outputs.iter().map(|output| self.value(builder, &output.name)).collect()
    }

    fn add_nodes(
        &mut self,
        builder: &mut ModelBuilder,
        nodes: &[proto::Node],
        declared: &HashMap<&str, TensorInfo>,
    ) -> Result<()> {
        self.file.nodes_read.set(self.file.nodes_read.get() + nodes.len() + 1);
        if self.file.nodes_read.get() > MAX_NODES {
            return Err(ImportError::Unsupported {
                place: "the model".into(),
                reason: format!("it has more than {MAX_NODES} nodes"),
            });
        }
        let mut taken = HashSet::new();
        for node in nodes {
            // Outputs' names are unique, where nodes' names need not be.
            let own = Some(&node.name).filter(|name| !name.is_empty() && taken.insert(*name));
            let name = format!(
                "{}{}",
                self.prefix,
                own.or(node.outputs.iter().find(|name| !name.is_empty())).unwrap_or(&node.operator)
            );
            let is_called = |function: &&proto::Function| {
                (&function.domain, &function.name, &function.overload) == (&node.domain, &node.operator, &node.overload)
            };
            match (self.file.model.functions.iter().find(is_called), node.operator.as_str()) {
                (Some(function), _) => self.call(builder, node, function, name)?,
                (None, "Constant") if is_standard(&node.domain) => {
                    let constant = Some(self.constant(&name, &self.attributes(node))?);
                    self.names
                        .extend(node.outputs.first().map(|output| (output.clone(), Named { value: None, constant })));
                }
                (None, "Identity")
                    if is_standard(&node.domain)
                        && node.inputs.first().is_some_and(|input| self.names.contains_key(input)) =>
                {
                    let named = self.names[&node.inputs[0]].clone();
                    self.names.extend(node.outputs.first().map(|output| (output.clone(), named)));
                }
                _ => {
                    let declared: Vec<_> =
                        node.outputs.iter().map(|output| declared.get(output.as_str()).cloned()).collect();
                    let results = self.add_step(builder, node, name, &declared)?;
                    for ((output, value), info) in node.outputs.iter().zip(results).zip(declared) {
                        self.bind(output, value);
                        info.into_iter().for_each(|info| builder.declare(value, info));
                    }
                }
            }
        }
        Ok(())
    }

    fn add_step(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        name: String,
        declared: &[Option<TensorInfo>],
    ) -> Result<Vec<ValueId>> {
        let standard = is_standard(&node.domain);
        let same_domain =
            |opset: &&proto::Opset| opset.domain == node.domain || (standard && is_standard(&opset.domain));
        let opset = self.opsets.iter().find(same_domain).map_or(0, |opset| opset.version);
        let attributes = self.attributes(node);
        let value = attributes
            .iter()
            .find_map(|attribute| attribute.tensor.as_ref())
            .map(|tensor| self.file.tensor(tensor))
            .transpose()?;
        let wanted = node.outputs.iter().map(|output| !output.is_empty()).collect();
        let operator = Operator { name: node.operator.clone(), opset, attributes, value, wanted };
        let operation = Operation::new(&name, &node.operator, self.inputs(builder, node)?, node.outputs.len());

        let domain = if standard { "ai.onnx" } else { &node.domain };
        let refusal = |reason: &str| UnsupportedNode {
            name: name.clone(),
            description: format!("{} of domain {domain}, opset {opset}", node.operator),
            refusals: vec![Refusal::new(None, reason.into())],
        };
        let reason = match (
            ops::find(if standard { "" } else { domain }, &node.operator),
            declared.iter().cloned().collect::<Option<Vec<_>>>(),
        ) {
            (None, Some(outputs)) if !standard && !node.domain.starts_with("ai.onnx") => {
                self.file.custom.borrow_mut().push(refusal("only a plugin could run it"));
                let name = format!("{domain}.{} (opset {opset})", node.operator);
                return Ok(builder.lower(operation, move |graph| ops::custom(graph, &name, &operator, &outputs)));
            }
            (None, _)
                if standard
                    && matches!(&*node.operator, "If" | "Loop" | "Scan")
                    && (opset > 8 || node.operator != "Scan") =>
            {
                return self.add_control(builder, node, &name, &operator, declared);
            }
            // Those of one tensor alone have not changed since.
            (Some(_), _) if standard && opset < OLDEST_OPSET && node.inputs.len() + node.attributes.len() > 1 => {
                "opsets before 7 are not implemented"
            }
            (Some(kind), _) => return Ok(kind.add(builder, operation, operator)),
            _ => "the operator is not implemented",
        };
        self.file.unsupported.borrow_mut().push(refusal(reason));
        // The import will fail. This only lets it go on, to find the other such nodes.
        Ok(builder.lower(operation, |_| Ok(Vec::new())))
    }

    /// A node's attributes, with the caller's in place of references to them.
    fn attributes(&self, node: &proto::Node) -> Vec<proto::Attribute> {
        let resolve = |attribute: &proto::Attribute| match attribute.reference.as_str() {
            "" => Some(attribute.clone()),
            wanted => self
                .arguments
                .iter()
                .find(|given| given.name == wanted)
                .map(|given| proto::Attribute { name: attribute.name.clone(), ..given.clone() }),
        };
        node.attributes.iter().filter_map(resolve).collect()
    }

    fn constant(&self, name: &str, attributes: &[proto::Attribute]) -> Result<(TensorInfo, Constant)> {
        let value = attributes.first().ok_or_else(|| damaged(format!("constant `{name}` has no value")))?;
        Ok(match (value.name.as_str(), &value.tensor) {
            ("value", Some(tensor)) => self.file.tensor(tensor)?,
            ("value_float", _) => {
                (TensorInfo::new(DataType::F32, []), Constant::from_slice(&[value.float.unwrap_or(0.0)]))
            }
            ("value_int", _) => (TensorInfo::new(DataType::I64, []), Constant::from_slice(&[value.int.unwrap_or(0)])),
            ("value_floats", _) => {
                (TensorInfo::new(DataType::F32, [value.floats.len()]), Constant::from_slice(&value.floats))
            }
            ("value_ints", _) => {
                (TensorInfo::new(DataType::I64, [value.ints.len()]), Constant::from_slice(&value.ints))
            }
            (other, _) => return Err(unsupported(name, format!("a constant's `{other}` is not implemented"))),
        })
    }

    /// Adds a function's nodes in place of a call.
    fn call(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        function: &'a proto::Function,
        name: String,
    ) -> Result<()> {
        let arguments = [self.attributes(node), function.defaults.clone()].concat();
        let opsets = if function.opsets.is_empty() { self.opsets } else { &function.opsets };
        let mut scope = Self { opsets, arguments, prefix: format!("{name}/"), ..self.inner()? };
        self.inputs(builder, node)?;
        for (position, parameter) in function.inputs.iter().enumerate() {
            let given = node.inputs.get(position).filter(|name| !name.is_empty()).and_then(|name| self.names.get(name));
            scope.names.insert(parameter.clone(), given.cloned().unwrap_or(Named { value: None, constant: None }));
        }
        scope.add_nodes(builder, &function.nodes, &HashMap::new())?;
        for (output, result) in node.outputs.iter().zip(&function.outputs).filter(|(output, _)| !output.is_empty()) {
            scope.value(builder, result)?;
            self.names.insert(output.clone(), scope.names[result].clone());
        }
        Ok(())
    }
}
