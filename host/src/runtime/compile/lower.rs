//! Lowers a model's steps for the shapes at hand, as far as they can go without computed data, and compiles them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;

use armnn_plugin_api::{AlignedBuffer, Constant, DataType, GraphTensor, NodeRef, Op, TensorId};
use foldhash::HashMap;

use super::Compiler;
use super::resize::{Recorder, Template};
use super::stage::{Guard, Stage};
use crate::model::{Action, Folder, LowerError, LowerFn, Lowering, Origin, Step, ValueId};
use crate::optimize::{Optimizer, Premise, to_half};
use crate::partition::{self, Assignment, Compiled};
use crate::runtime::plan::Plan;
use crate::runtime::values::Values;
use crate::{Graph, GraphBuilder, Limit, Limits, Refusal, Result, UnsupportedNode};

/// The stage that starts at step `start`, and its template if it can be resized. The stage ends before control flow, or a
/// step that needs data from within it.
pub(super) fn compile_stage(
    compiler: &Compiler,
    values: &Values<'_>,
    start: usize,
) -> Result<(Arc<Stage>, Option<Template>)> {
    let options = &compiler.options;
    let is_only_stage =
        compiler.model.has_fixed_inputs() && start == 0 && ptr::eq(values.body, &*compiler.model.0);
    // These options follow or steer each compilation, in ways that no template records.
    let is_followed = options.debug.is_some()
        || options.observer.is_some()
        || options.max_rewrites.is_some_and(|count| count > 0)
        || options.half;
    let boundary = Boundary {
        values,
        compiler,
        guards: Vec::new(),
        inputs: BTreeMap::new(),
        derived: (!is_only_stage).then(RefCell::default),
        recorder: RefCell::new((!is_only_stage && !is_followed).then(Recorder::default)),
    };
    let limits = &options.limits;
    let builder = GraphBuilder::with_node_limit(limits.nodes);
    let mut tracer = Tracer {
        builder,
        boundary,
        limits,
        tensors: HashMap::default(),
        unsupported: Vec::new(),
    };
    let mut end = start;
    let mut checked = 0;
    while let Some(
        step @ Step {
            action: Action::Lower(lower),
            ..
        },
    ) = values.body.steps.get(end)
    {
        let lowered = tracer.lower(end, step, lower);
        limits.check(Limit::Nodes, tracer.builder.data().nodes.len(), || {
            format!("the graph up to `{}`", step.name)
        })?;
        if !lowered? {
            break;
        }
        end += 1;
        tracer.check_tensors(step, &mut checked)?;
    }
    tracer.finish(start, end)
}

struct Tracer<'a> {
    builder: GraphBuilder,
    boundary: Boundary<'a>,
    limits: &'a Limits,
    /// `None` for a value that follows from an unsupported step, and whose shape nothing tells.
    tensors: HashMap<ValueId, Option<TensorId>>,
    unsupported: Vec<UnsupportedNode>,
}

/// What the stage takes from the values that exist when it starts.
struct Boundary<'a> {
    values: &'a Values<'a>,
    compiler: &'a Compiler,
    guards: Vec<Guard>,
    /// The position of each graph input's guard.
    inputs: BTreeMap<TensorId, usize>,
    /// All that was folded, if later stages may need it again.
    derived: Option<RefCell<Vec<Constant>>>,
    /// Present for as long as the stage may become a template.
    recorder: RefCell<Option<Recorder>>,
}

