//! Makes one float convolution of a sum of branches that are all linear in the same image: convolutions, scales and
//! offsets, and the image itself. Networks such as RepVGG and MobileOne are trained in that form, and often exported in it.

use armnn_plugin_api::ops::{BinaryFunction, Bounds, Comparison, PadMode, Window};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::affine::per_filter;
use super::{Patch, Site, Value};

/// The most nodes between the sum and the image. It keeps a sweep linear.
const MOST_DEPTH: usize = 4;

pub(super) fn merge(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    let &Op::Binary { function: BinaryFunction::Add, clamp, .. } = site.op() else { return None };
    let (widest, other) = site.either_way().find_map(|(first, second)| {
        let widest = Convolution::new(first.sole_producer().filter(|_| first.info() == site.result())?)?;
        Some((widest, widest.branch(second, MOST_DEPTH)?))
    })?;
    let sum = Branch::Sum(Box::new([Branch::Convolution(widest, vec![[0; 2]; widest.weights.shape().rank()]), other]));
    let (image, [weights, bias]) = (patch.tap(widest.image), widest.weights_and_bias(&sum, patch)?);
    let mut op = widest.site.op().clone();
    *op.clamp_mut()? = clamp;
    Some(vec![patch.repeat(widest.site, op, &[image, weights, bias])?])
}

