//! What a decision is made of: writes, waits, notices, and what is remembered for the next.

mod draft;
mod flow;
mod memory;
mod notice;
mod write;

pub use self::{draft::*, flow::*, memory::*, notice::*, write::*};
