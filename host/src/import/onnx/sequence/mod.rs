//! Sequences and optionals.
//!
//! While the importer knows a sequence's elements, it evaluates the sequence operators itself, and
//! only tensors reach the model. After a non-constant position, a branch or a loop, the sequence
//! becomes a run-time value, which `host` handles.

mod host;
mod join;
mod map;
mod split;

use std::rc::Rc;

use armnn_plugin_api::{Constant, DataType, TensorInfo};
use join::Join;
use map::Map;
use split::Split;

use super::control::required;
use super::graph::{Known, Named, Scope};
use super::ops::NEWEST_OPSET;
use super::options::{Attributes, Inert, Options, Problem, options};
use super::{Result, proto};
use crate::Tensor;
use crate::model::{Content, ModelBuilder, Operation, ValueId};

/// Each change to a known sequence copies its list. Once a file has copied this many elements in
/// all, further sequences are left to the host.
const MAX_ELEMENTS_LISTED: usize = 1 << 24;

options! {
    /// A sequence or an optional has the type of what is put into it.
    struct Empty {
        _dtype: Inert,
    }

    struct Optional {
        _type: Inert,
    }
}

pub(super) enum SequenceOperator {
    Empty,
    Construct,
    At,
    Insert,
    Erase,
    Length,
    Split(Split),
    Join(Join),
    Map(Map),
    Optional,
    GetElement,
    HasElement,
}

impl SequenceOperator {
    pub(super) fn decode(
        operator: &str,
        input_count: usize,
        attributes: &mut Attributes,
    ) -> std::result::Result<Self, Problem> {
        let (first_opset, most, decoded) = match operator {
            "SequenceEmpty" => (11, 0, Empty::decode(attributes).map(|_| Self::Empty)),
            "SequenceConstruct" => (11, usize::MAX, Ok(Self::Construct)),
            "SequenceAt" => (11, 2, Ok(Self::At)),
            "SequenceInsert" => (11, 3, Ok(Self::Insert)),
            "SequenceErase" => (11, 2, Ok(Self::Erase)),
            "SequenceLength" => (11, 1, Ok(Self::Length)),
            "SplitToSequence" => (11, 2, Split::decode(attributes).map(Self::Split)),
            "ConcatFromSequence" => (11, 1, Join::decode(attributes).map(Self::Join)),
            "SequenceMap" => (17, usize::MAX, Map::decode(attributes).map(Self::Map)),
            "Optional" => (15, 1, Optional::decode(attributes).map(|_| Self::Optional)),
            "OptionalGetElement" => (15, 1, Ok(Self::GetElement)),
            "OptionalHasElement" => (15, 1, Ok(Self::HasElement)),
            _ => return Err(Problem::UnknownOperator),
        };
        attributes.require_opset(first_opset..=NEWEST_OPSET)?;
        if input_count > most {
            return Err(Problem::Inputs {
                found: input_count,
                most,
            });
        }
        decoded
    }
}

/// A sequence whose elements the importer knows, so that it has needed no step so far.
#[derive(Clone)]
pub(super) struct KnownSequence {
    /// The name of the node that made it.
    node: String,
    elements: Elements,
}

#[derive(Clone)]
enum Elements {
    Listed(Rc<[ValueId]>),
    /// The parts of a tensor, whose number follows from its shape. `inputs` are the tensor and the optional sizes.
    Parts {
        split: Split,
        inputs: [Option<ValueId>; 2],
    },
}

impl KnownSequence {
    /// Adds the step that makes it a value of the model.
    pub(super) fn materialize(&self, builder: &mut ModelBuilder) -> ValueId {
        match self.elements.clone() {
            Elements::Listed(values) => host::step(
                builder,
                &self.node,
                "SequenceConstruct",
                values.iter().copied(),
                host::construct,
            ),
            Elements::Parts { split, inputs } => host::step(
                builder,
                &self.node,
                "SplitToSequence",
                inputs,
                move |call| split.compute(call),
            ),
        }
    }
}

/// The index for a position among `len` elements, where a negative one counts from the end. It is below `end`.
fn index(position: i64, len: usize, end: usize) -> Option<usize> {
    let index = if position < 0 {
        position.checked_add_unsigned(len as u64)?
    } else {
        position
    };
    usize::try_from(index).ok().filter(|&index| index < end)
}

fn known(node: &str, elements: Elements) -> Named {
    Known::Sequence(KnownSequence {
        node: node.into(),
        elements,
    })
    .into()
}

fn listed(node: &str, values: Vec<ValueId>) -> Named {
    known(node, Elements::Listed(values.into()))
}

fn constant(data_type: DataType, data: Constant) -> Named {
    Known::Constant((TensorInfo::new(data_type, []), data)).into()
}

