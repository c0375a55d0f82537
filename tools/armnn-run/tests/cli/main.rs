//! The program, as a user runs it.

mod commands;
mod execute_network;
mod failures;
mod formats;
mod support;