impl Tracer<'_> {
    /// Adds a step's nodes, or returns false if the stage must end before it.
    fn lower(&mut self, position: usize, step: &Step, lower: &LowerFn) -> Result<bool> {
        self.builder.name(&step.name);
        let mut inputs = Vec::new();
        self.boundary.values.require_tensors(step)?;
        for &input in &step.inputs {
            match input.map(|value| self.tensor(value)).transpose()? {
                Some(None) => return self.skip(step),
                tensor => inputs.push(tensor.flatten()),
            }
        }
        let Self {
            builder,
            boundary,
            limits,
            ..
        } = self;
        boundary.record(|recorder| recorder.begin_step(builder.data()));
        let lowered = lower(&mut Lowering {
            builder,
            inputs: &inputs,
            length: None,
            folder: boundary,
            limits,
        });
        boundary.record(|recorder| {
            let outputs = lowered.as_deref().ok();
            recorder.end_step(builder, position, step.likeness, &inputs, outputs);
        });
        match lowered {
            Ok(outputs) if outputs.len() == step.outputs.len() => {
                self.tensors.extend(
                    step.outputs
                        .iter()
                        .copied()
                        .zip(outputs.into_iter().map(Some)),
                );
                Ok(true)
            }
            Ok(outputs) => Err(step.invalid(format!(
                "it has {} outputs, not {}",
                outputs.len(),
                step.outputs.len()
            ))),
            Err(LowerError::Unsupported(reason)) => {
                self.unsupported.push(UnsupportedNode {
                    name: step.name.clone(),
                    operator: step.operator.clone(),
                    description: self.describe(step, &inputs),
                    refusals: vec![Refusal::new(None, reason)],
                });
                self.skip(step)
            }
            // The stage will not run, so carry on to find whatever else is unsupported.
            Err(_) if !self.unsupported.is_empty() => self.skip(step),
            Err(LowerError::NeedsData) => Ok(false),
            Err(LowerError::Invalid(problem)) => Err(step.invalid(problem)),
            Err(LowerError::Other(error)) => Err(error),
        }
    }

    /// `checked` counts the tensors that earlier steps added.
    fn check_tensors(&self, step: &Step, checked: &mut usize) -> Result<()> {
        let graph = self.builder.data();
        let added = &graph.tensors[std::mem::replace(checked, graph.tensors.len())..];
        let mut computed = added.iter().filter(|tensor| tensor.constant.is_none());
        computed.try_for_each(|tensor| self.limits.check_tensor(&step.name, &tensor.info))
    }

    /// Passes over a step that cannot be lowered, with stand-ins for those of its outputs that are declared.
    fn skip(&mut self, step: &Step) -> Result<bool> {
        for &output in &step.outputs {
            let declared = self.boundary.values.body.values[output.0].declared.clone();
            self.tensors.insert(
                output,
                declared.and_then(|info| self.builder.input(info).ok()),
            );
        }
        Ok(true)
    }

    fn describe(&self, step: &Step, inputs: &[Option<TensorId>]) -> String {
        let brief = |info: &crate::TensorInfo| format!("{}{}", info.data_type(), info.shape);
        let inputs: Vec<_> = inputs
            .iter()
            .flatten()
            .map(|&id| brief(self.builder.info(id)))
            .collect();
        let declared = step
            .outputs
            .iter()
            .map(|output| &self.boundary.values.body.values[output.0].declared);
        let outputs: Vec<_> = declared
            .map(|info| info.as_ref().map_or("?".into(), brief))
            .collect();
        format!(
            "{}({}) -> {}",
            step.operator,
            inputs.join(", "),
            outputs.join(", ")
        )
    }

    /// The graph's tensor for a value, which is added if the value comes from outside the stage.
    fn tensor(&mut self, id: ValueId) -> Result<Option<TensorId>> {
        if let Some(&tensor) = self.tensors.get(&id) {
            return Ok(tensor);
        }
        let Boundary {
            values,
            guards,
            inputs,
            ..
        } = &mut self.boundary;
        let value = values.get(id);
        let tensor = match value.constant {
            Some(data) => self.builder.constant(value.info(), data.clone())?,
            None => self.builder.input(value.info())?,
        };
        if value.constant.is_none() {
            inputs.insert(tensor, guards.len());
        }
        if let Origin::Constant(literal) = &values.body.values[id.0].origin {
            self.boundary.record(|recorder| recorder.fix(literal));
        } else {
            guards.push(Guard {
                value: id,
                info: value.info(),
                data: value.constant.cloned(),
                is_constant: value.constant.is_some(),
            });
        }
        self.tensors.insert(id, Some(tensor));
        Ok(Some(tensor))
    }

    /// The values that later steps or the caller need, with their tensors.
    fn results(&self, start: usize, end: usize) -> Vec<(ValueId, TensorId)> {
        let body = self.boundary.values.body;
        // With unsupported steps missing, all that was lowered counts as needed, so that backends are asked about it.
        let is_needed = |value: &&ValueId| {
            body.values[value.0].needed_until > end || !self.unsupported.is_empty()
        };
        let written = body.steps[start..end].iter().flat_map(|step| &step.outputs);
        let mut needed: Vec<_> = (written.filter(is_needed))
            .filter_map(|&value| Some((value, self.tensors[&value]?)))
            .collect();
        // A backend that exports its graph shows this order: the model's own, and then that of its state.
        let mut positions = HashMap::default();
        let next_state = body.state.iter().map(|state| &state.next);
        for (position, value) in body.outputs.iter().chain(next_state).enumerate() {
            positions.entry(value).or_insert(position);
        }
        needed.sort_by_cached_key(|(value, _)| positions.get(value).map_or(usize::MAX, |&own| own));
        needed
    }

    fn finish(self, start: usize, end: usize) -> Result<(Arc<Stage>, Option<Template>)> {
        let needed = self.results(start, end);
        let Self {
            mut builder,
            boundary,
            mut unsupported,
            ..
        } = self;
        let compiler = boundary.compiler;
        let body = boundary.values.body;
        // What follows from constants alone is a constant for the later stages, which may be weights or shapes there.
        if end < body.steps.len() && unsupported.is_empty() {
            for &(_, tensor) in &needed {
                if builder.is_static(tensor) {
                    boundary.fold_static(&mut builder, tensor)?;
                }
            }
        }
        let (constants, outputs): (Vec<_>, Vec<_>) = needed
            .into_iter()
            .partition(|&(_, tensor)| builder.data()[tensor].constant.is_some());
        let constants: Vec<(ValueId, GraphTensor)> = constants
            .into_iter()
            .map(|(value, tensor)| (value, builder.data()[tensor].clone()))
            .collect();

        let mut graph = builder.finish(outputs.iter().map(|&(_, tensor)| tensor))?;
        graph.prune();
        if !unsupported.is_empty() {
            let graph = compiler.decomposed(&graph)?.unwrap_or(graph);
            compiler.backends.provide_constants(graph.data())?;
            unsupported.extend(Assignment::new(graph.data(), &compiler.backends).unsupported());
            return Err(compiler.unsupported(&graph, unsupported));
        }
        let source = |id: &TensorId| boundary.guards[boundary.inputs[id]].value;
        graph.sort_inputs_by_key(|id| match body.values[source(id).0].origin {
            Origin::Input(position) => (0, position),
            _ => (1, source(id).0),
        });
        let inputs = graph.inputs().iter().map(source).collect();
        let mut graph = boundary.optimize(graph)?;
        let mut watched = None;
        if compiler.options.debug.is_some() {
            graph = watched.insert(graph.exposing_every_tensor()).clone();
            partition::keep_constants(graph.data())?;
        }
        let recorder = boundary.recorder.into_inner();
        let planned = compiler.plan(&graph, recorder.is_some())?;
        let outputs = outputs
            .iter()
            .zip(graph.outputs())
            .map(|(&(value, _), &id)| (value, graph.tensor(id).info.clone()))
            .collect();
        let stage = Arc::new(Stage {
            end,
            inputs,
            guards: boundary.guards,
            outputs,
            constants,
            plan: planned.plan.clone(),
            watched,
            _derived: boundary.derived.unwrap_or_default().into_inner(),
            is_resized: false,
        });
        let template = recorder.and_then(|recorder| {
            Template::new(recorder, stage.clone(), graph, planned, &compiler.backends)
        });
        Ok((stage, template))
    }
}

