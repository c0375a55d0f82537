//! Changing a model's files never changes a result.

use std::fs;
use std::path::Path;

use armnn::{Error, LoadedNetwork, Model, TensorView};

use crate::support::builder;

/// Enough pages of weights that a mapping of the file would show a change.
const WEIGHTS: usize = 1 << 14;

fn varint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// A protobuf field that is a number.
fn number(tag: usize, value: usize) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

/// A protobuf field that is a text, bytes or a message.
fn field(tag: usize, contents: impl AsRef<[u8]>) -> Vec<u8> {
    [
        &varint(tag << 3 | 2),
        &varint(contents.as_ref().len()),
        contents.as_ref(),
    ]
    .concat()
}

/// An ONNX model of `y = x + w` in bytes, where `data` are the fields that give the data of `w`.
fn sum_model(data: &[u8]) -> Vec<u8> {
    sum_model_of(WEIGHTS, data)
}

fn sum_model_of(count: usize, data: &[u8]) -> Vec<u8> {
    const UINT8: usize = 2;
    let node = [field(1, "x"), field(1, "w"), field(2, "y"), field(4, "Add")].concat();
    let weights = [
        number(1, count),
        number(2, UINT8),
        field(8, "w"),
        data.to_vec(),
    ]
    .concat();
    let input = [field(1, "x"), field(2, field(1, number(1, UINT8)))].concat();
    let graph = [
        field(1, node),
        field(5, weights),
        field(11, input),
        field(12, field(1, "y")),
    ]
    .concat();
    [number(1, 10), field(7, graph), field(8, number(2, 17))].concat()
}

/// Each number of rows is a new shape, for which the weights are read again.
fn assert_adds_seven(network: &LoadedNetwork, rows: usize) {
    let ones = vec![1u8; rows];
    let outputs = network
        .run(&[TensorView::from_slice([rows, 1], &ones).unwrap()])
        .unwrap();
    assert!(outputs[0].view().to_f64() == vec![8.0; rows * WEIGHTS]);
}

fn assert_outlives(model: &Path, changed: &Path, replacement: &[u8]) {
    let network = builder()
        .build()
        .unwrap()
        .load(&Model::from_file(model).unwrap())
        .unwrap();
    assert_adds_seven(&network, 1);
    for (rows, contents) in [(2, replacement), (3, &[])] {
        fs::write(changed, contents).unwrap();
        assert_adds_seven(&network, 1);
        assert_adds_seven(&network, rows);
    }
}

#[test]
fn a_model_file_can_be_overwritten_or_emptied() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    fs::write(&path, sum_model(&field(9, [7; WEIGHTS]))).unwrap();
    assert_outlives(&path, &path, &sum_model(&field(9, [50; WEIGHTS])));
}

#[test]
fn external_data_can_be_overwritten_or_emptied() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    let data = folder.path().join("weights");
    let location = field(13, [field(1, "location"), field(2, "weights")].concat());
    fs::write(&path, sum_model(&[location, number(14, 1)].concat())).unwrap();
    fs::write(&data, [7; WEIGHTS]).unwrap();
    assert_outlives(&path, &data, &[50; WEIGHTS]);
}

/// The weights of a model whose file is large.
const MANY_WEIGHTS: usize = 1 << 17;

/// `contents` gives the file that holds the model's weights, which all have one value.
fn assert_only_later_reads_fail(model: &Path, file: &Path, contents: impl Fn(u8) -> Vec<u8>) {
    let runtime = builder().build().unwrap();
    let load = || runtime.load(&Model::from_file(model).unwrap()).unwrap();
    let last_sum = |network: &LoadedNetwork, rows: usize| {
        let ones = vec![1u8; rows];
        let outputs = network.run(&[TensorView::from_slice([rows, 1], &ones).unwrap()])?;
        Ok::<_, Error>(outputs[0].bytes()[rows * MANY_WEIGHTS - 1])
    };

    fs::write(file, contents(7)).unwrap();
    let [compiled, waiting] = [load(), load()];
    assert_eq!(last_sum(&compiled, 2).unwrap(), 8);
    for replacement in [contents(50), Vec::new()] {
        fs::write(file, replacement).unwrap();
        assert_eq!(last_sum(&compiled, 2).unwrap(), 8);
        assert_eq!(last_sum(&compiled, 3).unwrap(), 8);
        let error = last_sum(&waiting, 2).unwrap_err();
        assert!(matches!(error, Error::Weights(_)), "{error}");
        let name = file.file_name().unwrap().display();
        assert!(error.to_string().contains(&format!("{name} has changed")));
    }

    fs::write(file, contents(7)).unwrap();
    let orphan = load();
    fs::remove_file(file).unwrap();
    assert_eq!(last_sum(&orphan, 2).unwrap(), 8);
}

#[test]
fn a_large_file_that_is_overwritten_fails_only_what_must_read_it_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    assert_only_later_reads_fail(&path, &path, |weight| {
        let model = sum_model_of(MANY_WEIGHTS, &field(9, vec![weight; MANY_WEIGHTS]));
        // A field that no reader knows makes the file large.
        [model, field(1000, vec![0; 16 << 20])].concat()
    });
}

#[test]
fn large_external_data_that_is_overwritten_fails_only_what_must_read_it_again() {
    const OFFSET: usize = (16 << 20) + 3;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    let entry = |key: &str, value: &str| field(13, [field(1, key), field(2, value)].concat());
    let external = [
        entry("location", "weights"),
        entry("offset", &OFFSET.to_string()),
        number(14, 1),
    ];
    fs::write(&path, sum_model_of(MANY_WEIGHTS, &external.concat())).unwrap();
    assert_only_later_reads_fail(&path, &folder.path().join("weights"), |weight| {
        [vec![0; OFFSET], vec![weight; MANY_WEIGHTS], vec![0; 5]].concat()
    });
}
