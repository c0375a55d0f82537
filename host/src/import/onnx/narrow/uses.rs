//! Tracks narrow tensors through a file, before any node is imported.
//!
//! Lowerings see only carrier types. So this pass adds an attribute to each conversion that gives
//! the narrow type of its result. It refuses a narrow tensor wherever a lowering would mistake the
//! carrier for the real type.

use foldhash::{HashMap, HashSet};

use super::Narrow;
use crate::ImportError;
use crate::import::onnx::order::topological_order;
use crate::import::onnx::tensor::unsupported;
use crate::import::onnx::{Result, proto};

/// The attribute that the struct `Narrowing` reads.
const RESULT_ATTRIBUTE: &str = "narrow result";
/// The attribute that tells a node which dequantizes its first input the narrow type of that input.
pub(in crate::import::onnx) const INPUT_ATTRIBUTE: &str = "narrow input";

/// The operators whose result consists of elements of their first input.
const MOVEMENTS: [&str; 8] = [
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];

pub(in crate::import::onnx) fn resolve(model: &mut proto::Model) -> Result<()> {
    let functions = model
        .functions
        .iter()
        .map(|function| (function.domain.clone(), function.name.clone()))
        .collect();
    let root = Types {
        functions: &functions,
        outer: None,
        own: HashMap::default(),
    };
    for function in &mut model.functions {
        if let Some((default, code)) = function
            .defaults
            .iter()
            .find_map(|own| Some((own, tensor_code(own)?)))
        {
            return Err(misuse(
                &default.name,
                code,
                format_args!("an attribute of the function `{}`", function.name),
            ));
        }
        root.inner()
            .body(&mut function.nodes, function.outputs.iter())?;
    }
    model
        .graph
        .iter_mut()
        .try_for_each(|graph| root.inner().graph(graph))
}

/// The code of a narrow type.
#[derive(Clone, Copy)]
struct Code(i64);

impl Code {
    fn new(code: impl Into<i64>) -> Option<Self> {
        Some(Self(code.into())).filter(|code| Narrow::from_code(code.0).is_some())
    }
}

fn misuse(tensor: &str, code: Code, place: impl std::fmt::Display) -> ImportError {
    let narrow = Narrow::from_code(code.0).expect("a `Code` is of a narrow type");
    unsupported(
        tensor,
        format!(
            "{narrow} tensors are only converted and moved within a graph, and this is {place}"
        ),
    )
}

fn tensor_code(attribute: &proto::Attribute) -> Option<Code> {
    let sparse = attribute
        .sparse
        .as_ref()
        .and_then(|sparse| sparse.values.as_ref());
    attribute
        .tensor
        .as_deref()
        .into_iter()
        .chain(sparse)
        .find_map(|tensor| Code::new(tensor.data_type))
}

/// The types of the names in one graph or function.
struct Types<'a> {
    /// The domain and name of each function of the model.
    functions: &'a HashSet<(String, String)>,
    outer: Option<&'a Types<'a>>,
    /// The tensors of this scope, with `None` for those that are not narrow.
    own: HashMap<String, Option<Code>>,
}

