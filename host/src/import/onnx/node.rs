//! Makes a step of the model from one node, or records why it cannot be taken.

use std::sync::Arc;

use armnn_plugin_api::{Constant, DataType, TensorInfo};
use prost::Message;

use super::control::Control;
use super::custom::Custom;
use super::flex::FlexAttention;
use super::graph::{Declared, Known, Named, Scope};
use super::ops::{self, NEWEST_ML_OPSET, NEWEST_OPSET, Operator};
use super::options::{Attributes, Options, Problem, StoredTensor, Value, options};
use super::sequence::SequenceOperator;
use super::weights::BlockStep;
use super::{File, Result, proto};
use crate::model::{Action, MapKeys, ModelBuilder, Operation, Padding, ValueId};
use crate::{Refusal, UnsupportedNode};

const STANDARD_DOMAIN: &str = "ai.onnx";
const ML_DOMAIN: &str = "ai.onnx.ml";

/// All that a node's lowering follows from, besides its inputs.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Likeness {
    Node {
        domain: String,
        operator: String,
        opset: i64,
        attributes: Vec<Vec<u8>>,
        wanted_outputs: Vec<bool>,
    },
    Blocks(BlockStep),
}

/// What a node turns out to be.
enum Meaning {
    Constant(StoredTensor),
    /// Another name for its input.
    Identity,
    Control(Control),
    Sequence(SequenceOperator),
    FlexAttention(FlexAttention),
    ZipMap(MapKeys),
    Custom(Custom),
    Step {
        action: Action,
        padding: Padding,
    },
}

impl Scope<'_> {
    pub(super) fn add_node(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        name: String,
        declared: &Declared<'_>,
    ) -> Result<()> {
        let domain = full_name(&node.domain);
        let opset = self
            .opsets
            .iter()
            .find(|own| full_name(&own.domain) == domain)
            .map_or(0, |own| own.version);
        let given = self.attributes(node);
        let likeness = self.file.likeness(node, opset, &given);
        let has_string_labels = domain == ML_DOMAIN
            && node.operator.ends_with("Classifier")
            && given.iter().any(|attribute| {
                attribute.name == "classlabels_strings" && !attribute.texts.is_empty()
            });
        let values = given
            .iter()
            .map(|attribute| Ok((attribute.name.clone(), self.file.value(attribute)?)));
        let attributes = Attributes::new(opset, values.collect::<Result<_>>()?);
        let refusal = |reason: String| UnsupportedNode {
            name: name.clone(),
            operator: node.operator.clone(),
            description: format!("{} of domain {domain}, opset {opset}", node.operator),
            refusals: vec![Refusal::new(None, reason)],
        };

        let meaning = decode(node, opset, attributes).or_else(|problem| {
            if !matches!(problem, Problem::UnknownOperator) || domain.starts_with(STANDARD_DOMAIN) {
                return Err(problem);
            }
            let custom = Custom::new(
                format!("{domain}.{} (opset {opset})", node.operator),
                node,
                given.clone(),
                declared,
            )?;
            self.file
                .custom
                .borrow_mut()
                .push(refusal("only a plugin could run it".into()));
            Ok(Meaning::Custom(custom))
        });
        let meaning = meaning.unwrap_or_else(|problem| {
            self.file
                .unsupported
                .borrow_mut()
                .push(refusal(problem.to_string()));
            // The import will fail. This only lets it go on, to find the other such nodes.
            Meaning::Step {
                action: Action::Lower(Box::new(|_| Ok(Vec::new()))),
                padding: Padding::None,
            }
        });
        let first_input = node.inputs.first().map_or("", String::as_str);
        let named = |values: Vec<ValueId>| values.into_iter().map(Named::from).collect();
        let mut results: Vec<Named> = match meaning {
            Meaning::Constant(tensor) => vec![Known::Constant(tensor).into()],
            Meaning::Identity => vec![self.named(first_input)?.clone()],
            Meaning::ZipMap(keys) => {
                vec![Known::Maps(self.value(builder, first_input)?, keys).into()]
            }
            Meaning::Sequence(operator) => {
                self.add_sequence_node(builder, node, &name, operator)?
            }
            Meaning::Control(control) => named(self.add_control(builder, node, &name, &control)?),
            Meaning::FlexAttention(options) => vec![
                self.add_flex_attention(builder, node, &name, options)?
                    .into(),
            ],
            Meaning::Custom(custom) => named(self.add_custom(builder, node, &name, custom)?),
            Meaning::Step { action, padding } => {
                let (action, likeness, inputs) = match self.block_step(builder, node, &given)? {
                    Some((step, inputs)) => {
                        let likeness = self.file.number(Likeness::Blocks(step));
                        (step.action(), Some(likeness), inputs)
                    }
                    None => (action, likeness, self.inputs(builder, node)?),
                };
                if node.operator == "DequantizeLinear" {
                    self.note_dequantized(node, &given);
                }
                let operation = Operation::new(&name, &node.operator, inputs, node.outputs.len());
                named(builder.push_step(operation.alike(likeness).taking(padding), action))
            }
        };
        if let Some(labels) = results.first_mut().filter(|_| has_string_labels) {
            *labels = Known::StringLabels.into();
        }
        for (output, result) in node.outputs.iter().zip(results) {
            let info = declared
                .by_name
                .get(output.as_str())
                .and_then(|value| value.fixed());
            if let (Some(value), Some(info)) = (result.value, info) {
                builder.declare(value, info);
            }
            self.names.insert(output.clone(), result);
        }
        Ok(())
    }
}