impl Scope<'_> {
    pub(super) fn add_sequence_node(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        name: &str,
        operator: SequenceOperator,
    ) -> Result<Vec<Named>> {
        use SequenceOperator::*;
        if let Map(map) = &operator {
            return self.add_map(builder, node, name, map);
        }
        if let Some(result) = self.follow(builder, node, name, &operator)? {
            return Ok(vec![result]);
        }
        let inputs = self.inputs(builder, node)?;
        let compute = move |call: &host::Call<'_>| match &operator {
            At => host::at(call),
            Insert => host::insert(call),
            Erase => host::erase(call),
            Length => host::length(call),
            Join(join) => join.compute(call),
            HasElement => host::has_element(call),
            // These have no input here. With one, `follow` would have handled them.
            Optional | GetElement => Ok(Content::EmptyOptional),
            Empty | Construct | Split(_) | Map(_) => unreachable!("these are added above"),
        };
        Ok(vec![
            host::step(builder, name, &node.operator, inputs, compute).into(),
        ])
    }

    /// The result of a node, if it needs no step of the host. A position out of range is left for the run to report,
    /// since the node may be in a branch that is never taken.
    fn follow(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        name: &str,
        operator: &SequenceOperator,
    ) -> Result<Option<Named>> {
        use SequenceOperator::*;
        let first = self
            .input_name(node, 0)
            .map(|input| self.named(input).cloned())
            .transpose()?;
        let elements = self.elements(node, 0);
        let operation = |inputs: &[Option<ValueId>]| {
            Operation::new(name, &node.operator, inputs.iter().copied(), 1)
        };
        Ok(match (operator, elements) {
            (Empty | Construct, _) => {
                let values = required(name, &self.inputs(builder, node)?)?;
                Some(listed(name, values))
            }
            (Split(split), _) => Some(self.add_split(builder, node, name, split.clone())?),
            (Optional | GetElement, _) => first,
            (HasElement, _) => {
                let is_given = |named: &Named| {
                    named.known.is_some()
                        || named
                            .value
                            .is_some_and(|value| builder.is_always_tensor(value))
                };
                let has_element = first
                    .as_ref()
                    .map_or(Some(false), |named| is_given(named).then_some(true));
                has_element.map(|has_element| {
                    constant(
                        DataType::Bool,
                        Constant::from_slice(&[u8::from(has_element)]),
                    )
                })
            }
            (At, Some(Elements::Listed(values))) => {
                let index = self
                    .position(node, 1)
                    .and_then(|position| index(position, values.len(), values.len()));
                index.map(|index| values[index].into())
            }
            (At, Some(Elements::Parts { split, inputs })) => {
                self.position(node, 1).map(|position| {
                    builder.lower(operation(&inputs), move |graph| {
                        split.lower_at(graph, position)
                    })[0]
                        .into()
                })
            }
            (Insert, Some(Elements::Listed(values))) if self.may_list(values.len()) => {
                let position = self
                    .input_name(node, 2)
                    .map_or(Some(values.len() as i64), |_| self.position(node, 2));
                let index =
                    position.and_then(|position| index(position, values.len(), values.len() + 1));
                let inserted = index.zip(self.input(builder, node, 1)?);
                inserted.map(|(index, new)| {
                    listed(name, [&values[..index], &[new], &values[index..]].concat())
                })
            }
            (Erase, Some(Elements::Listed(values))) if self.may_list(values.len()) => {
                let position = self
                    .input_name(node, 1)
                    .map_or(Some(-1), |_| self.position(node, 1));
                let index =
                    position.and_then(|position| index(position, values.len(), values.len()));
                index.map(|index| listed(name, [&values[..index], &values[index + 1..]].concat()))
            }
            (Length, Some(Elements::Listed(values))) => Some(constant(
                DataType::I64,
                Constant::from_slice(&[values.len() as i64]),
            )),
            (Length, Some(Elements::Parts { split, inputs })) => Some(
                builder.lower(operation(&inputs), move |graph| split.lower_length(graph))[0].into(),
            ),
            (Join(join), Some(Elements::Listed(values))) if self.may_list(values.len()) => {
                let join = join.clone();
                let operation = Operation::new(name, &node.operator, values.iter().copied(), 1);
                Some(builder.lower(operation, move |graph| join.lower(graph))[0].into())
            }
            _ => None,
        })
    }

    fn add_split(
        &mut self,
        builder: &mut ModelBuilder,
        node: &proto::Node,
        name: &str,
        split: Split,
    ) -> Result<Named> {
        let inputs = [self.input(builder, node, 0)?, self.input(builder, node, 1)?];
        if let Some(&[count]) = self
            .constant_input(node, 1)
            .as_ref()
            .map(|sizes| &*sizes.info().shape)
            && self.may_list(count)
        {
            let operation = Operation::new(name, &node.operator, inputs, count);
            let values = builder.lower(operation, move |graph| split.lower_all(graph));
            return Ok(listed(name, values));
        }
        Ok(known(name, Elements::Parts { split, inputs }))
    }

    /// Charges a copy of `len` values against [`MAX_ELEMENTS_LISTED`], and says whether it is
    /// allowed.
    fn may_list(&self, len: usize) -> bool {
        let total = &self.file.elements_listed;
        total.set(total.get().saturating_add(len));
        total.get() <= MAX_ELEMENTS_LISTED
    }

    fn known_input(&self, node: &proto::Node, index: usize) -> Option<&Known> {
        self.names
            .get(self.input_name(node, index)?)?
            .known
            .as_ref()
    }

    fn elements(&self, node: &proto::Node, index: usize) -> Option<Elements> {
        let Known::Sequence(sequence) = self.known_input(node, index)? else {
            return None;
        };
        Some(sequence.elements.clone())
    }

    fn constant_input(&self, node: &proto::Node, index: usize) -> Option<Tensor> {
        let Known::Constant((info, data)) = self.known_input(node, index)? else {
            return None;
        };
        Tensor::from_bytes(info.clone(), data.load().ok()?.bytes()).ok()
    }

    /// An input that is a constant position.
    fn position(&self, node: &proto::Node, index: usize) -> Option<i64> {
        host::position(&self.constant_input(node, index)?.view()).ok()
    }
}
