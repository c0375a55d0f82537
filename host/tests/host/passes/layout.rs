//! Transposes, reshapes and strided slices.

use super::*;

#[test]
fn transposes_cancel_through_the_nodes_between() {
    becomes("Unary.Tanh Binary.Mul Pad Concat", F32, |b, x| {
        let moved = b.transpose(x, &[0, 3, 1, 2])?;
        let row = weights(b, F32, &[4, 1, 1]);
        let bent = b.unary(UnaryFunction::Tanh, moved)?;
        let scaled = b.binary(Mul, bent, row)?;
        let padded = b.pad(
            scaled,
            PadMode::Edge,
            &[[0, 0], [1, 0], [0, 0], [0, 0]],
            None,
        )?;
        let joined = b.concat(&[padded, moved], 1)?;
        Ok(vec![b.permute(joined, &[0, 3, 1, 2])?])
    });
}

#[test]
fn a_transpose_sinks_past_a_residual_sum_and_does_not_come_back() {
    // Each operand of the sum is also read by the transpose that the other one needs.
    becomes(
        "Transpose Conv Transpose Binary.Add Transpose",
        F32,
        |b, x| {
            let image = b.transpose(x, &[0, 2, 3, 1])?;
            let filtered = conv(b, image, 1, 6);
            let branch = b.transpose(filtered, &[0, 3, 1, 2])?;
            Ok(vec![b.binary(Add, x, branch)?, branch])
        },
    );
}

/// The pass of each rewrite that a chain of `count` blocks and then a strided slice needs.
fn rewrites_of_chain(
    count: usize,
    block: impl Fn(&mut GraphBuilder, TensorId) -> Result<TensorId, GraphError>,
) -> Vec<&'static str> {
    let graph = graph(F32, |b, x| {
        let last = (0..count).try_fold(x, |input, _| block(b, input))?;
        let slice = Op::Slice {
            starts: vec![0; 4],
            steps: vec![1, 2, 2, 1],
            shape: [1, 3, 3, 4].into(),
        };
        Ok(vec![b.add(slice, [last])?])
    });
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let network = load(
        &graph,
        &on(&["CpuRef"]).observe_rewrites(move |rewrite| log.lock().unwrap().push(rewrite.pass)),
    );
    assert!(agree(&run(&network), &plain_result(&graph)));
    seen.lock().unwrap().clone()
}

#[test]
fn a_slice_passes_a_long_chain_in_one_rewrite() {
    let rewrites = rewrites_of_chain(200, |b, x| {
        let gate = b.unary(UnaryFunction::Sigmoid, x)?;
        b.binary(Add, x, gate)
    });
    assert_eq!(
        rewrites
            .iter()
            .filter(|&&pass| pass == "hoist-subsampling")
            .count(),
        1
    );
}

#[test]
fn shuffles_that_never_cancel_take_rewrites_in_proportion_to_their_number() {
    let [short, long] = [50, 200].map(|count| {
        let block = |b: &mut GraphBuilder, x| {
            let shuffled = b.rearrange(x, &[9, 16], &[1, 0], &[1, 6, 6, 4])?;
            b.unary(UnaryFunction::Neg, shuffled)
        };
        rewrites_of_chain(count, block).len()
    });
    assert!(long < 5 * short, "{short} and {long}");
}

#[test]
fn a_transpose_that_moves_nothing_is_a_reshape_and_reshapes_merge() {
    becomes("Reshape", F32, |b, x| {
        Ok(vec![b.rearrange(x, &[36, 1, 4], &[1, 0, 2], &[12, 12])?])
    });
    becomes("", int8(0.1, 3), |b, x| {
        Ok(vec![b.rearrange(
            x,
            &[36, 1, 4],
            &[1, 0, 2],
            &[1, 6, 6, 4],
        )?])
    });
}

#[test]
fn reshapes_cancel_past_a_constant_only_if_they_keep_its_axes() {
    for (expected, between) in [
        ("Binary.Div", [6, 1, 6, 4]),
        ("Reshape Binary.Div Reshape", [4, 1, 6, 6]),
    ] {
        becomes(expected, F32, |b, x| {
            let moved = b.reshape(x, &between)?;
            let dividends = weights(b, F32, &[between[0], 1, 1, between[3]]);
            let quotients = b.binary(Div, dividends, moved)?;
            Ok(vec![b.reshape(quotients, &[1, 6, 6, 4])?])
        });
    }
}

#[test]
fn a_permute_and_a_batch_to_space_are_one_transpose() {
    becomes("Reshape Transpose Reshape", F32, |b, x| {
        let moved = b.permute(x, &[3, 1, 2, 0])?;
        Ok(vec![b.batch_to_space(moved, &[2, 2], &[[0, 0]; 2])?])
    });
}

#[test]
fn only_the_pixels_that_strides_read_are_computed() {
    let strided = |b: &mut GraphBuilder, x, filters, stride| {
        let weights = b.values([filters, 1, 1, 4], &vec![0.25f32; 4 * filters])?;
        let window = vec![
            Window {
                stride,
                ..Window::new(1)
            };
            2
        ];
        b.add(
            Op::Conv {
                window,
                groups: 1,
                rounding: Rounding::Double,
                hybrid: Hybrid::Off,
                clamp: Bounds::NONE,
            },
            [x, weights],
        )
    };
    for (strides, is_output, pixels) in [
        ([2, 2], false, 4),
        ([4, 4], false, 1),
        ([2, 3], false, 16),
        ([2, 2], true, 16),
    ] {
        let graph = graph(F32, |b, x| {
            let wide = conv(b, x, 3, 4);
            let narrow = conv(b, wide, 1, 4);
            let rows = b.narrow(x, 1, 1, 4)?;
            let residual = b.narrow(rows, 2, 1, 4)?;
            let sum = b.binary(Add, narrow, residual)?;
            let readers = [
                strided(b, sum, 2, strides[0])?,
                strided(b, sum, 3, strides[1])?,
            ];
            Ok(readers
                .into_iter()
                .chain(is_output.then_some(sum))
                .collect())
        });
        let network = load(&graph, &on(&["CpuRef"]));
        let placements = network.placements();
        let first = placements[0]
            .nodes()
            .find(|placed| matches!(placed.node.op(), Op::Conv { .. }))
            .unwrap();
        assert_eq!(first.node.output(0).shape.element_count(), 4 * pixels);
        assert!(agree(&run(&network), &plain_result(&graph)));
    }
}
