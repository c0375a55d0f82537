//! Computes what follows from constants alone.

use armnn_plugin_api::{Op, TensorId};

use super::{Patch, Site};

/// A broadcast above this size is left for the run, or for the node that reads it to drop.
const MAX_BROADCAST_BYTES: usize = 1 << 20;

pub(super) fn fold(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    match site.op() {
        Op::Custom { .. } => return None,
        Op::Broadcast { .. } if site.result().byte_size() > MAX_BROADCAST_BYTES => return None,
        _ => {}
    }
    let results = site.evaluate()?.into_iter().zip(site.node().outputs());
    results.map(|(data, info)| patch.constant(info.clone(), data).ok()).collect()
}
