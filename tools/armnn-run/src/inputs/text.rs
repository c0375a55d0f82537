//! Numbers as text, in row-major order: plain lists, CSV and TSV as people save them, and our own output files.

use anyhow::{Context, Result, bail};
use armnn::Tensor;

use super::Target;
use super::numbers::{self, Number};

pub(super) fn read(target: &Target<'_>, bytes: &[u8]) -> Result<Tensor> {
    let text = decode(bytes).context("it is not text; raw values need a name that ends in .raw or .bin")?;
    let (text, element) = (text.replace("\r\n", "\n").replace('\r', "\n"), &target.input.element);
    let fitted = |text: &str| parse(text).and_then(|numbers| Ok((target.shape_for(numbers.len())?, numbers)));
    // Where semicolons part the cells, a comma is a decimal point.
    let has_decimal_commas =
        text.lines().all(|line| line.split(';').all(|cell| cell.matches(',').count() < 2)) && text.contains(';');
    let with_points = || fitted(&text.replace(',', "."));
    let (shape, numbers) = match has_decimal_commas {
        true => with_points().or_else(|_| fitted(&text)),
        false => fitted(&text)
            .or_else(|error| if text.contains('\t') { with_points().map_err(|_| error) } else { Err(error) }),
    }?;
    let stored = numbers.iter().map(|&(number, _)| if target.quantize { number.quantized(element) } else { number });
    numbers::tensor(element.data_type, shape, stored, |position| format!("line {}", numbers[position].1))
}

/// UTF-8, or UTF-16 with a byte-order mark. A header may be in a legacy encoding.
pub(crate) fn decode(bytes: &[u8]) -> Option<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ if bytes.iter().any(|&byte| byte < b'\t') => None,
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => Some(String::from_utf8_lossy(rest).into()),
    }
}

/// Each number, with its line.
fn parse(text: &str) -> Result<Vec<(Number, usize)>> {
    let (mut numbers, mut headers, mut has_index) = (Vec::new(), 0, false);
    let mut previous = None;
    for (line, number) in text.lines().zip(1..) {
        let line = without_comment(without_name(line)).trim_matches([' ', '\u{1a}']);
        let tokens: Vec<_> = tokens(line).collect();
        if tokens.is_empty() || line.starts_with("sep=") {
            continue;
        }
        let first_is_empty = line.trim_start_matches('"').starts_with([',', ';']);
        let is_named = tokens
            .first()
            .is_some_and(|token| token.starts_with(char::is_alphabetic) && Number::parse(token).is_none());
        let is_words = tokens.iter().all(|token| Number::parse(token).is_none() && !token.starts_with('#'));
        // A header such as `pixel 0, pixel 1` has numbers too, but no cell of it is one.
        let is_cells = line.contains([',', ';', '\t'])
            && line.split([',', ';', '\t']).all(|cell| Number::parse(cell.trim_matches([' ', '"'])).is_none());
        if numbers.is_empty() && headers == 0 && (is_words || first_is_empty || (is_named && is_cells)) {
            // A table that was saved with its row numbers has no name for their column.
            (headers, has_index) = (1, first_is_empty);
            continue;
        } else if line.trim_end_matches([',', ';', ' ']).split([',', ';']).any(|cell| cell.trim().is_empty()) {
            bail!("line {number}: a cell is empty");
        }
        // Tabs may only align, so they leave a cell empty where two lines have as many tabs but not as many values.
        let tabs = line.trim_end().matches('\t').count();
        if let Some((own_tabs, count, earlier)) = previous.replace((tabs, tokens.len(), number))
            && (tabs > 0 && own_tabs == tabs && count != tokens.len() && count.max(tokens.len()) == tabs + 1)
        {
            bail!("line {}: a cell is empty", if count < tokens.len() { earlier } else { number });
        }
        for token in tokens.into_iter().skip(has_index.into()) {
            let shown: String = token.chars().take(40).collect();
            numbers.push((
                Number::parse(token).with_context(|| format!("line {number}: `{shown}` is not a number"))?,
                number,
            ));
        }
    }
    Ok(numbers)
}

fn tokens(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || ",;:|[]\"'".contains(c)).filter(|token| !token.is_empty())
}

/// What a spreadsheet writes for a failed formula is no comment.
fn without_comment(line: &str) -> &str {
    const ERRORS: [&str; 7] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];
    let comment = line.find('#').filter(|&start| !ERRORS.iter().any(|error| line[start..].starts_with(error)));
    &line[..comment.unwrap_or(line.len())]
}

/// An output file starts with `name, type :`.
fn without_name(line: &str) -> &str {
    let is_type =
        |(head, _): &(&str, &str)| head.rsplit_once(", ").is_some_and(|(_, kind)| kind.starts_with(char::is_uppercase));
    line.rsplit_once(" :").filter(is_type).map_or(line, |(_, values)| values)
}
