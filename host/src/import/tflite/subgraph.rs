//! Turns a subgraph's operators into the steps of a model.

use std::sync::Arc;

use armnn_plugin_api::{Constant, DataType, TensorInfo};
use foldhash::{HashMap, HashSet};

use super::flat::{Damage, Table, pick};
use super::ops::{Operator, code};
use super::options::Options;
use super::tensor::Declared;
use super::variables::{self, Variables};
use super::{File, Result, interface, regions, schema};
use crate::model::{Input, LowerError, ModelBuilder, Operation, Output, Signature, ValueId};
use crate::{ImportError, Model};

/// How deep subgraphs may nest. The limit also stops a subgraph that uses itself.
const MAX_DEPTH: usize = 32;

/// The model that a signature names, with the tensors of these indices as its outputs.
pub(super) fn main(
    file: &File<'_>,
    signature: &Signature,
    output_tensors: &[usize],
) -> Result<Model> {
    let mut target = Target {
        variables: Some(Variables::default()),
        ..Target::default()
    };
    let mut scope = Scope::new(file, signature.subgraph as i32, 0)?;
    for index in scope.table.numbers::<i32>(1)? {
        let (table, declared) = scope.tensor(index)?;
        let input = declared.input(
            table,
            interface::alias(&signature.inputs, index).unwrap_or(&declared.name),
        )?;
        scope.values.insert(index, target.builder.input(input));
    }
    let mut outputs = Vec::new();
    let indices: Vec<_> = (output_tensors.iter())
        .map(|&index| i32::try_from(index).unwrap_or(-1))
        .collect();
    for &index in &indices {
        let (table, declared) = scope.tensor(index)?;
        let name = interface::alias(&signature.outputs, index).unwrap_or(&declared.name);
        outputs.push(Output::like(declared.input(table, name)?));
    }
    let values = scope.add_steps(&mut target, &indices)?;
    Ok(target
        .builder
        .finish_declared(outputs.into_iter().zip(values)))
}

/// The model that is being built. A composite operator's subgraph is inlined into the model that
/// uses it.
#[derive(Default)]
struct Target {
    builder: ModelBuilder,
    /// Absent in a branch or a loop, which cannot keep state between runs.
    variables: Option<Variables>,
    /// Whether this is the subgraph that gives variables their first values.
    initialising: bool,
}

/// A model with `count` inputs that take whatever they are given. `add` adds its steps, and gives its outputs.
fn nested_model(
    count: usize,
    add: impl FnOnce(&mut Target, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<Model> {
    let mut target = Target::default();
    let inputs: Vec<_> = (0..count)
        .map(|index| target.builder.input(Input::any(format!("input_{index}"))))
        .collect();
    let outputs = add(&mut target, &inputs)?;
    Ok(target.builder.finish(
        outputs
            .into_iter()
            .enumerate()
            .map(|(index, value)| (index.to_string(), value)),
    ))
}

/// What all the two-way branches of one `STABLEHLO_CASE` share.
struct Case<'a> {
    name: &'a str,
    outputs: usize,
}

/// Adds an operator with a seed. Its generator's counter is recurrent state, so that each run draws new numbers.
fn add_seeded(
    target: &mut Target,
    name: String,
    operator: Operator,
    inputs: &[Option<ValueId>],
) -> Result<Vec<ValueId>> {
    if target.variables.is_none() {
        let reason = "a seed inside a branch or a loop is not implemented".into();
        return Err(ImportError::Unsupported {
            place: format!("{} `{name}`", operator.name),
            reason,
        });
    }
    let zero = target.builder.constant(
        &name,
        TensorInfo::new(DataType::U64, [1]),
        Constant::from_slice(&[0u64]),
    )?;
    let counter = target.builder.state(zero);
    let operation = Operation::new(name, &operator.name, [inputs, &[Some(counter)]].concat(), 2);
    let results = target.builder.compute(operation, move |inputs, limits| {
        operator.compute(inputs, limits)
    });
    target.builder.update_state(counter, results[1]);
    Ok(vec![results[0]])
}

/// One use of a subgraph.
struct Scope<'a> {
    file: &'a File<'a>,
    table: Table<'a>,
    tensors: Vec<Table<'a>>,
    depth: usize,
    /// What each tensor holds at the operator that is being read.
    values: HashMap<i32, ValueId>,
    constants: HashSet<i32>,
    /// The state behind each variable tensor.
    states: HashMap<i32, ValueId>,
    handles: HashMap<i32, variables::Name>,
}