impl Types<'_> {
    fn inner(&self) -> Types<'_> {
        Types {
            functions: self.functions,
            outer: Some(self),
            own: HashMap::default(),
        }
    }

    fn get(&self, name: &str) -> Option<Code> {
        self.own
            .get(name)
            .copied()
            .unwrap_or_else(|| self.outer?.get(name))
    }

    fn exists(&self, name: &str) -> bool {
        self.own.contains_key(name) || self.outer.is_some_and(|outer| outer.exists(name))
    }

    fn set(&mut self, name: &str, code: Option<Code>) {
        if !name.is_empty() {
            self.own.insert(name.into(), code);
        }
    }

    fn graph(mut self, graph: &mut proto::Graph) -> Result<()> {
        graph
            .inputs
            .iter()
            .for_each(|input| self.set(&input.name, None));
        let sparse = graph
            .sparse_initializers
            .iter()
            .filter_map(|sparse| sparse.values.as_ref());
        graph
            .initializers
            .iter()
            .chain(sparse)
            .for_each(|tensor| self.set(&tensor.name, Code::new(tensor.data_type)));
        self.body(
            &mut graph.nodes,
            graph.outputs.iter().map(|output| &output.name),
        )
    }

    fn body<'n>(
        mut self,
        nodes: &mut [proto::Node],
        mut outputs: impl Iterator<Item = &'n String>,
    ) -> Result<()> {
        for position in topological_order(nodes, |name| self.exists(name)) {
            let node = &mut nodes[position];
            for graph in node
                .attributes
                .iter_mut()
                .filter_map(|attribute| attribute.graph.as_deref_mut())
            {
                self.inner().graph(graph)?;
            }
            let result = self.node(node)?;
            for output in &node.outputs {
                self.set(output, result);
            }
        }
        outputs.try_for_each(|name| {
            self.get(name)
                .map_or(Ok(()), |code| Err(misuse(name, code, "an output")))
        })
    }

    /// Checks a node's inputs, and gives its result's type if that is narrow.
    fn node(&self, node: &mut proto::Node) -> Result<Option<Code>> {
        let is_built_in = matches!(node.domain.as_str(), "" | "ai.onnx" | "com.microsoft")
            && !self
                .functions
                .contains(&(node.domain.clone(), node.operator.clone()));
        let operator = if is_built_in {
            node.operator.as_str()
        } else {
            ""
        };
        let has = |name: &str| {
            node.attributes
                .iter()
                .any(|own| own.name == name && own.int.is_some_and(|int| int > 0))
        };
        // Without these attributes, the scale's type would be that of the result or of the division.
        let accepted: &[usize] = match operator {
            "DequantizeLinear" if has("output_dtype") => &[0, 1, 2],
            "DequantizeLinear" => &[0, 2],
            "GatherBlockQuantized" => &[0, 3],
            "QuantizeLinear" if has("precision") => &[1, 2],
            "QuantizeLinear" => &[2],
            "CastLike" => &[0, 1],
            "Cast" | "Shape" | "Size" => &[0],
            _ if MOVEMENTS.contains(&operator) => &[0],
            _ => &[],
        };
        for (index, name) in node
            .inputs
            .iter()
            .enumerate()
            .filter(|(index, _)| !accepted.contains(index))
        {
            if let Some(code) = self.get(name) {
                return Err(misuse(
                    name,
                    code,
                    format_args!("input {index} of a `{}`", node.operator),
                ));
            }
        }
        if let Some((attribute, code)) = node
            .attributes
            .iter()
            .find_map(|own| Some((own, tensor_code(own)?)))
        {
            return match operator {
                "Constant" | "ConstantOfShape" => Ok(Some(code)),
                _ => Err(misuse(
                    &attribute.name,
                    code,
                    format_args!("an attribute of a `{}`", node.operator),
                )),
            };
        }
        let input = |index: usize| self.get(node.inputs.get(index)?);
        let (type_attribute, like) = match operator {
            "Cast" => ("to", None),
            "CastLike" => (RESULT_ATTRIBUTE, input(1)),
            "QuantizeLinear" => ("output_dtype", input(2)),
            "DequantizeLinear" | "GatherBlockQuantized" => {
                mark(node, INPUT_ATTRIBUTE, input(0));
                return Ok(None);
            }
            _ => return Ok(input(0).filter(|_| MOVEMENTS.contains(&operator))),
        };
        Ok(mark_result(node, type_attribute, like))
    }
}

/// Marks a conversion with the narrow type of its result. That is the type in its `type_attribute`,
/// which is then removed, or else `like`.
fn mark_result(node: &mut proto::Node, type_attribute: &str, like: Option<Code>) -> Option<Code> {
    mark(node, RESULT_ATTRIBUTE, None);
    let is_narrow = |own: &mut proto::Attribute| {
        own.name == type_attribute && own.int.and_then(Code::new).is_some()
    };
    let given = node.attributes.extract_if(.., is_narrow).next();
    let code = given
        .and_then(|attribute| attribute.int)
        .map(Code)
        .or(like)?;
    mark(node, RESULT_ATTRIBUTE, Some(code));
    Some(code)
}

/// Gives a node one of our own attributes, or none, whatever the file said.
fn mark(node: &mut proto::Node, name: &str, code: Option<Code>) {
    node.attributes.retain(|attribute| attribute.name != name);
    node.attributes.extend(code.map(|code| proto::Attribute {
        name: name.into(),
        int: Some(code.0),
        ..Default::default()
    }));
}
