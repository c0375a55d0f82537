//! Prints outputs, and writes them to files.

use std::io::{self, Write};
use std::path::Path;

use armnn::{DataType, TensorView, npy};

use crate::files::is_npy;

/// Writes NumPy's format if the name asks for it, and else `name, type : values`.
pub(crate) fn write_file(name: &str, tensor: &TensorView<'_>, path: &Path, file: &mut dyn Write) -> io::Result<()> {
    if is_npy(path) {
        return npy::write(tensor, file);
    }
    write!(file, "{name}, {} :", tensor.info().data_type())?;
    write_values(tensor, file)
}

pub(crate) fn print_values(name: &str, tensor: &TensorView<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{name}:")?;
    write_values(tensor, out)
}

/// Prints the best `count` classes of each row along the last axis, with real scores.
pub(crate) fn print_top(
    name: &str,
    tensor: &TensorView<'_>,
    count: usize,
    labels: &[&str],
    out: &mut dyn Write,
) -> io::Result<()> {
    let classes = tensor.info().shape.last().copied().unwrap_or(1).max(1);
    if !labels.is_empty() && labels.len() != classes {
        tracing::warn!("there are {} labels, but `{name}` has {classes} classes", labels.len());
    }
    let (scale, zero_point) = tensor.info().element.per_tensor().unwrap_or((1.0, 0));
    for row in tensor.to_f64().chunks(classes) {
        writeln!(out, "{name}:")?;
        let mut ranking: Vec<_> = (0..classes).collect();
        ranking.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
        for &class in ranking.iter().take(count) {
            let score = (row[class] - f64::from(zero_point)) * f64::from(scale);
            match labels.get(class) {
                Some(label) => writeln!(out, "  {score:8.4}  {label}")?,
                None => writeln!(out, "  {score:8.4}  class {class}")?,
            }
        }
    }
    Ok(())
}

/// Stored values, each with as many digits as it takes to read it back exactly.
fn write_values(tensor: &TensorView<'_>, out: &mut dyn Write) -> io::Result<()> {
    match (tensor.to_integers(), tensor.info().data_type()) {
        (Some(values), _) => values.iter().try_for_each(|value| write!(out, " {value}")),
        (None, DataType::F64) => tensor.to_f64().iter().try_for_each(|value| write!(out, " {value:?}")),
        (None, _) => tensor.to_f64().iter().try_for_each(|&value| write!(out, " {:?}", value as f32)),
    }?;
    writeln!(out)
}