fn full_name(domain: &str) -> &str {
    if domain.is_empty() {
        STANDARD_DOMAIN
    } else {
        domain
    }
}

fn decode(
    node: &proto::Node,
    opset: i64,
    mut attributes: Attributes,
) -> std::result::Result<Meaning, Problem> {
    let wanted = node
        .outputs
        .iter()
        .map(|output| !output.is_empty())
        .collect();
    let operator = Operator {
        name: node.operator.clone(),
        opset,
        wanted,
    };
    let input_count = node
        .inputs
        .iter()
        .rposition(|input| !input.is_empty())
        .map_or(0, |last| last + 1);
    let definition = match full_name(&node.domain) {
        STANDARD_DOMAIN => ops::standard(&node.operator),
        "com.microsoft" => ops::microsoft(&node.operator),
        ML_DOMAIN => ops::ml(&node.operator),
        _ => None,
    };
    let meaning = match definition {
        Some(definition) => Meaning::Step {
            padding: definition.padding(),
            action: definition.bind(operator, input_count, &mut attributes)?,
        },
        None if full_name(&node.domain) == STANDARD_DOMAIN => {
            let meaning = match node.operator.as_str() {
                "Constant" => Meaning::Constant(
                    ConstantOptions::decode(&mut attributes)?.tensor(&attributes)?,
                ),
                "Identity" => Meaning::Identity,
                name => match Control::decode(name, &mut attributes) {
                    Some(control) => Meaning::Control(control?),
                    None => Meaning::Sequence(SequenceOperator::decode(
                        name,
                        input_count,
                        &mut attributes,
                    )?),
                },
            };
            attributes.require_opset(1..=NEWEST_OPSET)?;
            meaning
        }
        None if node.domain == ML_DOMAIN && node.operator == "ZipMap" => {
            attributes.require_opset(1..=NEWEST_ML_OPSET)?;
            let options = ZipMap::decode(&mut attributes)?;
            Meaning::ZipMap(if options.classlabels_strings.is_empty() {
                MapKeys::Integers(options.classlabels_int64s)
            } else {
                MapKeys::Strings(options.classlabels_strings)
            })
        }
        None if node.domain == "ai.onnx.preview" && node.operator == "FlexAttention" => {
            attributes.require_opset(1..=1)?;
            Meaning::FlexAttention(FlexAttention::decode(&mut attributes)?)
        }
        None => return Err(Problem::UnknownOperator),
    };
    attributes.finish()?;
    Ok(meaning)
}

