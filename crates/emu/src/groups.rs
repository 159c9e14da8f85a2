//! A warp's asynchronous operations that are waited for in groups.

use std::collections::VecDeque;

use crate::shared::{SharedMemory, Ticket};

/// The counter of `WARPGROUP.DEPBAR`, numbered after the scoreboards.
pub const WARPGROUP_COUNTER: u8 = 6;

/// Operations of one kind, which finish in order.
#[derive(Default)]
pub struct Groups {
    open: Vec<Ticket>,
    /// Each with the counter that it holds raised.
    closed: VecDeque<(Option<u8>, Vec<Ticket>)>,
}

impl Groups {
    pub fn add(&mut self, ticket: Ticket) {
        self.open.push(ticket);
    }

    pub fn close(&mut self, counter: Option<u8>) {
        self.closed.push_back((counter, std::mem::take(&mut self.open)));
    }

    pub fn outstanding(&self) -> Vec<Ticket> {
        self.closed.iter().flat_map(|group| &group.1).chain(&self.open).copied().collect()
    }

    /// Waits until at most `allowed` groups hold the counters in `mask`.
    pub fn wait(&mut self, mask: u8, allowed: usize, shared: &mut SharedMemory) {
        let holds = |&index: &usize| self.closed[index].0.is_some_and(|n| mask >> n & 1 != 0);
        if let Some(last) = (0..self.closed.len()).rev().filter(holds).nth(allowed) {
            self.closed.drain(..=last).flat_map(|group| group.1).for_each(|t| shared.finish(t));
        }
    }
}
