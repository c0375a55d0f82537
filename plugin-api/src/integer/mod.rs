//! The arithmetic of quantized operators.
//!
//! Given the same inputs, a quantized operator gives the same bits on every backend. This module defines those bits in
//! scalar code: a backend calls it, or derives its constants from it and matches it.

mod add;
mod rescale;

pub use add::AddRule;
pub use rescale::{Multiplier, Rescale, product_multiplier};
