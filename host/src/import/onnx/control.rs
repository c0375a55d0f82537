//! If, Loop and Scan. A nested graph becomes a model of its own, which is passed the outer tensors that it reads.

use std::collections::BTreeSet;

use armnn_plugin_api::ops::{BinaryFunction, Comparison};
use armnn_plugin_api::{DataType, Op, TensorId, TensorInfo};

use super::graph::{Named, Scope};
use super::ops::Operator;
use super::{Result, damaged, proto};
use crate::Model;
use crate::model::{Input, LowerError, Lowering, ModelBuilder, Operation, ValueId};

type Lowered = std::result::Result<TensorId, LowerError>;

/// Adds a step with one output.
fn step(
    builder: &mut ModelBuilder,
    name: &str,
    inputs: impl IntoIterator<Item: Into<Option<ValueId>>>,
    lower: impl Fn(&mut Lowering<'_>) -> Lowered + Send + Sync + 'static,
) -> ValueId {
    builder.lower(Operation::new(name, "Loop", inputs, 1), move |graph| Ok(vec![lower(graph)?]))[0]
}

/// A step that gives its input as a scalar of this type, or else `default`.
fn scalar(
    builder: &mut ModelBuilder,
    name: &str,
    input: Option<ValueId>,
    data_type: DataType,
    default: f64,
) -> ValueId {
    step(builder, name, [input], move |graph| {
        let value = graph.optional_input(0).map_or_else(|| graph.scalar(data_type, default), Ok)?;
        let value = graph.cast(value, data_type)?;
        Ok(graph.reshape(value, &[])?)
    })
}

fn any_inputs(builder: &mut ModelBuilder, count: usize) -> Vec<ValueId> {
    (0..count).map(|index| builder.input(Input::any(format!("input_{index}")))).collect()
}

fn finish(builder: ModelBuilder, outputs: Vec<ValueId>) -> Model {
    builder.finish(outputs.into_iter().enumerate().map(|(index, value)| (index.to_string(), value)))
}

/// Every name that a graph, or one within it, reads.
fn names_read<'a>(graph: &'a proto::Graph, names: &mut BTreeSet<&'a str>) {
    names.extend(graph.outputs.iter().map(|output| output.name.as_str()));
    for node in &graph.nodes {
        names.extend(node.inputs.iter().map(String::as_str));
        node.attributes
            .iter()
            .filter_map(|attribute| attribute.graph.as_deref())
            .for_each(|inner| names_read(inner, names));
    }
}

/// The outer tensors that some graphs read.
struct Captured<'a> {
    constants: Vec<(&'a str, Named)>,
    names: Vec<&'a str>,
    values: Vec<ValueId>,
}

