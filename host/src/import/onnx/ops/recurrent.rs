//! RNN, GRU and LSTM. The usual GRU or LSTM is one node for each direction; all else is written out step by step.

use armnn_plugin_api::ops::lstm::{CELL, Gate, HIDDEN, INPUT, PORTS};
use armnn_plugin_api::ops::{Hybrid, LstmActivation};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::elementwise::named;
use super::products::product;
use super::{Result, Site, calc, invalid, unimplemented};

/// The most steps that are written out.
const MAX_STEPS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain = 1,
    Gru = 3,
    Lstm = 4,
}

/// One direction's parameters. Each has its gates one after another.
struct Layer<'a> {
    cell: Cell,
    units: usize,
    weights: TensorId,
    recurrent: TensorId,
    /// Those of the input's product, and of the hidden state's.
    biases: Vec<TensorId>,
    peepholes: Option<Vec<TensorId>>,
    activations: Vec<(&'a str, Option<f64>, Option<f64>)>,
}

pub(super) fn lower(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let ([mut x, _, recurrent], node) = (site.inputs()?, site.node);
    let (cell, defaults): (_, &[&str]) = match node.name.as_str() {
        "RNN" => (Cell::Plain, &["Tanh"]),
        "GRU" => (Cell::Gru, &["Sigmoid", "Tanh"]),
        _ => (Cell::Lstm, &["Sigmoid", "Tanh", "Tanh"]),
    };
    let backwards: &[bool] = match node.text("direction", "forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => return invalid(format!("its direction is `{other}`")),
    };
    let batch_first = usize::from(node.flag("layout"));
    x = site.move_axis(x, batch_first, 0)?;
    let (&[steps, batch, _], &[_, _, units]) = (&*site.shape(x), &*site.shape(recurrent)) else {
        return invalid("its input and weights must have 3 axes");
    };
    let full = site.given(4).is_some_and(|lengths| site.is_static(lengths))
        && site.integers(4)?.iter().all(|&length| length == steps as i64);
    let (lengths, data_type) = (site.given(4).filter(|_| !full), site.type_of(x));
    let mut activations = activations(site, defaults, backwards.len()).into_iter();

    let mut results = [const { Vec::new() }; 3];
    for (direction, &backward) in backwards.iter().enumerate() {
        let own = |site: &mut Site<'_, '_>, index: usize, axis: usize, absent: &[usize]| match site.given(index) {
            Some(all) => site.narrow(all, axis, direction, 1).and_then(|part| site.squeeze(part, &[axis])),
            None => site.filled(data_type, 0.0, absent),
        };
        let (bias, peepholes) = (own(site, 3, 0, &[2 * cell as usize * units])?, own(site, 7, 0, &[3 * units])?);
        let layer = Layer {
            cell,
            units,
            weights: own(site, 1, 0, &[])?,
            recurrent: own(site, 2, 0, &[])?,
            biases: site.split(bias, 0, &[cell as usize * units; 2])?,
            peepholes: site.given(7).map(|_| site.split(peepholes, 0, &[units; 3])).transpose()?,
            activations: activations.by_ref().take(defaults.len()).collect(),
        };
        let state = [own(site, 5, batch_first, &[batch, units])?, own(site, 6, batch_first, &[batch, units])?];
        let turn = |site: &mut Site<'_, '_>, sequence| match lengths {
            _ if !backward => Ok(sequence),
            Some(lengths) => site.reverse_sequences(sequence, lengths, 1, 0),
            None => site.reverse(sequence, &[0]),
        };
        let usual = lengths.is_none() && node.attribute("clip").is_none() && !node.flag("input_forget");
        let usual =
            usual && layer.activations.iter().zip(defaults).all(|(own, default)| own.0.eq_ignore_ascii_case(default));
        let input = turn(site, x)?;
        let [all, hidden, memory] = match cell {
            Cell::Lstm if usual => layer.lstm(site, input, state)?,
            Cell::Gru if usual && steps > 0 => layer.gru(site, input, state)?,
            _ => layer.unrolled(site, input, state, lengths)?,
        };
        results.iter_mut().zip([turn(site, all)?, hidden, memory]).for_each(|(list, result)| list.push(result));
    }
    let all = site.stack(&results[0], 1)?;
    let all = if batch_first == 1 { site.move_axis(all, 2, 0)? } else { all };
    Ok(vec![all, site.stack(&results[1], batch_first)?, site.stack(&results[2], batch_first)?])
}

