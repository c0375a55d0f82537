//! The rules of [`Rescale`] in 64 bits, for the sums and products of int16 values.

use armnn_plugin_api::integer::{Multiplier, Rescale};
use armnn_plugin_api::ops::Rounding;

/// A fixed-point rule as a product, a sum and a shift, which vectorize. It does not saturate.
#[derive(Clone, Copy)]
pub(super) struct FixedRescale {
    mantissa: i32,
    /// What is added to a product that is not negative, and to one that is.
    addends: [i64; 2],
    shift: u32,
}

impl FixedRescale {
    /// `None` for the rules in floats, and for huge multipliers.
    pub(super) fn new(rescale: &Rescale) -> Option<Self> {
        let Multiplier { mantissa, shift } = match rescale.rounding() {
            Rounding::Narrow => rescale.multiplier().narrowed(),
            _ => rescale.multiplier(),
        };
        (shift > 0).then_some(())?;
        let half = 1 << (shift - 1);
        let addends = match rescale.rounding() {
            Rounding::Double if shift > 31 => [half + (1 << 30), half - (1 << 30)],
            Rounding::Double | Rounding::Single | Rounding::Narrow => [half; 2],
            Rounding::SingleAway => [half, half - 1],
            _ => return None,
        };
        Some(Self {
            mantissa,
            addends,
            shift: shift as u32,
        })
    }

    /// The greatest magnitude that [`apply`](Self::apply) takes. It is at least `2^31`.
    pub(super) fn reach(self) -> u64 {
        (1 << 62) / u64::from(self.mantissa.unsigned_abs().max(1))
    }

    #[inline(always)]
    pub(super) fn apply(self, x: impl Into<i64>) -> i64 {
        let x: i64 = x.into();
        let [above, below] = self.addends;
        (x * i64::from(self.mantissa) + if x < 0 { below } else { above }) >> self.shift
    }
}

/// Any rule, for sums of any size.
#[derive(Clone, Copy)]
pub(super) struct SumRescale {
    exact: Rescale,
    shortcut: Shortcut,
}

#[derive(Clone, Copy)]
enum Shortcut {
    Fixed { rule: FixedRescale, reach: u64 },
    Real(f64),
    None,
}

impl SumRescale {
    pub(super) fn new(exact: Rescale) -> Self {
        let shortcut = match FixedRescale::new(&exact) {
            Some(rule) => Shortcut::Fixed {
                rule,
                reach: rule.reach(),
            },
            None if exact.rounding() == Rounding::F64Away => Shortcut::Real(exact.real()),
            None => Shortcut::None,
        };
        Self { exact, shortcut }
    }

    /// As [`Rescale::apply`], except that results need not saturate at 32 bits.
    #[inline(always)]
    pub(super) fn apply(&self, sum: i64) -> i64 {
        match self.shortcut {
            Shortcut::Fixed { rule, reach } if sum.unsigned_abs() <= reach => rule.apply(sum),
            Shortcut::Real(real) => {
                // `round` would be a call.
                let x = sum as f64 * real;
                ((x + 0.5f64.next_down().copysign(x)) as i32).into()
            }
            _ => self.exact.apply(sum).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_give_the_bits_of_every_rule() {
        let magnitudes = (0..70).chain((7..62).flat_map(|bit| [(1 << bit) - 1, 3 << (bit - 1)]));
        let sums: Vec<i64> = magnitudes.flat_map(|x| [x, -x]).collect();
        for &rounding in Rounding::ALL {
            for real in [0.0, 3e-10, 1.7e-5, 0.1, 0.25, 0.5, 0.75, 3.0, 4e4, 1e12] {
                let exact = Rescale::new(real, rounding);
                let quick = SumRescale::new(exact);
                let bounded = |x: i64| x.clamp(-1 << 30, 1 << 30);
                for &sum in &sums {
                    assert_eq!(
                        bounded(quick.apply(sum)),
                        bounded(exact.apply(sum).into()),
                        "{sum} by {real}, {rounding:?}"
                    );
                }
            }
        }
    }
}
