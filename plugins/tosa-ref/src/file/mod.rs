//! TOSA's FlatBuffers format. Field numbers are positions in its schema.

mod read;
mod write;

const IDENTIFIER: &str = "TOSA";
/// The operators that give a tensor, and a list of sizes, their data.
const CONST: u32 = 67;
const CONST_SHAPE: u32 = 75;
