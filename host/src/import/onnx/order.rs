//! Finds the names that nodes read, and sorts nodes topologically.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashMapExt};

use super::proto;

/// Every name that some graphs, or those within them, read.
pub(super) fn names_read<'a>(
    graphs: impl IntoIterator<Item = &'a proto::Graph>,
) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    let mut pending: Vec<_> = graphs.into_iter().collect();
    while let Some(graph) = pending.pop() {
        names.extend(graph.outputs.iter().map(|output| output.name.as_str()));
        names.extend(
            graph
                .nodes
                .iter()
                .flat_map(|node| &node.inputs)
                .map(String::as_str),
        );
        pending.extend(graph.nodes.iter().flat_map(nested_graphs));
    }
    names.remove("");
    names
}

fn nested_graphs(node: &proto::Node) -> impl Iterator<Item = &proto::Graph> {
    node.attributes
        .iter()
        .filter_map(|attribute| attribute.graph.as_deref())
}

/// The names that a node, or a graph within it, reads from outside the node.
fn names_needed(node: &proto::Node) -> impl Iterator<Item = &str> {
    // A nested graph may use the name of its node's output for a value of its own.
    let nested = names_read(nested_graphs(node)).into_iter();
    let nested = nested.filter(|name| node.outputs.iter().all(|output| output != name));
    node.inputs.iter().map(String::as_str).chain(nested)
}

/// The nodes' positions in the file's order, except that each waits for those that write what it reads. `exists` tells
/// which names have a value before the first node.
///
/// Nodes that wait for a cycle come last, where reading their inputs fails.
pub(super) fn topological_order(
    nodes: &[proto::Node],
    exists: impl Fn(&str) -> bool,
) -> Vec<usize> {
    let mut first_writers = HashMap::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        for name in (node.outputs.iter()).filter(|name| !name.is_empty() && !exists(name)) {
            first_writers.entry(name.as_str()).or_insert(index);
        }
    }
    let is_ready = |(index, node): (usize, &proto::Node)| {
        names_needed(node).all(|name| first_writers.get(name).is_none_or(|&writer| writer < index))
    };
    if nodes.iter().enumerate().all(is_ready) {
        return (0..nodes.len()).collect();
    }

    let mut readers = HashMap::<&str, Vec<usize>>::new();
    let mut missing = vec![0usize; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        for name in names_needed(node).filter(|name| first_writers.contains_key(name)) {
            readers.entry(name).or_default().push(index);
            missing[index] += 1;
        }
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len())
        .filter(|&index| missing[index] == 0)
        .map(Reverse)
        .collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for reader in nodes[index]
            .outputs
            .iter()
            .filter_map(|output| readers.remove(output.as_str()))
            .flatten()
        {
            missing[reader] -= 1;
            if missing[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    order.extend((0..nodes.len()).filter(|&index| missing[index] > 0));
    order
}
