//! Picks and joins the elements of short lists, as a model does with shapes for each new size.
//!
//! These nodes only move bytes, so no backend could give another result, and asking one would take far longer.

use armnn_plugin_api::{AlignedBuffer, Constant, DataType, NodeRef, Op};

/// A longer list is data rather than a shape.
const MAX_LIST_BYTES: usize = 256;

/// The output of a valid node of constants, if it is such a node.
pub(super) fn evaluate(node: NodeRef<'_>) -> Option<Constant> {
    let list = |port| {
        let info = node.input(port);
        let is_list = info.shape.rank() <= 1 && info.quantization().is_none();
        let bytes = node.constant(port)?.resident_bytes()?;
        (is_list && bytes.len() <= MAX_LIST_BYTES).then_some(bytes)
    };
    let size = node.output(0).data_type().size();
    let element = |position: i64| list(0)?.chunks(size).nth(position.try_into().ok()?);
    let parts: Option<Vec<_>> = match node.op() {
        Op::Concat { .. } => (0..node.node().inputs.len()).map(list).collect(),
        Op::Gather { .. } if node.input(1).data_type() == DataType::I64 => {
            let length = (list(0)?.len() / size) as i64;
            let indices: &[i64] = bytemuck::cast_slice(list(1)?);
            let from_start = |index| index + if index < 0 { length } else { 0 };
            (indices.iter().map(|&index| element(from_start(index)))).collect()
        }
        Op::Slice {
            starts,
            steps,
            shape,
        } if shape.rank() == 1 => {
            let position = |cell| starts[0] as i64 + cell as i64 * steps[0];
            (0..shape[0]).map(|cell| element(position(cell))).collect()
        }
        _ => None,
    };
    let bytes = AlignedBuffer::copy_of(&parts?.concat());
    bytes.ok().map(Constant::new)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GraphBuilder;

    /// Of an operator on the list `[10, 20, 30]`, and perhaps another.
    fn result(op: Op, other: Option<&[i64]>) -> Option<Vec<i64>> {
        let mut builder = GraphBuilder::new();
        let lists = [Some(&[10, 20, 30][..]), other].into_iter().flatten();
        let inputs: Vec<_> =
            (lists.map(|list| builder.values([list.len()], list).unwrap())).collect();
        builder.add(op, inputs).unwrap();
        Some(evaluate(builder.data().node(0))?.as_slice().to_vec())
    }

    #[test]
    fn lists_are_joined_gathered_and_sliced() {
        assert_eq!(
            result(Op::Concat { axis: 0 }, Some(&[7])).unwrap(),
            [10, 20, 30, 7]
        );
        let gather = |indices| {
            result(
                Op::Gather {
                    axis: 0,
                    batch_dims: 0,
                },
                Some(indices),
            )
        };
        assert_eq!(gather(&[2, -3, 1]).unwrap(), [30, 10, 20]);
        // A backend reports these.
        assert_eq!((gather(&[3]), gather(&[-4])), (None, None));
        let backwards = Op::Slice {
            starts: vec![2],
            steps: vec![-2],
            shape: [2].into(),
        };
        assert_eq!(result(backwards, None).unwrap(), [30, 10]);
    }
}