impl Scope<'_> {
    pub(super) fn add_control(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        name: &str,
        operator: &Operator,
        declared: &[Option<TensorInfo>],
    ) -> Result<Vec<ValueId>> {
        let graph = |key: &str| {
            operator
                .attribute(key)
                .and_then(|attribute| attribute.graph.as_deref())
                .ok_or_else(|| damaged(format!("`{name}` has no `{key}`")))
        };
        let inputs = self.inputs(builder, node)?;
        let required = |inputs: &[Option<ValueId>]| {
            inputs
                .iter()
                .copied()
                .collect::<Option<Vec<_>>>()
                .ok_or_else(|| damaged(format!("`{name}` lacks an input")))
        };
        match &*node.operator {
            "If" => {
                let branches = [graph("then_branch")?, graph("else_branch")?];
                let captured = self.capture(&branches);
                let [then, otherwise] = branches.map(|branch| {
                    let mut inner = ModelBuilder::new();
                    let values = any_inputs(&mut inner, captured.values.len());
                    self.add_nested(&mut inner, branch, &[], &captured, &values).map(|outputs| finish(inner, outputs))
                });
                let inputs = required(&inputs)?.into_iter().take(1).chain(captured.values);
                Ok(builder.branch(Operation::new(name, "If", inputs, declared.len()), then?, otherwise?))
            }
            "Loop" => {
                let optional = |index: usize| inputs.get(index).copied().flatten();
                let head = [
                    scalar(builder, name, optional(0), DataType::I64, f64::MAX),
                    scalar(builder, name, optional(1), DataType::Bool, 1.0),
                ];
                let (carried, obeys) = (required(inputs.get(2..).unwrap_or_default())?, optional(1).is_some());
                self.add_loop(
                    builder,
                    name,
                    graph("body")?,
                    head,
                    [&carried, &[]],
                    |_, [count, going], carried, _| [&[count, going], carried].concat(),
                    Some(obeys),
                )
            }
            _ => self.add_scan(builder, name, graph("body")?, operator, &required(&inputs)?),
        }
    }

    fn capture<'g>(&self, graphs: &[&'g proto::Graph]) -> Captured<'g> {
        let mut read = BTreeSet::new();
        graphs.iter().for_each(|graph| names_read(graph, &mut read));
        let mut captured = Captured { constants: Vec::new(), names: Vec::new(), values: Vec::new() };
        for (name, named) in
            read.into_iter().filter(|name| !name.is_empty()).filter_map(|name| Some((name, self.names.get(name)?)))
        {
            if let Named { value: Some(value), constant: None } = *named {
                captured.names.push(name);
                captured.values.push(value);
            } else {
                captured.constants.push((name, Named { value: None, ..named.clone() }));
            }
        }
        captured
    }

    /// Adds a graph to another model, in which `values` stand for the captured ones.
    fn add_nested(
        &self,
        builder: &mut ModelBuilder,
        graph: &proto::Graph,
        inputs: &[ValueId],
        captured: &Captured<'_>,
        values: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        if graph.inputs.len() < inputs.len() {
            return Err(damaged(format!(
                "a nested graph has {} inputs, and is given {}",
                graph.inputs.len(),
                inputs.len()
            )));
        }
        let mut scope = self.inner()?;
        scope.names.extend(captured.constants.iter().map(|(name, named)| (name.to_string(), named.clone())));
        captured.names.iter().zip(values).for_each(|(name, &value)| scope.bind(name, value));
        graph.inputs.iter().zip(inputs).for_each(|(input, &value)| scope.bind(&input.name, value));
        scope.add_graph(builder, graph)
    }

    /// A loop of at most `limit` turns while `going`, which gives its carried values and then its stacked ones.
    ///
    /// `arguments` makes the body's inputs of the turn's count, `going`, and the carried and fixed values. With
    /// `condition`, the body's first output is the next `going`, which counts only if that is true.
    #[allow(clippy::too_many_arguments)]
    fn add_loop(
        &self,
        builder: &mut ModelBuilder,
        name: &str,
        graph: &proto::Graph,
        [limit, going]: [ValueId; 2],
        [carried, fixed]: [&[ValueId]; 2],
        arguments: impl FnOnce(&mut ModelBuilder, [ValueId; 2], &[ValueId], &[ValueId]) -> Vec<ValueId>,
        condition: Option<bool>,
    ) -> Result<Vec<ValueId>> {
        let captured = self.capture(&[graph]);
        let all = [&[scalar(builder, name, None, DataType::I64, 0.0), limit, going], carried, fixed, &captured.values]
            .concat();
        let (first_fixed, first_captured) = (3 + carried.len(), 3 + carried.len() + fixed.len());

        let mut test = ModelBuilder::new();
        let state = any_inputs(&mut test, all.len());
        let goes_on = step(&mut test, name, state[..3].to_vec(), |graph| {
            let [count, limit, going] = graph.inputs()?;
            let within = graph.compare(Comparison::Less, count, limit)?;
            Ok(graph.binary(BinaryFunction::And, within, going)?)
        });

        let mut body = ModelBuilder::new();
        let mut state = any_inputs(&mut body, all.len());
        let inputs =
            arguments(&mut body, [state[0], state[2]], &state[3..first_fixed], &state[first_fixed..first_captured]);
        let results = self.add_nested(&mut body, graph, &inputs, &captured, &state[first_captured..])?;
        let first_result = usize::from(condition.is_some());
        let (next, stacked) = results
            .get(first_result..)
            .and_then(|results| results.split_at_checked(carried.len()))
            .ok_or_else(|| damaged(format!("the body of `{name}` has too few outputs")))?;
        state[0] = step(&mut body, name, [state[0]], |graph| {
            let count = graph.input(0)?;
            Ok(graph.binary_scalar(BinaryFunction::Add, count, 1.0)?)
        });
        if condition == Some(true) {
            state[2] = scalar(&mut body, name, Some(results[0]), DataType::Bool, 1.0);
        }
        state[3..first_fixed].copy_from_slice(next);
        for (&value, output) in stacked.iter().zip(&graph.outputs[first_result + carried.len()..]) {
            // A loop of no turns has only this to go by.
            let declared = output
                .as_input()
                .ok()
                .map(|input| TensorInfo::new(input.element, input.default_shape.unwrap_or_default()));
            declared.into_iter().for_each(|info| body.declare(value, info));
        }

        let operation = Operation::new(name, "Loop", all.iter().copied(), all.len() + stacked.len());
        let results = builder.repeat(operation, finish(test, vec![goes_on]), finish(body, [&state, stacked].concat()));
        Ok([&results[3..first_fixed], &results[all.len()..]].concat())
    }

    fn add_scan(
        &self,
        builder: &mut ModelBuilder,
        name: &str,
        graph: &proto::Graph,
        operator: &Operator,
        inputs: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let count =
            usize::try_from(operator.int("num_scan_inputs", 0)).ok().filter(|count| (1..=inputs.len()).contains(count));
        let (carried, scanned) =
            inputs.split_at(inputs.len() - count.ok_or_else(|| damaged(format!("`{name}` scans no input")))?);
        let setting =
            |key: &str, index: usize| operator.ints(key).and_then(|list| list.get(index).copied()).unwrap_or(0);
        // An input is turned so that its steps run forwards along its first axis, and an output the other way.
        let turn = |builder: &mut ModelBuilder, value: ValueId, side: &str, index: usize| {
            let (axis, backwards) =
                (setting(&format!("scan_{side}_axes"), index), setting(&format!("scan_{side}_directions"), index) != 0);
            let is_input = side == "input";
            step(builder, name, [value], move |graph| {
                let value = graph.input(0)?;
                let axis = graph.axis(axis, graph.shape(value).rank())?;
                let (from, to) = if is_input { (axis, 0) } else { (0, axis) };
                let value = if backwards { graph.reverse(value, &[from])? } else { value };
                Ok(graph.move_axis(value, from, to)?)
            })
        };
        let scanned: Vec<_> =
            scanned.iter().enumerate().map(|(index, &value)| turn(builder, value, "input", index)).collect();
        let length = step(builder, name, [scanned[0]], |graph| {
            let length = graph.shape(graph.input(0)?)[0];
            Ok(graph.scalar(DataType::I64, length as f64)?)
        });
        let arguments =
            |body: &mut ModelBuilder, [count, _]: [ValueId; 2], carried: &[ValueId], scanned: &[ValueId]| {
                let slice = |&whole: &ValueId| {
                    step(body, name, [whole, count], |graph| {
                        let inputs = graph.inputs::<2>()?;
                        Ok(graph.add(Op::Gather { axis: 0, batch_dims: 0 }, inputs)?)
                    })
                };
                carried.iter().copied().chain(scanned.iter().map(slice)).collect()
            };
        let going = scalar(builder, name, None, DataType::Bool, 1.0);
        let mut results = self.add_loop(builder, name, graph, [length, going], [carried, &scanned], arguments, None)?;
        for (index, result) in results[carried.len()..].iter_mut().enumerate() {
            *result = turn(builder, *result, "output", index);
        }
        Ok(results)
    }
}
