//! Takes rows of a table of embeddings from the panels in which a product has packed it.

use armnn_plugin_api::sdk::{Call, Step};
use armnn_plugin_api::{DataType, NodeRef};

use super::Kernel;
use super::movement::cell;
use crate::pack::PackedRows;

const TABLE: usize = 0;
const INDICES: usize = 1;

pub(super) fn lower(node: NodeRef<'_>, index: u32, table: PackedRows) -> Step {
    let is_i64 = node.input(INDICES).data_type() == DataType::I64;
    let shape = node.input(TABLE).shape;
    let workload: Kernel = Box::new(move |mut call: Call<'_>| {
        let indices = call.inputs.bytes(INDICES);
        for (position, row) in call.outputs.get::<f32>(0).chunks_mut(shape[1]).enumerate() {
            table.copy_row(cell(indices, is_i64, position, shape[0])?, row);
        }
        Ok(())
    });
    let mut step = Step::for_node(node, index, workload);
    step.inputs[TABLE] = None;
    step
}
