//! A table of embeddings that is also the weights of a product, and that CpuAcc keeps only packed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use armnn::ops::{Bounds, Hybrid, Rounding};
use armnn::{Constant, DataType, Graph, GraphBuilder, Op, Tensor, TensorInfo};
use armnn_plugin_api::{LoadError, Loader};

use crate::harness::{check, load_on_cpu_acc, profile};
use crate::support::{builder, sample};

/// The last panel is not full.
const SHAPE: [usize; 2] = [8201, 67];

fn values() -> Tensor {
    sample(&TensorInfo::new(DataType::F32, SHAPE), 0)
}

/// Its outputs are the embeddings of the tokens, and their logits.
fn language_model(table: Constant, tokens: &Tensor) -> Graph {
    let mut b = GraphBuilder::new();
    let tokens = b.input(tokens.info().clone()).unwrap();
    let table = b
        .constant(TensorInfo::new(DataType::F32, SHAPE), table)
        .unwrap();
    let gather = Op::Gather {
        axis: 0,
        batch_dims: 0,
    };
    let embeddings = b.add(gather, [table, tokens]).unwrap();
    let product = Op::FullyConnected {
        rounding: Rounding::F32Even,
        hybrid: Hybrid::Off,
        clamp: Bounds::NONE,
    };
    let logits = b.add(product, [embeddings, table]).unwrap();
    b.finish([embeddings, logits]).unwrap()
}

#[test]
fn rows_come_from_every_part_of_a_panel() {
    for tokens in [&[-1i64][..], &[0, 15, 16, 63, 64, 8191, 8192, 8200, -8201]] {
        let inputs = [Tensor::from_slice([tokens.len()], tokens).unwrap()];
        let table = Constant::new(values().bytes().to_vec());
        check(&language_model(table, &inputs[0]), &inputs, "tied weights");
    }
}

#[test]
fn the_table_is_loaded_once_and_not_kept() {
    struct Counted(Arc<AtomicUsize>);
    impl Loader for Counted {
        fn load(&self) -> Result<Constant, LoadError> {
            self.0.fetch_add(1, Relaxed);
            Ok(Constant::new(values().bytes().to_vec()))
        }
    }
    let loads = Arc::new(AtomicUsize::new(0));
    let table = Constant::deferred(values().bytes().len(), Counted(loads.clone()));
    let inputs = [Tensor::from_slice([1], &[5i32]).unwrap()];
    let network = load_on_cpu_acc(builder(), &language_model(table.clone(), &inputs[0]));
    profile(&network, &inputs);
    assert_eq!(loads.load(Relaxed), 1);
    assert!(table.resident_bytes().is_none());
}