/// An optimized graph, made ready to run.
pub(super) struct Planned {
    pub(super) compiled: Compiled,
    pub(super) plan: Arc<Plan>,
    /// Whether what was compiled has parts in place of some of the graph's nodes.
    pub(super) is_decomposed: bool,
}

impl Compiler {
    /// Partitions an optimized graph, compiles the partitions, and plans the memory between them.
    pub(super) fn plan(&self, graph: &Graph, is_resizable: bool) -> Result<Planned> {
        let decomposed = self.decomposed(graph)?;
        let is_decomposed = decomposed.is_some();
        let graph = decomposed.as_ref().unwrap_or(graph);
        let is_resizable = is_resizable && !is_decomposed;
        self.backends.provide_constants(graph.data())?;
        let compiled = partition::compile(graph.data(), &self.backends, is_resizable)
            .map_err(|nodes| self.unsupported(graph, nodes))?;
        let plan = Plan::new(graph.data(), &compiled, &self.registry)?;
        self.check_arena(&plan)?;
        Ok(Planned {
            compiled,
            plan,
            is_decomposed,
        })
    }

    pub(super) fn check_arena(&self, plan: &Plan) -> Result<()> {
        let needed = plan.summary.arena_bytes;
        (self.options.limits).check(Limit::ArenaBytes, needed, || "the model".into())
    }
}