impl<'a> Scope<'a> {
    fn new(file: &'a File<'a>, index: i32, depth: usize) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(Damage(format!("its subgraphs nest more than {MAX_DEPTH} deep")).into());
        }
        let table = *pick(&file.subgraphs, index, "subgraph")?;
        schema::SUBGRAPH.check(table)?;
        let tensors = table.tables(0)?;
        file.count_parts(tensors.len() + 1)?;
        let (values, constants, states, handles) = Default::default();
        Ok(Self {
            file,
            table,
            tensors,
            depth,
            values,
            constants,
            states,
            handles,
        })
    }

    fn tensor(&self, index: i32) -> Result<(Table<'a>, Declared)> {
        let table = *pick(&self.tensors, index, "tensor")?;
        Ok((table, Declared::read(table, index)?))
    }

    /// Adds the steps of another subgraph, which reads `inputs`, and gives its outputs.
    fn inline(
        &self,
        target: &mut Target,
        subgraph: i32,
        inputs: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let mut scope = Scope::new(self.file, subgraph, self.depth + 1)?;
        for (index, &value) in scope.table.numbers::<i32>(1)?.into_iter().zip(inputs) {
            let value = scope.as_declared(target, value, index)?;
            scope.values.insert(index, value);
        }
        let outputs = scope.table.numbers::<i32>(2)?;
        scope.add_steps(target, &outputs)
    }

    /// Relabels a value with a tensor's declared quantization. LiteRT copies the stored values into
    /// that tensor without rescaling them.
    fn as_declared(&self, target: &mut Target, value: ValueId, index: i32) -> Result<ValueId> {
        let (_, Declared { name, info, .. }) = self.tensor(index)?;
        if info.quantization().is_none() || info.data_type().size() > 2 {
            return Ok(value);
        }
        let element = info.element.clone();
        let copy = target.builder.lower(
            Operation::new(name, "a copy", [value], 1),
            move |lowering| {
                let input = lowering.input(0)?;
                let same_type = lowering.info(input).data_type() == element.data_type;
                Ok(vec![if same_type {
                    lowering.cast(input, element.clone())?
                } else {
                    input
                }])
            },
        );
        target.builder.declare(copy[0], info);
        Ok(copy[0])
    }

    /// Another subgraph as a model of its own, which takes whatever it is given.
    fn nested(&self, subgraph: i32) -> Result<Model> {
        let count = pick(&self.file.subgraphs, subgraph, "subgraph")?
            .numbers::<i32>(1)?
            .len();
        nested_model(count, |target, inputs| {
            self.inline(target, subgraph, inputs)
        })
    }

    /// Adds the branches of a `STABLEHLO_CASE` from number `first` on, as a balanced tree of two-way branches. The first
    /// input is the number of the branch to take.
    fn add_cases(
        &self,
        target: &mut Target,
        case: &Case<'_>,
        first: usize,
        branches: &[i32],
        inputs: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let (lower, upper) = match (branches, inputs) {
            ([], _) | (_, []) => {
                return Err(Damage(format!("`{}` lacks an index or a branch", case.name)).into());
            }
            (&[only], [_, operands @ ..]) => return self.inline(target, only, operands),
            _ => branches.split_at(branches.len() / 2),
        };
        self.file.count_parts(inputs.len() + case.outputs)?;
        let middle = first + lower.len();
        let half = |first, branches: &[i32]| {
            nested_model(inputs.len(), |target, inputs| {
                self.add_cases(target, case, first, branches, inputs)
            })
        };
        let condition = regions::is_below(&mut target.builder, case.name, inputs[0], middle);
        let operation = Operation::new(
            case.name,
            "STABLEHLO_CASE",
            [&[condition], inputs].concat(),
            case.outputs,
        );
        Ok(target
            .builder
            .branch(operation, half(first, lower)?, half(middle, upper)?))
    }

    /// Adds every operator, and gives the values of the tensors in `results`.
    fn add_steps(mut self, target: &mut Target, results: &[i32]) -> Result<Vec<ValueId>> {
        let operators = self.table.tables(3)?;
        self.file.count_parts(operators.len())?;
        let mut names = HashSet::default();
        for (position, table) in operators.into_iter().enumerate() {
            let (operator, refusal) = self.operator(table)?;
            let mut name = operator
                .outputs
                .first()
                .map_or(&operator.name, |output| &output.name)
                .clone();
            if !names.insert(name.clone()) {
                name = format!("{name}#{position}");
            }
            let mut inputs = table.numbers::<i32>(1)?;
            let outputs = table.numbers::<i32>(2)?;
            operator.add_block_scales(&mut inputs);
            if refusal.is_some() || !self.use_variable(target, &operator, &inputs, &outputs)? {
                self.add_step(target, name, operator, refusal, &inputs, &outputs)?;
            }
        }
        results
            .iter()
            .map(|&index| self.value(target, index))
            .collect()
    }

    /// An operator and, if its version or its options are not implemented, the reason.
    fn operator(&self, table: Table<'_>) -> Result<(Operator, Option<String>)> {
        let code = self.file.code(table)?;
        let options = self.file.options(table)?;
        let refusal = options.as_ref().err().cloned();
        let declared = |field| -> Result<Vec<_>> {
            let indices = table.numbers::<i32>(field)?;
            self.file.count_parts(indices.len())?;
            indices
                .into_iter()
                .filter(|&index| index != -1)
                .map(|index| Ok(self.tensor(index)?.1))
                .collect()
        };
        let options = options.unwrap_or(Options::None);
        let operator = Operator {
            code: code.builtin,
            name: code.name.clone(),
            region: self.file.region(&options)?,
            options,
            input_kinds: declared(1)?.into_iter().map(|input| input.kind).collect(),
            outputs: declared(2)?,
            intermediates: declared(8)?,
        };
        Ok((operator, refusal))
    }

    /// Handles an operator on resource variables at import, without a step. Returns false for any
    /// other operator.
    fn use_variable(
        &mut self,
        target: &mut Target,
        operator: &Operator,
        inputs: &[i32],
        outputs: &[i32],
    ) -> Result<bool> {
        if target.variables.is_none() {
            return Ok(false);
        }
        let name = inputs
            .first()
            .and_then(|handle| self.handles.get(handle))
            .cloned();
        match (&operator.options, name, inputs, outputs) {
            (Options::VarHandle(options), _, _, &[handle]) => {
                self.handles.insert(
                    handle,
                    (options.container.clone(), options.shared_name.clone()),
                );
            }
            (Options::CallOnce(options), ..) => {
                let outer = std::mem::replace(&mut target.initialising, true);
                self.inline(target, options.init_subgraph_index, &[])?;
                target.initialising = outer;
            }
            (_, Some(name), _, &[output]) if operator.code == code::READ_VARIABLE => {
                let Some(value) = target.variables.as_ref().and_then(|all| all.read(&name)) else {
                    return Ok(false);
                };
                let value = self.as_declared(target, value, output)?;
                self.values.insert(output, value);
            }
            (_, Some(name), &[_, source], _) if operator.code == code::ASSIGN_VARIABLE => {
                let value = self.value(target, source)?;
                let variables = target.variables.get_or_insert_default();
                match (target.initialising, self.constants.contains(&source)) {
                    (false, _) => variables.assign(&mut target.builder, name, value),
                    (true, true) => variables.initialise(&mut target.builder, name, value),
                    (true, false) => {
                        let reason =
                            "its first value is computed, and only constants are implemented"
                                .into();
                        return Err(ImportError::Unsupported {
                            place: format!("variable `{}`", name.1),
                            reason,
                        });
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add_step(
        &mut self,
        target: &mut Target,
        name: String,
        operator: Operator,
        refusal: Option<String>,
        inputs: &[i32],
        outputs: &[i32],
    ) -> Result<()> {
        let values = inputs.iter().map(|&index| {
            (index != -1)
                .then(|| self.operand(target, &operator, index))
                .transpose()
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        // An operator gives the new values of the variable tensors that it changes after its own outputs.
        let changed = operator
            .changed_inputs()
            .iter()
            .map(|&input| inputs.get(input).copied().unwrap_or(-1));
        let written: Vec<_> = outputs.iter().copied().chain(changed).collect();
        let operation =
            Operation::new(&name, &operator.name, values.iter().copied(), written.len());

        let declared: Vec<_> = operator
            .outputs
            .iter()
            .map(|output| output.info.clone())
            .collect();
        let copies_outputs = matches!(
            operator.options,
            Options::If(_)
                | Options::While(_)
                | Options::StableHloComposite(_)
                | Options::StablehloCase(_)
        );
        let results = match (&operator.options, refusal.or_else(|| operator.obstacle())) {
            (_, Some(reason)) => target.builder.lower(operation, move |_| {
                Err(LowerError::Unsupported(reason.clone()))
            }),
            (Options::If(options), _) => {
                let then = self.nested(options.then_subgraph_index)?;
                target
                    .builder
                    .branch(operation, then, self.nested(options.else_subgraph_index)?)
            }
            (Options::While(options), _) => {
                let condition = self.nested(options.cond_subgraph_index)?;
                target.builder.repeat(
                    operation,
                    condition,
                    self.nested(options.body_subgraph_index)?,
                )
            }
            (Options::StableHloComposite(options), _) => {
                let inputs: Vec<_> = values.into_iter().flatten().collect();
                self.inline(target, options.decomposition_subgraph_index, &inputs)?
            }
            (Options::StablehloCase(options), _) => {
                let inputs: Vec<_> = values.into_iter().flatten().collect();
                let case = Case {
                    name: &name,
                    outputs: written.len(),
                };
                self.add_cases(target, &case, 0, &options.branch_subgraph_indices, &inputs)?
            }
            (Options::Random(options), _) if options.is_seeded() => {
                add_seeded(target, name, operator, &values)?
            }
            _ => Arc::new(operator).add_step(&mut target.builder, operation),
        };
        results
            .iter()
            .zip(declared)
            .for_each(|(&value, info)| target.builder.declare(value, info));
        for (index, value) in written.into_iter().zip(results) {
            let value = if copies_outputs {
                self.as_declared(target, value, index)?
            } else {
                value
            };
            self.values.insert(index, value);
            self.constants.remove(&index);
            if let Some(&state) = self.states.get(&index) {
                target.builder.update_state(state, value);
            }
        }
        Ok(())
    }

    /// A tensor's value as an operator reads it.
    fn operand(&mut self, target: &mut Target, operator: &Operator, index: i32) -> Result<ValueId> {
        let value = self.value(target, index)?;
        if self.constants.contains(&index) {
            return Ok(value);
        }
        let (_, Declared { name, info, .. }) = self.tensor(index)?;
        Ok(operator.without_stray_scale(&mut target.builder, &name, &info, value))
    }

    /// What a tensor holds now. Constants and variables join the model when they are first read.
    fn value(&mut self, target: &mut Target, index: i32) -> Result<ValueId> {
        if let Some(&value) = self.values.get(&index) {
            return Ok(value);
        }
        let (table, declared) = self.tensor(index)?;
        let is_variable = table.flag(5)?;
        let (info, data) = match declared.constant(self.file, table)? {
            Some(constant) => constant,
            None if is_variable || declared.info.byte_size() == 0 => {
                (declared.info.clone(), declared.reset_value(self.file)?)
            }
            None => {
                return Err(Damage(format!(
                    "tensor `{}` is read before it is written",
                    declared.name
                ))
                .into());
            }
        };
        let mut value = target.builder.constant(&declared.name, info, data)?;
        if !is_variable {
            self.constants.insert(index);
        } else if target.variables.is_some() {
            value = target.builder.named_state(&declared.name, value);
            self.states.insert(index, value);
        } else {
            let reason = "a variable inside a branch or a loop is not implemented".into();
            return Err(ImportError::Unsupported {
                place: format!("tensor `{}`", declared.name),
                reason,
            });
        }
        self.values.insert(index, value);
        Ok(value)
    }
}
