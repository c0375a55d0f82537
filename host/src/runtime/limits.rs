//! Bounds on what a model may ask for.

/// Bounds on what a model may ask for. The defaults are above what real models need.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The turns that one loop may take each time that it is entered.
    pub loop_turns: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { loop_turns: 1_000_000 }
    }
}