options! {
    struct ConstantOptions {
        value: Option<StoredTensor>,
        sparse_value: Option<StoredTensor>,
        value_float: Option<f32>,
        value_floats: Option<Vec<f32>>,
        value_int: Option<i64>,
        value_ints: Option<Vec<i64>>,
    }

    /// The labels are the maps' keys. A run gives only their values, in the same order.
    struct ZipMap {
        classlabels_int64s: Vec<i64> = Vec::new(),
        classlabels_strings: Vec<String> = Vec::new(),
    }
}

impl ConstantOptions {
    /// `others` may hold a value of a kind that is not implemented, which is then the better message.
    fn tensor(self, others: &Attributes) -> std::result::Result<StoredTensor, Problem> {
        let given = [
            self.value,
            self.sparse_value,
            self.value_float.map(|value| {
                (
                    TensorInfo::new(DataType::F32, []),
                    Constant::from_slice(&[value]),
                )
            }),
            self.value_floats.map(|list| {
                (
                    TensorInfo::new(DataType::F32, [list.len()]),
                    Constant::from_slice(&list),
                )
            }),
            self.value_int.map(|value| {
                (
                    TensorInfo::new(DataType::I64, []),
                    Constant::from_slice(&[value]),
                )
            }),
            self.value_ints.map(|list| {
                (
                    TensorInfo::new(DataType::I64, [list.len()]),
                    Constant::from_slice(&list),
                )
            }),
        ];
        others.finish()?;
        let given: Vec<_> = given.into_iter().flatten().collect();
        let [tensor] = given.try_into().map_err(|_| Problem::NoSingleValue)?;
        Ok(tensor)
    }
}

impl File<'_> {
    /// The same number for all nodes that lower alike, or `None` if the attributes are too long to be worth comparing.
    fn likeness(
        &self,
        node: &proto::Node,
        opset: i64,
        given: &[proto::Attribute],
    ) -> Option<usize> {
        const LONGEST_ATTRIBUTE: usize = 1 << 10;
        let encode = |attribute: &proto::Attribute| {
            (attribute.encoded_len() <= LONGEST_ATTRIBUTE).then(|| attribute.encode_to_vec())
        };
        let likeness = Likeness::Node {
            domain: node.domain.clone(),
            operator: node.operator.clone(),
            opset,
            attributes: given.iter().map(encode).collect::<Option<_>>()?,
            wanted_outputs: node.outputs.iter().map(|name| !name.is_empty()).collect(),
        };
        Some(self.number(likeness))
    }

    fn number(&self, likeness: Likeness) -> usize {
        let mut known = self.likenesses.borrow_mut();
        let next = known.len();
        *known.entry(likeness).or_insert(next)
    }

    fn value(&self, attribute: &proto::Attribute) -> Result<Value> {
        use proto::AttributeKind as Kind;
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        Ok(
            match (attribute.value_kind(), &attribute.tensor, &attribute.graph) {
                (Some(Kind::Float), ..) => Value::Float(attribute.float.unwrap_or(0.0)),
                (Some(Kind::Int), ..) => Value::Int(attribute.int.unwrap_or(0)),
                (Some(Kind::Text), ..) => Value::Text(text(&attribute.text)),
                (Some(Kind::Tensor), Some(tensor), _) => {
                    // Lowerings read their attributes, so these stay in memory.
                    Value::Tensor(self.loaded_tensor(tensor)?)
                }
                (Some(Kind::Sparse), ..) => match &attribute.sparse {
                    Some(sparse) => Value::Tensor(self.sparse_tensor(sparse)?),
                    None => Value::Other,
                },
                (Some(Kind::Graph), _, Some(graph)) => {
                    Value::Graph(Arc::new(proto::Graph::clone(graph)))
                }
                (Some(Kind::Floats), ..) => Value::Floats(attribute.floats.clone()),
                (Some(Kind::Ints), ..) => Value::Ints(attribute.ints.clone()),
                (Some(Kind::Texts), ..) => Value::Texts(attribute.texts.iter().map(text).collect()),
                _ => Value::Other,
            },
        )
    }
}