/// What a branch does to the image. Padding is that which brings its weights to the widest window.
enum Branch<'a> {
    Identity(Vec<[usize; 2]>),
    Convolution(Convolution<'a>, Vec<[usize; 2]>),
    Scaled(Box<Self>, Value<'a>),
    Offset(Box<Self>, Value<'a>),
    Sum(Box<[Self; 2]>),
}

/// One of floats, with constant weights and no clamp.
#[derive(Clone, Copy)]
struct Convolution<'a> {
    site: Site<'a>,
    image: Value<'a>,
    weights: Value<'a>,
    window: &'a [Window],
    /// `None` if it is depthwise.
    groups: Option<usize>,
}

impl<'a> Convolution<'a> {
    fn new(site: Site<'a>) -> Option<Self> {
        let (window, groups, clamp) = match site.op() {
            Op::Conv { window, groups, clamp, .. } => (window, Some(*groups), clamp),
            Op::DepthwiseConv { window, clamp, .. } => (window, None, clamp),
            _ => return None,
        };
        let is_float = site.inputs().all(|input| input.info().data_type() == DataType::F32);
        (is_float && *clamp == Bounds::NONE && site.inputs().skip(1).all(Value::is_static)).then_some(())?;
        Some(Self { site, image: site.input(0)?, weights: site.input(1)?, window, groups })
    }

    /// How `value` follows from the image, if this window can take that in.
    fn branch(self, value: Value<'a>, depth: usize) -> Option<Branch<'a>> {
        (value.info() == self.site.result()).then_some(())?;
        if value == self.image {
            return Some(Branch::Identity(self.padding(&vec![Window::new(1); self.window.len()])?));
        }
        let (site, depth) = (value.producer()?, depth.checked_sub(1)?);
        let by_constant = || {
            site.either_way()
                .find_map(|(input, terms)| Some((per_filter(terms)?, Box::new(self.branch(input, depth)?))))
        };
        match *site.op() {
            Op::Binary { clamp, .. } if clamp != Bounds::NONE => None,
            Op::Binary { function: BinaryFunction::Mul, .. } => {
                by_constant().map(|(factors, input)| Branch::Scaled(input, factors))
            }
            Op::Binary { function: BinaryFunction::Add, .. } => {
                by_constant().map(|(terms, input)| Branch::Offset(input, terms)).or_else(|| {
                    let [first, second] = [0, 1].map(|port| self.branch(site.input(port)?, depth));
                    Some(Branch::Sum(Box::new([first?, second?])))
                })
            }
            _ => {
                let other = Self::new(site).filter(|other| other.image == self.image && other.groups == self.groups)?;
                Some(Branch::Convolution(other, self.padding(other.window)?))
            }
        }
    }

    /// The zeros around weights that make their window this one, if each of its taps is one of these.
    fn padding(self, window: &[Window]) -> Option<Vec<[usize; 2]>> {
        let around = |(own, other): (&Window, &Window)| {
            let cells = own.pad_before.checked_sub(other.pad_before)?;
            let is_aligned = cells.is_multiple_of(own.dilation) && (other.size == 1 || other.dilation == own.dilation);
            let before = (is_aligned && own.stride == other.stride).then_some(cells / own.dilation)?;
            Some([before, own.size.checked_sub(before)?.checked_sub(other.size)?])
        };
        let unpadded = || [Some([0; 2])].into_iter();
        unpadded().chain(self.window.iter().zip(window).map(around)).chain(unpadded()).collect()
    }

    /// Those with which this convolution computes the branch.
    fn weights_and_bias(self, branch: &Branch<'_>, patch: &mut Patch) -> Option<[TensorId; 2]> {
        use BinaryFunction::{Add, Mul};
        let filters = *self.site.result().shape.last()?;
        let flat = |patch: &mut Patch, terms: Value<'_>| {
            let id = patch.tap(terms);
            patch.reshape(id, &[terms.shape().element_count()]).ok()
        };
        let padded = |patch: &mut Patch, weights, padding: &[[usize; 2]], bias: Option<TensorId>| {
            let bias = bias.or_else(|| patch.filled(DataType::F32, 0.0, &[filters]).ok())?;
            Some([patch.pad(weights, PadMode::Constant, padding, None).ok()?, bias])
        };
        match branch {
            Branch::Identity(padding) => {
                let weights = self.identity(filters, patch)?;
                padded(patch, weights, padding, None)
            }
            Branch::Convolution(other, padding) => {
                let (weights, bias) = (patch.tap(other.weights), other.site.input(2).map(|bias| patch.tap(bias)));
                padded(patch, weights, padding, bias)
            }
            Branch::Scaled(input, factors) => {
                let ([weights, bias], factors) = (self.weights_and_bias(input, patch)?, flat(patch, *factors)?);
                let dims = self.single_tap(patch.shape(factors)[0], 1);
                let by_filter = patch.reshape(factors, &dims).ok()?;
                Some([patch.binary(Mul, weights, by_filter).ok()?, patch.binary(Mul, bias, factors).ok()?])
            }
            Branch::Offset(input, terms) => {
                let ([weights, bias], terms) = (self.weights_and_bias(input, patch)?, flat(patch, *terms)?);
                Some([weights, patch.binary(Add, bias, terms).ok()?])
            }
            Branch::Sum(parts) => {
                let (first, second) =
                    (self.weights_and_bias(&parts[0], patch)?, self.weights_and_bias(&parts[1], patch)?);
                Some([patch.binary(Add, first[0], second[0]).ok()?, patch.binary(Add, first[1], second[1]).ok()?])
            }
        }
    }

    /// The weights of one tap that copy each channel.
    fn identity(self, filters: usize, patch: &mut Patch) -> Option<TensorId> {
        let groups = self.groups.unwrap_or(filters);
        let depth = filters.checked_div(groups)?;
        let [rows, columns] = [2, 1].map(|rank| patch.positions(DataType::I32, depth, rank).ok());
        let is_diagonal = patch.compare(Comparison::Equal, rows?, columns?).ok()?;
        let matrix = patch.cast(is_diagonal, DataType::F32).ok()?;
        let for_each_group = patch.broadcast(matrix, &[groups, depth, depth]).ok()?;
        patch.reshape(for_each_group, &self.single_tap(filters, depth)).ok()
    }

    /// The shape of weights with one tap.
    fn single_tap(self, filters: usize, depth: usize) -> Vec<usize> {
        let (first, last) = if self.groups.is_some() { (filters, depth) } else { (1, filters) };
        [vec![first], vec![1; self.window.len()], vec![last]].concat()
    }
}