impl Boundary<'_> {
    fn record(&self, note: impl FnOnce(&mut Recorder)) {
        if let Some(recorder) = &mut *self.recorder.borrow_mut() {
            note(recorder);
        }
    }

    fn fold_static(&self, builder: &mut GraphBuilder, id: TensorId) -> Result<Constant> {
        let folded = (self.compiler.evaluator).fold(builder, id, |graph, node| {
            self.record(|recorder| recorder.folded(graph, node));
            if let Some(derived) = &self.derived {
                let outputs = graph.nodes[node].outputs.iter();
                (derived.borrow_mut()).extend(outputs.flat_map(|&id| graph[id].constant.clone()));
            }
        });
        // The caller may carry on without the result, which other sizes might have had.
        folded.inspect_err(|_| *self.recorder.borrow_mut() = None)
    }

    fn optimize(&self, graph: Graph) -> Result<Graph> {
        let Compiler {
            options, backends, ..
        } = self.compiler;
        let rely_on = |premise: Premise| self.record(|recorder| recorder.rely_on(premise));
        let optimizer = Optimizer {
            fold: &|builder, id| self.fold_static(builder, id),
            premises: self.recorder.borrow().is_some().then_some(&rely_on),
            pins: &backends.pins,
            fast_math: self.compiler.runtime.0.fast_math,
            observer: options.observer.as_ref(),
            rewrites: &self.compiler.rewrites,
            max_rewrites: options.max_rewrites.unwrap_or(usize::MAX),
        };
        let graph = if optimizer.max_rewrites > 0 {
            optimizer.run(graph)?
        } else {
            graph
        };
        if !options.half {
            return Ok(graph);
        }
        let half = optimizer.run(to_half(&graph)?)?;
        let half = self.compiler.decomposed(&half)?.unwrap_or(half);
        backends.provide_constants(half.data())?;
        let assignment = Assignment::new(half.data(), backends);
        let computes_f16 = |node: &NodeRef<'_>| {
            !matches!(node.op(), Op::Cast | Op::Reshape { .. })
                && node.inputs().any(|info| info.data_type() == DataType::F16)
        };
        if half
            .nodes()
            .enumerate()
            .all(|(index, node)| !computes_f16(&node) || assignment.backend(index) == Some(0))
        {
            return Ok(half);
        }
        tracing::warn!(
            "{} does not take every node as f16, so the graph stays f32",
            backends.devices[0].id()
        );
        Ok(graph)
    }
}

impl Folder for Boundary<'_> {
    fn fold(&mut self, builder: &mut GraphBuilder, id: TensorId) -> Result<Constant> {
        self.record(|recorder| recorder.read(id));
        self.fold_static(builder, id)
    }

    fn pin(&mut self, id: TensorId) -> Result<Option<Constant>> {
        let Some(&position) = self.inputs.get(&id) else {
            self.record(|recorder| recorder.pinned(id, None));
            return Ok(None);
        };
        let guard = &mut self.guards[position];
        let bytes = self.values.get(guard.value).bytes;
        if guard.data.is_none() {
            guard.data = (bytes.map(AlignedBuffer::copy_of).transpose()?).map(Constant::new);
        }
        let data = guard.data.clone();
        match &data {
            Some(data) => self.record(|recorder| recorder.pinned(id, Some(data))),
            // At load time there is no data, so the stage ends sooner than it would in a run.
            None => *self.recorder.get_mut() = None,
        }
        Ok(data)
    }

    fn look_behind(&mut self, id: TensorId) {
        self.record(|recorder| recorder.looked_behind(id));
    }
}
