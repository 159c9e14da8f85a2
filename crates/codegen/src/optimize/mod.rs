//! Passes that make SSA code do less.

mod atomics;
mod dead_code;
mod evaluate;
mod hoist;
mod if_convert;
mod lone;
mod promote;
mod recompute;
mod rederive;
mod rules;
mod simplify;
mod unroll;

pub use atomics::aggregate_atomics;
pub use dead_code::remove_dead_code;
pub use evaluate::permute;
pub use hoist::hoist_invariants;
pub use if_convert::if_convert;
pub use lone::drop_lone_elections;
pub use promote::promote_frame;
pub use recompute::recompute_late;
pub use rederive::rederive_values;
pub use simplify::simplify;
pub use unroll::unroll_loops;
