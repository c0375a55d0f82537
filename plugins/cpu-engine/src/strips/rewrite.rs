//! Writes the graph that computes segments strip by strip.

use std::collections::HashMap;
use std::ops::Range;

use armnn_plugin_api::{GraphTensor, Node, Op, Subgraph, TensorId};

use super::{Segment, Split};

pub(super) struct Rewriter<'a> {
    original: &'a Subgraph,
    split: Split,
}

/// A tensor that holds some rows of one image of another.
type Part = (TensorId, Range<usize>);

impl<'a> Rewriter<'a> {
    pub(super) fn new(original: &'a Subgraph) -> Self {
        let Subgraph { tensors, inputs, outputs, .. } = original;
        let graph =
            Subgraph { tensors: tensors.clone(), nodes: Vec::new(), inputs: inputs.clone(), outputs: outputs.clone() };
        Self { original, split: Split { graph, origins: Vec::new() } }
    }

    pub(super) fn keep(&mut self, node: u32) {
        let Node { op, inputs, outputs, .. } = &self.original.nodes[node as usize];
        self.add(node, op.clone(), inputs.clone(), outputs.clone());
    }

    pub(super) fn add_strips(&mut self, segment: &Segment<'_>, strips: usize) {
        let places = (0..segment.shape()[0]).flat_map(|image| (0..strips).map(move |strip| (image, strip)));
        let parts = places.map(|(image, strip)| Some(self.add_strip(segment, image, [strip, strips]))).collect();
        // Along the first axis, the parts simply follow one another.
        self.add(segment.nodes[segment.nodes.len() - 1].0, Op::Concat { axis: 0 }, parts, vec![segment.output()]);
    }

    pub(super) fn finish(self) -> Split {
        self.split
    }

    fn add_strip(&mut self, segment: &Segment<'_>, image: usize, [strip, strips]: [usize; 2]) -> TensorId {
        let needed = segment.rows_needed(strip, strips).expect("the plan checked every strip");
        let mut parts = HashMap::<TensorId, Part>::new();
        for (&(index, ref reach), rows) in segment.nodes.iter().zip(needed) {
            let Node { mut op, mut inputs, outputs, .. } = self.original.nodes[index as usize].clone();
            let (read, padding) = reach.rows(rows.clone());
            for (_, input) in inputs.iter_mut().enumerate().filter(|(port, _)| reach.is_image(*port)) {
                *input = input.map(|id| match parts.get(&id) {
                    Some((part, own)) if *own == read => *part,
                    Some((part, own)) => self.slice(index, *part, 0, read.start - own.start..read.end - own.start),
                    None => self.slice(index, id, image, read.clone()),
                });
            }
            match &mut op {
                Op::Conv { window, .. } | Op::DepthwiseConv { window, .. } | Op::Pool { window, .. } => {
                    [window[0].pad_before, window[0].pad_after] = padding;
                }
                Op::Pad { before, after, .. } => [before[1], after[1]] = padding,
                _ => {}
            }
            let part = self.rows_like(outputs[0], rows.len());
            self.add(index, op, inputs, vec![part]);
            parts.insert(outputs[0], (part, rows));
        }
        parts[&segment.output()].0
    }

    fn slice(&mut self, origin: u32, whole: TensorId, image: usize, rows: Range<usize>) -> TensorId {
        let part = self.rows_like(whole, rows.len());
        let op = Op::Slice {
            starts: vec![image, rows.start, 0, 0],
            steps: vec![1; 4],
            shape: self.split.graph[part].info.shape,
        };
        self.add(origin, op, vec![Some(whole)], vec![part]);
        part
    }

    fn rows_like(&mut self, whole: TensorId, rows: usize) -> TensorId {
        let mut info = self.split.graph[whole].info.clone();
        (info.shape[0], info.shape[1]) = (1, rows);
        self.split.graph.tensors.push(GraphTensor { info, constant: None });
        TensorId(self.split.graph.tensors.len() as u32 - 1)
    }

    fn add(&mut self, origin: u32, op: Op, inputs: Vec<Option<TensorId>>, outputs: Vec<TensorId>) {
        self.split.graph.nodes.push(Node { name: String::new(), op, inputs, outputs });
        self.split.origins.push(origin);
    }
}
