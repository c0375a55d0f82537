//! Computes constants while a graph is prepared. The host has no kernels, so it asks a backend.

use std::sync::{Arc, Mutex, OnceLock};

use armnn_plugin_api::ops::EncodedOp;
use armnn_plugin_api::{Constant, DataType, Shape, Subgraph, TensorId, TensorInfo, WeakConstant};
use foldhash::HashMap;

use super::deferred::{Computation, same_bytes};
use super::{lists, lock};
use crate::backend::Device;
use crate::graph::ConstantKey;
use crate::partition::Backends;
use crate::{GraphBuilder, Limits, Result, Runtime};

pub(super) struct Evaluator {
    runtime: Runtime,
    limits: Limits,
    preferred: Vec<Arc<Device>>,
    /// Backends that offer to evaluate constants, the preferred ones first, and then the other preferred ones. Opened
    /// when first needed.
    backends: OnceLock<Arc<Backends>>,
    /// Gives a derived weight the same id in every plan that is alive, so that backends pack it once.
    results: Mutex<Results>,
}

#[derive(Default)]
struct Results {
    by_node: HashMap<NodeKey, Remembered>,
    /// The size at which entries whose data was freed are next cleared out.
    sweep_at: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct NodeKey {
    op: EncodedOp,
    inputs: Vec<Option<(ConstantKey, Shape)>>,
    output: DataType,
}

struct Remembered {
    tensors: Vec<TensorInfo>,
    outputs: Vec<WeakConstant>,
}

impl Evaluator {
    pub(super) fn new(runtime: &Runtime, preferred: &[Arc<Device>], limits: &Limits) -> Self {
        Self {
            runtime: runtime.clone(),
            limits: limits.clone(),
            preferred: preferred.to_vec(),
            backends: OnceLock::new(),
            results: Mutex::default(),
        }
    }

    /// Computes a static tensor and those that it follows from, and records their data in the builder. `computed` is shown
    /// each of their nodes, once its outputs are recorded.
    pub(super) fn fold(
        &self,
        builder: &mut GraphBuilder,
        id: TensorId,
        mut computed: impl FnMut(&Subgraph, usize),
    ) -> Result<Constant> {
        let mut pending = vec![id];
        while let Some(&tensor) = pending.last() {
            let Some(position) = builder.pending_producer(tensor) else {
                pending.pop();
                continue;
            };
            let waiting = pending.len();
            let node = &builder.data().nodes[position];
            let inputs = node.present_inputs();
            pending.extend(inputs.filter(|&input| builder.pending_producer(input).is_some()));
            if pending.len() == waiting {
                let outputs = self.evaluate(builder.data(), position)?;
                for (output, data) in node.outputs.clone().into_iter().zip(outputs) {
                    builder.set_constant(output, data);
                }
                computed(builder.data(), position);
            }
        }
        Ok(builder.data()[id]
            .constant
            .clone()
            .expect("a static tensor is constant once its producer has run"))
    }

    /// The outputs of the valid node at a position, whose inputs are all constant.
    pub(super) fn evaluate(&self, graph: &Subgraph, position: usize) -> Result<Vec<Constant>> {
        let node = graph.node(position);
        if let Some(data) = same_bytes(node).cloned().or_else(|| lists::evaluate(node)) {
            return Ok(vec![data]);
        }
        node.outputs()
            .try_for_each(|output| self.limits.check_tensor(&node.node().name, output))?;
        let tensors = || node.inputs().chain(node.outputs());
        let input = |port| {
            Some((
                ConstantKey::of(node.constant(port)?),
                node.input(port).shape,
            ))
        };
        let key = NodeKey {
            op: node.op().encode(),
            inputs: (0..node.node().inputs.len()).map(input).collect(),
            output: node.output(0).data_type(),
        };
        let recall = |results: &Results| {
            let entry = results.by_node.get(&key)?;
            entry
                .tensors
                .iter()
                .eq(tensors())
                .then(|| entry.upgrade())?
        };
        if let Some(outputs) = recall(&lock(&self.results)) {
            return Ok(outputs);
        }
        let outputs = Computation::new(graph, position, self.backends().clone()).into_outputs()?;
        let mut results = lock(&self.results);
        // Another thread may have been quicker, and all must agree on the ids.
        if let Some(outputs) = recall(&results) {
            return Ok(outputs);
        }
        let entry = Remembered {
            tensors: tensors().cloned().collect(),
            outputs: outputs.iter().map(Constant::downgrade).collect(),
        };
        results.by_node.insert(key, entry);
        if results.by_node.len() > results.sweep_at {
            results.by_node.retain(|_, entry| entry.upgrade().is_some());
            results.sweep_at = 2 * results.by_node.len();
        }
        Ok(outputs)
    }

    fn backends(&self) -> &Arc<Backends> {
        self.backends.get_or_init(|| {
            let (mut devices, others): (Vec<_>, Vec<_>) = self
                .preferred
                .iter()
                .cloned()
                .partition(|device| device.plugin.evaluates_constants);
            let unlisted = |id: &&String| self.preferred.iter().all(|device| device.id() != *id);
            let offered = self
                .runtime
                .0
                .found
                .plugins
                .iter()
                .filter(|plugin| plugin.evaluates_constants);
            devices.extend(
                offered
                    .map(|plugin| &plugin.info.id)
                    .filter(unlisted)
                    .filter_map(|id| self.runtime.open(id).ok()),
            );
            devices.extend(others);
            Arc::new(Backends {
                listed: devices.len(),
                devices,
                ..Backends::default()
            })
        })
    }
}

impl Remembered {
    fn upgrade(&self) -> Option<Vec<Constant>> {
        self.outputs.iter().map(WeakConstant::upgrade).collect()
    }
}