/// Each function with its parameters, which are listed only for those that take them.
fn activations<'a>(
    site: &Site<'a, '_>,
    defaults: &[&'a str],
    directions: usize,
) -> Vec<(&'a str, Option<f64>, Option<f64>)> {
    let node = site.node;
    let listed = node
        .attribute("activations")
        .into_iter()
        .flat_map(|list| &list.texts)
        .map(|name| str::from_utf8(name).unwrap_or("?"));
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"]
        .map(|name| node.attribute(name).into_iter().flat_map(|list| &list.floats).map(|&value| f64::from(value)));
    let with_parameters = |name: &'a str| match name.to_lowercase().as_str() {
        "affine" | "scaledtanh" | "hardsigmoid" => (name, alphas.next(), betas.next()),
        "leakyrelu" | "thresholdedrelu" | "elu" => (name, alphas.next(), None),
        _ => (name, None, None),
    };
    listed.chain(defaults.iter().copied().cycle()).take(directions * defaults.len()).map(with_parameters).collect()
}

impl Layer<'_> {
    fn gru(&self, site: &mut Site<'_, '_>, x: TensorId, [hidden, cell]: [TensorId; 2]) -> Result<[TensorId; 3]> {
        let op = Op::Gru { reset_after: site.node.flag("linear_before_reset") };
        let all = site.add(op, [x, hidden, self.weights, self.recurrent, self.biases[0], self.biases[1]])?;
        let last = site.shape(x)[0] - 1;
        let last = site.narrow(all, 0, last, 1).and_then(|last| site.squeeze(last, &[0]))?;
        Ok([all, last, cell])
    }

    fn lstm(&self, site: &mut Site<'_, '_>, x: TensorId, [hidden, cell]: [TensorId; 2]) -> Result<[TensorId; 3]> {
        const ORDER: [Gate; 4] = [Gate::Input, Gate::Output, Gate::Forget, Gate::Cell];
        let mut ports = [None; PORTS];
        (ports[INPUT], ports[HIDDEN], ports[CELL]) = (Some(x), Some(hidden), Some(cell));
        let bias = calc!(site, Add({ self.biases[0] }, { self.biases[1] }));
        for (all, port) in
            [(self.weights, Gate::weights as fn(Gate) -> usize), (self.recurrent, Gate::recurrent), (bias, Gate::bias)]
        {
            ORDER
                .into_iter()
                .zip(site.split(all, 0, &[self.units; 4])?)
                .for_each(|(gate, part)| ports[port(gate)] = Some(part));
        }
        ORDER
            .into_iter()
            .filter_map(Gate::peephole)
            .zip(self.peepholes.iter().flatten())
            .for_each(|(port, &part)| ports[port] = Some(part));
        let op = Op::Lstm {
            time_major: true,
            activation: LstmActivation::Tanh,
            cell_clip: 0.0,
            projection_clip: 0.0,
            hybrid: Hybrid::Off,
            gate_scales: Vec::new(),
            hidden_scale: 0.0,
            hidden_zero_point: 0,
        };
        let results = site.add_node(op, ports, &[])?;
        Ok([results[0], results[1], results[2]])
    }

    /// Past an item's length, its state stays and its output is zero.
    fn unrolled(
        &self,
        site: &mut Site<'_, '_>,
        x: TensorId,
        mut state: [TensorId; 2],
        lengths: Option<TensorId>,
    ) -> Result<[TensorId; 3]> {
        if !(1..=MAX_STEPS).contains(&site.shape(x)[0]) {
            return unimplemented(format_args!("this with no steps, or more than {MAX_STEPS},"));
        }
        let from_inputs = calc!(site, Add({ product(site, [x, self.weights], [false, true])? }, { self.biases[0] }));
        let lengths = lengths
            .map(|lengths| site.cast(lengths, DataType::I64).and_then(|lengths| site.unsqueeze(lengths, 1)))
            .transpose()?;
        let mut outputs = Vec::new();
        for (time, from_input) in site.unstack(from_inputs, 0)?.into_iter().enumerate() {
            let next = self.step(site, from_input, state)?;
            let Some(lengths) = lengths else {
                state = next;
                outputs.push(next[0]);
                continue;
            };
            let within = calc!(site, Greater(lengths, { time as f64 }));
            state = [site.choose(within, next[0], state[0])?, site.choose(within, next[1], state[1])?];
            outputs.push(site.choose(within, next[0], 0.0)?);
        }
        Ok([site.stack(&outputs, 0)?, state[0], state[1]])
    }

    fn activate(&self, site: &mut Site<'_, '_>, number: usize, mut x: TensorId) -> Result {
        if site.node.attribute("clip").is_some() && number < 2 {
            let limit = site.node.float("clip", 0.0);
            x = site.clamp(x, -limit, limit)?;
        }
        let (name, alpha, beta) = self.activations[number];
        named(site, name, x, alpha, beta)
    }

    /// The product of a state and some gates' recurrent weights, with their bias.
    fn recur(&self, site: &mut Site<'_, '_>, hidden: TensorId, first: usize, gates: usize) -> Result {
        let [weights, bias] =
            [self.recurrent, self.biases[1]].map(|all| site.narrow(all, 0, first * self.units, gates * self.units));
        Ok(calc!(site, Add({ product(site, [hidden, weights?], [false, true])? }, { bias? })))
    }

    fn step(
        &self,
        site: &mut Site<'_, '_>,
        from_input: TensorId,
        [hidden, cell]: [TensorId; 2],
    ) -> Result<[TensorId; 2]> {
        let units = self.units;
        if self.cell == Cell::Gru {
            let inputs = site.split(from_input, 1, &[2 * units, units])?;
            let sums = calc!(site, Add({ inputs[0] }, { self.recur(site, hidden, 0, 2)? }));
            let gates = self.activate(site, 0, sums).and_then(|gates| Ok(site.split(gates, 1, &[units; 2])?))?;
            let remembered = if site.node.flag("linear_before_reset") {
                calc!(site, Mul({ gates[1] }, { self.recur(site, hidden, 2, 1)? }))
            } else {
                let reset = calc!(site, Mul({ gates[1] }, hidden));
                self.recur(site, reset, 2, 1)?
            };
            let sum = calc!(site, Add({ inputs[1] }, remembered));
            let new = self.activate(site, 1, sum)?;
            return Ok([calc!(site, Add(new, Mul({ gates[0] }, Sub(hidden, new)))), cell]);
        }
        let sums = calc!(site, Add(from_input, { self.recur(site, hidden, 0, self.cell as usize)? }));
        if self.cell == Cell::Plain {
            return Ok([self.activate(site, 0, sums)?, cell]);
        }
        let sums = site.split(sums, 1, &[units; 4])?;
        let gate = |site: &mut Site<'_, '_>, number: usize, cell: TensorId| {
            let sum = match &self.peepholes {
                Some(peepholes) => calc!(site, Add({ sums[number] }, Mul(cell, { peepholes[number] }))),
                None => sums[number],
            };
            self.activate(site, 0, sum)
        };
        let admit = gate(site, 0, cell)?;
        let forget = if site.node.flag("input_forget") { calc!(site, Sub(1.0, admit)) } else { gate(site, 2, cell)? };
        let cell = calc!(site, Add(Mul(forget, cell), Mul(admit, { self.activate(site, 1, sums[3])? })));
        Ok([calc!(site, Mul({ gate(site, 1, cell)? }, { self.activate(site, 2, cell)? })), cell])
    }
}
